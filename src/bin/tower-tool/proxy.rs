//! `tower-tool proxy`.

/// Not built yet.
#[derive(Debug, clap::Args)]
pub struct Args {}

pub fn run(_: Args) -> anyhow::Result<std::process::ExitCode> {
    anyhow::bail!("`proxy` is not built yet")
}
