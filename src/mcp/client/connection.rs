//! An open connection to a server.

use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use parking_lot::Mutex;
use rmcp::model::{
    CallToolRequestParams, ClientConfig, Implementation, ProtocolVersion, SubscriptionFilter,
};
use rmcp::service::{NotificationContext, RunningService};
use rmcp::{ClientHandler, RoleClient, ServiceError};
use serde_json::Value;
use tokio::sync::{Notify, RwLock};
use tokio::task::JoinHandle;
use tokio::time::timeout;
use tokio_util::sync::DropGuard;
use tower::BoxError;

use crate::call::error::describe;
use crate::mcp::process::{Process, TO_FINISH};
use crate::mcp::result::from_mcp;
use crate::mcp::{MAX_MESSAGE_BYTES, SERVER_ENDED, SERVER_GONE};
use crate::{CancellationToken, ToolCall, ToolError, ToolOutput, ToolResult};

type Service = RunningService<RoleClient, Handler>;

/// Our side of the protocol. It offers a server nothing: no roots, sampling or elicitation.
#[derive(Default)]
pub(super) struct Handler {
    tools_changed: Arc<Notify>,
}

impl ClientHandler for Handler {
    fn get_info(&self) -> ClientConfig {
        let mut config = ClientConfig::default();
        config.client_info = Implementation::new(env!("CARGO_PKG_NAME"), env!("CARGO_PKG_VERSION"));
        config.protocol_version = ProtocolVersion::LATEST_WITH_INITIALIZE;
        config
    }

    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.tools_changed.notify_one();
    }
}

/// Dropping it closes it too, without waiting.
pub(super) struct Connection {
    /// Locked for writing only to close it.
    service: RwLock<Service>,
    /// Watches the child process, and ends it when the guard is dropped.
    keeper: Mutex<Option<(DropGuard, JoinHandle<()>)>>,
}

impl Connection {
    pub(super) fn new(service: Service, process: Option<Process>) -> Arc<Self> {
        let keeper = process.map(|mut process| {
            let (closed, disconnect) = (CancellationToken::new(), service.cancellation_token());
            let guard = closed.clone().drop_guard();
            let keeper = tokio::spawn(async move {
                if closed.run_until_cancelled(process.exited()).await.is_none() {
                    let _ = timeout(TO_FINISH, process.exited()).await;
                }
                process.end(async {}).await;
                // Time to read its last answers, in case something outside the group holds the pipe.
                closed.run_until_cancelled(tokio::time::sleep(TO_FINISH)).await;
                disconnect.cancel();
            });
            (guard, keeper)
        });
        Arc::new(Self { service: RwLock::new(service), keeper: Mutex::new(keeper) })
    }

    /// An item whenever the server's list of tools may have changed.
    pub(super) async fn tool_changes(&self) -> Result<BoxStream<'static, ()>, BoxError> {
        let service = self.service.read().await;
        let must_subscribe = service.peer_info().is_some_and(|server| {
            !server.protocol_version.has_initialize()
                && server
                    .capabilities
                    .tools
                    .as_ref()
                    .is_some_and(|tools| tools.list_changed == Some(true))
        });
        if !must_subscribe {
            let changed = service.service().tools_changed.clone();
            return Ok(stream::unfold(changed, async |changed| {
                Some((changed.notified().await, changed))
            })
            .boxed());
        }
        let filter = SubscriptionFilter::builder().tools_list_changed().build();
        let subscription = service.listen(filter).await.map_err(|error| {
            format!("cannot follow the MCP server's tools: {}", explain(&error))
        })?;
        let notices = stream::unfold(subscription, async |mut subscription| {
            subscription.next().await.ok().flatten().map(|_| ((), subscription))
        });
        // One new list serves for all the notices that have piled up.
        Ok(notices.ready_chunks(64).map(drop).boxed())
    }

    pub(super) async fn tools(&self) -> Result<Vec<rmcp::model::Tool>, BoxError> {
        let service = self.service.read().await;
        if service.peer_info().is_some_and(|server| server.capabilities.tools.is_none()) {
            return Ok(Vec::new());
        }
        service.clear_response_cache().await;
        let tools = service.list_all_tools().await;
        Ok(tools
            .map_err(|error| format!("cannot list the MCP server's tools: {}", explain(&error)))?)
    }

    /// Runs the tool that the server knows as `name`.
    pub(super) async fn call(&self, name: String, call: ToolCall) -> ToolResult {
        let service = self.service.read().await;
        if service.is_transport_closed() {
            return Err(ToolError::failed(SERVER_GONE));
        }
        let mut request = CallToolRequestParams::new(name);
        request.arguments = call.input().as_object().cloned();
        // rmcp tells the server when the request is dropped.
        let response =
            call.cancellation().run_until_cancelled_owned(service.call_tool(request)).await;
        match response.ok_or_else(ToolError::cancelled)? {
            Ok(result) => match serde_json::to_value(result)? {
                Value::Object(fields) => from_mcp(fields),
                _ => unreachable!("a struct serializes as an object"),
            },
            Err(ServiceError::McpError(error)) => {
                let mut output = ToolOutput::text(error.message);
                output.set_structured(error.data);
                Err(ToolError::from_output(output))
            }
            Err(ServiceError::TransportClosed) => Err(ToolError::failed(SERVER_ENDED)),
            Err(error) => {
                let text = format!(
                    "The MCP server gave no usable answer, so the call's effect may have happened: {}.",
                    explain(&error)
                );
                Err(ToolError::failed(text).with_cause(error))
            }
        }
    }

    /// Pending calls fail.
    pub(super) async fn close(&self) {
        self.service.read().await.cancellation_token().cancel();
        let keeper = self.keeper.lock().take().map(|(_ends_it, keeper)| keeper);
        // A call that nobody polls would hold the lock for ever.
        let _ = timeout(TO_FINISH, async { self.service.write().await.close().await }).await;
        if let Some(keeper) = keeper {
            let _ = keeper.await;
        }
    }
}

/// In our words where rmcp's name its own types and settings.
fn explain(error: &ServiceError) -> String {
    match error {
        ServiceError::TransportSend(error) => describe(&*error.error),
        ServiceError::ResponseTooLarge { .. } => {
            format!("its message is longer than the limit of {} MiB", MAX_MESSAGE_BYTES >> 20)
        }
        other => describe(other),
    }
}
