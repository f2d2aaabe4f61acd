//! Telling the client that a reload has changed the tools, even if the server never tells of changes.

use tower_tool_mcp_transport::jsonrpc::raw::with_fields;
use tower_tool_mcp_transport::jsonrpc::{self, Body, Code, Id, Message};
use tower_tool_mcp_transport::{ACKNOWLEDGED, SUBSCRIPTION_KEY, TOOLS_CHANGED};

use super::from_server::Expect;
use super::session::Session;

/// A client heeds a notice that the tools changed only if it was told to expect one.
pub(super) fn announce(mut greeting: Message) -> Message {
    let fields = greeting.fields();
    let capabilities = fields.object("capabilities");
    if let Some(tools) = capabilities.get("tools").filter(|json| json.starts_with('{')) {
        let tools = with_fields(tools, &[("listChanged", Some("true"))]);
        let all =
            with_fields(fields.get("capabilities").unwrap_or_default(), &[("tools", Some(&tools))]);
        greeting.set_field("capabilities", Some(&all));
    }
    greeting
}

fn meta_of(subscription: &Id) -> String {
    format!(r#""_meta":{{"{SUBSCRIPTION_KEY}":{}}}"#, subscription.json())
}

impl Session {
    fn subscriptions(&self) -> Vec<Id> {
        self.server.passed(|expect| matches!(expect, Expect::ToolChanges))
    }

    pub(super) fn tell_of_changes(&self) {
        if self.state.lock().client_has_forms.is_some() {
            self.client.outbox.send(jsonrpc::notification(TOOLS_CHANGED, "{}"));
        }
        for id in self.subscriptions() {
            let params = format!("{{{}}}", meta_of(&id));
            self.client.outbox.send(jsonrpc::notification(TOOLS_CHANGED, params));
        }
    }

    /// Adds the tools to what the server has agreed to tell of, if the client asked for them.
    pub(super) fn acknowledge_tools(&self, acknowledgement: &mut Message) {
        let params = acknowledgement.fields();
        let id = params.object("_meta").get(SUBSCRIPTION_KEY).and_then(Id::parse);
        let Some(id) = id.filter(|id| self.subscriptions().contains(id)) else { return };
        if params.object("notifications").iter().all(|(_, json)| json == "false") {
            self.state.lock().empty_subscription = Some(id);
        }
        let agreed = params.get("notifications").unwrap_or_default();
        let agreed = with_fields(agreed, &[("toolsListChanged", Some("true"))]);
        acknowledgement.set_field("notifications", Some(&agreed));
    }

    /// Keeps open a subscription that `response` ends only because the server has nothing to tell.
    pub(super) fn keep_subscription(&self, id: &Id, response: &Message) -> bool {
        let code = response.fields().get("code").and_then(|code| code.parse().ok());
        let is_unknown = response.kind == Body::Error && code == Some(Code::MethodNotFound as i32);
        if is_unknown {
            let params =
                format!(r#"{{{},"notifications":{{"toolsListChanged":true}}}}"#, meta_of(id));
            self.client.outbox.send(jsonrpc::notification(ACKNOWLEDGED, params));
        }
        let is_empty = self.state.lock().empty_subscription.take_if(|empty| empty == id).is_some();
        (is_unknown || is_empty) && self.server.pass(id.clone(), Expect::ToolChanges).is_ok()
    }
}
