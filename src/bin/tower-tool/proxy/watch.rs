//! `--watch`: reloading the rules and the pins when their files change.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::ensure;
use futures_util::{StreamExt, stream};
use tower_tool::config::Config;

use super::pins;
use super::{Pins, Reloads};

/// The files are small, and reading them works however an editor or a mount replaces them.
const INTERVAL: Duration = Duration::from_millis(250);

type Contents = Vec<(PathBuf, Option<Vec<u8>>)>;

pub fn reloads(config: Config, server: Option<String>) -> Reloads {
    let (sender, mut reloads) = tokio::sync::mpsc::channel(1);
    let mut loaded = contents(&config);
    // A thread, so that a slow disk holds up no message.
    std::thread::spawn(move || {
        let (at_start, mut seen, mut fault) = (loaded.clone(), loaded.clone(), None);
        while !sender.is_closed() {
            std::thread::sleep(INTERVAL);
            let now = contents(&config);
            // A file that is being saved may be valid with half of its rules, so it must be still.
            let is_still = now == seen;
            seen = now;
            // The fault may be in a file that only the broken rules include, so try again.
            if !is_still || (seen == loaded && fault.is_none()) {
                continue;
            }
            let reload = reload(&config, server.as_deref(), &seen, &at_start)
                .map_err(|error| format!("{error:#}"));
            let earlier = std::mem::replace(&mut fault, reload.as_ref().err().cloned());
            if fault.is_none() || fault != earlier {
                let _ = sender.blocking_send(reload);
            }
            loaded = seen.clone();
        }
    });
    stream::poll_fn(move |cx| reloads.poll_recv(cx)).boxed()
}

fn contents(config: &Config) -> Contents {
    let files = config.files().into_iter().chain(config.host_settings().pin_file.map(Into::into));
    // A project's file may be a link to a device.
    let read = |file: &PathBuf| file.is_file().then(|| std::fs::read(file).ok()).flatten();
    files.map(|file| (file.clone(), read(&file))).collect()
}

fn is_empty(bytes: &Option<Vec<u8>>) -> bool {
    bytes.as_ref().is_some_and(|bytes| bytes.trim_ascii().is_empty())
}

fn reload(
    config: &Config,
    server: Option<&str>,
    files: &Contents,
    at_start: &Contents,
) -> anyhow::Result<Option<Pins>> {
    // An empty level is valid, but one that has just been emptied is likely being saved.
    let was_empty =
        |file: &PathBuf| at_start.iter().any(|(old, bytes)| old == file && is_empty(bytes));
    for (file, bytes) in files {
        ensure!(!is_empty(bytes) || was_empty(file), "{} is empty", file.display());
    }
    let pins = pins(config, server)?;
    config.reload()?;
    Ok(pins)
}
