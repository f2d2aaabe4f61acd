//! What a hook answers, in each agent's protocol.

use std::borrow::Cow;
use std::fmt;

use serde::Serialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::event::FAILURE;
use super::{Agent, AgentError, HookEvent, shape};
use crate::service::output_of;
use crate::util::json_text::{Spelling, quote};
use crate::util::text::{Printable, quoted};
use crate::{ToolCall, ToolError, ToolOutput, ToolResult};

/// How far a hook vouches for a call that it lets go on.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Clearance {
    /// The hook has no objection, and the agent's own permission prompts stay in force.
    NoObjection,
    /// A rule or a person allowed the call, so the agent need not ask.
    Allowed,
    /// The agent must ask its user, for this reason. See [`HookEvent::can_ask`].
    Ask(String),
}

/// A hook's answer. `Display` gives the JSON to print, after which the hook exits with status 0.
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
    r#continue: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stop_reason: Option<String>,
    /// For the user, and not for the model.
    #[serde(skip_serializing_if = "Option::is_none")]
    system_message: Option<String>,
    #[serde(skip_serializing_if = "Specific::is_empty")]
    hook_specific_output: Specific,
}

/// Codex takes a field that it does not expect for a crash and goes on, so none is ever `null`.
#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Specific {
    hook_event_name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    permission_decision: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    permission_decision_reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    updated_input: Option<Box<RawValue>>,
    /// Gemini's `updatedInput`.
    #[serde(rename = "tool_input", skip_serializing_if = "Option::is_none")]
    tool_input: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    updated_tool_output: Option<Box<RawValue>>,
    #[serde(skip_serializing_if = "String::is_empty")]
    additional_context: String,
}

impl Specific {
    fn is_empty(&self) -> bool {
        let replacements = [&self.updated_input, &self.tool_input, &self.updated_tool_output];
        self.permission_decision.is_none()
            && self.additional_context.is_empty()
            && replacements.iter().all(|json| json.is_none())
    }
}

impl Reply {
    fn to(event: &str, context: &[String]) -> Self {
        let hook_specific_output = Specific {
            hook_event_name: event.into(),
            additional_context: context.join("\n"),
            ..Specific::default()
        };
        Self { hook_specific_output, ..Self::default() }
    }

    /// Gives the model `text` in place of a result. Codex and Gemini CLI need no more for that.
    /// Claude Code shows the result beside the text, unless it also gets a replacement.
    fn blocking(agent: Agent, event: &str, text: String) -> Self {
        let decision = if agent == Agent::Gemini { "deny" } else { "block" };
        Self { decision: Some(decision), reason: Some(text), ..Self::to(event, &[]) }
    }

