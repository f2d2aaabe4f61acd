//! One runtime that serves several tenants.

mod budgets;
mod events;
#[cfg(all(target_os = "linux", feature = "sandbox", feature = "shell", feature = "rules"))]
mod shell;
mod waiting;

use serde_json::json;
use tower_tool::{Principal, ToolCall};

/// Every tenant has a user with this id.
fn user_of(tenant: &str) -> Principal {
    Principal::new("u-1").with_attribute("tenant", tenant)
}

fn call_of(tenant: &str, tool: &str) -> ToolCall {
    ToolCall::new(tool, json!({})).with_principal(user_of(tenant))
}
