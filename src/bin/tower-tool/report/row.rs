//! One call as the page gets it.

use std::collections::BTreeSet;
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tower_tool::event::payload::Resolution;
use tower_tool::id::CallId;
use tower_tool::journal::{Outcome, RecordedCall, RecordedDecision, RecordedQuestion};
use tower_tool::policy::Effect;
use tower_tool::policy::rules::{FindingKind, Rules, WorkingFolders};
use tower_tool::redact::Redactor;
use tower_tool::trail::Changed;
use tower_tool::{ErrorKind, ToolCall};
use tower_tool_bash::{Access, Line, Mention};

use crate::journals::outcome_words;

pub const MAX_TEXT_BYTES: usize = 8 << 10;

/// The `Call` of page/types.js. A team's server stores it too, so its fields are part of that schema.
#[derive(Serialize, Deserialize)]
pub struct Row {
    pub start: u64,
    pub duration: Option<u64>,
    pub runtime: String,
    pub id: CallId,
    pub parent: Option<CallId>,
    pub session: Option<String>,
    pub user: Option<String>,
    pub agent: Option<String>,
    pub subagent: Option<String>,
    pub host: Option<String>,
    pub cwd: Option<String>,
    pub repository: Option<String>,
    pub version: Option<String>,
    pub server: Option<String>,
    pub policy: Option<String>,
    pub tool: String,
    pub summary: String,
    /// Slow to find, so this is `None` until [`find_paths`](Self::find_paths).
    pub paths: Option<BTreeSet<String>>,
    pub outcome: String,
    pub ending: Ending,
    pub replayed: bool,
    pub input: Option<String>,
    pub final_tool: Option<String>,
    pub final_input: Option<String>,
    pub result: Option<String>,
    pub decision: Option<Decision>,
    pub question: Option<Question>,
    /// Whether the question went to a person.
    pub asked: bool,
    pub trail: Vec<Change>,
    /// Only a server sets this and the next.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub claimed: Option<Claims>,
}

/// The outcomes that the page counts and colours alike.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Ending {
    Succeeded,
    Refused,
    Failed,
    Open,
}

#[derive(Serialize, Deserialize)]
pub struct Decision {
    pub effect: Effect,
    pub rule: Option<String>,
    pub reason: Option<String>,
    pub enforced: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Question {
    pub answer: Option<Resolution>,
    pub by: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unverified_login: Option<String>,
    pub comment: Option<String>,
    pub waited_us: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approval_id: Option<String>,
    /// On a server: it has only the laptop's word for this answer.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_claim: bool,
    /// On a server: the tool and the input that its question showed, if they are not this call's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shown: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub struct Change {
    pub changed: Changed,
    pub reason: String,
}

/// What a laptop wrote, where the server has put something else in its place.
#[derive(Default, Serialize, Deserialize)]
pub struct Claims {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub answer: Option<Resolution>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by: Option<String>,
}

impl Row {
    pub fn of(call: &RecordedCall) -> Self {
        let owned = |text: Option<&str>| text.map(str::to_owned);
        Self {
            start: micros_since_1970(call.time()),
            duration: call.duration().map(micros),
            runtime: call.runtime_id().to_string(),
            id: call.id(),
            parent: call.parent_id(),
            session: owned(call.session_id()),
            user: owned(call.user()),
            agent: owned(call.agent()),
            subagent: owned(call.subagent()),
            host: owned(call.host()),
            cwd: owned(call.cwd()),
            repository: owned(call.repository()),
            version: owned(call.version()),
            server: owned(call.server()),
            policy: owned(call.policy()),
            tool: call.tool().into(),
            summary: clipped(call.summary(), MAX_TEXT_BYTES),
            paths: None,
            outcome: outcome_words(call.outcome()),
            ending: match call.outcome() {
                Outcome::Succeeded => Ending::Succeeded,
                Outcome::Failed(ErrorKind::Denied | ErrorKind::Declined) => Ending::Refused,
                Outcome::Failed(kind) if kind != ErrorKind::Pending => Ending::Failed,
                _ => Ending::Open,
            },
            replayed: call.is_replay(),
            input: call.input_json().map(|_| without_bulk(&call.input())),
            final_tool: owned(call.final_tool()),
            final_input: call.final_input().as_ref().map(without_bulk),
            result: call.result().map(|result| clipped(result.to_text(), MAX_TEXT_BYTES)),
            decision: call.decision().map(Decision::of),
            question: call.question().map(Question::of),
            asked: call
                .question()
                .is_some_and(|asked| asked.answer() != Some(Resolution::Automatic)),
            trail: (call.trail().iter())
                .map(|step| Change { changed: step.changed(), reason: step.reason().into() })
                .collect(),
            key: None,
            claimed: None,
        }
    }

