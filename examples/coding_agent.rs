//! A streaming coding agent with a sandboxed shell, rules, approval and a journal. It works in the
//! current folder, which must be a git repository, with any server that speaks Chat Completions.
//!
//! `coding_agent BASE_URL MODEL JOURNAL TASK`, with the server's key, if any, in `AGENT_API_KEY`.

use std::io::{self, Write};
use std::{env, time::Duration};

use serde_json::json;
use tower_tool::event::payload::ToolProgress;
use tower_tool::layer::{PermissionLayer, RedactLayer, SandboxLayer, TimeoutLayer};
use tower_tool::policy::rules::{Rule, Rules};
use tower_tool::policy::{Effect, TerminalApprover};
use tower_tool::{Runtime, Session, Shell, journal::Journal, wire::Format};

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let args: Vec<_> = env::args().skip(1).collect();
    let [url, model, journal, task] = &args[..] else {
        anyhow::bail!("usage: coding_agent BASE_URL MODEL JOURNAL TASK");
    };
    let rules = Rules::builder(Effect::Ask)
        .rule(Rule::allow().commands(["ls *", "cat *", "grep *", "git status *", "git diff *"]))
        .rule(Rule::deny().commands("git push *").reason("a person publishes the work"))
        .build()?;
    let journal_file = Journal::open(journal)?;
    let sandbox = SandboxLayer::from_rules(&rules).protect(".git").hide(journal);
    let runtime = Runtime::builder()
        .journal(journal_file)
        .layer(RedactLayer::new())
        .layer(PermissionLayer::new(rules).approver(TerminalApprover::new()))
        .layer(TimeoutLayer::new(Duration::from_secs(120)))
        .tool(Shell::new(".").into_tool("bash").layer(sandbox))
        .start()
        .await?;
    runtime.events().on("tool.progress", |event| {
        event.payload().inspect(|progress: &ToolProgress| show(progress.output()));
    });

    let session = runtime.session().await?;
    let outcome = tokio::select! {
        outcome = work(&session, url.trim_end_matches('/'), model, task) => outcome,
        _ = tokio::signal::ctrl_c() => Err(anyhow::anyhow!("interrupted")),
    };
    runtime.shutdown().await;
    outcome
}

async fn work(session: &Session, url: &str, model: &str, task: &str) -> anyhow::Result<()> {
    let (client, key) = (reqwest::Client::new(), env::var("AGENT_API_KEY").unwrap_or_default());
    session.events().redactor().add_secret(&key);
    let tools = Format::OpenAiChat.tool_set(&session.offered_tools());
    let mut messages = vec![json!({"role": "user", "content": task})];
    for step in 1..=50 {
        let request = json!({
            "model": model, "messages": messages, "tools": tools.definitions(),
            "stream": true, "stream_options": {"include_usage": true},
        });
        let post = client.post(format!("{url}/chat/completions")).bearer_auth(&key).json(&request);
        let (mut response, mut joiner) = (post.send().await?, tools.joiner());
        while let Some(bytes) = response.chunk().await? {
            show(joiner.push_bytes(&bytes)?);
        }
        show("\n");
        let reply = anyhow::Context::context(joiner.finish(), response.status())?;
        session.events().publish(reply.to_event(step.to_string()));
        if reply.is_final() {
            anyhow::ensure!(!reply.is_cut_off(), "the model's answer was cut off");
            return Ok(());
        }
        let results = session.batch(reply.calls().to_vec()).await;
        // The commands' last lines come before the model's next words.
        session.events().flush(Duration::from_secs(1)).await;
        messages.extend_from_slice(reply.messages());
        messages.extend(reply.answer(&results));
    }
    anyhow::bail!("the task was not done after 50 steps")
}

/// Prints text without the control characters with which it could steer the terminal.
fn show(text: &str) {
    let plain = text.replace(|c: char| c.is_control() && c != '\n' && c != '\t', "");
    let mut stdout = io::stdout();
    _ = stdout.write_all(plain.as_bytes()).and_then(|()| stdout.flush());
}
