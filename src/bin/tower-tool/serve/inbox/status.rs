//! What has become of a question, in words.

use axum::extract::{Path, State};
use maud::{Markup, html};
use tower_tool::policy::Answer;
use tower_tool::store::{Approval, ApprovalState};

use super::withdrawals::{self, Withdrawal};
use super::{find, path_of, when};
use crate::serve::{App, Error, Person, Text};

/// The part of a question's page that it asks for again and again.
pub async fn now(
    State(app): State<App>,
    person: Person,
    Path(id): Path<String>,
) -> Result<Markup, Error> {
    let question = find(&app, &person, &id).await?;
    Ok(show(&question, withdrawals::of(&app, &question).await?.as_ref()))
}

pub fn show(question: &Approval, withdrawal: Option<&Withdrawal>) -> Markup {
    html! {
        div #status .notice.(tone(question)) data-state=(question.state()) {
            p {
                strong { (verdict(question)) }
                @if let Some(time) = question.answered_at() { ", " (when(time)) }
                // Also after a withdrawal, which may have come too late to stop the call.
                ". " (consequence(question))
                @if let Some(Withdrawal { person, time }) = withdrawal {
                    " " (Text(person))
                    @match question.state() {
                        ApprovalState::Withdrawn => " withdrew it ",
                        ApprovalState::Declined => " lifted the refusal ",
                        _ => " released it ",
                    }
                    (when(*time)) ", so the same call will be asked about anew."
                }
            }
            @if let Some(Answer::Decline(message)) = question.answer().map(Answer::unsigned) {
                @if !message.is_empty() { p { "The agent is told: " q { (Text(&message.replace('\n', " "))) } } }
            }
            @if let Some(comment) = question.answer().and_then(Answer::comment) {
                p { "Comment: " q { (Text(comment)) } }
            }
            p.reload { a href=(path_of(question)) { "Reload this page" } }
        }
    }
}

/// The answer and who gave it, or else the state.
pub fn verdict(question: &Approval) -> Markup {
    let state = question.state();
    let Some(answer) = question.answer() else {
        return html! {
            @match state {
                ApprovalState::Pending => "Waits for an answer",
                ApprovalState::Expired => "Expired with no answer",
                _ => "Withdrawn",
            }
        };
    };
    html! {
        @match answer.unsigned() {
            Answer::Decline(_) => "Declined",
            Answer::Edit(_) => "Edited and approved",
            _ => "Approved",
        }
        @if let Some(person) = answer.person() { " by " (Text(person)) }
        @if let Some(login) = answer.unverified_login() {
            " " mark { "(unverified: named at a terminal, by the login " (Text(login)) ")" }
        }
        @if matches!(state, ApprovalState::Expired | ApprovalState::Withdrawn) { ", and then " (state) }
    }
}

/// The class that gives the verdict its colour.
pub fn tone(question: &Approval) -> &'static str {
    match question.state() {
        ApprovalState::Approved | ApprovalState::Claimed | ApprovalState::Ended => "good",
        ApprovalState::Declined => "bad",
        _ => "open",
    }
}

fn consequence(question: &Approval) -> Markup {
    html! {
        @match (question.state(), question.error()) {
            (ApprovalState::Pending, _) => { "The question expires " (when(question.expires_at())) "." },
            (ApprovalState::Approved, _) => "The call runs once, when the agent sends it again.",
            (ApprovalState::Claimed, _) => "The agent has sent the call again, and its outcome is not known yet.",
            (ApprovalState::Ended, None) => "The call has run.",
            (ApprovalState::Ended, Some(error)) => { "The call was sent again, and ended with an error: " (error) "." },
            _ => "The call has not run.",
        }
    }
}
