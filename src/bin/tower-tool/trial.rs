//! Judging one call of an invented session, for `check` and `test`.

use std::io::{self, Write};

use serde::{Serialize, Serializer};
use serde_json::Value;
use tower_tool::config::{Config, EarlierCall};
use tower_tool::policy::flow::{self, Source};
use tower_tool::policy::rules::{self, Finding};
use tower_tool::policy::{Decision, DecisionSource, Effect};
use tower_tool::{Printable, ToolCall, ToolOutput};

use crate::agents::{Agent, AgentError, HookEvent};
use crate::prepare::{Setting, prepare};

/// What a session is taken to have heard and done.
pub struct Past<'a> {
    /// The agent under whose names the earlier calls are written.
    pub agent: Option<Agent>,
    pub prompt: Option<&'a str>,
    pub earlier: &'a [EarlierCall],
}

/// What the rules and the flow say about a call.
pub struct Verdict {
    pub decision: Decision,
    routed_to: Option<String>,
    of_rules: rules::Explanation,
    of_flow: flow::Explanation,
}

/// The call of `tool`, read as the hook of `agent` would read it if there is one.
pub fn call_as(agent: Option<Agent>, tool: &str, input: &Value) -> Result<ToolCall, AgentError> {
    let Some(agent) = agent else { return Ok(ToolCall::new(tool, input.clone())) };
    let event = HookEvent::before(agent, tool, input)?;
    let setting = Setting { read_only: event.is_read_only(), ..Setting::default() };
    Ok(prepare(event.call().clone(), setting))
}

impl Verdict {
    /// `call` has been [prepared](prepare). Nothing is read from a store, or written to one.
    pub fn new(config: &Config, past: &Past<'_>, call: &ToolCall) -> Result<Self, AgentError> {
        let mut trial = config.flow().trial();
        if let Some(prompt) = past.prompt {
            trial.user_said(prompt);
        }
        for earlier in past.earlier {
            let setting = Setting {
                principal: call.principal().cloned(),
                server: earlier.server.as_deref(),
                routes: Some(config),
                ..Setting::default()
            };
            let made = prepare(
                call_as(past.agent, &earlier.tool, &earlier.input.clone().into())?,
                setting,
            );
            if earlier.approved {
                trial.approved(&made);
            }
            let output = match &earlier.result {
                Value::Null => ToolOutput::text(""),
                Value::String(text) => ToolOutput::text(text),
                value => ToolOutput::json(value.clone()),
            };
            trial.ran(&made, &Ok(output));
        }
        let (of_rules, of_flow) = (config.rules().explain(call), trial.explain(call));
        let (by_rules, by_flow) = (of_rules.decision().clone(), of_flow.decision().clone());
        // As in the permission layer, a question that both have is the flow's.
        let decision = match by_flow.effect() {
            Effect::Allow => by_rules.strictest(by_flow),
            _ => by_flow.strictest(by_rules),
        };
        let routed_to = (call.name() != call.original_name()).then(|| call.name().into());
        Ok(Self { decision, routed_to, of_rules, of_flow })
    }

    /// The level that decided, if the policy has levels.
    fn level(&self) -> Option<&str> {
        match self.decision.source() {
            DecisionSource::Flow => self.of_flow.level(),
            _ => self.of_rules.level(),
        }
    }

    pub fn write_details(&self, out: &mut impl Write, indent: &str) -> io::Result<()> {
        let mut line = |text: String| writeln!(out, "{indent}{}", Printable(&text));
        let decision = &self.decision;
        if let Some(effect) = decision.would_have() {
            line(format!("if enforced: {effect}"))?;
        }
        if let Some(level) = self.level() {
            line(format!("level: {level}"))?;
        }
        line(format!("rule: {}", decision.rule().unwrap_or_default()))?;
        if !decision.reason().is_empty() {
            line(format!("reason: {}", decision.reason()))?;
        }
        if let Some(tool) = &self.routed_to {
            line(format!("routed to: {tool}"))?;
        }
        if decision.needs_another_person() {
            line("Only a person other than the caller may approve this call.".into())?;
        } else if decision.needs_person() {
            line("Only a person may approve this call.".into())?;
        }
        for found in self.of_rules.findings() {
            let access: Vec<_> = found.access().iter().map(ToString::to_string).collect();
            let access =
                if access.is_empty() { String::new() } else { format!(" ({})", access.join(", ")) };
            let (kind, text, effect, rule) =
                (found.kind(), found.text(), found.effect(), found.rule());
            line(format!("{kind} `{text}`{access}: {effect}, by {rule}"))?;
        }
        let mut origins = self.of_flow.findings().iter();
        origins.try_for_each(|found| line(format!("argument `{}`: {found}", found.argument)))
    }
}

#[derive(Serialize)]
struct Json<'a> {
    decision: Effect,
    #[serde(skip_serializing_if = "Option::is_none")]
    level: Option<&'a str>,
    rule: &'a str,
    reason: &'a str,
    needs_person: bool,
    needs_another_person: bool,
    would_have: Option<Effect>,
    routed_to: Option<&'a str>,
    findings: &'a [Finding],
    #[serde(skip_serializing_if = "Vec::is_empty")]
    origins: Vec<OriginJson<'a>>,
}

#[derive(Serialize)]
struct OriginJson<'a> {
    argument: &'a str,
    value: &'a str,
    proven: bool,
    origin: &'static str,
    tool: Option<&'a str>,
    pattern: Option<&'a str>,
}

impl Serialize for Verdict {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let decision = &self.decision;
        Json {
            decision: decision.effect(),
            level: self.level(),
            rule: decision.rule().unwrap_or_default(),
            reason: decision.reason(),
            needs_person: decision.needs_person(),
            needs_another_person: decision.needs_another_person(),
            would_have: decision.would_have(),
            routed_to: self.routed_to.as_deref(),
            findings: self.of_rules.findings(),
            origins: self.of_flow.findings().iter().map(OriginJson::new).collect(),
        }
        .serialize(serializer)
    }
}

impl<'a> OriginJson<'a> {
    fn new(found: &'a flow::Finding) -> Self {
        let (origin, tool, pattern) = match &found.source {
            Source::User => ("user", None, None),
            Source::Listed { pattern } => ("listed", None, Some(&**pattern)),
            Source::Result { tool } => ("result", Some(&**tool), None),
            Source::Approval => ("approval", None, None),
            Source::Free => ("free", None, None),
            Source::Secret { tool } => ("secret", tool.as_deref(), None),
            Source::Unknown { seen_in } => ("unknown", seen_in.as_deref(), None),
            _ => ("unknown", None, None),
        };
        let proven = !matches!(origin, "secret" | "unknown");
        Self { argument: &found.argument, value: &found.value, proven, origin, tool, pattern }
    }
}
