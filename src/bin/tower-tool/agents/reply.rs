//! What a hook answers. Each agent's file chooses the fields.

use std::borrow::Cow;
use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fmt};

use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;
use tower_tool::service::output_of;
use tower_tool::{ToolCall, ToolError, ToolOutput, ToolResult};
use tower_tool_text::Printable;
use tower_tool_text::json::{Spelling, quote};

use super::object::Object;
use super::{HookEvent, outline};

const REWRITE_IS_LOST: &str = "The call was refused: a script rewrote it, and the rewrite would be \
    lost, because a start-up file of the shell prints text. The user can silence that file, such \
    as ~/.zshenv or ~/.bashrc.";

/// How far a hook vouches for a call that it lets go on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Clearance {
    /// The hook has no objection, and the agent's own permission prompts stay in force.
    NoObjection,
    /// A rule or a person allowed the call, so the agent need not ask.
    Allowed,
    /// The agent must ask its user, for this reason. See [`HookEvent::can_ask`].
    Ask(String),
}

/// A hook's answer. `Display` gives the JSON to print.
#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
#[must_use]
pub struct Reply {
    #[serde(skip_serializing_if = "Option::is_none")]
    decision: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
    /// `false` ends Claude Code's turn.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) r#continue: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) stop_reason: Option<String>,
    /// For the user, and not for the model.
    #[serde(skip_serializing_if = "Option::is_none")]
    system_message: Option<String>,
    #[serde(rename = "hookSpecificOutput", skip_serializing_if = "HookSpecificOutput::is_empty")]
    pub(super) specific: HookSpecificOutput,
    #[serde(skip)]
    blocking_reason: Option<String>,
}

/// Codex takes a field that it does not expect for a crash and goes on, so none is ever `null`.
#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct HookSpecificOutput {
    hook_event_name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    permission_decision: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    permission_decision_reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) updated_input: Option<Box<RawValue>>,
    /// Gemini's `updatedInput`.
    #[serde(rename = "tool_input", skip_serializing_if = "Option::is_none")]
    pub(super) tool_input: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) updated_tool_output: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "String::is_empty")]
    additional_context: String,
}

impl HookSpecificOutput {
    fn is_empty(&self) -> bool {
        let replacements = [&self.updated_input, &self.tool_input, &self.updated_tool_output];
        self.permission_decision.is_none()
            && self.additional_context.is_empty()
            && replacements.iter().all(|json| json.is_none())
    }
}

impl Reply {
    /// An answer to `event` that changes nothing.
    pub(super) fn to(event: &str) -> Self {
        let specific =
            HookSpecificOutput { hook_event_name: event.into(), ..HookSpecificOutput::default() };
        Self { specific, ..Self::default() }
    }

    /// Also gives the model `notes`.
    pub(super) fn with_context(mut self, notes: &[String]) -> Self {
        self.specific.additional_context = notes.join("\n");
        self
    }

    /// Sets `decision` and `reason`.
    pub(super) fn with_decision(self, decision: &'static str, reason: Option<String>) -> Self {
        Self { decision: Some(decision), reason, ..self }
    }

    /// Sets `permissionDecision` and its reason.
    pub(super) fn with_permission(
        mut self,
        decision: &'static str,
        reason: Option<String>,
    ) -> Self {
        self.specific.permission_decision = Some(decision);
        self.specific.permission_decision_reason = reason;
        self
    }

    /// Also says it with the exit status and on standard error. The JSON is lost if a start-up file
    /// of the user's shell prints anything.
    pub(super) fn blocking(self, reason: &str) -> Self {
        Self { blocking_reason: Some(reason.into()), ..self }
    }

    pub fn blocking_reason(&self) -> Option<&str> {
        self.blocking_reason.as_deref()
    }

    /// For an agent that reads the fields of `hookSpecificOutput` at the top, each under its own name.
    pub(super) fn flattened(&self, names: &[(&str, &str)]) -> Object {
        let mut answer = Object::parse(&self.to_string()).expect("a reply is an object");
        let specific = answer.object("hookSpecificOutput").unwrap_or_default();
        answer.remove("hookSpecificOutput");
        for (claudes, own) in names {
            if let Some(value) = specific.get(claudes) {
                answer.set(own, value);
            }
        }
        answer
    }

    /// Also shows the user `message`.
    pub fn with_warning(self, message: &str) -> Self {
        Self { system_message: Some(format!("tower-tool: {}", Printable(message))), ..self }
    }
}

