//! Getting the events of the hook's one call into the journal.

use std::path::Path;
use std::{fs, iter};

use anyhow::Context;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tower_tool::ToolCall;
use tower_tool::config::Config;
use tower_tool::event::{Event, Events, Subscription, Topic};
use tower_tool::journal::{Journal, SplitCall};
use tower_tool::redact::Redactor;

use crate::agents::Agent;

pub struct Recorder {
    journal: Journal,
    agent: Agent,
    redactor: Redactor,
    synced: bool,
    events: Option<Subscription>,
}

impl Recorder {
    pub fn open(
        path: Option<&Path>,
        agent: Agent,
        config: &Config,
    ) -> anyhow::Result<Option<Self>> {
        if let Some(folder) = path.and_then(Path::parent) {
            fs::create_dir_all(folder)
                .with_context(|| format!("cannot create {}", folder.display()))?;
        }
        Ok(config.open_journal(path)?.map(|journal| Self {
            journal: journal.with_agent(agent.command()),
            agent,
            redactor: config.redactor(),
            synced: config.requires_journal(),
            events: None,
        }))
    }

    pub fn listen(&mut self, events: &Events) {
        // The events of one large call share its input, but each counts it in full.
        self.events = Some(events.subscribe(Topic::new("*").max_bytes(usize::MAX)));
    }

    /// The call's place in the journal, and its events. `input` is the one that the tool gets.
    pub fn finish(mut self, call: &ToolCall, input: &Value) -> (SplitCall, Vec<Event>) {
        let events = iter::from_fn(|| self.events.as_mut()?.try_recv());
        let events = events.filter(|event| event.ids().call_id().is_some()).collect();
        let session = call.session_id().map_or("", |id| id.as_str());
        let runtime = format!("{}:{session}", self.agent.command());
        // Gemini CLI gives calls no id. The input is redacted, since its hash is recorded.
        let by_input = call.model_call_id().is_none().then(|| self.redactor.view(input));
        let key = digest(json!([runtime, call.name(), call.model_call_id(), by_input]));
        (SplitCall::new(self.journal, runtime.into(), key).synced(self.synced), events)
    }
}

/// The same in every release, since the command may be upgraded between a call and its result.
fn digest(mut key: Value) -> String {
    // An agent's two events may give the fields of one input in different orders.
    key.sort_all_objects();
    Sha256::digest(key.to_string())[..8].iter().map(|byte| format!("{byte:02x}")).collect()
}
