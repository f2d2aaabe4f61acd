use futures_util::future::BoxFuture;

use crate::call::{ToolCall, ToolError};

/// Writes a runtime's calls down as they pass, where an observer would hear of them too late to
/// outlast a crash.
pub(crate) trait CallRecorder: Send + Sync {
    /// The call has passed every check. Its tool starts only if this succeeds.
    fn before_tool(&self, call: &ToolCall) -> BoxFuture<'static, Result<(), ToolError>>;

    /// The call is about to end with `error`, and no tool has started.
    fn refused(&self, call: &ToolCall, error: &ToolError);
}
