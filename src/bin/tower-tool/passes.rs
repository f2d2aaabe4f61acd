//! Asking about a call once, and counting it once, when it meets the hook and then the proxy.
//!
//! The hook leaves a pass for each MCP call that it lets go, and the proxy claims it by deleting its
//! file. A pass lifts no rule. It carries the call's ticket, and the questions that a person has
//! answered. Without one the proxy does everything itself, so any fault here counts as no pass.

mod questions;
mod scripts;
mod sender;
mod sessions;

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};
use std::{fs, io};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tower_tool::config::{Config, state_folder};
use tower_tool::policy::Approver;
use tower_tool::store::Store;
use tower_tool::{HandOff, Ticket, ToolCall};
use tower_tool_mcp_transport::jsonrpc::Message;

pub use self::questions::UnlessAnswered;
use self::questions::{Answered, Question, Watching, Witness};
use self::scripts::Shown;
pub use self::scripts::{DueReceipt, was_reviewed};
pub use self::sender::Sender;
pub use self::sessions::note_session;
use crate::agents::approved_in_copilot;
use crate::files::create_private_folder;
use crate::hex::hex;

const VERSION: u32 = 1;
const PASSES: &str = "passes";

/// Room for the agent's own prompt, which comes between the hook and the proxy.
const LIFE: Duration = Duration::from_secs(15 * 60);

/// Where Claude Code and Codex repeat, in a request's `_meta`, the id that they gave the hook.
const ID_KEYS: [&str; 2] = ["claudecode/toolUseId", "callId"];

#[derive(Serialize, Deserialize)]
struct Pass {
    version: u32,
    session_id: Option<String>,
    model_call_id: Option<String>,
    /// Whether the system vouches that the agent itself sent the hook its event.
    is_from_agent: bool,
    /// The hash of the hook's files.
    policy: String,
    /// The address of the store in which the hook counts and parks.
    store: Option<String>,
    /// The server at which it parks instead.
    team: Option<String>,
    ticket: Ticket,
    questions: Vec<Question>,
    shown: Option<Shown>,
}

/// The hook's side.
#[derive(Default)]
pub struct Issuer(Witness);

impl Issuer {
    /// `approver`, whose answers go on the pass.
    pub fn watching<A: Approver>(&self, approver: A) -> Watching<A> {
        self.0.watching(approver)
    }

    /// Leaves a pass if the call goes to an MCP server. `original` is as the agent sent it.
    pub fn issue(self, config: &Config, original: &ToolCall, admitted: &HandOff) {
        let call = admitted.call();
        let Some(key) = key_of(call) else { return };
        let Some(sender) = Sender::of_stdin() else { return };
        let Some(folder) = folder_of(&sender, PASSES) else { return };
        let pass = Pass {
            version: VERSION,
            session_id: call.session_id().map(|id| id.as_str().into()),
            model_call_id: call.model_call_id().map(Into::into),
            is_from_agent: sender.is_certain,
            policy: config.policy_hash(),
            store: config.store().map(ToString::to_string),
            team: config.host_settings().team.map(|team| team.url.clone()),
            ticket: admitted.ticket().clone(),
            questions: self.0.questions(config.host_settings().team.is_some()),
            shown: Shown::of(original, call, &sender),
        };
        // A call that comes again under its id takes the place of the earlier one.
        let name = match call.model_call_id() {
            Some(id) => digest(json!(id)),
            None => {
                format!("{:024}", SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos())
            }
        };
        let _ = leave(&folder, &format!("{key}-{name}"), &pass);
    }
}

fn leave(folder: &Path, name: &str, pass: &impl Serialize) -> io::Result<()> {
    // An agent's first pass clears away what other agents have left, and a later one its own.
    let untidy = if folder.exists() { Some(folder) } else { folder.parent() };
    for old in untidy.into_iter().flat_map(entries).filter(|path| is_expired(path)) {
        let _ = fs::remove_file(&old).or_else(|_| fs::remove_dir_all(&old));
    }
    create_private_folder(folder)?;
    fs::write(folder.join(name), serde_json::to_vec(pass)?)
}

/// The proxy's side.
pub struct Passes {
    client: Option<Sender>,
    /// It does not exist unless the client has a hook.
    folder: Option<PathBuf>,
    config: Config,
    /// The store that a hook with the proxy's policy would have.
    store: Option<Store>,
    /// The hash of the files from which the scripts are. A reload does not change those.
    policy_at_start: String,
}

/// The extension of a call that has a pass.
pub struct SeenByHook;

impl Passes {
    pub fn of_client(config: &Config) -> Self {
        let as_hook = config.clone().keep_state_in_store().ok();
        let client = Sender::of_stdin();
        Self {
            folder: client.as_ref().and_then(|client| folder_of(client, PASSES)),
            client,
            policy_at_start: config.policy_hash(),
            config: config.clone(),
            store: as_hook.and_then(|config| config.store().cloned()),
        }
    }