    /// The input and the final one, as far as the call has them.
    pub fn inputs(&self) -> impl Iterator<Item = &str> {
        [&self.input, &self.final_input].into_iter().filter_map(Option::as_deref)
    }

    pub fn find_paths(&mut self) {
        let inputs = self.inputs().filter_map(|input| serde_json::from_str(input).ok());
        self.paths = Some(inputs.flat_map(|input| paths(&self.tool, &input)).collect());
    }
}

impl Decision {
    fn of(decision: &RecordedDecision) -> Self {
        Self {
            effect: decision.effect(),
            rule: decision.rule().map(Into::into),
            reason: decision.reason().map(Into::into),
            enforced: decision.is_enforced(),
        }
    }
}

impl Question {
    fn of(question: &RecordedQuestion) -> Self {
        Self {
            answer: question.answer(),
            by: question.by().map(Into::into),
            unverified_login: question.unverified_login().map(Into::into),
            comment: question.comment().map(Into::into),
            waited_us: question.waited().map(micros),
            approval_id: question.approval_id().map(Into::into),
            is_claim: false,
            shown: None,
        }
    }
}

fn micros(duration: Duration) -> u64 {
    duration.as_micros() as u64
}

pub fn micros_since_1970(time: SystemTime) -> u64 {
    micros(time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default())
}

/// At most `bytes` of the text, and then how much is left out.
pub fn clipped(text: String, bytes: usize) -> String {
    match text.split_at(text.floor_char_boundary(bytes)) {
        (_, "") => text,
        (head, rest) => format!("{head}… [{} more bytes in the journal]", rest.len()),
    }
}

/// A long input is shortened value by value, so that no command or path is lost from it.
pub fn without_bulk(input: &Value) -> String {
    let text = input.to_string();
    if text.len() <= MAX_TEXT_BYTES { text } else { Redactor::new().view(input).to_string() }
}

/// The paths that rules find in the arguments, in a patch and in a command line.
fn paths(tool: &str, input: &Value) -> Vec<String> {
    static NO_RULES: LazyLock<Option<Rules>> =
        LazyLock::new(|| Rules::builder(Effect::Allow).root(std::env::temp_dir()).build().ok());
    // The files of the machine that makes the page have nothing to do with the call.
    let elsewhere = WorkingFolders::new(["."]).remote();
    let call = ToolCall::new(tool, input.clone()).with_extension(elsewhere);
    let explained = NO_RULES.as_ref().map(|rules| rules.explain(&call));
    let findings = explained.iter().flat_map(|explained| explained.findings());
    let in_arguments = findings.filter(|found| found.kind() == FindingKind::Path);

    let mut line = Line::default();
    for command in [&input["command"], &input["cmd"]] {
        match command {
            Value::String(script) if !tool.contains("patch") => line.add_script(script),
            Value::Array(words) => line.add_argv(words.iter().filter_map(Value::as_str)),
            _ => {}
        }
    }
    // Any word of an unknown program may be a path, but most are not.
    let is_likely = |file: &&Mention| file.access != Access::Any || file.text.contains(['/', '.']);
    let mentions = line.mentions();
    let in_commands = mentions.files().filter(is_likely).map(|file| file.text.clone());
    in_arguments.map(|found| found.text().to_owned()).chain(in_commands).collect()
}
