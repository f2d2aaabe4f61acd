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
        let (mut seen, mut fault) = (loaded.clone(), None);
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
            let reload =
                reload(&config, server.as_deref(), &seen).map_err(|error| format!("{error:#}"));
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
    let files = config.files().into_iter().chain(config.pin_file().map(Into::into));
    files.map(|file| (file.clone(), std::fs::read(file).ok())).collect()
}

fn reload(config: &Config, server: Option<&str>, files: &Contents) -> anyhow::Result<Option<Pins>> {
    for (file, bytes) in files {
        ensure!(
            bytes.as_ref().is_none_or(|bytes| !bytes.trim_ascii().is_empty()),
            "{} is empty",
            file.display()
        );
    }
    let pins = pins(config, server)?;
    config.reload()?;
    Ok(pins)
}