    /// `call` with what its pass says, if it has one. `request` asked for it.
    pub fn claim(&self, mut call: ToolCall, request: &Message) -> ToolCall {
        let folder = self.folder.as_deref().filter(|folder| folder.exists());
        let Some((folder, client)) = folder.zip(self.client.as_ref()) else { return call };
        let params = request.fields();
        let id = ID_KEYS.iter().find_map(|key| params.object("_meta").string(key));
        let Some(mut pass) = take(folder, &call, id.as_deref()) else { return call };

        call = call.with_extension(SeenByHook);
        let has_our_store =
            self.store.as_ref().is_some_and(|own| pass.store == Some(own.to_string()));
        let parks_with_us = match self.config.host_settings().team {
            Some(team) => pass.team.as_ref() == Some(&team.url),
            None => has_our_store && pass.team.is_none(),
        };
        let approved = approved_on_record(client, &pass, &call);
        let is_this_call = id.is_some() && pass.model_call_id == id;
        let asked = pass.questions.len();
        pass.questions.retain(|question| match question.approved_by {
            // The hook never hears the answer. That the agent has sent this very call is the yes.
            None if pass.is_from_agent && is_this_call => true,
            None => approved.as_deref().is_some_and(|text| question.is_within(text)),
            // Whoever made up an event may have approved it in a store of their own.
            Some(_) => pass.is_from_agent || parks_with_us,
        });
        // An event that is made up can name a session that has read nothing. But if a person has
        // approved the flow's question, it no longer matters who sent the event.
        let is_genuine = (pass.is_from_agent && pass.questions.len() == asked)
            || pass.questions.iter().any(|question| question.is_of_flow);
        if is_genuine && pass.policy == self.config.policy_hash() {
            pass.ticket = pass.ticket.trusted();
        }
        if !pass.questions.is_empty() {
            call = call.with_extension(Answered(pass.questions));
        }
        // What was counted in another store has yet to be counted in ours.
        let is_counted = self.store.is_none() || pass.store.is_none() || has_our_store;
        if !is_counted {
            return call;
        }
        if let Some(shown) = pass.shown.filter(|_| pass.policy == self.policy_at_start) {
            let (session, id) = (pass.session_id.as_deref(), pass.model_call_id.as_deref());
            let due = DueReceipt::of(client, &call, id, &pass.policy);
            let first = shown.into_call(&call, session, id);
            call = due.into_iter().fold(call.with_extension(first), ToolCall::with_extension);
        }
        call.with_ticket(pass.ticket)
    }

    /// Tells the hook's `[flow]` that `call`, which had no pass, has run.
    pub async fn tell_hook(&self, call: &ToolCall) -> anyhow::Result<()> {
        let Some((client, store)) = self.client.as_ref().zip(self.store.as_ref()) else {
            return Ok(());
        };
        sessions::mark(client, &self.config, store, call).await
    }
}

/// Copilot CLI gives a call no id, and its hook a pipe, so only its own record can show a yes.
fn approved_on_record(client: &Sender, pass: &Pass, call: &ToolCall) -> Option<String> {
    pass.questions.iter().find(|question| question.approved_by.is_none())?;
    let name = as_agents_spell(&format!("{}-{}", call.server()?, call.name()));
    let is_tool = |theirs: &str| as_agents_spell(theirs) == name;
    approved_in_copilot(client.id, pass.session_id.as_deref()?, is_tool, call.input())
}

/// The newest comes first, since an older one may be for a call that its user refused.
fn take(folder: &Path, call: &ToolCall, id: Option<&str>) -> Option<Pass> {
    let key = key_of(call)?;
    let is_for_call = |file: &PathBuf| {
        file.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(key.as_bytes()))
    };
    let mut files: Vec<_> = entries(folder).filter(is_for_call).collect();
    files.sort_unstable();
    files.iter().rev().filter(|file| !is_expired(file)).find_map(|file| {
        let pass: Pass = serde_json::from_slice(&fs::read(file).ok()?).ok()?;
        let is_anothers = pass.model_call_id.as_deref().zip(id).is_some_and(|(own, id)| own != id);
        // Only one proxy can delete it.
        (pass.version == VERSION && !is_anothers && fs::remove_file(file).is_ok()).then_some(pass)
    })
}

/// Each process of an agent has a folder of its own, so that no pass serves another's call.
fn folder_of(agent: &Sender, kind: &str) -> Option<PathBuf> {
    Some(state_folder()?.join(kind).join(&agent.name))
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn is_expired(path: &Path) -> bool {
    is_older_than(LIFE, path)
}

fn is_older_than(life: Duration, path: &Path) -> bool {
    let written = path.metadata().and_then(|found| found.modified());
    written.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > life))
}

/// Is equal at both doors for one call. `None` if it has no server with a name.
fn key_of(call: &ToolCall) -> Option<String> {
    let (server, tool) = (as_agents_spell(call.server()?), as_agents_spell(call.name()));
    let user = call.principal().map(|user| user.id());
    Some(digest(json!([server, tool, user, call.input()])))
}

/// Agents write `_` for the signs in a name that their models do not take.
fn as_agents_spell(name: &str) -> String {
    name.replace(|sign: char| sign.is_ascii() && !sign.is_ascii_alphanumeric(), "_")
}

/// All of the hash, since a model could find two inputs that share a short one.
fn digest(mut value: Value) -> String {
    value.sort_all_objects();
    hex(&Sha256::digest(value.to_string()))
}
