//! Tools, and the toolbox that checks a call before one runs.

mod attempt;
mod error;
mod external;
mod prepared;
mod recorder;
mod registry;
#[cfg(feature = "schema")]
mod schema;
#[cfg(all(unix, feature = "shell"))]
mod shell;
mod tool_fn;
mod toolbox;
#[cfg(feature = "schema")]
pub(crate) mod validator;

use std::fmt;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};

use futures_util::future::{BoxFuture, ready};
use tower::{Layer, Service};

use self::attempt::Runnable;
pub use self::error::SetupError;
pub(crate) use self::prepared::PreparedTool;
pub(crate) use self::recorder::CallRecorder;
pub(crate) use self::registry::{Catalog, Registry};
#[cfg(all(unix, feature = "shell"))]
pub use self::shell::Shell;
pub use self::tool_fn::{ToolFn, tool_fn};
pub use self::toolbox::Toolbox;
use crate::call::spec::Declared;
use crate::call::{ToolCall, ToolError, ToolOutput, ToolResult, ToolSpec};
use crate::service::{BoxService, Next, ToolService};
use crate::util::unwind;

type ErasedLayer = Arc<dyn Fn(BoxService) -> Arc<dyn Runnable> + Send + Sync>;

/// A service with a name, and what it declares about itself.
///
/// ```
/// use tower_tool::{Tool, ToolCall, ToolOutput, tool_fn};
///
/// let pwd = tool_fn(|_: ToolCall| async { Ok(ToolOutput::text(std::env::current_dir()?.to_string_lossy())) });
/// let tool = Tool::new("pwd", pwd).description("Gives the working folder.").read_only();
/// ```
///
/// A tool is a [`Service`] too, so that it can be tested alone. It then checks the call's name and
/// input as a [`Toolbox`] of this one tool would, and runs its own layers. It is always ready.
///
/// ```
/// use tower::ServiceExt;
/// use tower_tool::{Tool, ToolCall, testing::MockTool};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower::BoxError> {
/// let tool = Tool::new("ping", MockTool::new());
/// assert_eq!(tool.oneshot(ToolCall::from_json("ping", "{}")).await?.to_text(), "ok");
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use]
pub struct Tool {
    spec: ToolSpec,
    service: Arc<dyn Runnable>,
    layers: Vec<ErasedLayer>,
    /// The tool as a service of its own, made by the first call.
    standalone: Arc<OnceLock<Result<Next, ToolError>>>,
    /// What a typed tool needs of its input beyond the schema.
    #[cfg(feature = "schema")]
    fits_type: Option<schema::TypeCheck>,
}

impl Tool {
    /// A tool that takes any object.
    pub fn new(name: impl Into<String>, service: impl ToolService) -> Self {
        Self {
            spec: ToolSpec::new(name.into()),
            service: Arc::new(service),
            layers: Vec::new(),
            standalone: Arc::default(),
            #[cfg(feature = "schema")]
            fits_type: None,
        }
    }

    /// Sets what the model is told about the tool.
    pub fn description(mut self, description: impl Into<String>) -> Self {
        self.declare().description = description.into();
        self
    }

    /// Names the MCP server that the tool comes from, for rules and approvals to go by.
    pub fn server(mut self, server: impl Into<String>) -> Self {
        self.declare().server = Some(server.into());
        self
    }

    /// Declares the folder in which the tool runs its commands, so that a
    /// [`SandboxLayer`](crate::layer::SandboxLayer) shows it and starts them there.
    pub fn working_folder(mut self, folder: impl Into<std::path::PathBuf>) -> Self {
        self.spec.edit().working_folder = Some(folder.into());
        self
    }

    /// Declares that the tool changes nothing, so it may be retried and run beside others.
    pub fn read_only(mut self) -> Self {
        self.declare().read_only = true;
        self
    }

    /// Declares that running the tool twice does no more than running it once, so it may be retried.
    pub fn idempotent(mut self) -> Self {
        self.declare().idempotent = true;
        self
    }

    /// Declares the JSON Schema of the structured output. It is passed on to clients, not checked.
    pub fn output_schema(mut self, schema: serde_json::Value) -> Self {
        self.declare().output_schema = Some(schema);
        self
    }

    /// Adds a layer of the tool's own, such as a timeout or a sandbox. As everywhere, the first one
    /// added is outermost. They are applied when the tool joins a runtime or a toolbox, or is called.
    ///
    /// These layers are part of the tool: they run after every check, and are trusted.
    pub fn layer<L>(mut self, layer: L) -> Self
    where
        L: Layer<BoxService, Service: ToolService> + Send + Sync + 'static,
    {
        self.standalone = Arc::default();
        self.layers.push(Arc::new(move |inner| Arc::new(layer.layer(inner))));
        self
    }

    fn declare(&mut self) -> &mut Declared {
        self.standalone = Arc::default();
        self.spec.edit()
    }

    /// What the tool declares.
    pub fn spec(&self) -> &ToolSpec {
        &self.spec
    }
}

impl Service<ToolCall> for Tool {
    type Response = ToolOutput;
    type Error = ToolError;
    type Future = BoxFuture<'static, ToolResult>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), ToolError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, call: ToolCall) -> Self::Future {
        let prepare = || match PreparedTool::new(self) {
            Ok(tool) => Ok(tool.into_service()),
            Err(error) => Err(ToolError::failed(error).with_started(false)),
        };
        let started = unwind::catch(|| Ok(self.standalone.get_or_init(prepare).clone()?.run(call)));
        let started = started.unwrap_or_else(|panic| Err(panic.into()));
        started.unwrap_or_else(|error| Box::pin(ready(Err(error))))
    }
}

impl fmt::Debug for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tool").field("spec", &self.spec).finish_non_exhaustive()
    }
}
