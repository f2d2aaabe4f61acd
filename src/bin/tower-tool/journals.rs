//! The arguments that name journals and choose calls in them.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, bail, ensure};
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, ToSpan, civil};
use tower_tool::Printable;
use tower_tool::config::{Config, Levels};
use tower_tool::journal::{CallFilter, JournalReader, Outcome};
use tower_tool::store::Store;

use crate::flags::{ConfigFlags, parse_attribute};

#[derive(Debug, Default, clap::Args)]
pub struct JournalFlags {
    /// Files, .gz files, folders of them, - for standard input, or the address of a store
    /// [default: the journal of this folder's policy, or the store of --config]
    #[arg(value_name = "JOURNAL")]
    journals: Vec<PathBuf>,
    /// The scope to read in the store at that address
    #[arg(long, value_name = "NAME")]
    scope: Option<String>,
    /// Only calls from this time on: a date or a timestamp (UTC unless it has an offset), or how
    /// long ago, as in 2h or 7d
    #[arg(long, value_name = "TIME", value_parser = |text: &str| moment(text, 0))]
    since: Option<SystemTime>,
    /// Only calls before this time; a date includes that day
    #[arg(long, value_name = "TIME", value_parser = |text: &str| moment(text, 1))]
    until: Option<SystemTime>,
    /// Only calls of this user; may be repeated
    #[arg(long = "user", value_name = "ID")]
    users: Vec<String>,
    /// Only calls of this session
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// Only calls of the tools that fit, with * and ? as wildcards; may be repeated
    #[arg(long = "tool", value_name = "PATTERN")]
    tools: Vec<String>,
}

/// What `log` and `report` read. `simulate` has its own uses for the flags that this adds.
#[derive(Debug, clap::Args)]
pub struct QueryFlags {
    #[command(flatten)]
    journals: JournalFlags,
    /// The configuration file whose store is read if no journal is named, and to which --rules adds
    #[arg(long, value_name = "FILE", conflicts_with = "scope")]
    config: Option<PathBuf>,
    /// The folder from which that store's path counts, or whose policy is meant
    #[arg(long, value_name = "DIR", default_value = ".")]
    root: PathBuf,
    /// Only calls of principals with this recorded attribute; may be repeated
    #[arg(long = "attribute", value_name = "NAME=VALUE", value_parser = parse_attribute)]
    attributes: Vec<(String, String)>,
}

/// What was read, for a person. A store's address has no password, and no time is relative.
#[derive(serde::Serialize)]
pub struct Selection {
    journals: Vec<String>,
    filters: Vec<String>,
}

/// Where calls are read from.
pub enum Place {
    Store(Store),
    Files(Vec<PathBuf>),
    /// The journal in the state folder, which need not exist yet.
    Default(PathBuf),
}

impl QueryFlags {
    /// With no filter.
    pub fn of(journals: Vec<PathBuf>, scope: Option<String>, flags: ConfigFlags) -> Self {
        let journals = JournalFlags { journals, scope, ..JournalFlags::default() };
        Self { journals, config: flags.config, root: flags.root, attributes: Vec::new() }
    }

    pub fn open(&self) -> anyhow::Result<JournalReader> {
        Ok(self.journals.open(self.place()?)?.filter(self.filter()?))
    }

    pub fn follow(&self) -> anyhow::Result<JournalReader> {
        let reader = match self.place()? {
            Place::Store(store) => JournalReader::follow_store(&store),
            Place::Files(paths) => {
                let has_input = paths.iter().any(|path| path == "-");
                ensure!(!has_input, "standard input is read until it closes, with no --follow");
                JournalReader::follow_all(paths)?
            }
            Place::Default(path) => {
                while !path.exists() {
                    std::thread::sleep(Duration::from_millis(100));
                }
                JournalReader::follow(path)?
            }
        };
        Ok(reader.on_warning(warn).filter(self.filter()?))
    }

    pub fn paths(&self) -> &[PathBuf] {
        &self.journals.journals
    }

    pub fn config_flags(&self) -> ConfigFlags {
        ConfigFlags { config: self.config.clone(), root: self.root.clone() }
    }

