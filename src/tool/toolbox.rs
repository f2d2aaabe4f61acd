use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::future::{BoxFuture, ready};
use tower::Service;

use super::{SetupError, Shelf, Stocked, Tool};
use crate::call::ToolCall;
use crate::call::error::{ToolError, ToolResult};
use crate::call::output::ToolOutput;
use crate::policy::Policy;

/// The innermost service: it finds the tool, checks the schema, the guards and the grants of all
/// permission layers, and runs the tool. Always ready, and it makes no tool wait for another.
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
    /// `None` in a runtime, where each call brings the shelf as it was when the call began.
    own: Option<Arc<Shelf>>,
}

impl Toolbox {
    /// A toolbox of these tools.
    ///
    /// # Errors
    ///
    /// If two have one name, or a schema is invalid.
    pub fn new(tools: impl IntoIterator<Item = Tool>) -> Result<Self, SetupError> {
        let mut shelf = Shelf::default();
        for tool in tools {
            shelf.add(&Stocked::new(tool)?, true)?;
        }
        Ok(Self { own: Some(Arc::new(shelf)) })
    }

    pub(crate) fn of_runtime() -> Self {
        Self { own: None }
    }

    /// Adds a guard, as [`RuntimeBuilder::guard`](crate::RuntimeBuilder::guard) does.
    #[must_use]
    pub fn guard(mut self, guard: impl Policy) -> Self {
        Arc::make_mut(self.own.get_or_insert_default()).add_guard(Arc::new(guard));
        self
    }

    fn run(&self, mut call: ToolCall) -> Result<BoxFuture<'static, ToolResult>, ToolError> {
        if let Some(shelf) = &self.own {
            call.track();
            if let Some(spec) = shelf.catalog.get(call.name()) {
                call = call.with_spec(spec.clone());
            }
            return shelf.run(call);
        }
        let parts = call.parts();
        match parts.as_ref().and_then(Shelf::of) {
            Some(shelf) => shelf.run(call),
            None if call.host().is_some() => Err(call.stamp(ToolError::cancelled())),
            None => Err(ToolError::stray()),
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
        self.run(call).unwrap_or_else(|refusal| Box::pin(ready(Err(refusal))))
    }
}

opaque_debug!(Toolbox);
