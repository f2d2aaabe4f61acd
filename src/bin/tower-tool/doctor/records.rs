//! Whether the store and the journal work, and what the journal knows of each agent.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use anyhow::{Context, bail, ensure};
use serde::Serialize;
use serde_json::json;
use tower_tool::config::{Config, Levels};
use tower_tool::event::Events;
use tower_tool::event::payload::{ObserverFailed, Payload};
use tower_tool::journal::{CallFilter, JournalReader};

use super::Findings;
use crate::agents::Finding;
use crate::flags::login_name;

/// The event that is written to try the journal. No reader counts it.
const CHECKED: &str = "doctor.checked";
const WRITE_LIMIT: Duration = Duration::from_secs(15);
/// How far back the store's journal is read, which a whole company may share.
const LATELY: Duration = Duration::from_secs(7 * 24 * 60 * 60);

#[derive(Serialize)]
pub struct Place {
    /// A path, or an address without its password.
    pub place: String,
    pub works: bool,
}

/// `None` if the policy needs no store.
pub async fn store(config: &Config, findings: &mut Findings) -> Option<Place> {
    let store = config.store()?;
    let connected = store.connect().await;
    store.close().await;
    if let Err(fault) = &connected {
        let problem = format!("Calls that need it are refused: {fault}");
        findings.add("store", Finding::new(problem, "start its database, or correct `[store]`"));
    }
    Some(Place { place: store.to_string(), works: connected.is_ok() })
}

pub async fn journal(
    config: &Config,
    levels: &Levels,
    store: Option<&Place>,
    findings: &mut Findings,
) -> Place {
    let (place, mend) = match store.filter(|_| config.host_settings().journal_in_store) {
        Some(Place { place, works: false }) => return Place { place: place.clone(), works: false },
        Some(store) => (store.place.clone(), "let the store's user write to its tables"),
        None => (
            levels.journal().map_or("none".into(), |file| file.to_string_lossy().into()),
            "make that file and its folder yours and writable, or free some space",
        ),
    };
    let written = write_line(config).await;
    if let Err(fault) = &written {
        let problem = format!("It cannot be written, so every call is blocked: {fault:#}");
        findings.add("journal", Finding::new(problem, mend));
    }
    Place { place, works: written.is_ok() }
}

async fn write_line(config: &Config) -> anyhow::Result<()> {
    let journal = config.open_journal(None)?.context("you have no home folder")?;
    let events = Events::new(config.redactor());
    let mut failures = events.subscribe(ObserverFailed::NAME);
    let _attached = journal.topic(CHECKED).attach(&events);
    events.publish_json(CHECKED, json!({ "version": env!("CARGO_PKG_VERSION") }));
    ensure!(events.flush(WRITE_LIMIT).await, "a line was not written within {WRITE_LIMIT:?}");
    match failures.try_recv() {
        Some(failure) => bail!("{}", failure.data()["error"].as_str().unwrap_or_default()),
        None => Ok(()),
    }
}

/// The time of each agent's latest session or call. `is_sound` if the journal works.
pub fn last_heard(
    config: Option<&Config>,
    levels: &Levels,
    is_sound: bool,
) -> HashMap<String, SystemTime> {
    let open = || {
        let reader = match config.filter(|config| config.host_settings().journal_in_store) {
            Some(config) => {
                let own = CallFilter::new().user(login_name()).since(SystemTime::now() - LATELY);
                JournalReader::from_store(config.store().filter(|_| is_sound)?).filter(own)
            }
            None => {
                let file = levels.journal()?;
                let files = [file.with_added_extension("1"), file];
                let files = Vec::from_iter(files.into_iter().filter(|file| file.is_file()));
                JournalReader::open(files).ok()?
            }
        };
        Some(reader.on_warning(|_| {}))
    };
    let starts = open().into_iter().flat_map(JournalReader::sessions).flatten();
    let calls = open().into_iter().flat_map(JournalReader::calls).flatten();
    let starts = starts.filter_map(|start| Some((start.agent?, start.time)));
    let calls = calls.filter_map(|call| Some((call.agent()?.to_owned(), call.time())));
    let mut latest = HashMap::new();
    for (agent, time) in starts.chain(calls) {
        let known = latest.entry(agent).or_insert(time);
        *known = time.max(*known);
    }
    latest
}
