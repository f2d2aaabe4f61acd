//! Tools, and the toolbox that checks a call before one runs.

mod attempt;
#[cfg(feature = "schema")]
mod schema;
mod shelf;
mod tool_fn;
mod toolbox;
#[cfg(feature = "schema")]
pub(crate) mod validator;

use std::fmt;
use std::sync::Arc;

use tower::Layer;

use self::attempt::Runnable;
pub use self::shelf::SetupError;
pub(crate) use self::shelf::{Catalog, Shelf, Stocked};
pub use self::tool_fn::{ToolFn, tool_fn};
pub use self::toolbox::Toolbox;
use crate::call::spec::ToolSpec;
use crate::layer::BoxService;
use crate::service::ToolService;

type ErasedLayer = Arc<dyn Fn(BoxService) -> Arc<dyn Runnable> + Send + Sync>;

/// A service with a name, and what it declares about itself.
///
/// ```
/// use tower_tool::{Tool, ToolCall, ToolOutput, tool_fn};
///
/// let pwd = tool_fn(|_: ToolCall| async { Ok(ToolOutput::text(std::env::current_dir()?.to_string_lossy())) });
/// let tool = Tool::new("pwd", pwd).description("Gives the working folder.").read_only();
/// ```
#[derive(Clone)]
#[must_use]
pub struct Tool {
    spec: ToolSpec,
    service: Arc<dyn Runnable>,
    layers: Vec<ErasedLayer>,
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
            #[cfg(feature = "schema")]
            fits_type: None,
        }
    }

    /// Sets what the model is told about the tool.
    pub fn description(mut self, description: impl Into<String>) -> Self {
        self.spec.edit().description = description.into();
        self
    }

    /// Names the MCP server that the tool comes from, for rules and approvals to go by.
    pub fn server(mut self, server: impl Into<String>) -> Self {
        self.spec.edit().server = Some(server.into());
        self
    }

    /// Declares that the tool changes nothing, so it may be retried and run beside others.
    pub fn read_only(mut self) -> Self {
        self.spec.edit().read_only = true;
        self
    }

    /// Declares that running the tool twice does no more than running it once, so it may be retried.
    pub fn idempotent(mut self) -> Self {
        self.spec.edit().idempotent = true;
        self
    }

    /// Declares the JSON Schema of the structured output. It is passed on to clients, not checked.
    pub fn output_schema(mut self, schema: serde_json::Value) -> Self {
        self.spec.edit().output_schema = Some(schema);
        self
    }

    /// Adds a layer of the tool's own, such as a timeout or a sandbox. As everywhere, the first one
    /// added is outermost. They are applied when the tool joins a runtime or a toolbox.
    ///
    /// These layers are part of the tool: they run after every check, and are trusted.
    pub fn layer<L>(mut self, layer: L) -> Self
    where
        L: Layer<BoxService, Service: ToolService> + Send + Sync + 'static,
    {
        self.layers.push(Arc::new(move |inner| Arc::new(layer.layer(inner))));
        self
    }

    fn with_layers_applied(mut self) -> Self {
        while let Some(layer) = self.layers.pop() {
            self.service = layer(self.service.boxed());
        }
        self
    }

    /// What the tool declares.
    pub fn spec(&self) -> &ToolSpec {
        &self.spec
    }
}

impl fmt::Debug for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tool").field("spec", &self.spec).finish_non_exhaustive()
    }
}
