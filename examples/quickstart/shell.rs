//! A tool that runs a real shell in the current folder, and leaves no process behind.
//!
//! It shows how a tool of your own obeys a cancellation. For real work, use `tower_tool::Shell`.

use std::io;
use std::process::Stdio;

use schemars::JsonSchema;
use serde::Deserialize;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::{Child, Command};
use tower_tool::{Tool, ToolCall, ToolError, ToolOutput, ToolResult};

const MAX_OUTPUT_BYTES: u64 = 1 << 20;

pub fn tool() -> Tool {
    Tool::typed("bash", bash)
}

/// Runs a command line in bash.
#[derive(Deserialize, JsonSchema)]
struct Bash {
    command: String,
}

async fn bash(args: Bash, call: ToolCall) -> ToolResult {
    // Killing the shell would leave its children running. So it joins the process group of a
    // watchdog, which kills the group when its input closes: also if this program is killed.
    let mut watchdog = spawn("read; kill -KILL 0", 0, Stdio::piped())?;
    let group = watchdog.id().expect("not yet waited for").cast_signed();
    let mut shell = spawn(&args.command, group, Stdio::null())?;

    let result = call.cancellation().run_until_cancelled(finish(&mut shell)).await;
    // `wait` closes the input. After a timeout, this happens in the grace period.
    watchdog.wait().await?;
    result.unwrap_or_else(|| Err(ToolError::failed("The command was stopped.")))
}

fn spawn(line: &str, group: i32, input: Stdio) -> io::Result<Child> {
    let mut bash = Command::new("bash");
    bash.args(["-c", "--", line]).stdin(input).stdout(Stdio::piped()).stderr(Stdio::piped());
    #[cfg(unix)]
    bash.process_group(group);
    bash.spawn().map_err(|error| io::Error::other(format!("Cannot start bash: {error}")))
}

async fn finish(shell: &mut Child) -> ToolResult {
    let (stdout, stderr) = (text(shell.stdout.take()), text(shell.stderr.take()));
    let (stdout, stderr, status) = tokio::try_join!(stdout, stderr, shell.wait())?;
    let output = ToolOutput::text(stdout + &stderr);
    if status.success() {
        Ok(output)
    } else {
        Err(ToolError::from_output(output.with_context(status.to_string())))
    }
}

async fn text(pipe: Option<impl AsyncRead + Unpin>) -> io::Result<String> {
    let mut pipe = pipe.expect("piped").take(MAX_OUTPUT_BYTES);
    let mut bytes = Vec::new();
    pipe.read_to_end(&mut bytes).await?;
    let rest = tokio::io::copy(&mut pipe.into_inner(), &mut tokio::io::sink()).await?;
    let note = if rest > 0 { format!("\n[{rest} more bytes]\n") } else { String::new() };
    Ok(String::from_utf8_lossy(&bytes).into_owned() + &note)
}
