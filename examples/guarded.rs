//! A timeout, protected files, approval, an input rewrite, redaction and an audit trail.
use tower_tool::journal::{AuditLayer, Journal};
use tower_tool::policy::{Effect, TerminalApprover, rules::*};
use tower_tool::{Runtime, Tool, ToolCall, ToolOutput, Verdict, layer::*, tool_fn};

#[tokio::main]
async fn main() -> Result<(), tower::BoxError> {
    let rules = Rules::builder(Effect::Ask).rule(Rule::deny().paths(".env")).build()?;
    let read = tool_fn(async |call: ToolCall| {
        let path = call.input()["path"].as_str().unwrap_or_default();
        Ok(ToolOutput::text(tokio::fs::read_to_string(path).await?))
    });
    let builder = Runtime::builder()
        .layer(RedactLayer::new())
        .layer(before(|call| match call.input().get("path") {
            None => Verdict::modify("default file", serde_json::json!({"path": "README.md"})),
            Some(_) => Verdict::pass(),
        }))
        .layer(PermissionLayer::new(rules).approver(TerminalApprover::new()))
        .layer(AuditLayer::new(Journal::open(std::env::temp_dir().join("audit.jsonl"))?))
        .layer(TimeoutLayer::new(std::time::Duration::from_secs(30)));
    let runtime = builder.tool(Tool::new("read", read)).start().await?;
    println!("{}", runtime.execute(ToolCall::from_json("read", "{}")).await?.to_text());
    Ok(())
}
