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

use crate::call::subfolder::Subfolder;
use crate::redact::Excerpt;
use crate::util::text::quoted;
use crate::{ErrorKind, Tool, ToolCall, ToolError, ToolOutput, ToolResult, tool_fn};

/// The layers that refuse to write a marker back know a cut result by the start of this note.
const CUT_NOTE: &str = "Only the start and the end of the output are shown. To read the rest, \
    filter it or send it to a file.";

/// A tool that runs command lines.
///
/// A command gets few of this process's variables and no standard input, its output is bounded,
/// and all that it starts ends with it. The tool has no time limit and no policy of its own, so add
/// those as [layers](crate::layer). `docs/shell.md` says what the model reads in each case.
///
/// ```
/// use tower::ServiceExt;
/// use tower_tool::{Shell, ToolCall};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower::BoxError> {
/// let bash = Shell::new(".").into_tool("bash");
/// let output = bash.oneshot(ToolCall::from_json("bash", r#"{"command": "echo hi"}"#)).await?;
/// assert_eq!(output.to_text(), "hi\n");
/// # Ok(()) }
/// ```
#[derive(Clone)]
#[must_use]
pub struct Shell {
    folder: PathBuf,
    subfolder: Option<Subfolder>,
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
        Self {
            folder,
            subfolder: None,
            program: "bash".into(),
            env: BTreeMap::new(),
            max_output: 32 << 10,
        }
        .pass_env(["PATH", "HOME", "LANG", "TMPDIR"])
    }

    /// Gives each call the subfolder of this name, such as its tenant's, and keeps it out of all
    /// others. The subfolder is created if it is missing.
    ///
    /// ```
    /// # #[cfg(feature = "sandbox")] {
    /// use tower_tool::{Shell, layer::SandboxLayer};
    ///
    /// let shell = Shell::new("tenants").subfolder(|call| call.principal()?.attribute("tenant"));
    /// let tool = shell.into_tool("bash").layer(SandboxLayer::new().writable("tenants"));
    /// # }
    /// ```
    ///
    /// Only a [`SandboxLayer`](crate::layer::SandboxLayer) can stop `cd ..`, so without one every
    /// call is refused. So is a call whose name is missing or empty, begins with a dot or has a slash.
    pub fn subfolder(
        mut self,
        name: impl Fn(&ToolCall) -> Option<&str> + Send + Sync + 'static,
    ) -> Self {
        self.subfolder = Some(Subfolder::new(name));
        self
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
        let place = match self.subfolder {
            Some(_) => "the user's own folder".to_owned(),
            None => self.folder.display().to_string(),
        };
        let description = format!(
            "Runs a command line with {} in {place}, and gives what it prints. Each command starts anew \
             in that folder and has no input. What it leaves running is ended when it exits.",
            self.program.display(),
        );
        let (folder, subfolder) = (self.folder.clone(), self.subfolder.clone());
        let shell = Arc::new(self);
        let service = tool_fn(move |call: ToolCall| async move { shell.run(&call).await });
        let mut tool = Tool::new(name, service);
        tool.declare().subfolder = subfolder;
        tool.description(description).working_folder(folder).input_schema(json!({
            "type": "object",
            "properties": {"command": {"type": "string", "description": "The command line."}},
            "required": ["command"],
            "additionalProperties": false,
        }))
    }

    fn folder_of<'a>(&'a self, call: &'a ToolCall) -> Result<&'a Path, ToolError> {
        if self.subfolder.is_none() {
            return Ok(&self.folder);
        }
        let own = call.confined_to().filter(|own| own.parent() == Some(self.folder.as_path()));
        own.ok_or_else(|| {
            let message = "The command was not run, since nothing keeps it out of other users' \
                           folders. The host must add a `SandboxLayer` to this tool.";
            ToolError::new(ErrorKind::Denied, message)
        })
    }

    async fn run(&self, call: &ToolCall) -> ToolResult {
        let line = call.input()["command"].as_str().filter(|line| !line.contains('\0'));
        let line = line.ok_or_else(|| {
            let message = "The argument `command` must hold a command, with no zero byte.";
            ToolError::new(ErrorKind::InvalidInput, message)
        })?;
        let folder = self.folder_of(call)?;
        let mut command = Command::new(&self.program);
        command.args(["-c", "--", line]).current_dir(folder).env_clear().envs(&self.env);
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
