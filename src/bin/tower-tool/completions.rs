//! `tower-tool completions`.

use std::process::ExitCode;

use clap::CommandFactory;
use clap_complete::Shell;

use crate::output::print;

/// Print a script with which a shell completes this command
///
/// For bash, add `source <(tower-tool completions bash)` to ~/.bashrc.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The shell that will read the script
    shell: Shell,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    // The generator panics if it cannot write, so it is not given standard output.
    let mut script = Vec::new();
    let mut command = crate::Command::command();
    clap_complete::generate(args.shell, &mut command, env!("CARGO_BIN_NAME"), &mut script);
    // The script for bash spells the hyphen of our name in two ways, and so completes nothing after
    // a subcommand (clap_complete 4.6).
    print(&String::from_utf8(script)?.replace("tower__subcmd__tool", "tower__tool"))
}