    /// Keeps a result from the model, which reads `message`. `response` is the result's
    /// [outline](super::outline), if there is one.
    pub(super) fn withholding(
        agent: Agent,
        event: &str,
        tool: &str,
        response: Option<&str>,
        message: String,
    ) -> Self {
        let mut reply = Self::blocking(agent, event, message.clone());
        if agent == Agent::Claude {
            match shape::stand_in(tool, response) {
                Some(json) => reply.hook_specific_output.updated_tool_output = Some(raw(json)),
                // All that is left is to call the model no more.
                None => (reply.r#continue, reply.stop_reason) = (Some(false), Some(message)),
            }
        }
        reply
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
        let mut reply = self.reply(&[]);
        if self.agent == Agent::Gemini {
            (reply.decision, reply.reason) = (Some("deny"), Some(reason.into()));
        } else {
            reply.hook_specific_output.permission_decision = Some("deny");
            reply.hook_specific_output.permission_decision_reason = Some(reason.into());
        }
        reply
    }

    /// The input that the tool gets if the hook asks for `input`.
    ///
    /// # Errors
    ///
    /// If the agent would run something else. Gemini CLI lays a new input over the old one, so it
    /// cannot drop an argument. A `description` has no effect, and may stay.
    pub fn input_to_run<'a>(&self, input: &'a Value) -> Result<Cow<'a, Value>, AgentError> {
        let mut merged = Cow::Borrowed(input);
        if let (Agent::Gemini, Value::Object(sent), true) =
            (self.agent, self.call().input(), input.is_object())
        {
            for (name, value) in sent.iter().filter(|(name, _)| input.get(name).is_none()) {
                if name != "description" {
                    return Err(AgentError(format!(
                        "a rewrite removed the argument {}, and {} cannot do that",
                        quoted(self.origin.their_argument(name)),
                        self.agent
                    )));
                }
                merged.to_mut()[name] = value.clone();
            }
        }
        Ok(merged)
    }

    /// Lets a call go on as `passed`, and gives the model the notes in `context`. An ask that the
    /// agent cannot put to its user becomes a refusal, and so does an input that it cannot run.
    pub fn proceed(&self, clearance: Clearance, passed: &ToolCall, context: &[String]) -> Reply {
        let spelling = passed.extension::<Spelling>().cloned().unwrap_or_default();
        let rewritten = match self.input_to_run(passed.input()) {
            Ok(input) if *input == *self.call().input() && !spelling.is_revised() => None,
            Ok(input) => Some(raw(spelling.write(&self.origin.their_input(&input)))),
            Err(why) => return self.refuse(&format!("The call was refused: {why}.")),
        };
        let mut reply = self.reply(context);
        let specific = &mut reply.hook_specific_output;
        match (self.agent, clearance) {
            (_, Clearance::Ask(reason)) if !self.can_ask() => {
                return self.refuse(&format!("The call needs approval: {reason}"));
            }
            (_, Clearance::Ask(reason)) => {
                specific.permission_decision = Some("ask");
                specific.permission_decision_reason = Some(reason);
            }
            // Codex has `allow` only as the mark of a rewrite, and keeps its own approvals.
            (Agent::Codex, _) => {
                specific.permission_decision = rewritten.is_some().then_some("allow")
            }
            (Agent::Claude, Clearance::Allowed) => specific.permission_decision = Some("allow"),
            (Agent::Gemini, Clearance::Allowed) => reply.decision = Some("allow"),
            (_, Clearance::NoObjection) => {}
        }
        match self.agent {
            Agent::Gemini => specific.tool_input = rewritten,
            _ => specific.updated_input = rewritten,
        }
        reply
    }

    /// Answers the event after a call. `result` is [the tool's](Self::result), as layers left it.
    /// The model gets its context, and gets it in place of the tool's own if it differs.
    pub fn conclude(&self, result: &ToolResult) -> Reply {
        let output = output_of(result);
        let mut reply = self.reply(output.context());
        let Some(own) = self.result() else { return reply };
        let own_output = output_of(own);
        if self.name == FAILURE || own_output.body() == output.body() {
            return reply;
        }
        let kind = |result: &ToolResult| result.as_ref().err().map(ToolError::kind);
        if kind(own) != kind(result) {
            return self.withhold(own_output, output.to_text());
        } else if self.agent != Agent::Claude {
            // The model gets this as an error, and must not run the call again for that.
            let label = if result.is_ok() { self.agent.label_of_success() } else { "" };
            return Reply::blocking(self.agent, &self.name, format!("{label}{}", output.to_text()));
        }
        let new = response(output).into_owned();
        let Some(new) = shape::fit(&self.origin.tool, &response(own_output), new) else {
            let message = "The call ran, but its result was withheld: a hook script replaced it \
                           with one that lacks the shape of this tool's results.";
            return self.withhold(own_output, message.into());
        };
        reply.hook_specific_output.updated_tool_output = Some(raw(new));
        reply
    }

    fn withhold(&self, own: &ToolOutput, message: String) -> Reply {
        let outline = super::outline::of(&response(own));
        Reply::withholding(self.agent, &self.name, &self.origin.tool, Some(&outline), message)
    }

    fn reply(&self, context: &[String]) -> Reply {
        Reply::to(&self.name, context)
    }
}

impl Agent {
    /// What the model reads before a redacted result, which these agents present as a block.
    fn label_of_success(self) -> &'static str {
        match self {
            // Its event does not say how a command ended.
            Self::Codex => "The call ran. Its result, redacted:\n",
            _ => "The call succeeded. Its result, redacted:\n",
        }
    }
}

/// An output as the JSON of the `tool_response` in Claude Code's protocol.
pub(super) fn response(output: &ToolOutput) -> Cow<'_, str> {
    match (&output.body().structured, output.content()) {
        (Some(structured), _) => structured.json(),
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

/// Shows no text, which may hold secrets.
impl fmt::Debug for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let decision = self.decision.or(self.hook_specific_output.permission_decision);
        f.debug_struct("Reply").field("decision", &decision).finish_non_exhaustive()
    }
}
