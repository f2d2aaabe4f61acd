//! Asking the person behind the client.

use std::sync::Arc;

use serde_json::{Value, json};
use tokio::sync::oneshot;
use tower::BoxError;

use super::exchange::{Exchange, OnDrop};
use super::message::{self, Id};
use super::raw::{self, Object};
use super::relay::Relay;
use super::request::Era;
use crate::ToolCall;
use crate::policy::{Answer, ApprovalRequest, Approver};
use crate::util::text::Printable;

const ELICIT: &str = "elicitation/create";

/// Asks through the elicitation of the client that made the call.
#[derive(Clone, Copy, Debug)]
pub struct Elicitation;

impl Elicitation {
    /// Whether the client can show the question, and its user may answer it.
    pub fn can_ask(&self, request: &ApprovalRequest) -> bool {
        Exchange::of(request.call()).is_ok_and(|exchange| obstacle(exchange, request).is_none())
    }
}

fn obstacle(exchange: &Exchange, request: &ApprovalRequest) -> Option<&'static str> {
    let has_forms = match exchange.first.era {
        Era::Handshake => exchange.relay.state.lock().client_has_forms,
        Era::Stateless { has_forms } => has_forms,
    };
    if request.decision().needs_another_person() {
        Some("the MCP client cannot ask anyone other than the caller")
    } else if !has_forms {
        Some("the MCP client cannot ask the user, as it does not support form elicitation")
    } else {
        None
    }
}

/// The numbers of a call that its input may hold rounded, as the client spelled them and as the
/// server will get them. An approval of the exact input must be bound to these too.
pub fn rounded_numbers(call: &ToolCall) -> String {
    /// A float keeps this many digits.
    const DIGITS: usize = 15;

    fn collect(json: &str, found: &mut String) {
        if let Ok(object) = Object::parse(json) {
            let mut fields: Vec<_> = object.iter().collect();
            fields.sort_unstable();
            fields.into_iter().for_each(|(_, json)| collect(json, found));
        } else if let Ok(items) = raw::items(json) {
            items.into_iter().for_each(|json| collect(json, found));
        } else if json.len() > DIGITS && json.parse::<f64>().is_ok() {
            found.extend([json, " "]);
        }
    }

    let mut found = String::new();
    let arguments = Exchange::of(call).ok().and_then(|it| it.first.arguments.as_deref());
    arguments.inspect(|json| collect(json, &mut found));
    found
}

impl Approver for Elicitation {
    async fn ask(&self, request: ApprovalRequest) -> Result<Answer, BoxError> {
        let call = request.call();
        let exchange = Exchange::of(call)?;
        if let Some(why) = obstacle(exchange, &request) {
            return Ok(Answer::Unavailable(format!(
                "{why}. In tower-tool's configuration file, the user can allow the call by a rule, \
                 or set `approvals = true` under [store] to answer with `tower-tool approvals`"
            )));
        }
        let answer = match exchange.first.era {
            Era::Handshake => by_request(&exchange.relay, form(&request)).await,
            Era::Stateless { .. } => by_result(exchange, call, form(&request)).await,
        };
        Ok(match answer.as_ref().map(|answer| answer["action"].as_str()) {
            Some(Some("accept")) => Answer::Once,
            Some(Some("decline")) => Answer::Decline(String::new()),
            Some(Some("cancel")) => Answer::Decline("the question was dismissed.".into()),
            Some(_) => Answer::Unavailable("the MCP client failed to ask the user".into()),
            None => Answer::Unavailable("the connection closed before the user answered".into()),
        })
    }
}

/// A form with no fields: accepting it is the approval. With no `mode`, every version takes it.
fn form(request: &ApprovalRequest) -> Value {
    let call = request.call();
    let mut text = format!(
        "Allow {}? It needs approval: {}\n",
        Printable(call.name()),
        Printable(request.reason())
    );
    text.extend(format!("{:#}", call.input()).lines().map(|line| format!("\n{}", Printable(line))));
    json!({ "message": text, "requestedSchema": { "type": "object", "properties": {} } })
}

async fn by_request(relay: &Relay, form: Value) -> Option<Value> {
    let name = relay.new_name();
    let question = json!({ "jsonrpc": "2.0", "id": name, "method": ELICIT, "params": form });
    let id = Id::String(name);
    let (sender, answer) = oneshot::channel();
    relay.state.lock().questions.insert(id.clone(), sender);
    relay.to_client.send(&question.to_string());
    let _withdraw = OnDrop(|| {
        if relay.state.lock().questions.remove(&id).is_some() {
            relay
                .to_client
                .send(&message::cancellation(&id, "the call no longer waits for approval"));
        }
    });
    relay.closing.run_until_cancelled(answer).await?.ok()
}

/// Takes the client's response to [`by_request`]. A late one does nothing.
pub(super) fn answered(relay: &Relay, id: &Id, result: Option<&str>) {
    if let Some(question) = relay.state.lock().questions.remove(id) {
        let _ = question.send(value_of(result));
    }
}

async fn by_result(exchange: &Arc<Exchange>, call: &ToolCall, mut form: Value) -> Option<Value> {
    const KEY: &str = "tower-tool-approval";
    form["mode"] = "form".into();
    let state = exchange.relay.new_name();
    let result = json!({
        "resultType": "input_required",
        "inputRequests": { KEY: { "method": ELICIT, "params": form } },
        "requestState": state,
    });
    let responses =
        exchange.park(call, Some(state), |id| message::response(id, &result)).await.ok()?;
    Some(value_of(responses.as_deref())[KEY].clone())
}

fn value_of(json: Option<&str>) -> Value {
    json.and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
}
