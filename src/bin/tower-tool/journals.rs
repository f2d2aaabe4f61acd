//! The arguments that name journals and choose calls in them.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::ensure;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp, ToSpan, civil};
use tower_tool::Printable;
use tower_tool::journal::{CallFilter, JournalReader};

#[derive(Debug, clap::Args)]
pub struct JournalFlags {
    /// Files, .gz files, folders of them, or - for standard input
    #[arg(value_name = "JOURNAL", required = true)]
    journals: Vec<PathBuf>,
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
    /// Only calls of the tools that fit, with * and ? as wildcards; may be repeated
    #[arg(long = "tool", value_name = "PATTERN")]
    tools: Vec<String>,
}

impl JournalFlags {
    pub fn open(&self) -> anyhow::Result<JournalReader> {
        Ok(open(&self.journals)?.filter(self.filter()?))
    }

    pub fn follow(&self) -> anyhow::Result<JournalReader> {
        match &self.journals[..] {
            [path] if path != "-" => {
                Ok(JournalReader::follow(path)?.on_warning(warn).filter(self.filter()?))
            }
            _ => anyhow::bail!("--follow takes one file"),
        }
    }

    pub fn paths(&self) -> &[PathBuf] {
        &self.journals
    }

    fn filter(&self) -> anyhow::Result<CallFilter> {
        let is_empty = self.since.zip(self.until).is_some_and(|(since, until)| since >= until);
        ensure!(!is_empty, "--since must be earlier than --until");
        let mut filter = self.users.iter().fold(CallFilter::new(), CallFilter::user);
        if let Some(since) = self.since {
            filter = filter.since(since);
        }
        if let Some(until) = self.until {
            filter = filter.until(until);
        }
        Ok(if self.tools.is_empty() { filter } else { filter.tools(&self.tools[..]) })
    }
}

/// Standard input comes after the files. Warnings go to standard error.
pub fn open(paths: &[impl AsRef<Path>]) -> anyhow::Result<JournalReader> {
    let (dashes, files): (Vec<_>, Vec<_>) = paths.iter().partition(|path| path.as_ref() == "-");
    let reader = JournalReader::open(files)?.on_warning(warn);
    Ok(if dashes.is_empty() { reader } else { reader.chain(io::stdin()) })
}

/// The bar draws itself only where standard error is a terminal, and goes with the reader.
pub fn with_progress(reader: JournalReader) -> anyhow::Result<JournalReader> {
    let style = ProgressStyle::with_template("Reading {wide_bar} {bytes}/{total_bytes}")?;
    let bar = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
    let above = bar.clone();
    let reader = reader.on_warning(move |warning| above.suspend(|| warn(warning)));
    Ok(reader.on_progress(move |read, total| {
        bar.set_length(total);
        bar.set_position(read);
    }))
}

/// A warning that cannot be shown is no reason to withhold the answer.
pub fn warn(warning: &str) {
    let _ = writeln!(io::stderr(), "warning: {}", Printable(warning));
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
