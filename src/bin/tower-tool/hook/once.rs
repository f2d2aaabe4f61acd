//! Leaving an event to a higher registration of the hook, which judges it by the same levels.
//!
//! A hook that the settings name may not run: it may lack the user's trust, or the agent may have
//! been told to skip that file. So each hook notes the events that it takes, and a lower one leaves
//! an event only once it has seen such a note, or if the agent is sure to run the higher one after
//! it. Nothing that a lower one does reaches a higher one.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use serde_json::{Value, json};
use tower_tool::config::{Level, Levels, state_folder};

use super::Args;
use super::record::digest;
use crate::agents::{Agent, Claude, Event, Protocol, SessionEventKind};
use crate::files::create_private_folder;
use crate::settings::{Document, registrations};

/// How long after us an agent may start another hook for the same event.
const PATIENCE: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(1);
/// An older note is about an earlier call that looked the same.
const NOTE_LIFE: Duration = Duration::from_secs(120);

/// One event, as every registration sees it.
struct Occasion<'a> {
    /// The agent that sent it.
    agent: Agent,
    name: &'a str,
    session: Option<&'a str>,
    /// What tells it from the session's other events.
    identity: Value,
    /// Where a hook without flags looks for the levels.
    folder: PathBuf,
    is_for_own_hooks: bool,
}

/// The place of a registration. The smallest is the highest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    level: Level,
    /// It has `--config`.
    is_named: bool,
    /// It is in the settings of another agent, which this one reads too.
    is_borrowed: bool,
}

/// Any fault counts as no.
pub async fn is_left_to_another(args: &Args, event: &Event) -> bool {
    if args.level.is_none() && args.config.is_none() {
        return false;
    }
    let has_id = matches!(event, Event::Tool(event) if event.call().model_call_id().is_some());
    let is_after = matches!(event, Event::Tool(event) if event.result().is_some());
    let Some(event) = &Occasion::of(event, args.agent) else { return false };
    let Some(own) = Rank::of(args) else { return false };
    let levels = Levels::of(&event.folder);
    let Some(notes) = Notes::about(event, args) else { return false };
    if own.is_borrowed && has_id && has_twin(own, &event.folder) && notes.is_second(own) {
        return true;
    }
    if !own.is_named {
        let _ = notes.take(own);
    }
    if own.level == Level::Machine && !is_after && event.agent.runs_managed_hooks_last() {
        let _ = fs::write(notes.presence(), &notes.flags);
    }
    let project = levels.file(Level::Project).and_then(|file| Some(file.parent()?.to_owned()));
    let project = project.as_deref().unwrap_or(&event.folder);
    let higher = own.registered_above(event, project);
    if higher.is_empty() || (own.is_named && !names_a_level(args, &levels)) {
        return false;
    }
    if is_after
        && event.agent.runs_managed_hooks_last()
        && higher.iter().any(|rank| rank.level == Level::Machine)
        && notes.machine_is_present()
    {
        return true;
    }

    // No note could come while we wait. The user's settings count wherever a project's do, but the
    // machine's may be skipped.
    let has_users = higher.iter().any(|rank| rank.level == Level::User);
    if has_users && notes.flags.is_empty() && event.is_sent_in_turn(project) {
        return notes.add("left", own).is_ok();
    }

    let is_expected = higher.iter().any(|rank| !notes.absence(*rank).exists());
    let deadline = Instant::now() + if is_expected { PATIENCE } else { Duration::ZERO };
    loop {
        match notes.find(own, &higher) {
            Found::Same => return notes.add("left", own).is_ok(),
            Found::OtherFlags => return false,
            Found::Nothing if Instant::now() < deadline => tokio::time::sleep(POLL).await,
            Found::Nothing => break,
        }
    }
    // The session's later events do not wait for them again.
    for rank in higher {
        let _ =
            create_private_folder(&notes.folder).and_then(|()| File::create(notes.absence(rank)));
    }
    false
}

