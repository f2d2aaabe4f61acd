//! `tower-tool log`.

mod filter;
mod rows;
mod screen;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Context;
use indicatif::ProgressBar;
use serde::Serialize;
use tower_tool::Printable;
use tower_tool::journal::{JournalError, Record};

use self::filter::{Filter, FilterFlags};
pub use self::rows::write_call;
use self::screen::Screen;
use crate::journals::QueryFlags;
use crate::output::if_reader_left;
use crate::progress::{progress_bar, shown_by};

/// List the calls in journals, and the answers to parked questions
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    journals: QueryFlags,
    #[command(flatten)]
    filter: FilterFlags,
    /// Only this parked question: its calls, and its answer, withdrawal or expiry
    #[arg(long, value_name = "ID")]
    approval: Option<String>,
    /// List the starts of coding agents' sessions, in place of calls
    #[arg(long)]
    #[arg(conflicts_with_all = ["outcomes", "approval", "tools", "rules", "servers", "texts"])]
    sessions: bool,
    /// Print one JSON object for each call, with all that is recorded of it
    #[arg(long)]
    json: bool,
    /// Keep waiting for more calls, also after a file is rotated. A call that takes a while is
    /// printed when it is decided, and again when it ends
    #[arg(long, short)]
    follow: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    args.journals.check_one_source()?;
    let reader = if args.follow { args.journals.follow()? } else { args.journals.open()? };
    let is_live = args.follow || args.journals.paths().iter().any(|path| path == "-");
    let bar = if is_live { ProgressBar::hidden() } else { progress_bar() };
    let (reader, filter) = (shown_by(&bar, reader), Filter::new(args.filter));
    let listing = Listing { screen: Screen::new(bar, is_live), as_json: args.json };
    if args.sessions {
        let sessions = reader.sessions().filter(kept(|session| filter.keeps_session(session)));
        return listing.print(sessions, rows::SESSION_HEADING, rows::write_session);
    }
    let records: Box<dyn Iterator<Item = _>> = match &args.approval {
        Some(id) => Box::new(reader.records_of_approval(id)),
        None => Box::new(reader.records()),
    };
    let records = records.filter(kept(|record| filter.keeps(record)));
    listing.print(records, rows::CALL_HEADING, |out, record| match record {
        Record::Call(call) => write_call(out, call),
        Record::Approval(approval) => rows::write_approval(out, approval),
        Record::Settlement(settlement) => rows::write_settlement(out, settlement),
        _ => Ok(()),
    })
}

fn kept<T>(keeps: impl Fn(&T) -> bool) -> impl Fn(&Result<T, JournalError>) -> bool {
    move |item| item.as_ref().ok().is_none_or(&keeps)
}

struct Listing {
    screen: Screen,
    as_json: bool,
}

impl Listing {
    fn print<T: Serialize>(
        mut self,
        items: impl Iterator<Item = Result<T, JournalError>>,
        heading: [&str; 5],
        write_row: impl Fn(&mut Vec<u8>, &T) -> io::Result<()>,
    ) -> anyhow::Result<ExitCode> {
        for (index, item) in items.enumerate() {
            // The rows ahead of a fault still count.
            let item = item.inspect_err(|_| drop(self.screen.flush()))?;
            let out = &mut self.screen.rows;
            if self.as_json {
                writeln!(out, "{}", Printable(&serde_json::to_string(&item)?).as_json())?;
            } else {
                if index == 0 {
                    rows::write_row(out, heading)?;
                }
                write_row(out, &item)?;
            }
            if let Err(error) = self.screen.end_row() {
                return ended(Err(error));
            }
        }
        ended(self.screen.flush())
    }
}

/// Unlike the other subcommands, this one stops once nobody reads, since it may follow a file.
fn ended(written: io::Result<()>) -> anyhow::Result<ExitCode> {
    if_reader_left(written, ()).context("cannot write to standard output")?;
    Ok(ExitCode::SUCCESS)
}
