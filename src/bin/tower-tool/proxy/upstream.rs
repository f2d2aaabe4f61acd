//! The service behind every tool: it sends the call to the server.

use tower_tool::{ErrorKind, ToolCall, ToolError, ToolResult, ToolService, tool_fn};
use tower_tool_mcp_transport::jsonrpc::Message;
use tower_tool_mcp_transport::peer::{Cause, Decline, Failure, MAX_RESENDS};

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
        let message = session.redact_whole(reply.message);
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
    let (session, meta) = (&exchange.session, || exchange.first.meta());
    let (mut listed, mut resends) = (exchange.listed.lock().take(), 0);
    let response = loop {
        session.check_pin(call.name(), listed, meta).await?;
        match send(exchange, call).await? {
            Err(failure) if failure.is_outdated() && resends < MAX_RESENDS => resends += 1,
            response => break response,
        }
        listed = Some(session.list_again(meta()).await);
    };
    let reply = response.and_then(|mut response| {
        session.withhold_resources(&mut response, Some(&call.events()));
        session.read_reply(response).map_err(Failure::withheld)
    });
    reply.map_err(error_of)
}

/// `[retry]` goes by the kind: it does not repeat a denial, and waits as long as a busy server asks.
pub(super) fn error_of(failure: Failure) -> ToolError {
    let (kind, wait) = match failure {
        Failure::Declined(Decline { cause: Cause::Unauthorized, .. }) => (ErrorKind::Denied, None),
        Failure::Declined(Decline { cause: Cause::Busy(wait), .. }) => {
            (ErrorKind::Overloaded, wait)
        }
        _ => (ErrorKind::Failed, None),
    };
    wait.into_iter().fold(ToolError::new(kind, failure.consequence()), ToolError::with_retry_after)
}

async fn send(exchange: &Exchange, call: &ToolCall) -> Result<Result<Message, Failure>, ToolError> {
    let (session, (request, was_sent)) = (&exchange.session, exchange.next_attempt()?);
    if session.state.lock().roots.count() != exchange.roots {
        let stale = "The client's roots changed after the call was judged. Make the call again.";
        return Err(ToolError::new(ErrorKind::Denied, stale));
    }
    let (server, message) = (&session.server, request.message_for(call)?);
    Ok(if was_sent {
        // An id serves once, and an earlier attempt may yet be answered.
        let response = server.send(message.with_id(&server.new_id())).await;
        response.map(|response| response.with_id(&request.id))
    } else {
        server.send(message).await
    })
}
