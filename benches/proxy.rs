//! The round trip of a tool call through `tower-tool proxy`, beside a direct connection and a bare
//! byte relay: `cargo bench --all-features --bench proxy`.
//!
//! Each call reads a small file, in which the proxy finds a secret, with rules and the journal on.
//! The TypeScript client and the npm server take part once `tests/interop/run` has installed them.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;
use std::{env, fs};

use anyhow::{Result, ensure};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, ServerCapabilities,
    ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::transport::TokioChildProcess;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde::{Deserialize, Serialize};
use serde_json::json;

const CONFIG: &str = r#"
[permission]
default = "ask"

[[permission.deny]]
path = [".env", "~/.ssh/**", "*.pem"]

[[permission.allow]]
tool = "read*"
path = ["**"]

[timeout]
default = "30s"

[redact]
patterns = ["ACME-[0-9]{8}"]

[truncate]
max_bytes = 50000
"#;

const SECRET: &str = "ACME-12345678";
const INTEROP: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/interop");

struct ReadFile;

impl ServerHandler for ReadFile {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let path = json!(request.arguments)["path"].as_str().unwrap_or_default().to_owned();
        let text = tokio::fs::read_to_string(path)
            .await
            .map_err(|error| ErrorData::internal_error(error.to_string(), None))?;
        let mut result = CallToolResult::success(vec![ContentBlock::text(&text)]);
        result.structured_content = Some(json!({ "content": text }));
        Ok(result.into())
    }
}

/// The routes take turns, so that a change in the machine's load meets them all.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Plan<'a> {
    routes: [Vec<&'a str>; 3],
    request: CallToolRequestParams,
    turns: usize,
    calls_in_a_turn: usize,
}

/// The calls over one route.
#[derive(Default, Deserialize)]
struct Run {
    micros: Vec<f64>,
    /// What the last one read.
    text: String,
}

impl Run {
    /// Without the first fifth of the calls, in which Node warms up.
    fn median(&self) -> f64 {
        let mut micros = self.micros[self.micros.len() / 5..].to_vec();
        micros.sort_by(f64::total_cmp);
        micros[micros.len() / 2]
    }
}

async fn rmcp_client(plan: &Plan<'_>, folder: &Path) -> Result<[Run; 3]> {
    let mut clients = Vec::new();
    for words in &plan.routes {
        let mut command = tokio::process::Command::new(words[0]);
        command.args(&words[1..]).current_dir(folder);
        let client =
            ().serve(TokioChildProcess::builder(command).stderr(Stdio::null()).spawn()?.0).await?;
        client.list_all_tools().await?;
        clients.push(client);
    }
    let mut runs: [Run; 3] = Default::default();
    for _ in 0..plan.turns {
        for (client, run) in clients.iter().zip(&mut runs) {
            for request in vec![plan.request.clone(); plan.calls_in_a_turn] {
                let began = Instant::now();
                let result = client.call_tool(request).await?;
                run.micros.push(began.elapsed().as_secs_f64() * 1e6);
                run.text = serde_json::from_value(
                    result.structured_content.unwrap_or_default()["content"].take(),
                )?;
            }
        }
    }
    for client in clients {
        client.cancel().await?;
    }
    Ok(runs)
}

async fn typescript_client(plan: &Plan<'_>, folder: &Path) -> Result<[Run; 3]> {
    let mut node = Command::new("node");
    node.arg(format!("{INTEROP}/round-trips.mjs")).arg(serde_json::to_string(plan)?);
    Ok(serde_json::from_slice(&node.current_dir(folder).stderr(Stdio::inherit()).output()?.stdout)?)
}

async fn measure(
    name: &str,
    client: impl AsyncFn(&Plan<'_>, &Path) -> Result<[Run; 3]>,
    server: &[&str],
    turns: usize,
) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let folder = folder.path();
    let notes = "A line of an ordinary file, of which there are twenty.\n".repeat(20);
    fs::write(folder.join("notes.txt"), format!("{notes}{SECRET}"))?;
    fs::write(folder.join("tower-tool.toml"), CONFIG)?;
    let relay = ["sh", "-c", r#"cat | "$@" | cat"#, "sh"];
    let proxy = [
        env!("CARGO_BIN_EXE_tower-tool"),
        "proxy",
        "--config",
        "tower-tool.toml",
        "--journal",
        "journal.jsonl",
        "--",
    ];
    let plan = Plan {
        routes: [&[][..], &relay, &proxy].map(|front| [front, server].concat()),
        request: serde_json::from_value(
            json!({ "name": "read_text_file", "arguments": { "path": "notes.txt" } }),
        )?,
        turns,
        calls_in_a_turn: 50,
    };

    let runs = client(&plan, folder).await?;
    let endings = runs.each_ref().map(|run| run.text.strip_prefix(&notes));
    ensure!(endings == [SECRET, SECRET, "[REDACTED]"].map(Some), "wrong results: {endings:?}");
    let calls =
        fs::read_to_string(folder.join("journal.jsonl"))?.matches(r#""tool.finished""#).count();
    ensure!(calls == runs[2].micros.len(), "the journal has only {calls} calls");

    let [direct, relay, proxy] = runs.each_ref().map(Run::median);
    println!(
        "{name}, median of {calls}: direct {direct:.0} µs, byte relay {relay:.0} µs ({:.2}x), proxy {proxy:.0} µs ({:.2}x)",
        relay / direct,
        proxy / direct
    );
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    if env::args().any(|word| word == "--serve") {
        ReadFile.serve(rmcp::transport::stdio()).await?.waiting().await?;
        return Ok(());
    }
    // `cargo test --benches` only checks that it runs.
    let turns = if env::args().any(|word| word == "--bench") { 100 } else { 1 };
    let script =
        format!("{INTEROP}/node_modules/@modelcontextprotocol/server-filesystem/dist/index.js");
    if Path::new(&script).exists() {
        let server = ["node", &script, "."];
        measure("TypeScript client, server-filesystem", typescript_client, &server, turns).await?;
        measure("rmcp client, server-filesystem", rmcp_client, &server, turns).await?;
    } else {
        println!("Skipped server-filesystem: tests/interop/run has not installed it.");
    }
    let this = env::current_exe()?;
    measure("rmcp client, rmcp server", rmcp_client, &[&this.to_string_lossy(), "--serve"], turns)
        .await
}
