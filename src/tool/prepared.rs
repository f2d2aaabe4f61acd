use std::sync::Arc;

use futures_util::future::BoxFuture;

use super::attempt::Runnable;
use super::{SetupError, Tool};
use crate::call::{ToolCall, ToolError, ToolResult, ToolSpec};
use crate::service::Next;

/// A tool with its own layers applied and its schema compiled.
pub(crate) struct PreparedTool {
    pub(crate) spec: ToolSpec,
    service: Arc<dyn Runnable>,
    #[cfg(feature = "schema")]
    validator: Option<super::validator::Validator>,
    #[cfg(feature = "schema")]
    fits_type: Option<super::schema::TypeCheck>,
}

impl PreparedTool {
    pub(crate) fn new(tool: &Tool) -> Result<Arc<Self>, SetupError> {
        if tool.spec.name().is_empty() {
            return Err(SetupError::UnnamedTool);
        }
        let layers = tool.layers.iter().rev();
        Ok(Arc::new(Self {
            spec: tool.spec.clone(),
            service: layers.fold(tool.service.clone(), |service, layer| layer(service.boxed())),
            #[cfg(feature = "schema")]
            validator: (tool.spec.input_schema())
                .map(|schema| super::validator::Validator::compile(tool.spec.name(), schema))
                .transpose()?,
            #[cfg(feature = "schema")]
            fits_type: tool.fits_type,
        }))
    }

    pub(super) fn check_input(&self, call: &ToolCall) -> Result<(), ToolError> {
        call.check_input()?;
        #[cfg(feature = "schema")]
        {
            self.validator.iter().try_for_each(|validator| validator.check(call))?;
            self.fits_type.iter().try_for_each(|fits| fits(call))?;
        }
        Ok(())
    }

    /// Runs the tool as one attempt on the call's record.
    pub(super) fn attempt(&self, call: ToolCall) -> BoxFuture<'static, ToolResult> {
        self.service.attempt(call)
    }

    /// The tool as a plain service, which checks its input but is no attempt of its own.
    pub(super) fn into_service(self: Arc<Self>) -> Next {
        let inner = Next::new(self.service.boxed());
        Next::from_fn(move |call: ToolCall| match self.check_input(&call) {
            Ok(()) => inner.run(call.with_spec(self.spec.clone())),
            Err(error) => Box::pin(std::future::ready(Err(error))),
        })
    }
}