impl HookEvent {
    /// Stops a call that has yet to run. The model reads `reason`.
    pub fn refuse(&self, reason: &str) -> Reply {
        // Codex runs a call that is denied without a reason.
        let reason = if reason.trim().is_empty() { "The call was refused." } else { reason };
        self.agent.refuse(&self.name, reason)
    }

    /// Lets a call go on as `passed`, and gives the model the notes in `context`. An ask that the
    /// agent cannot put to its user becomes a refusal, and so does an input that it cannot run.
    pub fn proceed(&self, clearance: Clearance, passed: &ToolCall, context: &[String]) -> Reply {
        let spelling = passed.extension::<Spelling>().cloned().unwrap_or_default();
        let is_rewritten = passed.input() != self.call().input() || spelling.is_revised();
        if self.agent.skill_event() == Some(&*self.name) && is_rewritten {
            return self.refuse("The command was refused: a skill's command cannot be rewritten.");
        }
        // The agent would run the call as it was sent.
        if is_rewritten && self.agent.hook_shell().is_some_and(|shell| prints_at_start(&shell)) {
            return self.refuse(REWRITE_IS_LOST);
        }
        let rewritten = is_rewritten.then(|| {
            let mut input = passed.input().clone();
            if let (Some(tool), Value::Object(arguments)) = (self.built_in, &mut input) {
                tool.to_their_arguments(arguments);
            }
            raw(self.agent.their_input(&self.tool, spelling.write(&input)))
        });
        if let Clearance::Ask(reason) = &clearance
            && !self.can_ask()
        {
            return self.refuse(&format!("The call needs approval: {reason}"));
        }
        if let Clearance::Ask(reason) = &clearance
            && is_rewritten
            && self.agent.drops_rewrite_with_question()
        {
            return self.refuse(&format!(
                "The call needs approval, but {} cannot ask about one that a script has rewritten: \
                 {reason}. The user can give the hook --unattended, and park its questions.",
                self.agent
            ));
        }
        self.agent.proceed(Reply::to(&self.name).with_context(context), clearance, rewritten)
    }

    /// Answers the event after a call. `result` is [the tool's](Self::result), as layers left it.
    /// The model gets its context, and gets it in place of the tool's own if it differs.
    pub fn conclude(&self, result: &ToolResult) -> Reply {
        let output = output_of(result);
        let unchanged = Reply::to(&self.name).with_context(output.context());
        let Some(own) = self.result() else { return unchanged };
        let own_output = output_of(own);
        let is_same = own_output.content() == output.content()
            && own_output.structured_json() == output.structured_json();
        let kind = |result: &ToolResult| result.as_ref().err().map(ToolError::kind);
        if is_same || !self.agent.can_replace_result(&self.name) {
            unchanged
        } else if kind(own) != kind(result) {
            self.withhold(own_output, output.to_text())
        } else {
            self.agent.replace_result(self, own, result)
        }
    }

    pub(super) fn withhold(&self, own: &ToolOutput, message: String) -> Reply {
        let outline = outline::of(&tool_response(own));
        self.agent.withhold(&self.name, &self.tool, Some(&outline), message)
    }
}

/// Whether `shell` has printed anything before it started this hook, which spoils the JSON.
fn prints_at_start(shell: &Path) -> bool {
    // By these two, bash decides whether to read `~/.bashrc`. It has raised the level since.
    let level = env::var("SHLVL").ok().and_then(|level| level.parse::<u32>().ok());
    let mut again = Command::new(shell);
    again.env("SHLVL", level.unwrap_or(0).saturating_sub(1).to_string()).stdin(Stdio::inherit());
    again.args(["-c", ":"]).output().is_ok_and(|output| !output.stdout.trim_ascii().is_empty())
}

/// The text of a changed result, for an agent that can only present it as a block. The model takes
/// that for an error, so `success` comes first, to keep it from running the call again.
pub(super) fn labelled_text(success: &str, result: &ToolResult) -> String {
    match result {
        Ok(output) => format!("{success} Its result, redacted:\n{}", output.to_text()),
        Err(_) => output_of(result).to_text(),
    }
}

/// An output as the JSON of the `tool_response` in Claude Code's protocol.
pub(super) fn tool_response(output: &ToolOutput) -> Cow<'_, str> {
    match (output.structured_json(), output.content()) {
        (Some(json), _) => json,
        (None, [only]) if let Some(text) = only.as_text() => quote(text).into(),
        (None, blocks) => serde_json::json!(blocks).to_string().into(),
    }
}

pub(super) fn raw(json: String) -> Box<RawValue> {
    RawValue::from_string(json).expect("it was made of valid JSON")
}

impl fmt::Display for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&serde_json::to_string(self).map_err(|_| fmt::Error)?)
    }
}
