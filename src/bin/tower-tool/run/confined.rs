//! Running the command in the sandbox of `[sandbox]`.

use std::cell::LazyCell;
use std::collections::HashSet;
use std::io::PipeWriter;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::Arc;
use std::{env, fs};

use anyhow::{Context, anyhow, bail};
use tokio::sync::mpsc;
use tower_tool::event::payload::{ConnectionRefused, Payload};
use tower_tool::layer::SandboxLayer;
use tower_tool::policy::rules::Aliases;
use tower_tool::{Principal, Runtime, Session, ToolCall};
use tower_tool_sandbox::{Command, Profile};

use super::Job;
use super::policies::{self, Policy};
use super::status::Signals;
use crate::flags::login_name;
use crate::output::complain;
use crate::sandbox;

/// How many refusals may wait to be recorded. A command that floods the proxy loses the rest.
const QUEUED_REFUSALS: usize = 10_000;

const NESTED: &str = "[sandbox] cannot start inside Claude Code's own. The user can turn off \
    `sandbox.enabled` in Claude Code's settings, or remove [sandbox]";

/// What Claude Code's own part of a line needs in the sandbox.
#[derive(Default)]
pub struct AgentNeeds {
    /// The user's aliases and functions, which the line loads.
    pub snapshot: Option<PathBuf>,
    /// Where the line writes the folder in which it ends.
    pub folder_file: Option<PathBuf>,
    /// Whoever changes one of these has the next command run with no sandbox.
    pub guarded: Vec<PathBuf>,
    pub variables: &'static [&'static str],
    pub session: Option<String>,
    /// Whom the hooks take the user for. The login name if there is none.
    pub users: Vec<Principal>,
    /// Why the sandbox could not hold, and the mend.
    pub loophole: Option<String>,
    /// Whether the agent has put this process into a sandbox of its own.
    pub is_confined: bool,
}

/// Runs the command to its end. `outputs` lead to the relays.
pub fn run(
    job: Job,
    outputs: [PipeWriter; 2],
    layer: SandboxLayer,
    recording: &Policy,
) -> anyhow::Result<ExitStatus> {
    let Job { command: plain, agent, .. } = job;
    if let Some(loophole) = agent.loophole {
        bail!("the command was not run. {loophole}");
    }
    let mut users = agent.users.into_iter();
    let user = users.next().unwrap_or_else(|| Principal::new(login_name()));
    let folder_file = agent.folder_file.clone().and_then(FolderFile::create);
    let layer = folder_file.iter().fold(layer, |layer, file| layer.writable(&file.0));
    let layer = agent.snapshot.iter().fold(layer, SandboxLayer::protect);
    let layer = layer.pass_env(agent.variables.iter().copied());
    let layer = sandbox::hiding(layer, recording.journal.as_deref());
    let call =
        ToolCall::from_json("bash", "{}").with_extension(Aliases::new().with_tools(["Bash"]));
    let profile_of = |user| layer.profile(&call.clone().with_principal(user));
    let mut profile = profile_of(user.clone())?;
    for other in users {
        policies::add_denials(&mut profile, profile_of(other)?);
    }
    let at_risk =
        Vec::from_iter(agent.guarded.into_iter().filter(|file| can_change(&profile, file)));
    profile.read_only.extend(at_risk);
    sandbox::create_state_folder();

    let mut command = Command::new([plain.get_program()].into_iter().chain(plain.get_args()));
    let changed = |name: &_| plain.get_envs().any(|(own, _)| own == name);
    let set = plain.get_envs().filter_map(|(name, value)| Some((name.into(), value?.into())));
    command.env = Some(env::vars_os().filter(|(name, _)| !changed(name)).chain(set).collect());
    command.folder = env::current_dir().ok();
    let [output, errors] = outputs.map(|pipe| Some(pipe.into()));
    command.stdio = [None, output, errors];

    let recorder = Recorder { policy: recording, user, session_id: agent.session, session: None };
    let tokio = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    tokio.block_on(supervise(profile, command, recorder, agent.is_confined))
}

