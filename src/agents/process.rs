//! Running a script to its end, with all that it starts.

use std::io;
use std::path::Path;
use std::process::{Output, Stdio};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::Command;

use crate::util::process::Group;

/// How much more than its event a script may print. A rewrite can repeat the whole input.
const MAX_OUTPUT_BYTES: usize = 1 << 20;

/// Runs `command` in the shell with `event` on its standard input. Its process group is killed
/// when it exits, and when the future is dropped.
pub(super) async fn run(command: &str, folder: &Path, event: &[u8]) -> io::Result<Output> {
    let mut shell = Command::new(if cfg!(windows) { "cmd" } else { "/bin/sh" });
    // `cmd` does not know the backslashes with which an argument's quotes are escaped.
    #[cfg(windows)]
    shell.raw_arg(format!("/S /C \"{command}\""));
    #[cfg(not(windows))]
    shell.args(["-c", command]);
    shell.current_dir(folder).env("CLAUDE_PROJECT_DIR", folder);
    shell.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut group = Group::spawn(shell)?;
    let child = group.leader();
    let pipes = (child.stdin().take(), child.stdout().take(), child.stderr().take());
    let (Some(mut stdin), Some(stdout), Some(stderr)) = pipes else {
        return Err(io::Error::other("its pipes were not opened"));
    };

    let feed = async move {
        // A script need not read its event.
        let _ = stdin.write_all(event).await;
        drop(stdin);
        std::future::pending().await
    };
    // Dropping the group as soon as the script exits closes the pipes that its children hold.
    let exit = async move { group.wait().await };
    let limit = MAX_OUTPUT_BYTES + event.len();
    let finish = async {
        let (status, stdout, stderr) =
            tokio::try_join!(exit, read(stdout, limit), read(stderr, limit))?;
        Ok(Output { status, stdout, stderr })
    };
    tokio::select! {
        output = finish => output,
        never = feed => never,
    }
}

async fn read(pipe: impl AsyncRead + Unpin, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    pipe.take(limit as u64 + 1).read_to_end(&mut bytes).await?;
    if bytes.len() > limit {
        return Err(io::Error::other("it printed more than 1 MiB"));
    }
    Ok(bytes)
}
