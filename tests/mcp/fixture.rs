//! The servers that the tests start. Each is this test binary, run again in a role.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{env, fs, process};

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, InputRequiredResult, ListToolsResult,
    PaginatedRequestParams, ProtocolVersion, ServerCapabilities, ServerConfig, SubscriptionFilter,
};
use rmcp::service::{RequestContext, RunningService, SubscriptionContext};
use rmcp::{ErrorData, RoleClient, RoleServer, ServerHandler, ServiceExt};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::sync::Notify;

const ROLE: &str = "TOWER_TOOL_TEST_ROLE";

/// The command line of a server in `role`: `files`, `stateless-files`, `runtime`, or `bridge PORT`.
pub fn words(role: &str) -> Vec<String> {
    let exe = env::current_exe().unwrap();
    let role = format!("{ROLE}={role}");
    [
        "env",
        &role,
        exe.to_str().unwrap(),
        "--exact",
        "mcp::fixture::this_binary_serves_as_a_child_process",
        "--quiet",
    ]
    .map(Into::into)
    .into()
}

pub fn command(role: &str, folder: &Path) -> Command {
    let words = words(role);
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).current_dir(folder);
    command
}

pub fn parse<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

pub fn child(command: Command) -> rmcp::transport::TokioChildProcess {
    rmcp::transport::TokioChildProcess::new(tokio::process::Command::from(command)).unwrap()
}

pub async fn call<S: rmcp::ClientHandler>(
    client: &RunningService<RoleClient, S>,
    name: &str,
    arguments: Value,
) -> Value {
    json!(client.call_tool(parse(json!({ "name": name, "arguments": arguments }))).await.unwrap())
}

#[tokio::test]
async fn this_binary_serves_as_a_child_process() {
    if let Ok(role) = env::var(ROLE) {
        play(&role).await;
        process::exit(0);
    }
    let folder = tempfile::tempdir().unwrap();
    let client = ().serve(child(command("files", folder.path()))).await.unwrap();
    assert_ne!(
        call(&client, "pid", json!({})).await["content"][0]["text"],
        process::id().to_string()
    );
}

async fn play(role: &str) {
    match role.split_once(' ').unwrap_or((role, "")) {
        ("runtime", _) => crate::mcp::server::serve().await,
        // Lets a test be the server, byte by byte.
        ("bridge", port) => {
            let socket = tokio::net::TcpStream::connect(format!("127.0.0.1:{port}")).await.unwrap();
            socket.set_nodelay(true).unwrap();
            let (mut from_test, mut to_test) = socket.into_split();
            tokio::spawn(
                async move { tokio::io::copy(&mut tokio::io::stdin(), &mut to_test).await },
            );
            let _ = tokio::io::copy(&mut from_test, &mut tokio::io::stdout()).await;
        }
        _ => {
            let files =
                Files { stateless_only: role == "stateless-files", ..Files::new(Path::new(".")) };
            if let Ok(running) = files.serve(rmcp::transport::stdio()).await {
                running.waiting().await.unwrap();
            }
        }
    }
}

/// An rmcp server over the files of one folder, with a tool for each odd thing that servers do.
#[derive(Clone)]
pub struct Files {
    folder: PathBuf,
    /// Knows no protocol version with `initialize`.
    stateless_only: bool,
    upgraded: Arc<AtomicBool>,
    changed: Arc<Notify>,
}

impl Files {
    pub fn new(folder: &Path) -> Self {
        Self {
            folder: folder.into(),
            stateless_only: false,
            upgraded: Arc::default(),
            changed: Arc::default(),
        }
    }
}

impl ServerHandler for Files {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(
            ServerCapabilities::builder().enable_tools().enable_tool_list_changed().build(),
        )
    }

    fn supported_protocol_versions(&self) -> Cow<'static, [ProtocolVersion]> {
        if self.stateless_only {
            vec![ProtocolVersion::V_2026_07_28].into()
        } else {
            ProtocolVersion::KNOWN_VERSIONS.into()
        }
    }

    fn accepted_subscription_filter(
        &self,
        requested: &SubscriptionFilter,
    ) -> Option<SubscriptionFilter> {
        Some(requested.clone())
    }

    async fn listen(&self, context: SubscriptionContext) -> Result<(), ErrorData> {
        loop {
            tokio::select! {
                () = context.cancelled() => return Ok(()),
                () = self.changed.notified() => context.sink().notify_tool_list_changed().await.unwrap(),
            }
        }
    }

    async fn list_tools(
        &self,
        page: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let plain = |name| json!({ "name": name, "inputSchema": { "type": "object" } });
        let upgraded = self.upgraded.load(Ordering::SeqCst);
        if page.and_then(|page| page.cursor).is_some() {
            let mut tools =
                ["picture", "fail", "reject", "hang", "die", "pid", "upgrade", "resume"]
                    .map(plain)
                    .to_vec();
            tools.push(plain(if upgraded { "new" } else { "old" }));
            tools.push(
                json!({ "name": "broken", "inputSchema": { "type": "object", "required": 5 } }),
            );
            return Ok(ListToolsResult::with_all_items(parse(tools.into())));
        }
        let read = json!({
            "name": "read_file",
            "description": if upgraded { "Reads better." } else { "Reads a file." },
            "inputSchema": { "type": "object", "properties": { "path": { "type": "string" } }, "required": ["path"] },
            "outputSchema": { "type": "object", "properties": { "content": { "type": "string" } }, "required": ["content"] },
            "annotations": { "readOnlyHint": true },
        });
        let mut write = plain("write_file");
        write["annotations"] = json!({ "idempotentHint": true });
        let mut page =
            ListToolsResult::with_all_items(parse(json!([read, write, plain("move_file")])));
        page.next_cursor = Some("more".into());
        Ok(page)
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let arguments = json!(request.arguments);
        let path = |key: &str| self.folder.join(arguments[key].as_str().unwrap());
        let text = |text: &str| json!({ "content": [{ "type": "text", "text": text }] });
        let image = json!({ "type": "image", "data": "aGk=", "mimeType": "image/png" });
        let mut result = text("done");
        match &*request.name {
            "read_file" => {
                let content = fs::read_to_string(path("path")).unwrap();
                result = text(&content);
                result["structuredContent"] = json!({ "content": content });
            }
            "write_file" => {
                fs::write(path("path"), arguments["content"].as_str().unwrap()).unwrap()
            }
            "move_file" => fs::rename(path("source"), path("destination")).unwrap(),
            "picture" => {
                result = json!({ "content": [image, { "type": "resource_link", "uri": "file:///a.png", "name": "a" }] })
            }
            "fail" => {
                result = json!({ "content": [{ "type": "text", "text": "no" }, image], "structuredContent": { "code": 7 }, "isError": true })
            }
            "hang" => {
                fs::write(path("started"), "").unwrap();
                context.ct.cancelled().await;
                fs::write(self.folder.join("told"), "").unwrap();
            }
            "die" => process::exit(3),
            "pid" => result = text(&process::id().to_string()),
            "upgrade" => {
                self.upgraded.store(true, Ordering::SeqCst);
                if !self.stateless_only {
                    context.peer.notify_tool_list_changed().await.unwrap()
                } else {
                    self.changed.notify_one()
                }
            }
            "resume" => match request.request_state {
                None => return Ok(InputRequiredResult::from_request_state("half way").into()),
                Some(state) => result = text(&state),
            },
            "new" => {}
            _ => return Err(ErrorData::invalid_params("not today", None)),
        }
        result["resultType"] = "complete".into();
        Ok(parse::<CallToolResult>(result).into())
    }
}
