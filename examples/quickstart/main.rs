//! Runs a model's tool calls through a stack of layers, on real files and a real shell.
//!
//! `cargo run --example quickstart [MESSAGE.json]`
//!
//! The file holds a reply in the OpenAI Chat Completions, OpenAI Responses or Anthropic format. Its
//! calls start in a temporary folder, which is no sandbox: they can do whatever you can.

mod files;
mod shell;
mod show;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;
use std::{env, fs};

use clap::Parser;
use tower::BoxError;
use tower_tool::layer::{Next, PermissionLayer, TimeoutLayer, after, from_fn, only};
use tower_tool::policy::Effect;
use tower_tool::policy::rules::{Rule, Rules};
use tower_tool::wire::{Format, Reply};
use tower_tool::{Runtime, ToolCall, ToolOutput, ToolResult, Verdict};

async fn run(reply: Reply) -> Result<(), BoxError> {
    let no_env = Rule::deny().paths([".env"]).reason("it holds secrets");
    let rules = Rules::builder(Effect::Allow).rule(no_env).build()?;
    // The first layer is the outermost.
    let runtime = Runtime::builder()
        .layer(only("read_file", after(number_lines)))
        .layer(only("write_file", from_fn(end_with_newline)))
        .layer(PermissionLayer::new(rules))
        .layer(TimeoutLayer::new(Duration::from_secs(2)).grace(Duration::from_secs(1)))
        .tools(files::tools())
        .tool(shell::tool())
        .start()
        .await?;

    show::line("Events:");
    runtime.events().on(["tool.*", "permission.denied"], show::event);
    let results = runtime.batch(reply.calls().to_vec()).await;
    // Also waits for the observer.
    runtime.shutdown().await;

    show::line("");
    show::line("Messages for the model:");
    reply.answer(&results).iter().for_each(|message| show::line(&message.to_string()));
    Ok(())
}

/// Rewrites the input on its way in.
async fn end_with_newline(mut call: ToolCall, next: Next) -> ToolResult {
    let content = call.input()["content"].as_str().unwrap_or_default();
    if !content.is_empty() && !content.ends_with('\n') {
        let content = format!("{content}\n");
        call.rewrite("end with a newline", |input| input["content"] = content.into());
    }
    next.run(call).await
}

/// Transforms the result on its way out.
fn number_lines(_: &ToolCall, result: &ToolResult) -> Verdict<ToolResult> {
    let Ok(output) = result else { return Verdict::pass() };
    let text = output.to_text();
    let lines: Vec<_> = (1..).zip(text.lines()).map(|(n, line)| format!("{n}: {line}")).collect();
    Verdict::modify("number the lines", Ok(ToolOutput::text(lines.join("\n"))))
}

/// Runs a model's tool calls on real files and a real shell, starting in a temporary folder.
#[derive(Parser)]
struct Args {
    /// A JSON file with a model's reply, in place of the bundled one.
    message: Option<PathBuf>,
}

fn parse(text: &str) -> Result<Reply, BoxError> {
    let reply = serde_json::from_str(text.trim_start_matches('\u{feff}'))
        .map_err(|error| format!("this is not one JSON value: {error}"))?;
    let reply = Format::detect(&reply).unwrap_or(Format::OpenAiChat).read(reply)?;
    if reply.calls().is_empty() { Err("the message has no tool calls".into()) } else { Ok(reply) }
}

async fn start(args: Args) -> Result<(), BoxError> {
    let reply = match args.message {
        None => parse(include_str!("message.json"))?,
        Some(path) => fs::read_to_string(&path)
            .map_err(BoxError::from)
            .and_then(|text| parse(&text))
            .map_err(|error| format!("{}: {error}", path.display()))?,
    };
    let folder = tempfile::tempdir()?;
    env::set_current_dir(&folder)?;
    run(reply).await
}

#[tokio::main]
async fn main() -> ExitCode {
    match start(Args::parse()).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
