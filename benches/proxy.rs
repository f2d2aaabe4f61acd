//! The round trip of a tool call through `tower-tool proxy`, beside a direct connection and a bare
//! byte relay: `cargo bench --all-features --bench proxy`.
//!
//! Each call reads a small file, in which the proxy finds a secret, with rules and the journal on.
//! It also times a result of 10 MB, and watches the proxy's memory over 100,000 calls.
//! The TypeScript client and the npm server take part once `tests/interop/run` has installed them.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig,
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
"#;

const LINE: &str = "A line of an ordinary file, of which there are twenty.\n";
const PROXY: [&str; 7] = [
    env!("CARGO_BIN_EXE_tower-tool"),
    "proxy",
    "--config",
    "tower-tool.toml",
    "--journal",
    "journal.jsonl",
    "--",
];

#[derive(Clone, Copy)]
struct Load {
    /// Of the file that each call reads. A result holds the file twice.
    lines: usize,
    turns: usize,
    calls_in_a_turn: usize,
}

const SECRET: &str = "ACME-12345678";
const INTEROP: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/interop");

struct ReadFile;

impl ServerHandler for ReadFile {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let schema = json!({ "type": "object", "properties": { "path": { "type": "string" } } });
        let tools = json!([{ "name": "read_text_file", "inputSchema": schema }]);
        Ok(ListToolsResult::with_all_items(serde_json::from_value(tools).expect("a tool")))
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

/// A folder with the file to read, and the file's text before its secret.
fn prepare(lines: usize) -> Result<(tempfile::TempDir, String)> {
    let (folder, notes) = (tempfile::tempdir()?, LINE.repeat(lines));
    fs::write(folder.path().join("notes.txt"), format!("{notes}{SECRET}"))?;
    // Truncation is on but takes nothing, or a large result would be faster through the proxy.
    let config = format!("{CONFIG}[truncate]\nmax_bytes = {}", 50_000 + 3 * notes.len());
    fs::write(folder.path().join("tower-tool.toml"), config)?;
    Ok((folder, notes))
}

fn request() -> Result<CallToolRequestParams> {
    let request = json!({ "name": "read_text_file", "arguments": { "path": "notes.txt" } });
    Ok(serde_json::from_value(request)?)
}

async fn measure(
    name: &str,
    client: impl AsyncFn(&Plan<'_>, &Path) -> Result<[Run; 3]>,
    server: &[&str],
    Load { lines, turns, calls_in_a_turn }: Load,
) -> Result<()> {
    let (folder, notes) = prepare(lines)?;
    let folder = folder.path();
    let relay = ["sh", "-c", r#"cat | "$@" | cat"#, "sh"];
    let routes = [&[][..], &relay, &PROXY].map(|front| [front, server].concat());
    let plan = Plan { routes, request: request()?, turns, calls_in_a_turn };

    let runs = client(&plan, folder).await?;
    let endings = runs.each_ref().map(|run| run.text.strip_prefix(&notes));
    ensure!(endings == [SECRET, SECRET, "[REDACTED]"].map(Some), "wrong results: {endings:?}");
    let calls =
        fs::read_to_string(folder.join("journal.jsonl"))?.matches(r#""tool.finished""#).count();
    ensure!(calls == runs[2].micros.len(), "the journal has only {calls} calls");

    let [direct, relay, proxy] = runs.each_ref().map(Run::median);
    println!(
        "{name}, median of {calls}: direct {direct:.0} µs, byte relay {relay:.0} µs ({:.2}x), proxy {proxy:.0} µs ({:.2}x, {:.0} µs more)",
        relay / direct,
        proxy / direct,
        proxy - direct
    );
    Ok(())
}

/// The proxy's resident memory after each fifth of the calls, as `ps` gives it.
async fn watch_memory(server: &[&str], calls: usize) -> Result<()> {
    const AT_ONCE: usize = 10;
    let (folder, _) = prepare(20)?;
    let mut command = tokio::process::Command::new(PROXY[0]);
    command.args(&PROXY[1..]).args(server).current_dir(folder.path());
    let (proxy, _) = TokioChildProcess::builder(command).stderr(Stdio::null()).spawn()?;
    let pid = proxy.id().context("the proxy has ended")?.to_string();
    let (client, request, mut sizes) = (().serve(proxy).await?, request()?, Vec::new());
    for _ in 0..5 {
        for _ in 0..calls / 5 / AT_ONCE {
            let calls = (0..AT_ONCE).map(|_| client.call_tool(request.clone()));
            let results = futures::future::try_join_all(calls).await?;
            ensure!(
                results.iter().all(|result| result.is_error != Some(true)),
                "a call was refused"
            );
        }
        let size = Command::new("ps").args(["-o", "rss=", "-p", &pid]).output()?.stdout;
        sizes.push(String::from_utf8(size)?.trim().to_owned());
    }
    client.cancel().await?;
    println!("Memory after each fifth of {calls} calls: {} kB", sizes.join(", "));
    Ok(())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    if env::args().any(|word| word == "--serve") {
        ReadFile.serve(rmcp::transport::stdio()).await?.waiting().await?;
        return Ok(());
    }
    // `cargo test --benches` only checks that it runs.
    let is_timed = env::args().any(|word| word == "--bench");
    let scaled = |full: usize, least: usize| if is_timed { full } else { least };
    let small = Load { lines: 20, turns: scaled(100, 1), calls_in_a_turn: 50 };
    let large = Load { lines: scaled(90_000, 1000), turns: scaled(10, 1), calls_in_a_turn: 1 };
    let script =
        format!("{INTEROP}/node_modules/@modelcontextprotocol/server-filesystem/dist/index.js");
    if Path::new(&script).exists() {
        let server = ["node", &script, "."];
        measure("TypeScript client, server-filesystem", typescript_client, &server, small).await?;
        measure("10 MB, TypeScript client, server-filesystem", typescript_client, &server, large)
            .await?;
        measure("rmcp client, server-filesystem", rmcp_client, &server, small).await?;
    } else {
        println!("Skipped server-filesystem: tests/interop/run has not installed it.");
    }
    let this = env::current_exe()?;
    let server = [&*this.to_string_lossy(), "--serve"];
    measure("rmcp client, rmcp server", rmcp_client, &server, small).await?;
    measure("10 MB, rmcp client, rmcp server", rmcp_client, &server, large).await?;
    watch_memory(&server, scaled(100_000, 50)).await
}
