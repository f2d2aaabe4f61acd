//! One call of a server's tool, which can take several requests.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::sleep;
use tower_tool_mcp_transport::OnDrop;
use tower_tool_mcp_transport::jsonrpc::{Message, raw};
use tower_tool_mcp_transport::peer::{Failure, MAX_RESENDS};
use tower_tool_mcp_transport::result::unambiguous;

use super::connection::Connection;
use crate::mcp::result::{from_failure, from_mcp};
use crate::{ToolCall, ToolError, ToolResult};

/// How often a server may have one call repeated with a new `requestState`.
const MAX_ROUNDS: u32 = 10;

fn unusable(why: impl Into<String>) -> ToolError {
    from_failure(Failure::Unusable(why.into()), true)
}

impl Connection {
    /// Runs the tool that the server knows as `name`.
    pub(super) async fn call(&self, name: &str, call: &ToolCall) -> ToolResult {
        tokio::select! {
            outcome = self.call_until_complete(name, call) => {
                let response = outcome?;
                let result = unambiguous(response.body()).and_then(|fields| from_mcp(&fields));
                result.map_err(|why| from_failure(Failure::withheld(why), true))?
            }
            () = call.cancelled() => Err(ToolError::cancelled()),
        }
    }

    async fn call_until_complete(&self, name: &str, call: &ToolCall) -> Result<Message, ToolError> {
        let mut state = None;
        for round in 0..MAX_ROUNDS {
            let mut params = json!({ "name": name, "arguments": call.input() });
            if let Some(state) = state {
                params["requestState"] = state;
                sleep(Duration::from_millis(50) * (round - 1)).await;
            }
            if let Some(crate::layer::TraceContext(fields)) = call.extension() {
                params["_meta"] = json!(fields);
            }
            let response = self.send_call(params, call).await;
            let response =
                response.map_err(|why| from_failure(why, round > 0 || call.is_retry()))?;
            let result = response.fields();
            if result.string("resultType").is_none_or(|kind| kind != "input_required") {
                return Ok(response);
            }
            let asks = result.object("inputRequests").iter().next().is_some();
            state = result
                .get("requestState")
                .and_then(|json| raw::approximate(json).ok())
                .filter(|_| !asks);
            if state.is_none() {
                return Err(unusable("it wants input that this client cannot give"));
            }
        }
        Err(unusable(format!("it had no result after {MAX_ROUNDS} rounds")))
    }

    /// Sends the call again only where the server says that it has not taken it.
    async fn send_call(&self, mut params: Value, call: &ToolCall) -> Result<Message, Failure> {
        let mut resends = 0;
        loop {
            let id = self.reader.server.new_id();
            params["_meta"]["progressToken"] = id.to_value();
            self.reader.calls.lock().insert(id.clone(), call.clone());
            let _forget = OnDrop(|| drop(self.reader.calls.lock().remove(&id)));
            match self.response(id.clone(), "tools/call", params.clone()).await {
                Err(failure) if failure.is_outdated() && resends < MAX_RESENDS => resends += 1,
                outcome => return outcome,
            }
            // The transport learns each tool's headers from the list. If that fails, so will the call.
            let _ = self.tools().await;
        }
    }
}
