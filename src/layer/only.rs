use tower::Layer;

use crate::call::order;
use crate::policy::{Decision, DecisionSource, Enforcer, guard_only};
use crate::service::Next;
use crate::util::text::quoted;
use crate::{Patterns, ToolCall, ToolService};

/// Applies `layer` to the tools whose names match, and lets other calls skip it.
///
/// ```
/// use tower::{Layer, ServiceExt};
/// use tower_tool::layer::{BudgetLayer, only};
/// use tower_tool::{ToolCall, testing::MockTool};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower::BoxError> {
/// let service = only(["write*", "move_file"], BudgetLayer::total(1)).layer(MockTool::new());
///
/// let send = |tool| service.clone().oneshot(ToolCall::from_json(tool, "{}"));
/// assert!(send("write_file").await.is_ok());
/// assert!(send("move_file").await.is_err());
/// assert!(send("read_file").await.is_ok());
/// # Ok(()) }
/// ```
///
/// The skipped layer may be a check. So if a later layer redirects a call that skipped it to a
/// matching tool, the [`Toolbox`](crate::Toolbox) refuses that call. Put layers that redirect above
/// this one.
///
/// The service is always ready.
pub fn only<L>(tools: impl Into<Patterns>, layer: L) -> OnlyLayer<L> {
    OnlyLayer { tools: tools.into(), layer }
}

/// The layer that [`only`] returns.
///
/// ```
/// use tower::{Layer, ServiceExt};
/// use tower_tool::layer::{BudgetLayer, OnlyLayer, only};
/// use tower_tool::{ToolCall, testing::MockTool};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower::BoxError> {
/// fn limit_searches(calls: u32) -> OnlyLayer<BudgetLayer> {
///     only("search", BudgetLayer::total(calls))
/// }
///
/// let service = limit_searches(0).layer(MockTool::new());
/// assert!(service.clone().oneshot(ToolCall::from_json("search", "{}")).await.is_err());
/// assert!(service.oneshot(ToolCall::from_json("read", "{}")).await.is_ok());
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct OnlyLayer<L> {
    tools: Patterns,
    layer: L,
}

impl<S: ToolService, L: Layer<S, Service: ToolService>> Layer<S> for OnlyLayer<L> {
    type Service = Next;

    fn layer(&self, inner: S) -> Next {
        let through = guard_only(self.tools.clone(), || Next::new(self.layer.layer(inner.clone())));
        let around = Next::new(inner);
        let (tools, skipped) = (self.tools.clone(), keep_away_from(self.tools.clone()));
        Next::from_fn(move |mut call: ToolCall| {
            if applies_to(&tools, &call) {
                // An earlier attempt may have named another tool, and so have skipped the layer.
                skipped.unbind(&call);
                return through.run(call);
            }
            skipped.bind(&mut call);
            if !order::is_held_back(&call) {
                return around.run(call);
            }
            let around = around.clone();
            Box::pin(async move {
                order::wait_for_turn(&call).await?;
                around.run(call).await
            })
        })
    }
}

/// A call that is completed goes through the layer if it did so when it was admitted.
fn applies_to(tools: &Patterns, call: &ToolCall) -> bool {
    let matches = tools.matches(call.name());
    let Some(step) = call.external_step() else { return matches };
    let patterns = tools.to_string();
    step.with_ticket(|ticket| {
        let has_matched = ticket.matched.contains(&patterns);
        if matches && !has_matched {
            ticket.matched.push(patterns);
        }
        matches || (has_matched && step.result().is_some())
    })
}

/// Refuses a call that skipped the layer and was then redirected to one of `tools`.
fn keep_away_from(tools: Patterns) -> Enforcer {
    Enforcer::new(move |call: &ToolCall| {
        if !tools.matches(call.name()) {
            return Decision::allow();
        }
        let reason = format!(
            "the call reached {} without passing the layer that is set for that tool",
            quoted(call.name())
        );
        Decision::deny(reason)
            .with_rule(format!("only({tools})"))
            .with_source(DecisionSource::Guard)
    })
}