/// Whether both of Claude Code's files in `project` have the same hook. Cursor runs each of them.
fn has_twin(own: Rank, project: &Path) -> bool {
    let command = |file: &str| {
        let all = registrations(&Document::read(&project.join(file)).ok()?);
        let hook = all.into_iter().find(|hook| hook.event == Claude.tool_events()[0])?;
        hook.matches_all.then_some(hook.command)
    };
    own.level == Level::Project
        && command(Claude::SETTINGS)
            .is_some_and(|shared| command(Claude::LOCAL_SETTINGS) == Some(shared))
}

/// Whether the levels have all that `--config` and `--root` say.
fn names_a_level(args: &Args, levels: &Levels) -> bool {
    let real = |path: &Path| path.canonicalize().ok();
    let (Some(named), Some(found)) = (&args.config, levels.file(Level::Project)) else {
        return false;
    };
    let root = args.root.clone().or_else(|| args.agent.project_folder());
    real(named) == real(&found)
        && real(root.as_deref().unwrap_or(".".as_ref())) == found.parent().and_then(real)
        && levels.load().is_ok_and(|config| {
            let project = config.levels().pop();
            project.is_some_and(|file| file.is_trusted || file.needs_trust.is_empty())
        })
}

impl<'a> Occasion<'a> {
    fn of(event: &'a Event, agent: Agent) -> Option<Self> {
        let is_for_own_hooks =
            matches!(event, Event::Tool(event) if event.translation().is_for_own_hooks);
        let (name, session, identity, folder) = match event {
            Event::Tool(event) => {
                let (call, is_after) = (event.call(), event.result().is_some());
                // An agent that gives a time also gives each hook the input that the last one left.
                let sent_at = event.translation().sent_at;
                let input = sent_at.is_none().then(|| call.input());
                let identity = json!([is_after, call.model_call_id(), call.name(), input, sent_at]);
                let session = call.session_id().map(|id| id.as_str());
                (event.name(), session, identity, event.session_folder())
            }
            Event::Session(event) => {
                let [start, prompt] = agent.session_events();
                let (name, text) = match &event.kind {
                    SessionEventKind::Start(_) => (start, None),
                    SessionEventKind::Prompt(said) => (prompt, Some(&said.text)),
                };
                (name, Some(&*event.session_id), json!(text), event.folder.as_deref())
            }
            Event::Other => return None,
        };
        let folder =
            agent.project_folder().unwrap_or_else(|| folder.unwrap_or(".".as_ref()).into());
        Some(Self { agent, name, session, identity, folder, is_for_own_hooks })
    }

    fn is_sent_in_turn(&self, project: &Path) -> bool {
        let read = || {
            let levels = [Level::Machine, Level::User, Level::Project].into_iter();
            let files = levels.flat_map(|level| self.agent.files(level, project));
            files.filter_map(|file| Some(Document::read(&file).ok()?.value().clone())).collect()
        };
        self.agent.runs_all_in_turn(self.name, &read)
    }
}

impl Rank {
    /// `None` for a hook that may be at any level, or that looks for the levels elsewhere.
    fn of(args: &Args) -> Option<Self> {
        let is_named = args.config.is_some();
        let level = match args.level {
            None | Some(Level::Project) if is_named => Level::Project,
            level => level.filter(|_| !is_named && args.root.is_none())?,
        };
        Some(Self { level, is_named, is_borrowed: args.is_borrowed })
    }

    /// A note counts only for a rank that the settings have, since any command can claim a level.
    fn registered_above(self, event: &Occasion<'_>, project: &Path) -> Vec<Self> {
        let mut ranks = Vec::new();
        for level in [Level::Machine, Level::User, Level::Project] {
            if (Self { level, is_named: false, is_borrowed: false }) >= self {
                break;
            }
            let mut files = event.agent.files(level, project);
            if !event.is_for_own_hooks {
                files.extend(event.agent.borrowed_files(level, project));
            }
            let documents = files.iter().filter_map(|file| Document::read(file).ok());
            for other in documents.flat_map(|document| registrations(&document)) {
                if self.is_named && level < Level::Project && other.flag("--config").is_some() {
                    // That one may be this very hook.
                    return Vec::new();
                }
                let is_borrowed = other.flag("--agent") != Some(event.agent.command());
                let rank = Self { level, is_named: false, is_borrowed };
                let gets_it = is_borrowed || self.is_borrowed || other.event == event.name;
                if other.level() == Some(level) && other.matches_all && gets_it && rank < self {
                    ranks.push(rank);
                }
            }
        }
        ranks.sort();
        ranks.dedup();
        ranks
    }

