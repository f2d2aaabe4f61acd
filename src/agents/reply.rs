//! What a hook answers, in each agent's protocol.

use std::borrow::Cow;
use std::fmt;

use serde::Serialize;
use serde_json::{Map, Value};

use super::{Agent, AgentError, HookEvent};
use crate::service::output_of;
use crate::util::text::quoted;
use crate::{ToolOutput, ToolResult};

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
    #[serde(skip_serializing_if = "Specific::is_empty")]
    hook_specific_output: Specific,
}

/// Codex takes a field that it does not expect for a crash and goes on, so none is ever `null`.
#[derive(Clone, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
struct Specific {
    hook_event_name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    permission_decision: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    permission_decision_reason: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    updated_input: Option<Map<String, Value>>,
    /// Gemini's `updatedInput`.
    #[serde(rename = "tool_input", skip_serializing_if = "Option::is_none")]
    tool_input: Option<Map<String, Value>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    updated_tool_output: Option<Value>,
    #[serde(skip_serializing_if = "String::is_empty")]
    additional_context: String,
}

impl Specific {
    fn is_empty(&self) -> bool {
        *self == Self { hook_event_name: self.hook_event_name.clone(), ..Self::default() }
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

    /// Lets a call go on with `input`, and gives the model the notes in `context`. An ask that the
    /// agent cannot put to its user becomes a refusal, and so does an input that it cannot run.
    pub fn proceed(&self, clearance: Clearance, input: &Value, context: &[String]) -> Reply {
        let rewritten = match self.input_to_run(input) {
            Ok(input) => (*input != *self.call().input()).then(|| self.origin.their_input(&input)),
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
        let (own_output, withheld) = (output_of(own), own.is_ok() && result.is_err());
        if own_output.content() == output.content()
            && own_output.structured() == output.structured()
        {
            return reply;
        }
        // Gemini's model gets a replacement as an error, and must not run the call again for that.
        let is_mislabelled = self.agent == Agent::Gemini && result.is_ok();
        let label = if is_mislabelled { "The call succeeded. Its result, redacted:\n" } else { "" };
        let block = |decision| Reply {
            decision: Some(decision),
            reason: Some(format!("{label}{}", output.to_text())),
            ..self.reply(&[])
        };
        match self.agent {
            Agent::Codex => return block("block"),
            Agent::Gemini => return block("deny"),
            // Claude Code lets no hook replace an error.
            Agent::Claude if own.is_err() => {}
            Agent::Claude if withheld => {
                reply = block("block");
                reply.hook_specific_output.updated_tool_output = Some(blank(response(own_output)));
            }
            Agent::Claude => {
                reply.hook_specific_output.updated_tool_output = Some(response(output))
            }
        }
        reply
    }

    fn reply(&self, context: &[String]) -> Reply {
        let hook_specific_output = Specific {
            hook_event_name: self.name.clone(),
            additional_context: context.join("\n"),
            ..Specific::default()
        };
        Reply { hook_specific_output, ..Reply::default() }
    }
}

/// An output as the `tool_response` of Claude Code's protocol.
pub(super) fn response(output: &ToolOutput) -> Value {
    match (output.structured(), output.content()) {
        (Some(structured), _) => structured.clone(),
        (None, [only]) if only.as_text().is_some() => only.to_string().into(),
        (None, blocks) => serde_json::json!(blocks),
    }
}

/// The same shape with no text, since Claude Code ignores a replacement of another shape.
fn blank(value: Value) -> Value {
    match value {
        Value::String(_) => "".into(),
        Value::Array(items) => items.into_iter().map(blank).collect(),
        Value::Object(fields) => fields
            .into_iter()
            .map(|(name, value)| {
                let is_tag = matches!(&*name, "type" | "mode") && value.is_string();
                (name, if is_tag { value } else { blank(value) })
            })
            .collect(),
        other => other,
    }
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
