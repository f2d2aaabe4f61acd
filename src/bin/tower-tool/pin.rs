//! `tower-tool pin`.

use std::io::Write;
use std::process::ExitCode;

use anyhow::{Context, anyhow};
use tower_tool::{Principal, Printable};

use crate::files;
use crate::flags::{ConfigFlags, login_name};
use crate::proxy::{PinFile, Pins, ServerFlags};
use crate::signals::signals;

/// Record an MCP server's tools and skills as reviewed, in the file that [tools] names
///
/// The proxy then hides and refuses each one that is new or has changed. This prints what differs
/// from the earlier record.
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    config: ConfigFlags,
    #[command(flatten)]
    server: ServerFlags,
}

#[tokio::main(flavor = "current_thread")]
pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let (config, name) = (args.config.load()?, args.server.name.as_deref());
    let path = config.host_settings().pin_file.context(
        "the configuration names no file for the pins; add `pin = \"tools.lock\"` under [tools], \
         and in a project's file also run `tower-tool trust`",
    )?;
    let confined = args.server.confine(&config, Principal::new(login_name()), None)?;
    let (server, redactor) = (args.server.client(&config, confined.as_ref())?, config.redactor());
    let listed = tokio::select! {
        listed = server.definitions(&redactor) => listed.map_err(anyhow::Error::from_boxed),
        // The server has a process group of its own, which only dropping the connection ends.
        () = signals()? => Err(anyhow!("interrupted")),
    };
    crate::login::finish_refresh().await;
    let listed = listed
        .map_err(|error| anyhow!("{}", Printable(&redactor.redact(&format!("{error:#}")))))?;
    let (pins, mut file) = (Pins::of(&listed.tools, &listed.skills), PinFile::read(path)?);
    let mut lines = pins.changes_since(&file.take(name).unwrap_or_default());
    lines.push(format!("Pinned {} in {}.", pins.count(), Printable(&path.to_string_lossy())));
    files::replace(path, &file.text_with(name, pins))?;
    let _ = writeln!(std::io::stdout(), "{}", redactor.redact(&lines.join("\n")));
    Ok(ExitCode::SUCCESS)
}