    fn word(self) -> String {
        format!("{}-{}{}", self.level, u8::from(self.is_named), u8::from(self.is_borrowed))
    }
}

/// A file for each event, with a line for each hook that took or left it. Calls without an id can
/// look the same, so the lines are counted.
struct Notes {
    folder: PathBuf,
    event: String,
    session: String,
    /// Stands for the flags that change a decision, and is empty without any.
    flags: String,
}

enum Found {
    Same,
    OtherFlags,
    Nothing,
}

impl Notes {
    fn about(event: &Occasion<'_>, args: &Args) -> Option<Self> {
        let session = digest(json!([event.agent.command(), event.session]));
        let has_flags = args.unattended || args.principal.principal().is_some();
        let flags =
            has_flags.then(|| digest(json!([args.unattended, format!("{:?}", args.principal)])));
        Some(Self {
            folder: state_folder()?.join("events"),
            event: digest(json!([session, event.identity])),
            session,
            flags: flags.unwrap_or_default(),
        })
    }

    /// A file that says that the hook of `rank` has missed an event of this session.
    fn absence(&self, rank: Rank) -> PathBuf {
        self.folder.join(format!("{}-{}", self.session, rank.word()))
    }

    /// A file with the flags of the machine's hook, which says that it runs in this session.
    fn presence(&self) -> PathBuf {
        self.folder.join(format!("{}-present", self.session))
    }

    fn machine_is_present(&self) -> bool {
        let flags = fs::read_to_string(self.presence());
        flags.is_ok_and(|flags| self.flags.is_empty() || self.flags == flags)
    }

    /// Whether a twin has come first for this event. Their pair is then complete.
    fn is_second(&self, own: Rank) -> bool {
        let mark = self.folder.join(format!("{}-{}{}", self.event, own.word(), self.flags));
        let made = create_private_folder(&self.folder).and_then(|()| File::create_new(&mark));
        made.is_err() && fs::remove_file(&mark).is_ok()
    }

    fn take(&self, own: Rank) -> io::Result<()> {
        self.add("took", own)?;
        let _ = fs::remove_file(self.absence(own));
        // One event in 256 tidies up.
        if self.event.starts_with("00") {
            for file in fs::read_dir(&self.folder)?.flatten() {
                if file.metadata()?.modified()?.elapsed().is_ok_and(|age| age > 5 * NOTE_LIFE) {
                    fs::remove_file(file.path())?;
                }
            }
        }
        Ok(())
    }

    fn add(&self, what: &str, own: Rank) -> io::Result<()> {
        let open = || File::options().append(true).create(true).open(self.folder.join(&self.event));
        let mut file =
            open().or_else(|_| create_private_folder(&self.folder).and_then(|()| open()))?;
        file.write_all(format!("{what} {} {} {}\n", own.word(), now(), self.flags).as_bytes())
    }

    fn find(&self, own: Rank, higher: &[Rank]) -> Found {
        let text = fs::read_to_string(self.folder.join(&self.event)).unwrap_or_default();
        let flags_of = |what: &str, rank: Rank| -> Vec<&str> {
            let start = format!("{what} {} ", rank.word());
            let lines = text.lines().filter_map(|line| line.strip_prefix(&start)?.split_once(' '));
            let is_fresh = |time: &str| {
                time.parse().is_ok_and(|time| now().abs_diff(time) < NOTE_LIFE.as_secs())
            };
            lines.filter(|(time, _)| is_fresh(time)).map(|(_, flags)| flags).collect()
        };
        let left = flags_of("left", own).len();
        let mut found = Found::Nothing;
        for &rank in higher {
            match flags_of("took", rank).get(left) {
                Some(&flags) if self.flags.is_empty() || self.flags == flags => return Found::Same,
                Some(_) => found = Found::OtherFlags,
                None => {}
            }
        }
        found
    }
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs()
}
