use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use tower::util::BoxCloneSyncService;
use tower::{Service, ServiceExt};

use super::ToolService;
use crate::call::{IntoToolError, ToolCall, ToolError, ToolOutput, ToolResult};

/// What a [tool's own layer](crate::Tool::layer) wraps. Unlike [`Next`](super::Next), it passes backpressure on.
#[derive(Clone)]
pub struct BoxService(BoxCloneSyncService<ToolCall, ToolOutput, ToolError>);

impl BoxService {
    pub(crate) fn new(service: impl ToolService) -> Self {
        Self(BoxCloneSyncService::new(service.map_err(IntoToolError::into_tool_error)))
    }
}

impl Service<ToolCall> for BoxService {
    type Response = ToolOutput;
    type Error = ToolError;
    type Future = BoxFuture<'static, ToolResult>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), ToolError>> {
        self.0.poll_ready(cx)
    }

    fn call(&mut self, call: ToolCall) -> Self::Future {
        self.0.call(call)
    }
}

opaque_debug!(BoxService);
