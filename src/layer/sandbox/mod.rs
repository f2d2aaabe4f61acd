mod credentials;
#[cfg(feature = "rules")]
mod repository;
mod service;
mod subfolders;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tower::Layer;
use tower_tool_sandbox::{Backend, Env, Hosts, Network, Profile};

pub(crate) use self::credentials::credentials;
#[cfg(feature = "rules")]
use self::repository::Repository;
pub use self::service::Sandbox;
use self::subfolders::Subfolders;
#[cfg(feature = "rules")]
use crate::policy::rules::Rules;
use crate::{ErrorKind, ToolCall, ToolError};

/// Has the operating system confine the command of a shell tool, on Linux.
///
/// ```
/// use std::{path::Path, process::Command};
/// use tower::ServiceExt;
/// use tower_tool::{Tool, ToolCall, ToolError, ToolOutput, layer::SandboxLayer, tool_fn};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower::BoxError> {
/// // With the `shell` feature, `Shell` is a complete tool to use in place of this one.
/// let shell = tool_fn(|call: ToolCall| async move {
///     let command = call.input()["command"].as_str().unwrap_or_default();
///     match Command::new("sh").args(["-c", command]).status()? {
///         status if status.success() => Ok(ToolOutput::text("Done.")),
///         status => Err(ToolError::failed(status.to_string())),
///     }
/// });
/// let tool = Tool::new("bash", shell).layer(SandboxLayer::new());
///
/// // No folder was made writable, so the command cannot create a file.
/// let call = ToolCall::from_json("bash", r#"{"command": "touch scratch.txt"}"#);
/// assert!(tool.oneshot(call).await.is_err());
/// assert!(!Path::new("scratch.txt").exists());
/// # Ok(()) }
/// ```
///
/// With no settings, the command can read the file system apart from the well-known credentials, such
/// as `~/.ssh`. It writes only in its own `$TMPDIR`, reaches no host and no socket, and gets the
/// variables `PATH`, `HOME` and `LANG`. If the machine cannot enforce that, the call is refused.
///
/// Add this layer to the [`Tool`](crate::Tool) and not to the runtime, so that rules and people
/// judge the command as the model wrote it. A command that is a string becomes a line for a POSIX
/// shell, and a list of arguments stays a list. The tool must run it on this machine.
///
/// The service passes backpressure on.
#[derive(Clone, Debug)]
#[must_use]
pub struct SandboxLayer {
    /// All but the variables, the hosts and what depends on the call.
    base: Profile,
    shell: String,
    arg: String,
    hosts: Vec<String>,
    /// The variables that are passed on unasked. `None` passes all of them.
    usual_env: Option<&'static [&'static str]>,
    passed_env: Vec<String>,
    #[cfg(feature = "rules")]
    rules: Option<CurrentRules>,
    /// The name of a project's policy file.
    #[cfg(feature = "rules")]
    policy_name: Option<&'static str>,
}

/// Asked at each call, since a configuration can be reloaded.
#[cfg(feature = "rules")]
#[derive(Clone)]
struct CurrentRules(Arc<dyn Fn() -> Rules + Send + Sync>);

#[cfg(feature = "rules")]
opaque_debug!(CurrentRules);

impl SandboxLayer {
    /// Creates a sandbox in which nothing is writable.
    pub fn new() -> Self {
        Self {
            base: Profile::default(),
            shell: "bash".into(),
            arg: "command".into(),
            hosts: Vec::new(),
            usual_env: Some(&["PATH", "HOME", "LANG"]),
            passed_env: Vec::new(),
            #[cfg(feature = "rules")]
            rules: None,
            #[cfg(feature = "rules")]
            policy_name: None,
        }
    }

    /// Creates a sandbox in which the root of `rules` and its git repository are writable. A path that
    /// they would not let the call read is hidden, and one that they would not let it write is
    /// read-only.
    #[cfg(feature = "rules")]
    pub fn from_rules(rules: &Rules) -> Self {
        let rules = rules.clone();
        Self::new().writable(rules.root()).enforcing(move || rules.clone())
    }

    #[cfg(feature = "rules")]
    pub(crate) fn enforcing(self, rules: impl Fn() -> Rules + Send + Sync + 'static) -> Self {
        Self { rules: Some(CurrentRules(Arc::new(rules))), ..self }
    }

    /// Keeps the command from making or changing a file of this name, in any folder. The nearest one
    /// is the policy of whoever starts there, and so could turn the sandbox off.
    #[cfg(feature = "config")]
    pub(crate) fn guarding_policies(self, name: &'static str) -> Self {
        Self { policy_name: Some(name), ..self }
    }

    /// Lets the command write in a folder.
    ///
    /// In this and the other methods, a path may begin with `~`. A relative path counts from the
    /// working folder of this process.
    pub fn writable(mut self, folder: impl AsRef<Path>) -> Self {
        // Resolved now, so that a link made later cannot move it.
        self.base.writable.push(resolved(absolute(folder.as_ref())));
        self
    }

    /// Lets the command read a file or folder, but not create, change, move or remove it. This also
    /// shows a credential, such as `~/.npmrc`, that is hidden by default.
    pub fn protect(mut self, path: impl AsRef<Path>) -> Self {
        self.base.read_only.push(absolute(path.as_ref()));
        self
    }

    /// Protects a file or folder as [`protect`](Self::protect) does, and also keeps the command
    /// from reading it.
    pub fn hide(mut self, path: impl AsRef<Path>) -> Self {
        self.base.hidden.push(absolute(path.as_ref()));
        self
    }

