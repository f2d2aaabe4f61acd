mod process;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::Arc;
use std::{env, fmt, io};

use serde_json::json;
use tokio::process::Command;

use crate::redact::Excerpt;
use crate::util::text::quoted;
use crate::{ErrorKind, Tool, ToolCall, ToolError, ToolOutput, ToolResult, tool_fn};

/// The layers that refuse to write a marker back know a cut result by the start of this note.
const CUT_NOTE: &str = "Only the start and the end of the output are shown. To read the rest, \
    filter it or send it to a file.";

/// A tool that runs command lines.
///
/// [events]: crate::event
/// [layers]: crate::layer
/// [sandbox]: crate::layer::SandboxLayer
///
#[doc = include_str!("../../../docs/shell.md")]
#[derive(Clone)]
#[must_use]
pub struct Shell {
    folder: PathBuf,
    program: OsString,
    env: BTreeMap<OsString, OsString>,
    max_output: usize,
}

impl Shell {
    /// A shell whose commands each start in `folder`. They get `PATH`, `HOME`, `LANG` and `TMPDIR`,
    /// and no other variable of this process.
    pub fn new(folder: impl AsRef<Path>) -> Self {
        // Resolved now, so that neither a new link nor a change of our own folder can move it.
        let folder = folder.as_ref();
        let folder =
            folder.canonicalize().or_else(|_| std::path::absolute(folder)).unwrap_or_default();
        Self { folder, program: "bash".into(), env: BTreeMap::new(), max_output: 32 << 10 }
            .pass_env(["PATH", "HOME", "LANG", "TMPDIR"])
    }

    /// Passes these variables on too, with the values that they have now. Those that are not set
    /// are left out.
    pub fn pass_env(mut self, names: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        let names = names.into_iter().map(Into::into);
        self.env.extend(names.filter_map(|name| env::var_os(&name).map(|value| (name, value))));
        self
    }

    /// Sets a variable.
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.env.insert(name.into(), value.into());
        self
    }

    /// Sets the shell that runs the commands. It must take `-c`, and is `bash` by default.
    pub fn program(mut self, shell: impl Into<OsString>) -> Self {
        self.program = shell.into();
        self
    }

    /// Sets how many bytes of output a result keeps, half from each end. The default is 32 KiB.
    pub fn max_output(mut self, bytes: usize) -> Self {
        self.max_output = bytes;
        self
    }

    /// Makes a tool of this name, whose one argument is `command`.
    pub fn into_tool(self, name: impl Into<String>) -> Tool {
        let description = format!(
            "Runs a command line with {} in {}, and gives what it prints. Each command starts anew \
             in that folder and has no input. What it leaves running is ended when it exits.",
            self.program.display(),
            self.folder.display(),
        );
        let (folder, shell) = (self.folder.clone(), Arc::new(self));
        let service = tool_fn(move |call: ToolCall| async move { shell.run(&call).await });
        Tool::new(name, service).description(description).working_folder(folder).input_schema(
            json!({
                "type": "object",
                "properties": {"command": {"type": "string", "description": "The command line."}},
                "required": ["command"],
                "additionalProperties": false,
            }),
        )
    }

    async fn run(&self, call: &ToolCall) -> ToolResult {
        let line = call.input()["command"].as_str().filter(|line| !line.contains('\0'));
        let line = line.ok_or_else(|| {
            let message = "The argument `command` must hold a command, with no zero byte.";
            ToolError::new(ErrorKind::InvalidInput, message)
        })?;
        let mut command = Command::new(&self.program);
        command.args(["-c", "--", line]).current_dir(&self.folder).env_clear().envs(&self.env);
        let process = process::Process::start(command).map_err(|error| self.not_started(error))?;

        let (mut output, mut printed) = (Excerpt::new(self.max_output), 0_usize);
        let work = process.finish(|text| {
            output.push(text);
            printed = printed.saturating_add(text.len());
            call.report_output(text);
        });
        let status = call.cancellation().run_until_cancelled(work).await;
        let status = status.ok_or_else(ToolError::cancelled)??;
        let output = ToolOutput::text(output.to_text(&call.redactor()));
        let is_cut = printed / 2 > self.max_output / 2;
        result(if is_cut { output.with_context(CUT_NOTE) } else { output }, status)
    }

    fn not_started(&self, error: io::Error) -> ToolError {
        let message = if !self.folder.is_dir() {
            format!("The working folder {} does not exist.", self.folder.display())
        } else if error.kind() == io::ErrorKind::ArgumentListTooLong {
            "The command is too long for the system. Send it in smaller parts.".to_owned()
        } else {
            format!("Cannot start {}: {error}", quoted(&self.program.to_string_lossy()))
        };
        ToolError::new(ErrorKind::Failed, message).with_cause(error)
    }
}

fn result(output: ToolOutput, status: ExitStatus) -> ToolResult {
    let (note, structured) = match (status.code(), status.signal().unwrap_or_default()) {
        (Some(0), _) => return Ok(output),
        (Some(code), _) => (format!("Exit code {code}"), json!({"exit_code": code})),
        (None, signal) => (format!("Ended by signal {signal}"), json!({"signal": signal})),
    };
    Err(ToolError::from_output(output.with_context(note).with_structured(structured)))
}

/// Shows the names of the variables only, since their values may be secrets.
impl fmt::Debug for Shell {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Shell")
            .field("folder", &self.folder)
            .field("program", &self.program)
            .field("env", &self.env.keys())
            .finish_non_exhaustive()
    }
}
