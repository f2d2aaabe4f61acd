//! Trying `[flow]` on the sessions of a journal.
//!
//! A journal has no prompts, and may have only parts of inputs and results. So each session is
//! replayed twice, with all that is missing counted against a call and for it. Only an answer on
//! which both agree is known.

use std::collections::HashMap;
use std::fs;
use std::time::SystemTime;

use serde_json::json;
use tower_tool::config::Config;
use tower_tool::journal::{Outcome, RecordedCall, RecordedQuestion};
use tower_tool::policy::flow::{Flow, Trial, UnnamedServer};
use tower_tool::policy::rules::MissingFact;
use tower_tool::policy::{Decision, DecisionSource, Effect};
use tower_tool::{ToolCall, ToolError, ToolOutput};

use super::findings::Missing;
use crate::agents;

/// A record has one of these wherever a part was left out. Other text with one only makes more
/// calls unknown.
const GAPS: [&str; 5] = ["[REDACTED", " more bytes", " more items]", " more fields]", " left out "];

/// What the calls come with.
pub struct Known {
    pub whole_sessions: bool,
    pub groups: bool,
    pub attributes: bool,
}

pub struct Sessions {
    flow: Flow,
    /// Whether flags hide some calls of each session.
    is_narrowed: bool,
    /// Whether a condition may read groups or attributes that were not given.
    lacks_principal: bool,
    by_id: HashMap<(String, Option<String>), Replay>,
}

struct Replay {
    worst: Trial,
    best: Trial,
    /// What may have given any value an origin, unseen.
    unseen: Option<Missing>,
    /// The results that `worst` has yet to get, since a call may have been made before they came.
    running: Vec<(SystemTime, ToolCall, ToolOutput)>,
}

impl Sessions {
    pub fn new(config: &Config, known: Known) -> Self {
        let section = |file| {
            let table: toml::Table = fs::read_to_string(file).ok()?.parse().ok()?;
            Some(table.get("flow")?.to_string())
        };
        let sections: String = config.files().into_iter().filter_map(section).collect();
        let reads = |name| sections.contains("principal") && sections.contains(name);
        Self {
            flow: config.flow(),
            is_narrowed: !known.whole_sessions,
            lacks_principal: (!known.groups && reads("groups"))
                || (!known.attributes && reads("attributes")),
            by_id: HashMap::new(),
        }
    }

    /// What `[flow]` says of `call`, or `None` if there is no `[flow]`. Give it each call, in order.
    pub fn judge(
        &mut self,
        recorded: &RecordedCall,
        call: &ToolCall,
    ) -> Result<Option<Decision>, Missing> {
        if self.flow.is_empty() {
            return Ok(None);
        } else if self.lacks_principal {
            return Err(Missing::Fact(MissingFact::Principal));
        }
        let is_proxied = recorded.agent() == Some("mcp");
        let call = &match call.server() {
            None if is_proxied => call.clone().with_extension(UnnamedServer),
            _ => call.clone(),
        };
        let session = recorded.session_id().unwrap_or(recorded.runtime_id().as_str());
        let key = (session.into(), recorded.user().map(Into::into));
        let replay = self.by_id.entry(key).or_insert_with(|| {
            // Only the proxy is known to hear no prompt.
            let unseen = (!is_proxied).then_some(Missing::Prompt);
            let (worst, best) = (self.flow.trial(), self.flow.trial());
            let mut replay = Replay { worst, best, unseen, running: Vec::new() };
            if self.is_narrowed {
                replay.lose_track();
            }
            replay
        });
        let has_ended = |(end, ..): &mut (SystemTime, _, _)| *end <= recorded.time();
        for (_, call, output) in replay.running.extract_if(.., has_ended) {
            replay.worst.ran(&call, &Ok(output));
        }
        let has_run = recorded.started() || recorded.outcome() == Outcome::Unknown;
        if recorded.input_json().is_none() || has_gap(&call.input().to_string()) {
            let answer = replay.judge_by_tool(call);
            if has_run {
                replay.lose_track();
            }
            return answer.map(Some);
        }
        let answer = replay.judge(call);
        if has_run {
            replay.ran(recorded, call);
        }
        answer.map(Some)
    }
}

impl Replay {
    fn judge(&mut self, call: &ToolCall) -> Result<Decision, Missing> {
        let worst = self.worst.explain(call).decision().clone();
        if worst.effect() == Effect::Allow {
            return Ok(worst);
        }
        if self.unseen.is_some() {
            self.best.approved(call);
        }
        match self.best.explain(call).decision().effect() {
            Effect::Allow => Err(self.unseen.unwrap_or(Missing::History)),
            _ => Ok(worst),
        }
    }

    /// Without its whole input, a call is known to pass only if no argument is looked at. What a
    /// command does depends on all of its text.
    fn judge_by_tool(&self, call: &ToolCall) -> Result<Decision, Missing> {
        let (input, mut stand_in) = (call.input(), call.clone());
        let has_fields = input.as_object().is_some_and(|fields| !fields.is_empty());
        if !has_fields || has_gap(&input["command"].to_string()) {
            stand_in.rewrite("not recorded", |input| *input = json!({ "command": "$unknown" }));
        }
        let explanation = self.worst.explain(&stand_in);
        let decision = explanation.decision();
        let passes = explanation.findings().is_empty() && decision.effect() == Effect::Allow;
        passes.then(|| decision.clone()).ok_or(Missing::Fact(MissingFact::Input))
    }

    fn ran(&mut self, recorded: &RecordedCall, call: &ToolCall) {
        let was_flows = recorded.decision().is_some_and(|was| was.source() == DecisionSource::Flow);
        if was_flows && recorded.question().is_some_and(RecordedQuestion::is_approved) {
            self.worst.approved(call);
        }
        // Had it been asked about, it would have run only after a yes.
        self.best.approved(call);
        let failure = Err(ToolError::failed(""));
        self.worst.ran(call, &failure);
        match (output(recorded), recorded.duration()) {
            (Some(output), Some(time)) => {
                self.best.ran(call, &Ok(output.clone()));
                self.running.push((recorded.time() + time, call.clone(), output));
            }
            _ => {
                self.best.ran(call, &failure);
                if !matches!(recorded.outcome(), Outcome::Failed(_)) {
                    self.unseen.get_or_insert(Missing::History);
                }
            }
        }
    }

    /// An unseen call may have been a `secret`, an `after` or an origin.
    fn lose_track(&mut self) {
        self.worst.lose();
        self.unseen.get_or_insert(Missing::History);
    }
}

/// The output of a call that succeeded, if the record has all of it.
fn output(recorded: &RecordedCall) -> Option<ToolOutput> {
    let copy = recorded.result().filter(|_| recorded.outcome() == Outcome::Succeeded)?;
    if has_gap(&json!(copy).to_string()) {
        return None;
    }
    let mut output = ToolOutput::new(copy.content().to_vec());
    output.set_structured(copy.structured().cloned());
    let agent = recorded.server().and(recorded.agent()).and_then(|name| agents::find(name).ok());
    Some(match agent {
        Some(agent) => agent.unwrap_mcp(&output),
        None => output,
    })
}

fn has_gap(json: &str) -> bool {
    GAPS.iter().any(|gap| json.contains(gap))
}