/// Whether `file`, or a link on the way to it, lies in a writable folder.
fn can_change(profile: &Profile, file: &Path) -> bool {
    let steps = Vec::from_iter(file.ancestors().filter_map(|step| step.canonicalize().ok()));
    let passes = |folder: &PathBuf| steps.iter().any(|step| step.starts_with(folder));
    // To make a hidden path read-only would show it.
    profile.writable.iter().any(passes) && !profile.hidden.iter().any(passes)
}

async fn supervise(
    profile: Profile,
    mut command: Command,
    mut recorder: Recorder<'_>,
    is_nested: bool,
) -> anyhow::Result<ExitStatus> {
    let (refuse, mut refusals) = mpsc::channel(QUEUED_REFUSALS);
    command.on_refusal = Some(Arc::new(move |refusal| _ = refuse.try_send(refusal)));
    let mut signals = Signals::listen()?.into_channel()?;
    let child = profile.spawn(command).await;
    // What the backends say would have the user mend the machine, which is not at fault.
    let child = child.map_err(|why| if is_nested { anyhow!(NESTED) } else { why.into() });
    let mut child = child.context("the command was not run, for lack of a sandbox")?;
    super::let_go_of_streams()?;

    // Making the redactor searches the project for dotenv files, and most commands need none.
    let config = &recorder.policy.config;
    let (mut told, redactor) = (HashSet::new(), LazyCell::new(|| config.redactor()));
    let status = loop {
        tokio::select! {
            biased;
            Some(signal) = signals.recv() => child.signal(signal),
            // Before the status, so that none is left when the command has ended.
            Some(refusal) = refusals.recv() => {
                let refused = ConnectionRefused::from(refusal);
                let note = refused.to_string();
                if told.len() < sandbox::MAX_NOTES && told.insert(note.clone()) {
                    complain(&redactor.redact(&note));
                }
                recorder.record(refused).await;
            }
            status = child.wait() => break status?,
        }
    };
    while let Ok(refusal) = refusals.try_recv() {
        recorder.record(refusal.into()).await;
    }
    if let Some(Some(session)) = recorder.session {
        session.runtime().shutdown().await;
    }
    Ok(status)
}

/// Opens the journal at the first refusal, since most commands have none.
struct Recorder<'a> {
    policy: &'a Policy,
    user: Principal,
    session_id: Option<String>,
    /// `Some(None)` if the journal could not be opened.
    session: Option<Option<Session>>,
}

impl Recorder<'_> {
    async fn record(&mut self, refused: ConnectionRefused) {
        if self.session.is_none() {
            let opened = self.open().await;
            let tell =
                |why: &_| complain(&format!("refused connections are not recorded: {why:#}"));
            self.session = Some(opened.inspect_err(tell).ok());
        }
        if let Some(Some(session)) = &self.session {
            session.events().publish(refused);
        }
    }

    async fn open(&self) -> anyhow::Result<Session> {
        let (config, file) = (&self.policy.config, self.policy.journal.as_deref());
        let builder = Runtime::builder().redactor(config.redactor());
        if let Some(journal) = crate::team::upload::open_journal(config, file)? {
            journal.topic(ConnectionRefused::NAME).attach(builder.events());
            sandbox::note_journal(file);
        }
        let (runtime, user) = (builder.start().await?, self.user.clone());
        Ok(match &self.session_id {
            Some(id) => runtime.session_with_id_for(id.as_str(), user).await?,
            None => runtime.session_for(user).await?,
        })
    }
}

/// It must exist to be writable in the sandbox. If the line ends before it writes there, Claude Code
/// expects no file.
struct FolderFile(PathBuf);

impl FolderFile {
    /// `None` if the name is taken, since it may then be a link or another's file.
    fn create(path: PathBuf) -> Option<Self> {
        fs::File::create_new(&path).ok().map(|_| Self(path))
    }
}

impl Drop for FolderFile {
    fn drop(&mut self) {
        if self.0.metadata().is_ok_and(|file| file.len() == 0) {
            let _ = fs::remove_file(&self.0);
        }
    }
}
