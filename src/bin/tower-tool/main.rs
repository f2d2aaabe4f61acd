//! The `tower-tool` command.

#![forbid(unsafe_code)]

mod agents;
mod approvals;
mod check;
mod clients;
mod completions;
mod diff;
mod doctor;
mod files;
mod flags;
mod help;
mod hex;
mod hook;
mod init;
mod install;
mod journals;
mod log;
mod login;
mod outcomes;
mod output;
mod packs;
mod passes;
mod pin;
mod prepare;
mod progress;
mod proxy;
mod report;
#[cfg(unix)]
mod run;
mod sandbox;
mod schema;
mod serve;
mod settings;
mod signals;
mod simulate;
mod team;
mod test;
mod trial;
mod trust;
mod verify;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use tower_tool::Printable;

/// Policy, redaction and a journal around the tool calls of LLM agents.
#[derive(Debug, Parser)]
#[command(version)]
enum Command {
    Install(install::Args),
    Uninstall(install::uninstall::Args),
    Init(init::Args),
    Doctor(doctor::Args),
    Check(check::Args),
    Test(test::Args),
    Trust(trust::Args),
    Packs(packs::Args),
    Hook(hook::Args),
    #[cfg(unix)]
    Run(run::Args),
    Proxy(proxy::Args),
    Pin(pin::Args),
    Login(login::Args),
    Logout(login::LogoutArgs),
    Approvals(approvals::Args),
    Outcomes(outcomes::Args),
    Serve(serve::Args),
    Log(log::Args),
    Simulate(simulate::Args),
    Report(report::Args),
    Diff(diff::Args),
    Verify(verify::Args),
    Upload(team::upload::Args),
    Schema(schema::Args),
    Completions(completions::Args),
}

fn main() -> ExitCode {
    dispatch().unwrap_or_else(|error| {
        output::complain(&format!("{error:#}"));
        ExitCode::from(2)
    })
}

fn dispatch() -> anyhow::Result<ExitCode> {
    #[cfg(unix)]
    if let Some(line) = run::prefix::line::<Command>() {
        return run::prefix::run(&line);
    }
    match parse_arguments() {
        Command::Install(args) => install::run(args),
        Command::Uninstall(args) => install::uninstall::run(args),
        Command::Init(args) => init::run(args),
        Command::Doctor(args) => doctor::run(args),
        Command::Check(args) => check::run(args),
        Command::Test(args) => test::run(args),
        Command::Trust(args) => trust::run(args),
        Command::Packs(args) => packs::run(args),
        Command::Hook(args) => hook::run(args),
        #[cfg(unix)]
        Command::Run(args) => run::run(args),
        Command::Proxy(args) => proxy::run(args),
        Command::Pin(args) => pin::run(args),
        Command::Login(args) => login::run(args),
        Command::Logout(args) => login::log_out(args),
        Command::Approvals(args) => approvals::run(args),
        Command::Outcomes(args) => outcomes::run(args),
        Command::Serve(args) => serve::run(args),
        Command::Log(args) => log::run(args),
        Command::Simulate(args) => simulate::run(args),
        Command::Report(args) => report::run(args),
        Command::Diff(args) => diff::run(args),
        Command::Verify(args) => verify::run(args),
        Command::Upload(args) => team::upload::run(args),
        Command::Schema(_) => schema::run(),
        Command::Completions(args) => completions::run(args),
    }
}

fn parse_arguments() -> Command {
    Command::try_parse().unwrap_or_else(|error| {
        // The error quotes an argument, which may be a file's name that a wildcard gave.
        let shown = std::env::args_os().map(|word| Printable(&word.to_string_lossy()).to_string());
        // Help is an error to clap. Its groups are made only here, so that no call pays for them.
        let command = help::with_groups(Command::command());
        command.try_get_matches_from(shown).err().unwrap_or(error).exit()
    })
}
