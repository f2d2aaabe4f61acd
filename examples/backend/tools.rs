//! The tools. A file with one line for each refund stands in for a payment service.
//!
//! They take the tenant from the call's principal and never from the input, which a model writes.

use std::io::ErrorKind::NotFound;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::fs;
use tokio::io::AsyncWriteExt;
use tower_tool::{Tool, ToolCall, ToolError, ToolOutput, ToolResult};

/// Pays back some or all of an order.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Refund {
    order: String,
    cents: u64,
}

/// Lists the refunds that have been paid.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ListRefunds {}

#[derive(Serialize, Deserialize)]
struct Payment {
    tenant: String,
    refund: Refund,
}

pub fn all(state: &Path) -> [Tool; 2] {
    let ledger = state.join("refunds.jsonl");
    let to_read = ledger.clone();
    [
        Tool::typed("refund", |input: Refund, call| refund(ledger, input, call)),
        Tool::typed("list_refunds", |_: ListRefunds, call| list_refunds(to_read, call)).read_only(),
    ]
}

async fn refund(ledger: PathBuf, refund: Refund, call: ToolCall) -> ToolResult {
    let receipt = format!("Refunded {} cents of order {}.", refund.cents, refund.order);
    let payment = Payment { tenant: tenant_of(&call)?.to_owned(), refund };
    let line = serde_json::to_string(&payment)? + "\n";
    let mut file = fs::OpenOptions::new().create(true).append(true).open(ledger).await?;
    file.write_all(line.as_bytes()).await?;
    file.flush().await?;
    Ok(ToolOutput::text(receipt))
}

async fn list_refunds(ledger: PathBuf, call: ToolCall) -> ToolResult {
    let tenant = tenant_of(&call)?;
    let lines = match fs::read_to_string(ledger).await {
        Err(error) if error.kind() == NotFound => String::new(),
        read => read?,
    };
    let payments: Vec<Payment> =
        lines.lines().map(serde_json::from_str).collect::<Result<_, _>>()?;
    let own = payments.into_iter().filter(|payment| payment.tenant == tenant);
    let refunds: Vec<Refund> = own.map(|payment| payment.refund).collect();
    Ok(ToolOutput::json(json!({"refunds": refunds})))
}

fn tenant_of(call: &ToolCall) -> Result<&str, ToolError> {
    let tenant = call.principal().and_then(|caller| caller.attribute("tenant"));
    tenant.ok_or_else(|| ToolError::failed("The call has no tenant."))
}
