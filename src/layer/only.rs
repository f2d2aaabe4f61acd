use std::sync::Arc;

use tower::Layer;

use super::Next;
use crate::call::Judge;
use crate::policy::{Decision, enforce};
use crate::util::text::quoted;
use crate::{Patterns, ToolCall, ToolError, ToolService};

/// Applies `layer` to the tools whose names match, and lets other calls go straight on.
///
/// A call that went round the layer and is redirected to a matching tool further in is refused, so
/// put redirects above this. The service is always ready.
///
/// ```
/// use tower::limit::ConcurrencyLimitLayer;
/// use tower_tool::layer::only;
///
/// let one_writer = only(["write*", "move_file"], ConcurrencyLimitLayer::new(1));
/// ```
pub fn only<L>(tools: impl Into<Patterns>, layer: L) -> OnlyLayer<L> {
    OnlyLayer { tools: tools.into(), layer }
}

/// The layer from [`only`].
#[derive(Clone, Debug)]
pub struct OnlyLayer<L> {
    tools: Patterns,
    layer: L,
}

impl<S: ToolService, L: Layer<S, Service: ToolService>> Layer<S> for OnlyLayer<L> {
    type Service = Next;

    fn layer(&self, inner: S) -> Next {
        let through = Next::new(self.layer.layer(inner.clone()));
        let around = Next::new(inner);
        let skipped = Arc::new(Skipped { tools: self.tools.clone() });
        Next::from_fn(move |mut call: ToolCall| {
            if skipped.tools.matches(call.name()) {
                // An earlier attempt, at another tool, may have gone round.
                call.withdraw_grant(&*skipped);
                through.run(call)
            } else {
                call.grant(skipped.clone());
                around.run(call)
            }
        })
    }
}

/// The skipped layer may be a permission check, so it must not be possible to get behind it.
struct Skipped {
    tools: Patterns,
}

impl Judge for Skipped {
    fn judge_again(&self, call: &ToolCall) -> Result<(), ToolError> {
        if !self.tools.matches(call.name()) {
            return Ok(());
        }
        let reason = format!(
            "the call reached {} without passing the layer that is set for that tool",
            quoted(call.name())
        );
        Err(enforce::deny(call, &Decision::deny(reason).with_rule(format!("only({})", self.tools))))
    }
}
