//! Asking the person behind the client.

use std::sync::Arc;

use serde_json::{Value, json};
use tower::BoxError;
use tower_tool::ToolCall;
use tower_tool::policy::{Answer, ApprovalRequest, Approver};
use tower_tool_mcp_transport::jsonrpc;
use tower_tool_mcp_transport::jsonrpc::raw::{self, Object};
use tower_tool_mcp_transport::peer::Failure;
use tower_tool_text::Printable;
use tower_tool_text::json::{self as json_text, Spelling};

use super::exchange::Exchange;
use super::request::Era;
use super::session::Session;

const ELICIT: &str = "elicitation/create";

/// The form's one field.
const APPROVE: &str = "approve";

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
        Era::Handshake => exchange.session.state.lock().client_has_forms == Some(true),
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
        if let Some(object) = Object::split(json) {
            let mut fields: Vec<_> = object.iter().collect();
            fields.sort_unstable();
            fields.into_iter().for_each(|(_, json)| collect(json, found));
        } else if let Some(items) = json_text::items(json) {
            items.for_each(|json| collect(json, found));
        } else if json.len() > DIGITS && json.parse::<f64>().is_ok() {
            found.extend([json, " "]);
        }
    }

    let mut found = String::new();
    if let Ok(exchange) = Exchange::of(call) {
        collect(exchange.first.message.fields().get("arguments").unwrap_or_default(), &mut found);
    }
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
        let form = match request.input_to_show() {
            Ok(shown) => form(&request, &shown),
            Err(refusal) => return Ok(refusal),
        };
        let answer = match exchange.first.era {
            Era::Handshake => by_request(&exchange.session, form).await,
            Era::Stateless { .. } => by_result(exchange, call, form).await,
        };
        let is_yes = answer.as_ref().is_some_and(|answer| answer["content"][APPROVE] == true);
        Ok(match answer.as_ref().map(|answer| answer["action"].as_str()) {
            Some(Some("accept")) if is_yes => Answer::Once,
            Some(Some("accept")) => {
                Answer::Decline(format!("the form came back without a yes in `{APPROVE}`."))
            }
            Some(Some("decline")) => Answer::Decline(String::new()),
            Some(Some("cancel")) => Answer::Decline("the question was dismissed.".into()),
            Some(_) => Answer::Unavailable("the MCP client failed to ask the user".into()),
            None => Answer::Unavailable("the connection closed before the user answered".into()),
        })
    }
}

/// Some clients accept a form by themselves, empty or with its defaults, so approval is a field that
/// the person must set. With no `mode`, every version takes it.
fn form(request: &ApprovalRequest, shown: &Value) -> Value {
    let (call, redactor) = (request.call(), request.call().redactor());
    let mut text = format!(
        "Allow {}? It needs approval: {}\n",
        Printable(call.name()),
        Printable(&redactor.redact(request.reason()))
    );
    // The person must read the numbers that the server will get.
    let input = match call.extension::<Spelling>() {
        Some(spelling) if spelling.is_revised() || !rounded_numbers(call).is_empty() => {
            spelling.write(shown)
        }
        _ => format!("{shown:#}"),
    };
    text.extend(input.lines().map(|line| format!("\n{}", Printable(line))));
    if shown != call.input() {
        text += "\nSecrets are hidden here. The call runs with them.";
    }
    let field = json!({ "type": "boolean", "title": "Allow this call", "default": false });
    let schema =
        json!({ "type": "object", "properties": { APPROVE: field }, "required": [APPROVE] });
    json!({ "message": text, "requestedSchema": schema })
}

async fn by_request(session: &Session, form: Value) -> Option<Value> {
    let response = session.client.response(session.client.new_id(), ELICIT, form).await;
    match response.and_then(|response| response.values().map_err(Failure::withheld)) {
        Err(Failure::Closed | Failure::NotSent) => None,
        answer => Some(answer.unwrap_or_default().into()),
    }
}

async fn by_result(exchange: &Arc<Exchange>, call: &ToolCall, mut form: Value) -> Option<Value> {
    const KEY: &str = "tower-tool-approval";
    form["mode"] = "form".into();
    let state = exchange.session.client.new_id();
    let result = json!({
        "resultType": "input_required",
        "inputRequests": { KEY: { "method": ELICIT, "params": form } },
        "requestState": state.to_value(),
    });
    let repeat = exchange
        .park(call, Some(state), |request| jsonrpc::response(&request.id, &result))
        .await
        .ok()?;
    Some(raw::approximate(repeat.as_deref().unwrap_or_default()).unwrap_or_default()[KEY].clone())
}
