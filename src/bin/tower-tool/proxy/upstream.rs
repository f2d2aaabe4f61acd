//! The service behind every tool: it sends the call to the server.

use tower_tool::{ErrorKind, ToolCall, ToolError, ToolResult, ToolService, tool_fn};
use tower_tool_mcp_transport::peer::Failure;

use super::exchange::Exchange;
use super::reply::{Interim, Reply};

pub(super) fn service() -> impl ToolService {
    tool_fn(|call: ToolCall| async move {
        tokio::select! {
            biased;
            () = call.cancelled() => Err(ToolError::cancelled()),
            result = forward(&call) => result,
        }
    })
}

/// Dropping the future tells the server to stop.
async fn forward(call: &ToolCall) -> ToolResult {
    let exchange = Exchange::of(call)?;
    let session = &exchange.session;
    // The client has a task for its request, so a retry or a fallback cannot start another.
    if let Some(ending) = exchange.progress.lock().task_ending.clone() {
        return ending;
    }
    loop {
        let mut reply = attempt(exchange, call).await?;
        let Some(interim) = reply.interim.take() else {
            return exchange.progress.lock().reply.insert(reply).result.clone();
        };
        let message = session.screen(reply.message);
        match interim {
            Interim::Input { state } => drop(exchange.park(call, state, |_| message.into()).await?),
            Interim::Task { id } => {
                let request = exchange.respond(|_| message.text().into())?;
                let ending = session.follow_task(id, &message, &request, call).await;
                return exchange.progress.lock().task_ending.insert(ending).clone();
            }
        }
    }
}

async fn attempt(exchange: &Exchange, call: &ToolCall) -> Result<Reply, ToolError> {
    let (session, (request, was_sent)) = (&exchange.session, exchange.next_attempt()?);
    if session.state.lock().roots.count() != exchange.roots {
        let stale = "The client's roots changed after the call was judged. Make the call again.";
        return Err(ToolError::new(ErrorKind::Denied, stale));
    }
    let (server, message) = (&session.server, request.message_for(call)?);
    let response = if was_sent {
        // A retry or a fallback. An id serves once, and the earlier attempt may yet be answered.
        server
            .send(message.with_id(&server.new_id()))
            .await
            .map(|response| response.with_id(&request.id))
    } else {
        server.send(message).await
    };
    let reply =
        response.and_then(|response| session.read_reply(response).map_err(Failure::withheld));
    reply.map_err(|failure| ToolError::failed(failure.consequence()))
}
