//! Runs the package in `benches/peers`, which stands apart to keep the peers out of the test build.

use std::process::{Command, ExitCode};
use std::{env, io};

fn main() -> io::Result<ExitCode> {
    // `cargo test --benches` runs this too, without the flag.
    if !env::args().any(|word| word == "--bench") {
        return Ok(ExitCode::SUCCESS);
    }
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["bench", "--manifest-path", "benches/peers/Cargo.toml", "--"]);
    let status = cargo.args(env::args().skip(1).filter(|word| word != "--bench")).status()?;
    Ok(if status.success() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
