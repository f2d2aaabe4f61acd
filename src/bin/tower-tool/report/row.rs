//! One call as the page gets it.

use std::collections::BTreeSet;
use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tower_tool::event::payload::Resolution;
use tower_tool::id::{CallId, RuntimeId};
use tower_tool::journal::{Outcome, RecordedCall, RecordedDecision, RecordedQuestion};
use tower_tool::policy::Effect;
use tower_tool::policy::rules::{FindingKind, Rules, WorkingFolders};
use tower_tool::redact::Redactor;
use tower_tool::trail::Revision;
use tower_tool::{ErrorKind, ToolCall};
use tower_tool_bash::{Access, Line, Mention};

use crate::journals::outcome_words;

const MAX_TEXT_BYTES: usize = 8 << 10;

/// The `Call` of page/types.js, but for its `paths`.
#[derive(Serialize)]
pub struct Row<'a> {
    start: u64,
    duration: Option<u64>,
    runtime: &'a RuntimeId,
    id: CallId,
    parent: Option<CallId>,
    session: Option<&'a str>,
    user: Option<&'a str>,
    agent: Option<&'a str>,
    subagent: Option<&'a str>,
    host: Option<&'a str>,
    cwd: Option<&'a str>,
    repository: Option<&'a str>,
    version: Option<&'a str>,
    server: Option<&'a str>,
    policy: Option<&'a str>,
    tool: &'a str,
    summary: String,
    outcome: String,
    ending: Ending,
    replayed: bool,
    input: Option<String>,
    final_tool: Option<&'a str>,
    final_input: Option<String>,
    result: Option<String>,
    decision: Option<&'a RecordedDecision>,
    question: Option<&'a RecordedQuestion>,
    /// Whether the question went to a person.
    asked: bool,
    trail: &'a [Revision],
}

/// The outcomes that the page counts and colours alike.
#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Ending {
    Succeeded,
    Refused,
    Failed,
    Open,
}

impl<'a> Row<'a> {
    pub fn of(call: &'a RecordedCall) -> Self {
        let (input, final_input) = (call.input(), call.final_input());
        let since_1970 = call.time().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        Self {
            start: micros(since_1970),
            duration: call.duration().map(micros),
            runtime: call.runtime_id(),
            id: call.id(),
            parent: call.parent_id(),
            session: call.session_id(),
            user: call.user(),
            agent: call.agent(),
            subagent: call.subagent(),
            host: call.host(),
            cwd: call.cwd(),
            repository: call.repository(),
            version: call.version(),
            server: call.server(),
            policy: call.policy(),
            tool: call.tool(),
            summary: clipped(&call.summary()),
            outcome: outcome_words(call.outcome()),
            ending: match call.outcome() {
                Outcome::Succeeded => Ending::Succeeded,
                Outcome::Failed(ErrorKind::Denied | ErrorKind::Declined) => Ending::Refused,
                Outcome::Failed(kind) if kind != ErrorKind::Pending => Ending::Failed,
                _ => Ending::Open,
            },
            replayed: call.is_replay(),
            input: call.input_json().map(|_| without_bulk(&input)),
            final_tool: call.final_tool(),
            final_input: final_input.as_ref().map(without_bulk),
            result: call.result().map(|result| clipped(&result.to_text())),
            decision: call.decision(),
            question: call.question(),
            asked: call
                .question()
                .is_some_and(|asked| asked.answer() != Some(Resolution::Automatic)),
            trail: call.trail(),
        }
    }
}

/// The `paths` of a row, from its JSON. They are slow to find, so that waits until the row is kept.
pub fn paths_of(row: &str) -> serde_json::Result<BTreeSet<String>> {
    #[derive(Deserialize)]
    struct Inputs {
        tool: String,
        input: Option<String>,
        final_input: Option<String>,
    }
    let Inputs { tool, input, final_input } = serde_json::from_str(row)?;
    let inputs = [input, final_input].into_iter().flatten();
    let inputs = inputs.filter_map(|input| serde_json::from_str(&input).ok());
    Ok(inputs.flat_map(|input| paths(&tool, &input)).collect())
}

fn micros(duration: Duration) -> u64 {
    duration.as_micros() as u64
}

fn clipped(text: &str) -> String {
    match text.split_at(text.floor_char_boundary(MAX_TEXT_BYTES)) {
        (all, "") => all.into(),
        (head, rest) => format!("{head}… [{} more bytes in the journal]", rest.len()),
    }
}

/// A long input is shortened value by value, so that no command or path is lost from it.
fn without_bulk(input: &Value) -> String {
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
