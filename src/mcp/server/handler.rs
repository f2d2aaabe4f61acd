//! One client's session, as rmcp drives it.

use std::time::Duration;

use futures_util::FutureExt;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Extensions, JsonObject,
    ListToolsResult, PaginatedRequestParams, ProgressNotificationParam, ServerCapabilities,
    ServerConfig, SubscriptionFilter, ToolAnnotations,
};
use rmcp::service::{NotificationContext, RequestContext, SubscriptionContext};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::OnceCell;
use tokio_util::sync::DropGuard;

use super::McpServer;
use crate::event::Event;
use crate::event::payload::ToolProgress;
use crate::layer::NoConversation;
use crate::mcp::result::{OutputSchema, add_text_fallback, write_result};
use crate::service::output_of;
use crate::{CancellationToken, ErrorKind, Principal, Session, ToolCall, ToolResult, ToolSpec};

/// How often the offered tools are compared with the last ones. A policy can change what it always
/// denies without telling anyone, so there is no event to wait for.
const CHECK_INTERVAL: Duration = Duration::from_millis(500);

pub(super) struct Handler {
    server: McpServer,
    /// Over HTTP it begins with the first request, which brings the principal.
    session: OnceCell<Session>,
    alive: DropGuard,
}

impl Handler {
    pub(super) fn new(server: McpServer, session: Option<Session>) -> Self {
        let alive = CancellationToken::new().drop_guard();
        Self { server, session: OnceCell::new_with(session), alive }
    }

    async fn session(&self, request: &Extensions) -> Result<&Session, ErrorData> {
        let begin = async || {
            let parts = request.get::<http::request::Parts>();
            let principal = parts.and_then(|parts| parts.extensions.get::<Principal>());
            let principal = principal.ok_or("the request has no principal")?;
            let session = self.server.runtime.session_for(principal.clone()).await;
            session.map_err(|error| error.to_string())
        };
        let refusal = |why: String| {
            let why = self.server.runtime.events().redactor().redact(&why).into_owned();
            ErrorData::internal_error(why, None)
        };
        self.session.get_or_try_init(begin).await.map_err(refusal)
    }
}

/// Waits until the session's tools are no longer `known`, and updates that.
async fn next_change(session: &Session, known: &mut Vec<ToolSpec>) {
    loop {
        tokio::time::sleep(CHECK_INTERVAL).await;
        let earlier = std::mem::replace(known, session.offered_tools());
        if earlier != *known {
            return;
        }
    }
}

