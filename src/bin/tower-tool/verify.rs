//! `tower-tool verify`.

use std::path::PathBuf;
use std::process::ExitCode;

use tower_tool::journal::Link;

use crate::flags::ConfigFlags;
use crate::journals::QueryFlags;
use crate::output::print;
use crate::progress::with_progress;

/// Check that no line of a journal was changed, removed, added or moved
///
/// Prints the head of each chain. Keep it where the journal's writers cannot change it, and give it
/// to a later run: only then does a cut-off end or a rewrite show. The exit status is 1 at the first
/// line that does not follow, and 2 if there is no chain to check.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Files, .gz files, folders of them, - for standard input, or the address of a store
    /// [default: the journal of this folder's policy, or the store of --config]
    #[arg(value_name = "JOURNAL")]
    journals: Vec<PathBuf>,
    /// The scope to read in the store at that address
    #[arg(long, value_name = "NAME", conflicts_with = "config")]
    scope: Option<String>,
    #[command(flatten)]
    policy: ConfigFlags,
    /// A head that an earlier run printed, whose line must still be there; may be repeated
    #[arg(long = "head", value_name = "HEAD")]
    heads: Vec<Link>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let journals = QueryFlags::of(args.journals, args.scope, args.policy);
    journals.check_one_source()?;
    let found = with_progress(journals.open()?).verify(&args.heads)?;
    print(&if args.json { serde_json::to_string(&found)? } else { found.to_string() })?;
    Ok(if found.is_intact() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