    /// Lets the command reach these hosts through a proxy, as in `*.crates.io` or `example.com:443`.
    /// If one is malformed, calls are refused.
    pub fn allow_hosts<H: Into<String>>(mut self, hosts: impl IntoIterator<Item = H>) -> Self {
        self.hosts.extend(hosts.into_iter().map(Into::into));
        self
    }

    /// Lets the command use the whole network.
    pub fn allow_network(mut self) -> Self {
        self.base.network = Network::All;
        self
    }

    /// Limits the command's memory.
    pub fn max_memory(mut self, bytes: u64) -> Self {
        self.base.limits.memory = Some(bytes);
        self
    }

    /// Limits how many processes and threads the command may have at once.
    pub fn max_processes(mut self, count: u32) -> Self {
        self.base.limits.processes = Some(count);
        self
    }

    /// Hides `HOME` and `LANG` too, which leaves `PATH` and the variables named in
    /// [`pass_env`](Self::pass_env).
    pub fn clear_env(mut self) -> Self {
        self.usual_env = Some(&["PATH"]);
        self
    }

    /// Passes these of the tool's environment variables on too.
    pub fn pass_env<N: Into<String>>(mut self, names: impl IntoIterator<Item = N>) -> Self {
        self.passed_env.extend(names.into_iter().map(Into::into));
        self
    }

    /// Passes on all of the tool's environment variables, for a tool that has chosen them itself.
    pub fn inherit_env(mut self) -> Self {
        self.usual_env = None;
        self
    }

    /// Names the argument that holds the command. The default is `command`.
    pub fn arg(mut self, name: impl Into<String>) -> Self {
        self.arg = name.into();
        self
    }

    /// Sets the shell that runs the command inside the sandbox. The default is `bash`.
    pub fn shell(mut self, shell: impl Into<String>) -> Self {
        self.shell = shell.into();
        self
    }

    /// Uses this bubblewrap, and no other backend. By default it is looked up on the `PATH`.
    pub fn program(mut self, bwrap: impl AsRef<Path>) -> Self {
        self.base.bubblewrap = Some(absolute(bwrap.as_ref()));
        self.base.backend = Some(Backend::Bubblewrap);
        self
    }

    /// What the command of `call` may do. With it and the crate `tower-tool-sandbox` you can start a
    /// program that is no tool's command, such as an MCP server.
    ///
    /// # Errors
    ///
    /// If a host is malformed, or the call needs a subfolder and can have none.
    pub fn profile(&self, call: &ToolCall) -> Result<Profile, ToolError> {
        let mut profile = self.base.clone();
        if !matches!(profile.network, Network::All) {
            // With none listed, the proxy still learns which host the command wanted.
            let hosts = Hosts::new(self.hosts.iter().map(String::as_str));
            profile.network = Network::Hosts(hosts.map_err(|why| lack_of("a sandbox", why))?);
        }
        profile.env = self.usual_env.map_or(Env::All, |usual| {
            let names = usual.iter().copied().chain(self.passed_env.iter().map(String::as_str));
            Env::Only(names.map(Into::into).collect())
        });
        let named = profile.read_only.iter().chain(&profile.writable);
        let named: Vec<_> = named.cloned().map(resolved).collect();
        profile.hidden.extend(credentials().into_iter().filter(|path| !named.contains(path)));
        let own = Subfolders::create(call).map_err(|why| lack_of("a folder", why))?;
        own.isolate(&mut profile);
        #[cfg(feature = "rules")]
        if let Some(CurrentRules(rules)) = &self.rules {
            enforce(&rules(), call, own.working(), &named, self.policy_name, &mut profile);
        }
        Ok(profile)
    }
}

/// Adds what `rules` deny to `call`. `named` are the paths that were asked to be shown.
#[cfg(feature = "rules")]
fn enforce(
    rules: &Rules,
    call: &ToolCall,
    subfolder: Option<&Path>,
    named: &[PathBuf],
    policy_name: Option<&'static str>,
    profile: &mut Profile,
) {
    // A client may start the proxy in `/`, which is no project.
    let top = Some(subfolder.unwrap_or(rules.root())).filter(|top| *top != "/");
    let repository = subfolder.is_none().then(|| Repository::of(rules.root())).flatten();
    let mut trees = profile.writable.clone();
    trees.extend(top.map(Into::into));
    trees.extend(repository.iter().flat_map(Repository::folders));

    let is_whole = |hidden: &&PathBuf| !named.iter().any(|path| path.starts_with(hidden));
    let hidden = profile.hidden.iter().filter(is_whole).filter(|_| !profile.system_only);
    let denied = rules.denied_files(call, trees, hidden.cloned().collect(), policy_name);
    profile.system_only |= denied.hides_everything();
    if let Some(repository) = repository {
        repository.add_to(profile, rules.root(), &denied);
    }
    profile.patterns = Some(Arc::new(denied));
}

fn lack_of(what: &str, why: impl std::fmt::Display) -> ToolError {
    let message = format!("The command was not run, for lack of {what}: {why}");
    ToolError::new(ErrorKind::Denied, message).with_started(false)
}

fn absolute(path: &Path) -> PathBuf {
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => std::path::absolute(path).unwrap_or_else(|_| path.into()),
    }
}

/// What does not exist stays as it is.
pub(crate) fn resolved(path: PathBuf) -> PathBuf {
    path.canonicalize().unwrap_or(path)
}

impl Default for SandboxLayer {
    fn default() -> Self {
        Self::new()
    }
}

impl<S> Layer<S> for SandboxLayer {
    type Service = Sandbox<S>;

    fn layer(&self, inner: S) -> Sandbox<S> {
        Sandbox { inner, layer: Arc::new(self.clone()) }
    }
}
