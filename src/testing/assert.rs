//! Assertions on a policy's decision.

use crate::ToolCall;
use crate::policy::{Decision, Effect, Policy};

/// Panics unless `policy` allows `call`.
///
/// ```
/// use serde_json::json;
/// use tower_tool::testing::{assert_allows, assert_asks, assert_denies};
/// use tower_tool::{ToolCall, policy::Decision};
///
/// fn refunds(call: &ToolCall) -> Decision {
///     match call.input()["amount"].as_u64() {
///         Some(..=100) => Decision::allow(),
///         Some(_) => Decision::ask("it is a large refund"),
///         None => Decision::deny("there is no amount"),
///     }
/// }
///
/// assert_allows(&refunds, ToolCall::new("refund", json!({"amount": 100})));
/// assert_asks(&refunds, ToolCall::new("refund", json!({"amount": 101})));
/// assert_denies(&refunds, ToolCall::new("refund", json!({})));
/// ```
#[track_caller]
pub fn assert_allows(policy: &impl Policy, call: ToolCall) {
    assert_effect(policy, &call, Effect::Allow);
}

/// Panics unless `policy` wants someone asked about `call`.
#[track_caller]
pub fn assert_asks(policy: &impl Policy, call: ToolCall) {
    assert_effect(policy, &call, Effect::Ask);
}

/// Panics unless `policy` denies `call`.
#[track_caller]
pub fn assert_denies(policy: &impl Policy, call: ToolCall) {
    assert_effect(policy, &call, Effect::Deny);
}

#[track_caller]
fn assert_effect(policy: &impl Policy, call: &ToolCall, expected: Effect) {
    let decision = policy.decide(call);
    let (tool, input) = (call.name(), call.redactor().view(call.input()));
    assert!(
        decision.effect() == expected,
        "expected {expected} for {tool} {input}, but the policy says {}",
        describe(&decision)
    );
}

fn describe(decision: &Decision) -> String {
    let rule = decision.rule().map(|rule| format!(" by the rule {rule}")).unwrap_or_default();
    let reason = if decision.reason().is_empty() { "" } else { ": " };
    format!("{}{rule}{reason}{}", decision.effect(), decision.reason())
}