    /// For the commands to which `--config` only names a store.
    pub fn check_one_source(&self) -> anyhow::Result<()> {
        let has_both = self.config.is_some() && !self.paths().is_empty();
        ensure!(!has_both, "name either journals or --config, whose store is then read");
        Ok(())
    }

    pub fn splits_sessions(&self) -> bool {
        self.journals.splits_sessions()
    }

    pub fn selection(&self) -> anyhow::Result<Selection> {
        let JournalFlags { scope, since, until, users, session, tools, .. } = &self.journals;
        // The reader of a page does not know in which folder it was made.
        let in_full = |path: &PathBuf| {
            let full = path.canonicalize().ok().filter(|_| path != "-");
            full.as_ref().unwrap_or(path).display().to_string()
        };
        let journals = match self.place()? {
            Place::Store(store) => vec![store.to_string()],
            Place::Files(paths) => paths.iter().map(in_full).collect(),
            Place::Default(path) => vec![in_full(&path)],
        };
        let times = [("since", since), ("until", until)].into_iter();
        let filters = times
            .filter_map(|(flag, time)| Some(format!("--{flag} {} UTC", clock((*time)?))))
            .chain(scope.iter().map(|scope| format!("--scope {scope}")))
            .chain(users.iter().map(|user| format!("--user {user}")))
            .chain(session.iter().map(|session| format!("--session {session}")))
            .chain(tools.iter().map(|tool| format!("--tool {tool}")))
            .chain(
                self.attributes.iter().map(|(name, value)| format!("--attribute {name}={value}")),
            );
        Ok(Selection { journals, filters: filters.collect() })
    }

    fn place(&self) -> anyhow::Result<Place> {
        let flags = self.config_flags();
        if !self.paths().is_empty() {
            return self.journals.place(&flags, None);
        }
        let config = match flags.load_quietly() {
            // A broken file blocks calls, which is just when a person wants to see them.
            Err(fault) if flags.config.is_none() => {
                warn(&format!(
                    "reading the default journal, since the policy has a fault: {fault}"
                ));
                None
            }
            loaded => Some(loaded?),
        };
        self.journals.place(&flags, config.as_ref())
    }

    fn filter(&self) -> anyhow::Result<CallFilter> {
        let narrow =
            |filter: CallFilter, (name, value): &(String, String)| filter.attribute(name, value);
        Ok(self.attributes.iter().fold(self.journals.filter()?, narrow))
    }
}

impl JournalFlags {
    pub fn open(&self, place: Place) -> anyhow::Result<JournalReader> {
        let reader = match place {
            Place::Store(store) => JournalReader::from_store(&store).on_warning(warn),
            Place::Files(paths) => open(&paths)?,
            Place::Default(path) => open(&with_rotated(&path))?,
        };
        Ok(reader.filter(self.filter()?))
    }

    /// The journals that are named, or else that of `config`, which `flags` have loaded.
    pub fn place(&self, flags: &ConfigFlags, config: Option<&Config>) -> anyhow::Result<Place> {
        let place = if !self.journals.is_empty() {
            store_at(&self.journals)?
                .map_or_else(|| Place::Files(self.journals.clone()), Place::Store)
        } else if flags.config.is_some()
            || config.is_some_and(|config| config.host_settings().journal_in_store)
        {
            let why = "name a journal, since the configuration file has no [store] section";
            Place::Store(config.and_then(Config::store).context(why)?.clone())
        } else {
            let journal = Levels::of(&flags.root).journal();
            Place::Default(journal.context("name a journal, since you have no state folder")?)
        };
        match (place, &self.scope) {
            (place, None) => Ok(place),
            (Place::Store(store), Some(scope)) => Ok(Place::Store(store.with_scope(scope))),
            _ => bail!("--scope goes with a store"),
        }
    }

    /// Whether a call may be chosen without the earlier ones of its session.
    pub fn splits_sessions(&self) -> bool {
        self.since.is_some() || !self.tools.is_empty()
    }

    fn filter(&self) -> anyhow::Result<CallFilter> {
        let is_empty = self.since.zip(self.until).is_some_and(|(since, until)| since >= until);
        ensure!(!is_empty, "--since must be earlier than --until");
        let mut filter = self.users.iter().fold(CallFilter::new(), CallFilter::user);
        if let Some(session) = &self.session {
            filter = filter.session(session);
        }
        if let Some(since) = self.since {
            filter = filter.since(since);
        }
        if let Some(until) = self.until {
            filter = filter.until(until);
        }
        Ok(if self.tools.is_empty() { filter } else { filter.tools(&self.tools[..]) })
    }
}

