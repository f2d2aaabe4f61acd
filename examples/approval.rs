//! Rules that allow, deny and ask, with you as the approver. Run it at a terminal.
//!
//! `cargo run --example approval`
//!
//! The commands really run, starting in a temporary folder. So do those that you edit.

#[path = "quickstart/shell.rs"]
mod shell;

use std::time::Duration;
use std::{env, fs};

use serde_json::json;
use tower::BoxError;
use tower_tool::layer::{PermissionLayer, TimeoutLayer};
use tower_tool::policy::rules::{Rule, Rules};
use tower_tool::policy::{Effect, TerminalApprover};
use tower_tool::{Runtime, ToolCall};

const COMMANDS: [&str; 6] = [
    "ls",
    // Allowing `ls` does not allow what stands beside it.
    "ls && rm draft.txt",
    // Answer `s`, and the second one needs no question.
    "echo done >> log.txt",
    "echo done >> log.txt",
    // Nobody is asked about what a rule denies.
    "env git push",
    "ls",
];

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let folder = tempfile::tempdir()?;
    env::set_current_dir(&folder)?;
    fs::write("draft.txt", "A draft.\n")?;

    let rules = Rules::builder(Effect::Ask)
        .rule(Rule::allow().commands(["ls *", "echo *"]))
        .rule(Rule::deny().commands(["git push *"]).reason("only a person may push"))
        .build()?;
    let runtime = Runtime::builder()
        .layer(PermissionLayer::new(rules).approver(TerminalApprover::new()))
        // Inside the permission layer, so the time that you think does not count.
        .layer(TimeoutLayer::new(Duration::from_secs(2)))
        .tool(shell::tool())
        .start()
        .await?;

    let session = runtime.session().await?;
    for command in COMMANDS {
        println!("\n$ {command}");
        match session.execute(ToolCall::new("bash", json!({"command": command}))).await {
            Ok(output) => println!("ran: {:?}", output.to_text()),
            Err(error) => {
                // The model reads the text. The cause is for the host.
                let cause = error.cause().map(|cause| format!(" ({cause})")).unwrap_or_default();
                println!("{:?}: {:?}{cause}", error.kind(), error.to_string());
            }
        }
    }
    runtime.shutdown().await;
    Ok(())
}
