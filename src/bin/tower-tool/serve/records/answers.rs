//! Who approved a call. What a laptop writes is its claim, and the server's own question overrules it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use tower_tool::event::payload::Resolution;
use tower_tool::policy::Answer;
use tower_tool::redact::Redactor;
use tower_tool::store::{Approval, StoreError, StoreErrorKind};

use crate::report::row::{MAX_TEXT_BYTES, Row, clipped, without_bulk};
use crate::serve::{App, secret};

/// How many questions one upload looks up. The answers to any others stay claims.
const MAX_QUESTIONS: usize = 200;

/// The server's word on some questions, by their ids. It goes into the rows, which outlast the questions.
#[derive(Default, Serialize, Deserialize)]
pub struct Answers(BTreeMap<String, Word>);

#[derive(Clone, Serialize, Deserialize)]
struct Word {
    answer: Resolution,
    by: Option<String>,
    unverified_login: Option<String>,
    comment: Option<String>,
    tool: String,
    input: String,
    /// Those of the input as a row has it, from a journal of whole calls and from one of summaries.
    digests: [String; 2],
}

fn approval_id(line: &str) -> Option<String> {
    #[derive(Deserialize)]
    struct Line {
        data: Data,
    }
    #[derive(Deserialize)]
    struct Data {
        approval_id: String,
    }
    let line = line.contains("\"approval_id\"").then_some(line)?;
    serde_json::from_str::<Line>(line).ok().map(|line| line.data.approval_id)
}

impl Word {
    fn of(approval: &Approval) -> Self {
        let answer = approval.answer();
        let [input, summary] =
            [approval.input(), &Redactor::new().view(approval.input())].map(without_bulk);
        Self {
            answer: match answer.map(Answer::unsigned) {
                None => Resolution::Pending,
                Some(Answer::Once) => Resolution::Once,
                Some(Answer::Edit(_)) => Resolution::Edited,
                Some(_) => Resolution::Declined,
            },
            by: answer.and_then(Answer::person).map(Into::into),
            unverified_login: answer.and_then(Answer::unverified_login).map(Into::into),
            comment: answer.and_then(Answer::comment).map(Into::into),
            tool: approval.tool().into(),
            digests: [secret::digest(&input), secret::digest(&summary)],
            input: clipped(input, MAX_TEXT_BYTES),
        }
    }
}

impl Answers {
    /// Looks up the questions of `user` that the lines name. Call it outside a transaction, for
    /// which the store would wait on SQLite.
    pub async fn of(app: &App, user: &str, lines: &[&str]) -> Result<Self, StoreError> {
        let ids: BTreeSet<_> = lines.iter().filter_map(|line| approval_id(line)).collect();
        let mut answers = Self::default();
        for id in ids.into_iter().take(MAX_QUESTIONS) {
            match app.store.approvals().get(&id).await {
                // A CI token's question is filed under the token's maker.
                Ok(approval) if approval.attribute("ci").or(approval.user()) == Some(user) => {
                    answers.0.insert(id, Word::of(&approval));
                }
                Err(error) if error.kind() != StoreErrorKind::NotFound => return Err(error),
                _ => {}
            }
        }
        Ok(answers)
    }

    /// Copies the word on this call's question, if there is one.
    pub(super) fn copy_for(&self, call: &Row, to: &mut Self) {
        let id = call.question.as_ref().and_then(|question| question.approval_id.as_ref());
        if let Some((id, word)) = id.and_then(|id| self.0.get_key_value(id)) {
            to.0.insert(id.clone(), word.clone());
        }
    }

    /// Puts the server's answer in place of the laptop's, or else marks that as a claim.
    pub(super) fn correct(&self, call: &mut Row) {
        let Some(question) = &mut call.question else { return };
        let Some(word) = question.approval_id.as_ref().and_then(|id| self.0.get(id)).cloned()
        else {
            question.is_claim = true;
            return;
        };
        // A call that was parked, or gave up waiting, is not the one that got the answer.
        use Resolution::{Cancelled, Failed, Pending, TimedOut};
        let went_without = matches!(question.answer, Some(Pending | TimedOut | Cancelled | Failed));
        if went_without && question.by.is_none() {
            return;
        }
        // A laptop can name a real approval for another call.
        let digest = call.input.as_deref().map(secret::digest);
        if word.tool != call.tool || !digest.is_some_and(|own| word.digests.contains(&own)) {
            question.is_claim = true;
            question.shown = Some(format!("{} {}", word.tool, word.input));
            return;
        }
        let answer = question.answer.replace(word.answer);
        let by = std::mem::replace(&mut question.by, word.by);
        (question.unverified_login, question.comment) = (word.unverified_login, word.comment);
        if (answer, &by) != (question.answer, &question.by) {
            let claimed = call.claimed.get_or_insert_default();
            (claimed.answer, claimed.by) = (answer, by);
        }
    }
}
