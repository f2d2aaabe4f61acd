//! MCP as a client, as a server and as a proxy, with real child processes and cargo alone.
#![cfg(all(feature = "mcp", unix))]

mod child;
mod client;
mod client_faults;
mod client_remote;
mod client_start;
mod fixture;
mod mock;
#[cfg(feature = "cli")]
mod proxy;
mod remote;
mod server;
mod server_http;

use std::time::Duration;

/// Ends a test that hangs. Nothing that works comes near it.
const PATIENCE: Duration = Duration::from_secs(120);

fn secret() -> String {
    ["ghp", "_", &"k7Qz".repeat(9)].concat()
}

/// Waits for something that another process does.
async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let waiting = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(PATIENCE, waiting)
        .await
        .unwrap_or_else(|_| panic!("never saw that {what}"));
}

/// A zombie counts as ended: not every container has a process that collects them.
fn is_running(pid: &str) -> bool {
    match std::fs::read_to_string(format!("/proc/{pid}/stat")) {
        Ok(stat) => !stat.contains(") Z"),
        Err(_) => std::process::Command::new("sh")
            .args(["-c", "kill -0 $0", pid])
            .output()
            .unwrap()
            .status
            .success(),
    }
}
