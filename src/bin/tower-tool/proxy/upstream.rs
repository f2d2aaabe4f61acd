//! The service behind every tool: it sends the call to the server.

use std::sync::atomic::Ordering::Relaxed;

use tower::BoxError;
use tower_tool::{ErrorKind, ToolCall, ToolError, ToolResult, ToolService, tool_fn};
use tower_tool_mcp_transport::jsonrpc::Message;
use tower_tool_mcp_transport::peer::{Failure, MAX_RESENDS};

use super::exchange::Exchange;
use super::reply::{Interim, Reply};
use super::skills;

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
    let mut response = loop {
        let checked = session.check_pin(call.name(), listed, meta).await;
        if let Some(why) = checked.map_err(|why| error_of(exchange, Failure::Declined(why)))? {
            return Err(refusal(exchange, format!("Permission denied: {why}")));
        }
        match send(exchange, call).await? {
            Err(failure) if failure.is_outdated() && resends < MAX_RESENDS => resends += 1,
            response => break response.map_err(|failure| error_of(exchange, failure))?,
        }
        listed = Some(session.list_again(meta()).await);
    };
    if exchange.first.message.method.as_deref() == Some(skills::GET) {
        session.check_skill(&response)?;
    }
    session.withhold_resources(&mut response, Some(&call.events()), || session.answered_rule(call));
    session.read_reply(response).map_err(|why| error_of(exchange, Failure::withheld(why)))
}

fn error_of(exchange: &Exchange, failure: Failure) -> ToolError {
    BoxError::from(failure.consequence(exchange.may_have_run.load(Relaxed))).into()
}

/// For an attempt that we do not send.
fn refusal(exchange: &Exchange, mut text: String) -> ToolError {
    if exchange.may_have_run.load(Relaxed) {
        text += " An earlier attempt was sent, so the call's effect may have happened.";
    }
    ToolError::new(ErrorKind::Denied, text)
}

async fn send(exchange: &Exchange, call: &ToolCall) -> Result<Result<Message, Failure>, ToolError> {
    let (session, (request, was_sent)) = (&exchange.session, exchange.next_attempt()?);
    if session.state.lock().roots.count() != exchange.roots {
        let stale = "The client's roots changed after the call was judged. Make the call again.";
        return Err(refusal(exchange, stale.into()));
    }
    let (server, message) = (&session.server, request.message_for(call)?);
    // Set first, since a timeout drops this future.
    let had_run = exchange.may_have_run.swap(true, Relaxed);
    let response = if was_sent {
        // An id serves once, and an earlier attempt may yet be answered.
        let response = server.send(message.with_id(&server.new_id())).await;
        response.map(|response| response.with_id(&request.id))
    } else {
        server.send(message).await
    };
    if let Err(Failure::Declined(_) | Failure::NotSent) = response {
        exchange.may_have_run.store(had_run, Relaxed);
    }
    Ok(response)
}