/// Those that exist of `journal` and the files that it has been rotated to.
fn with_rotated(journal: &Path) -> Vec<PathBuf> {
    let is_there = |path: &PathBuf| !matches!(path.try_exists(), Ok(false));
    let numbered = |number: u32| journal.with_added_extension(number.to_string());
    // One number is missing while a rotation moves the files up.
    let numbers = (1..)
        .take_while(|&number| [number, number + 1].map(numbered).iter().any(|path| path.exists()));
    let files: Vec<_> = numbers.map(numbered).chain([journal.into()]).filter(is_there).collect();
    if files.is_empty() {
        warn(&format!("no call has been recorded in {} yet", journal.display()));
    }
    files
}

/// The store, if `paths` is the address of one. No error quotes it, since it may hold a password.
fn store_at(paths: &[impl AsRef<Path>]) -> anyhow::Result<Option<Store>> {
    let is_address = |text: &&str| text.starts_with("sqlite:") || text.contains("://");
    let mut texts = paths.iter().map(AsRef::as_ref).filter(|path| !path.exists());
    let Some(address) = texts.find_map(|path| path.to_str().filter(is_address)) else {
        return Ok(None);
    };
    ensure!(paths.len() == 1, "a store is read alone, with no other journal");
    let store = Store::new(address)?;
    // Reading would create it, and a mistyped name would seem to have no calls.
    if let Some(file) = store.to_string().strip_prefix("sqlite:") {
        std::fs::metadata(file).with_context(|| format!("cannot read {store}"))?;
    }
    Ok(Some(store))
}

/// What to call a journal in the output. An address loses its password.
pub fn name_of(journal: &Path) -> String {
    match store_at(&[journal]) {
        Ok(Some(store)) => store.to_string(),
        _ => journal.to_string_lossy().into(),
    }
}

/// Standard input comes after the files. Warnings go to standard error.
pub fn open(paths: &[impl AsRef<Path>]) -> anyhow::Result<JournalReader> {
    if let Some(store) = store_at(paths)? {
        return Ok(JournalReader::from_store(&store).on_warning(warn));
    }
    let (dashes, files): (Vec<_>, Vec<_>) = paths.iter().partition(|path| path.as_ref() == "-");
    let reader = JournalReader::open(files)?.on_warning(warn);
    Ok(if dashes.is_empty() { reader } else { reader.chain(io::stdin()) })
}

/// A warning that cannot be shown is no reason to withhold the answer.
pub fn warn(warning: &str) {
    let _ = writeln!(io::stderr(), "warning: {}", Printable(warning));
}

/// As the report's screen has it, such as `timed out`.
pub fn outcome_words(outcome: Outcome) -> String {
    outcome.as_str().replace('_', " ")
}

/// To the second, in UTC.
pub fn clock(time: SystemTime) -> String {
    Timestamp::try_from(time).unwrap_or_default().strftime("%F %T").to_string()
}

/// A date alone stands for the start of the day that is `days` later.
fn moment(text: &str, days: i8) -> Result<SystemTime, &'static str> {
    let text = text.trim();
    let in_utc = |time: civil::DateTime| TimeZone::UTC.to_timestamp(time).ok();
    let date = || {
        let date: civil::Date = text.parse().ok().filter(|_| !text.contains(['T', 't', ' ']))?;
        in_utc(date.checked_add(days.days()).ok()?.into())
    };
    let ago = || {
        let span: Span = text.parse().ok()?;
        in_utc(TimeZone::UTC.to_datetime(Timestamp::now()).checked_sub(span.abs()).ok()?)
    };
    let time = text.parse().ok().or_else(date).or_else(|| in_utc(text.parse().ok()?)).or_else(ago);
    time.and_then(|time| time.try_into().ok()).ok_or(
        "expected a date (2026-03-31), a timestamp (2026-03-31T14:00+02:00) or a span (2h, 7d)",
    )
}
