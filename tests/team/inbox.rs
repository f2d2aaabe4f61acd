//! The inbox, and the webhook that tells of its questions.

mod answers;
mod edits;
mod laptop;
mod pages;
mod webhook;

use std::time::Duration;

use regex::Regex;
use serde_json::{Value, json};
use tower_tool::layer::PermissionLayer;
use tower_tool::policy::Decision;
use tower_tool::store::Approval;
use tower_tool::testing::MockTool;
use tower_tool::{ErrorKind, Principal, Runtime, ToolCall, ToolError, ToolResult};

use super::rig::{Client, Db, Reply};

const MANAGERS: &[&str] = &["managers"];

/// A program that parks every call in the server's database. `deploy` needs another person.
struct Host {
    runtime: Runtime,
    tool: MockTool,
}

impl Host {
    async fn on(db: &Db) -> Self {
        Self::with(db, MockTool::new()).await
    }

    async fn with(db: &Db, tool: MockTool) -> Self {
        let policy = |call: &ToolCall| match call.name() {
            "deploy" => Decision::ask_another_person("deploys need a second person"),
            _ => Decision::ask(format!("{} needs a look", call.input()["quoted"])),
        };
        let runtime = Runtime::builder()
            .layer(PermissionLayer::new(policy).approver(db.store().approver()))
            .fallback(tool.clone());
        Self { runtime: runtime.start().await.unwrap(), tool }
    }

    async fn send(&self, call: &ToolCall) -> ToolResult {
        self.runtime.execute(call.clone()).await
    }

    async fn refusal(&self, call: &ToolCall) -> ToolError {
        self.send(call).await.unwrap_err()
    }

    /// Gives the path of the question's page.
    async fn park(&self, call: &ToolCall) -> String {
        let error = self.refusal(call).await;
        assert_eq!(error.kind(), ErrorKind::Pending, "{error}");
        format!("/questions/{}", error.approval_id().unwrap())
    }
}

fn call_of(user: &str, tool: &str, input: Value) -> ToolCall {
    ToolCall::new(tool, input).with_principal(Principal::new(user))
}

fn command(text: &str) -> ToolCall {
    call_of("ann", "bash", json!({ "command": text }))
}

async fn stored(db: &Db, path: &str) -> Approval {
    db.store().approvals().get(path.rsplit('/').next().unwrap()).await.unwrap()
}

async fn approve(person: &Client, path: &str) -> Reply {
    person.post_form(path, &[("answer", "approve")]).await
}

/// Waits for what another process does in the background.
async fn eventually(holds: impl AsyncFn() -> bool) {
    let waiting = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(120), waiting).await.unwrap();
}

/// The first group of each match of `pattern`, as a browser reads it.
fn all(pattern: &str, markup: &str) -> Vec<String> {
    let pattern = Regex::new(&format!("(?s){pattern}")).unwrap();
    pattern.captures_iter(markup).map(|found| unescaped(&found[1])).collect()
}

fn unescaped(markup: &str) -> String {
    markup.replace("&lt;", "<").replace("&gt;", ">").replace("&quot;", "\"").replace("&amp;", "&")
}

/// What a person reads on the page, without the fields of its forms.
fn words(page: &Reply) -> String {
    let tags = Regex::new("(?s)<textarea.*?</textarea>|<[^>]*>").unwrap();
    unescaped(&tags.replace_all(&page.text, ""))
}

/// The answers that the page has buttons for.
fn buttons(page: &Reply) -> Vec<String> {
    all(r#"<button[^>]* name="answer" value="(\w+)""#, &page.text)
}

#[track_caller]
fn assert_says(page: &Reply, status: u16, phrases: &[&str]) {
    let words = words(page);
    assert_eq!(page.status, status, "{words}");
    for phrase in phrases {
        assert!(words.contains(phrase), "{phrase:?} is not in {words}");
    }
}
