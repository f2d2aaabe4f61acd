//! The round trip of a tool call through `tower-tool proxy`, beside a direct connection and a bare
//! byte relay: `cargo bench --all-features --bench proxy`.
//!
//! rmcp's client reads a small file, in which the proxy finds a secret, with rules and the journal on.
//! One server is written with rmcp. The other is the npm filesystem server, once `tests/interop/run`
//! has installed it.

use std::ffi::OsString;
use std::path::Path;
use std::time::{Duration, Instant};
use std::{env, fs};

use anyhow::{Result, ensure};
use rmcp::model::{CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock};
use rmcp::service::{RequestContext, RunningService};
use rmcp::transport::TokioChildProcess;
use rmcp::{ErrorData, RoleClient, RoleServer, ServerHandler, ServiceExt};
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
const NPM_SERVER: &str =
    "tests/interop/node_modules/@modelcontextprotocol/server-filesystem/dist/index.js";

/// The routes take turns, so that a change in the machine's load meets them all.
const CALLS_IN_A_TURN: usize = 50;

struct ReadFile;

impl ServerHandler for ReadFile {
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

struct Route {
    client: RunningService<RoleClient, ()>,
    redacts: bool,
    times: Vec<Duration>,
}

impl Route {
    async fn open(folder: &Path, front: &[&str], server: &[OsString]) -> Result<Self> {
        let mut words = front.iter().map(OsString::from).chain(server.iter().cloned());
        let mut command = tokio::process::Command::new(words.next().expect("a program"));
        command.args(words).current_dir(folder);
        let (child, _) =
            TokioChildProcess::builder(command).stderr(std::process::Stdio::null()).spawn()?;
        let client = ().serve(child).await?;
        client.list_all_tools().await?;
        Ok(Self { client, redacts: front.contains(&"proxy"), times: Vec::new() })
    }

    async fn take_turn(&mut self) -> Result<()> {
        let request: CallToolRequestParams = serde_json::from_value(
            json!({ "name": "read_text_file", "arguments": { "path": "notes.txt" } }),
        )?;
        for request in vec![request; CALLS_IN_A_TURN] {
            let began = Instant::now();
            let result = self.client.call_tool(request).await?;
            self.times.push(began.elapsed());
            let text =
                result.structured_content.as_ref().and_then(|value| value["content"].as_str());
            ensure!(
                text.is_some_and(|text| text.contains(SECRET) != self.redacts),
                "a wrong result: {result:?}"
            );
        }
        Ok(())
    }

    /// In microseconds, without the first fifth of the calls, in which Node warms up.
    fn median(&self) -> f64 {
        let mut times = self.times[self.times.len() / 5..].to_vec();
        times.sort();
        times[times.len() / 2].as_secs_f64() * 1e6
    }
}

async fn measure(name: &str, server: &[OsString], turns: usize) -> Result<()> {
    let folder = tempfile::tempdir()?;
    let folder = folder.path();
    fs::write(folder.join("tower-tool.toml"), CONFIG)?;
    fs::write(
        folder.join("notes.txt"),
        "A line of an ordinary file, of which there are twenty.\n".repeat(20) + SECRET,
    )?;
    let proxy = [
        env!("CARGO_BIN_EXE_tower-tool"),
        "proxy",
        "--config",
        "tower-tool.toml",
        "--journal",
        "journal.jsonl",
        "--",
    ];
    let relay = ["sh", "-c", r#"cat | "$@" | cat"#, "sh"];
    let mut routes = [
        Route::open(folder, &[], server).await?,
        Route::open(folder, &relay, server).await?,
        Route::open(folder, &proxy, server).await?,
    ];
    for _ in 0..turns {
        for route in &mut routes {
            route.take_turn().await?;
        }
    }
    let [direct, relay, proxy] = routes.each_ref().map(Route::median);
    for route in routes {
        route.client.cancel().await?;
    }
    let recorded =
        fs::read_to_string(folder.join("journal.jsonl"))?.matches(r#""tool.finished""#).count();
    ensure!(recorded == turns * CALLS_IN_A_TURN, "the journal has only {recorded} calls");
    println!(
        "{name}: direct {direct:.0} µs, byte relay {relay:.0} µs ({:.2}x), proxy {proxy:.0} µs ({:.2}x)",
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
    println!("Median round trip of {} calls", turns * CALLS_IN_A_TURN);
    let npm_server = Path::new(env!("CARGO_MANIFEST_DIR")).join(NPM_SERVER);
    if npm_server.exists() {
        measure("npm filesystem server", &["node".into(), npm_server.into(), ".".into()], turns)
            .await?;
    } else {
        println!("npm filesystem server: skipped, as tests/interop/run has not installed it");
    }
    measure("rmcp server", &[env::current_exe()?.into(), "--serve".into()], turns).await
}