/// Runs the call, and passes its progress on if the client asked for that.
async fn execute(
    session: &Session,
    call: ToolCall,
    context: &RequestContext<RoleServer>,
) -> ToolResult {
    let Some(token) = context.meta.get_progress_token() else { return session.execute(call).await };
    let (id, mut events) = (call.id(), session.events().subscribe("tool.progress"));
    let notify = async |event: Event| {
        let progress =
            event.payload::<ToolProgress>().filter(|_| event.ids().call_id() == Some(id));
        if let Some(progress) = progress
            && let Some(done) = progress.done()
        {
            let mut params = ProgressNotificationParam::new(token.clone(), done);
            (params.total, params.message) = (progress.total(), progress.message().map(Into::into));
            let _ = context.peer.notify_progress(params).await;
        }
    };
    let (execution, ended) = (session.execute(call), CancellationToken::new());
    // Side by side, so that a slow client does not hold up the tool.
    let forwarding = async {
        while let Some(Some(event)) = ended.run_until_cancelled(events.recv()).await {
            notify(event).await;
        }
        while let Some(event) = events.try_recv() {
            notify(event).await;
        }
    };
    tokio::join!(execution.inspect(|_| ended.cancel()), forwarding).0
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        let capabilities = ServerCapabilities::builder().enable_tools().enable_tool_list_changed();
        ServerConfig::new(capabilities.build()).with_server_info(self.server.identity.clone())
    }

    async fn on_initialized(&self, context: NotificationContext<RoleServer>) {
        let Ok(session) = self.session(&context.extensions).await.cloned() else { return };
        let mut known = session.offered_tools();
        tokio::spawn(self.alive.token().clone().run_until_cancelled_owned(async move {
            loop {
                next_change(&session, &mut known).await;
                let _ = context.peer.notify_tool_list_changed().await;
            }
        }));
    }

    fn accepted_subscription_filter(&self, _: &SubscriptionFilter) -> Option<SubscriptionFilter> {
        Some(SubscriptionFilter::builder().tools_list_changed().build())
    }

    async fn listen(&self, context: SubscriptionContext) -> Result<(), ErrorData> {
        let session = self.session(&context.request_context().extensions).await?;
        let mut known = session.offered_tools();
        loop {
            tokio::select! {
                () = context.cancelled() => return Ok(()),
                () = next_change(session, &mut known) => {}
            }
            let _ = context.sink().notify_tool_list_changed().await;
        }
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tools = self.session(&context.extensions).await?.offered_tools();
        Ok(ListToolsResult::with_all_items(tools.iter().map(listed).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let session = self.session(&context.extensions).await?;
        let call = ToolCall::new(request.name, request.arguments.unwrap_or_default().into())
            .with_request_id(context.id.to_string())
            .with_cancellation(context.ct.clone());
        let parts = context.extensions.get::<http::request::Parts>();
        let is_stateless = parts.is_some_and(|parts| !parts.headers.contains_key("mcp-session-id"));
        let call = if is_stateless { call.with_extension(NoConversation) } else { call };
        let mut result = match execute(session, call, &context).await {
            // The one failure that the protocol wants as an error of its own.
            Err(error) if error.kind() == ErrorKind::UnknownTool && !error.started() => {
                return Err(ErrorData::invalid_params(error.to_string(), None));
            }
            result => self.keep_acceptable(result),
        };
        add_text_fallback(&mut result);
        Ok(response(&result).into())
    }
}

impl Handler {
    fn keep_acceptable(&self, result: ToolResult) -> ToolResult {
        let output = output_of(&result).clone();
        let Some((trail, Ok(own))) =
            output.trail().and_then(|trail| Some((trail, trail.tool_result()?)))
        else {
            return result;
        };
        if own.structured() == output.structured() {
            return result;
        }
        let tools = self.server.runtime.tools();
        match tools
            .iter()
            .find(|tool| tool.name() == trail.original_name())
            .and_then(ToolSpec::output_schema)
        {
            Some(schema) => OutputSchema::new(schema.clone()).keep_acceptable(own, result),
            None => result,
        }
    }
}

fn listed(spec: &ToolSpec) -> rmcp::model::Tool {
    let fields = |schema: Option<&Value>| schema.and_then(Value::as_object).cloned();
    let mut input: JsonObject = fields(spec.input_schema()).unwrap_or_default();
    // Clients refuse the whole list if one tool lacks this.
    input.insert("type".into(), "object".into());
    let mut tool =
        rmcp::model::Tool::new(spec.name().to_owned(), spec.description().to_owned(), input);
    tool.output_schema = fields(spec.output_schema()).map(Into::into);
    tool.annotations = Some(
        ToolAnnotations::new().read_only(spec.is_read_only()).idempotent(spec.is_idempotent()),
    );
    tool
}

fn response(result: &ToolResult) -> CallToolResult {
    let mut fields = write_result(result);
    // A block that the protocol does not know would make the client refuse them all.
    let known = |block: &Value| {
        ContentBlock::deserialize(block).unwrap_or_else(|_| ContentBlock::text(block.to_string()))
    };
    let mut response = CallToolResult::success(
        fields["content"].as_array().into_iter().flatten().map(known).collect(),
    );
    response.structured_content = fields.get_mut("structuredContent").map(Value::take);
    response.is_error = Some(result.is_err());
    response
}
