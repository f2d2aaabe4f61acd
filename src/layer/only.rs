use tower::Layer;

use crate::policy::{Decision, Enforcer};
use crate::service::Next;
use crate::util::text::quoted;
use crate::{Patterns, ToolCall, ToolService};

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
        let (tools, skipped) = (self.tools.clone(), keep_away_from(self.tools.clone()));
        Next::from_fn(move |mut call: ToolCall| {
            if tools.matches(call.name()) {
                // An earlier attempt, at another tool, may have gone round.
                skipped.unbind(&call);
                return through.run(call);
            }
            skipped.bind(&mut call);
            let Some(start) = call.wait_for_start() else { return around.run(call) };
            let around = around.clone();
            Box::pin(async move {
                start.await?;
                around.run(call).await
            })
        })
    }
}

/// The skipped layer may be a permission check, so it must not be possible to get behind it.
fn keep_away_from(tools: Patterns) -> Enforcer {
    Enforcer::new(move |call: &ToolCall| {
        if !tools.matches(call.name()) {
            return Decision::allow();
        }
        let reason = format!(
            "the call reached {} without passing the layer that is set for that tool",
            quoted(call.name())
        );
        Decision::deny(reason).with_rule(format!("only({tools})"))
    })
}
