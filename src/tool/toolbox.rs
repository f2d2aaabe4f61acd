use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::future::{BoxFuture, ready};
use tower::Service;

use super::{PreparedTool, Registry, SetupError, Tool};
use crate::call::{ToolCall, ToolError, ToolOutput, ToolResult, order};
use crate::policy::{Guard, IntoPolicy};

/// The innermost service: it finds the tool, checks the schema and the guards, has a changed call
/// judged again by the permission layers that it has passed, and runs the tool.
///
/// Always ready, and it makes no tool wait for another.
///
/// A [`Runtime`](crate::Runtime) has its own. Make one to end a plain tower stack. Inside a
/// runtime's tool, a second toolbox counts as a further attempt.
///
/// ```
/// use tower_tool::testing::MockTool;
/// use tower_tool::{Tool, Toolbox};
///
/// let toolbox = Toolbox::new([Tool::new("echo", MockTool::new())])?;
/// let stack = tower::ServiceBuilder::new().concurrency_limit(4).service(toolbox);
/// # Ok::<(), tower_tool::SetupError>(())
/// ```
#[derive(Clone)]
pub struct Toolbox {
    /// `None` in a runtime, where each call knows the tools as they were when it began.
    own: Option<Arc<Registry>>,
}

impl Toolbox {
    /// A toolbox of these tools.
    ///
    /// # Errors
    ///
    /// If two have one name, or a schema is invalid.
    pub fn new(tools: impl IntoIterator<Item = Tool>) -> Result<Self, SetupError> {
        let mut registry = Registry::default();
        for tool in tools {
            registry.add(&PreparedTool::new(&tool)?, true)?;
        }
        Ok(Self { own: Some(Arc::new(registry)) })
    }

    pub(crate) fn of_runtime() -> Self {
        Self { own: None }
    }

    /// Adds a guard, which is asked just before a tool runs. Only a runtime's
    /// [guards](crate::RuntimeBuilder::guard) also hold for an answer that a layer gives by itself.
    #[must_use]
    pub fn guard<K>(mut self, guard: impl IntoPolicy<K>) -> Self {
        Arc::make_mut(self.own.get_or_insert_default())
            .add_guard(Guard::Policy(Arc::new(guard.into_policy())));
        self
    }

    #[inline]
    fn run(&self, mut call: ToolCall) -> BoxFuture<'static, ToolResult> {
        if let Some(registry) = &self.own {
            call.open_state().enter_toolbox();
            if let Some(spec) = registry.catalog.get(call.name()) {
                call = call.with_spec(spec.clone());
            }
            return registry.run(call, &[]);
        }
        match call.runtime().map(|runtime| runtime.tools()) {
            Some(Some(tools)) => tools.run(call),
            Some(None) => Box::pin(ready(Err(call.complete_error(ToolError::cancelled())))),
            None => Box::pin(ready(Err(ToolError::stray()))),
        }
    }
}

impl Service<ToolCall> for Toolbox {
    type Response = ToolOutput;
    type Error = ToolError;
    type Future = BoxFuture<'static, ToolResult>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), ToolError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, call: ToolCall) -> Self::Future {
        if !order::is_held_back(&call) {
            return self.run(call);
        }
        // The call met no permission layer, where it would have waited.
        let toolbox = self.clone();
        Box::pin(async move { toolbox.run(order::resume(call).await?).await })
    }
}

opaque_debug!(Toolbox);
