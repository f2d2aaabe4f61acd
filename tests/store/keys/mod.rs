//! `IdempotencyLayer`.

#[cfg(feature = "config")]
mod config;
mod endings;
pub mod kills;
mod naming;
mod replays;
mod resuming;

use std::time::Duration;

use serde_json::json;
use tower_tool::layer::{BoxLayer, IdempotencyLayer, KeyRefusal, PermissionLayer};
use tower_tool::service::output_of;
use tower_tool::store::UnknownOutcome;
use tower_tool::testing::MockTool;
use tower_tool::{Runtime, Tool, ToolCall, ToolResult};

use crate::store::support::*;

/// A call of the model in one conversation.
fn in_step(id: &str, call: ToolCall) -> ToolCall {
    call.with_session_id("conversation").with_model_call_id(id)
}

fn pay() -> ToolCall {
    in_step("call_1", refund(500))
}

fn order(number: &str, amount: u64) -> ToolCall {
    refund_with(json!({ "order": number, "amount": amount }))
}

fn by_ids(db: &Db) -> IdempotencyLayer {
    IdempotencyLayer::new(db.store())
}

fn by_order(db: &Db) -> IdempotencyLayer {
    by_ids(db).key(|call: &ToolCall| call.input()["order"].as_str().map(str::to_owned))
}

fn parking(db: &Db) -> BoxLayer {
    BoxLayer::new(PermissionLayer::new(asking).approver(db.store().approver()))
}

/// A runtime whose tools `refund`, `credit` and the read-only `read` are all `tool`.
async fn host(layers: impl IntoIterator<Item = BoxLayer>, tool: &MockTool) -> Host {
    let runtime = Runtime::builder()
        .layer(layers.into_iter().collect::<BoxLayer>())
        .tools(["refund", "credit"].map(|name| Tool::new(name, tool.clone())))
        .tool(Tool::new("read", tool.clone()).read_only());
    Host { runtime: runtime.start().await.unwrap(), tool: tool.clone() }
}

async fn keyed(layer: IdempotencyLayer, tool: &MockTool) -> Host {
    host([BoxLayer::new(layer)], tool).await
}

fn is_replay(result: &ToolResult) -> bool {
    output_of(result).trail().unwrap().is_replay()
}

fn refusal(result: &ToolResult) -> Option<KeyRefusal> {
    result.as_ref().err()?.cause()?.downcast_ref().cloned()
}

#[track_caller]
fn unknown_key(result: &ToolResult) -> String {
    match refusal(result) {
        Some(KeyRefusal::OutcomeUnknown { key, .. }) => key,
        _ => panic!("the outcome is known: {result:?}"),
    }
}

async fn unknown(db: &Db) -> Vec<UnknownOutcome> {
    db.store().unknown_outcomes().list().await.unwrap()
}

/// The database's clock cannot be paused, so these tests wait in real time.
async fn until(holds: impl Fn() -> bool) {
    let waiting = async {
        while !holds() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(PATIENCE, waiting).await.unwrap();
}

/// As if no call had renewed its lease in time.
async fn end_leases(db: &Db) {
    db.direct().await.execute("UPDATE tower_tool_keys SET lease_until = 0").await;
}
