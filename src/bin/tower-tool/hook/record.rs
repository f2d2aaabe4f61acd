//! Keeping what one process of the hook leaves for the journal, and for the next process.

use std::path::Path;
use std::{fs, iter};

use anyhow::Context;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tower_tool::config::Config;
use tower_tool::event::{Events, Subscription, Topic};
use tower_tool::journal::Journal;
use tower_tool::policy::Effect;
use tower_tool::redact::{Detail, Redactor};
use tower_tool::{HandOff, Ticket, ToolCall};

use super::Args;
use super::tickets::StoredTickets;
use crate::agents::{Agent, SessionEvent, SessionEventKind, Start};
use crate::hex::hex;

pub struct Recorder {
    journal: Option<Journal>,
    /// Takes the tickets if there is no journal.
    stored: Option<StoredTickets>,
    agent: Agent,
    redactor: Redactor,
    events: Option<Subscription>,
}

impl Recorder {
    pub fn open(path: Option<&Path>, agent: Agent, config: &Config) -> anyhow::Result<Self> {
        if let Some(folder) = path.and_then(Path::parent) {
            fs::create_dir_all(folder)
                .with_context(|| format!("cannot create {}", folder.display()))?;
        }
        let journal = crate::team::upload::open_journal(config, path)?;
        let journal = journal.map(|journal| journal.with_agent(agent.command()));
        crate::sandbox::note_journal(path);
        Ok(Self {
            journal,
            stored: StoredTickets::of(config),
            agent,
            redactor: config.redactor(),
            events: None,
        })
    }

    pub fn for_subagent(mut self, name: Option<&str>) -> Self {
        if let Some(name) = name {
            let name = self.redactor.clone().with_detail(Detail::Summary).view_text(name);
            self.journal = self.journal.map(|journal| journal.with_subagent(name));
        }
        self
    }

    pub fn listen(&mut self, events: &Events) {
        if self.journal.is_some() {
            // The events of one large call share its input, but each counts it in full.
            self.events = Some(events.subscribe(Topic::new("*").max_bytes(usize::MAX)));
        }
    }

    /// The ticket that the process before the call has left.
    pub async fn take_ticket(&self, call: &ToolCall) -> anyhow::Result<Option<Ticket>> {
        let key = || self.key(call, call.input());
        Ok(match (&self.journal, &self.stored) {
            (Some(journal), _) => journal.find_ticket(&key()).await?,
            // Few calls have one there, so a store that is down is not worth a warning for each.
            (None, Some(stored)) => stored
                .take(call, &key())
                .await
                .inspect_err(super::log_store_fault)
                .unwrap_or_default(),
            (None, None) => None,
        })
    }

    /// Writes the call's events, and its ticket if it was handed off. `input` is the one that the
    /// tool gets.
    pub async fn record(
        mut self,
        call: &ToolCall,
        input: &Value,
        admitted: Option<&HandOff>,
    ) -> anyhow::Result<()> {
        let events = iter::from_fn(|| self.events.as_mut()?.try_recv());
        let events: Vec<_> = events.filter(|event| event.ids().call_id().is_some()).collect();
        if let Some(journal) = &self.journal {
            journal
                .record_step(call, &events, &self.key(call, input), admitted.map(HandOff::ticket))
                .await?;
        } else if let (Some(stored), Some(admitted)) = (&self.stored, admitted)
            && admitted.decisions().iter().any(|decision| decision.effect() == Effect::Ask)
            && admitted.question().is_none()
        {
            stored.keep(call, self.key(call, input), admitted.ticket().clone()).await?;
        }
        Ok(())
    }

    /// Is equal in the two events of a call.
    fn key(&self, call: &ToolCall, input: &Value) -> String {
        let session = call.session_id().map_or("", |id| id.as_str());
        let runtime = format!("{}:{session}", self.agent.command());
        // Gemini CLI gives calls no id. The input is redacted, since its hash is recorded.
        let by_input = call.model_call_id().is_none().then(|| self.redactor.view(input));
        digest(json!([runtime, call.name(), call.model_call_id(), by_input]))
    }
}

/// Records `event` if it is a session's start. `root` serves if it names no folder.
pub async fn start(
    args: &Args,
    config: &Config,
    event: &SessionEvent,
    root: &Path,
) -> anyhow::Result<()> {
    if !matches!(event.kind, SessionEventKind::Start(start) if start != Start::Compacted) {
        return Ok(());
    }
    let Recorder { journal, redactor, .. } =
        Recorder::open(args.journal.as_deref(), args.agent, config)?;
    let Some(journal) = journal else { return Ok(()) };
    let (folder, user) = (event.folder.as_deref().unwrap_or(root), args.principal.or_login());
    let folder = folder.canonicalize().unwrap_or_else(|_| folder.into());
    Ok(journal.record_session_start(&event.session_id, user.id(), &folder, &redactor).await?)
}

/// The same in every release, since the command may be upgraded between a call and its result.
pub fn digest(mut key: Value) -> String {
    // An agent's two events may give the fields of one input in different orders.
    key.sort_all_objects();
    hex(&Sha256::digest(key.to_string())[..8])
}
