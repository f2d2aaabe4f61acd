//! `tower-tool schema`.

use std::process::ExitCode;

use crate::output::print;

/// A test in `src/config/schema.rs` keeps this equal to what the loader's types give.
const SCHEMA: &str = include_str!("../../../tower-tool.schema.json");

/// Print the JSON Schema of the configuration file, for editors
///
/// Save it as tower-tool.schema.json, and begin the configuration file with the line
/// `#:schema ./tower-tool.schema.json`.
#[derive(Debug, clap::Args)]
pub struct Args {}

pub fn run() -> anyhow::Result<ExitCode> {
    print(SCHEMA)
}
