//! Runs a test on each backend, as the current user and, for root, also as another.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Seek, Write};
use std::net::{SocketAddr, TcpListener};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::{env, process, thread};

use tempfile::TempDir;
use tower_tool_sandbox::{
    Backend, Command, Creation, Error, Patterns, Profile, Refusal, Restriction,
};

const NOBODY: u32 = 65534;
/// Root's own `PATH` may name folders that the other user cannot enter.
pub const PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// Runs `test` on each backend.
pub fn each(test: impl Fn(&Case)) {
    on(&[Backend::Bubblewrap, Backend::Landlock], test);
}

/// Runs `test` on these backends. Call it once in a test, on the test's own thread.
pub fn on(backends: &[Backend], test: impl Fn(&Case)) {
    // For trying one backend alone.
    let only = env::var("TOWER_TOOL_BACKEND").ok();
    for &backend in backends {
        let case = Case { backend };
        if only.as_ref().is_some_and(|only| !only.eq_ignore_ascii_case(&backend.to_string())) {
            continue;
        }
        println!("On {backend}, as user {}:", rustix::process::getuid().as_raw());
        match case.try_run(&case.profile(), Command::new(["true"])) {
            Ok(_) => test(&case),
            Err(error) => skip(&error.to_string()),
        }
    }
    if is_root() {
        // This path works even where the other user cannot reach the test program's folder.
        let mut again = this_test();
        let output = again.uid(NOBODY).gid(NOBODY).env("HOME", "/nonexistent").output().unwrap();
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert!(output.status.success() && text.contains("1 passed"), "{text}");
    }
}

/// A command that runs the current test in a process of its own.
pub fn this_test() -> process::Command {
    let mut command = process::Command::new("/proc/self/exe");
    command.args([thread::current().name().unwrap(), "--exact", "--nocapture"]);
    command.current_dir("/").env("PATH", PATH).env_remove("TMPDIR");
    command
}

pub fn is_root() -> bool {
    rustix::process::getuid().is_root()
}

pub fn skip(why: &str) {
    assert!(env::var_os("TOWER_TOOL_NO_SKIP").is_none(), "{why}");
    println!("Skipped: {why}");
}

pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(future)
}

/// One backend, for the current user.
pub struct Case {
    pub backend: Backend,
}

impl Case {
    pub fn profile(&self) -> Profile {
        Profile { backend: Some(self.backend), ..Profile::default() }
    }

    pub fn project(&self) -> Project {
        // `/tmp` is hidden anyway, which would let a test pass for the wrong reason.
        let folder = tempfile::tempdir_in("/var/tmp").unwrap();
        let top = folder.path().canonicalize().unwrap();
        let (root, outside) = (top.join("project"), top.join("outside"));
        [&root, &outside].into_iter().for_each(|folder| fs::create_dir(folder).unwrap());
        Project { root, outside, backend: self.backend, _folder: folder }
    }

    /// Runs a line of `sh` in the profile's first writable folder.
    pub fn run(&self, profile: &Profile, line: &str) -> Output {
        self.try_run(profile, shell(profile, line)).unwrap()
    }

    pub fn try_run(&self, profile: &Profile, mut command: Command) -> Result<Output, Error> {
        let [out, err] = [(); 2].map(|()| tempfile::tempfile().unwrap());
        let streams = [File::open("/dev/null"), out.try_clone(), err.try_clone()];
        command.stdio = streams.map(|file| Some(file.unwrap().into()));
        let refusals = Arc::new(Mutex::new(Vec::new()));
        let noted = refusals.clone();
        command.on_refusal = Some(Arc::new(move |refusal| noted.lock().unwrap().push(refusal)));
        let status = block_on(block_on(profile.spawn(command))?.wait()).unwrap();
        let [stdout, stderr] = [out, err].map(|mut file| {
            let mut text = String::new();
            file.rewind().and_then(|()| file.read_to_string(&mut text)).unwrap();
            text
        });
        Ok(Output { status, stdout, stderr, refusals: refusals.lock().unwrap().clone() })
    }
}

/// A line of `sh`, to run in the profile's first writable folder.
pub fn shell(profile: &Profile, line: &str) -> Command {
    let mut command = Command::new(["sh", "-c", line]);
    command.folder = profile.writable.first().cloned();
    command.env = Some(vec![("PATH".into(), PATH.into())]);
    command
}

/// In `code`, `fails` asserts that a function raises an error of the system.
pub fn python(case: &Case, profile: &Profile, code: &str) -> Output {
    let prelude = "
import os, socket, subprocess, threading
def fails(function, *arguments):
    try: function(*arguments)
    except OSError: return
    raise AssertionError((function, arguments))
";
    case.run(profile, &format!("exec python3 - <<'END'\n{prelude}\n{code}\nEND"))
}

#[derive(Debug)]
pub struct Output {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
    pub refusals: Vec<Refusal>,
}

impl Output {
    /// What a command that succeeded printed.
    #[track_caller]
    pub fn ok(&self) -> &str {
        assert!(self.status.success(), "{self:?}");
        self.stdout.trim_end()
    }

    #[track_caller]
    pub fn failed(&self) {
        assert!(!self.status.success() && self.status.code() != Some(127), "{self:?}");
    }
}

/// A writable folder, and one beside it that is not.
pub struct Project {
    pub root: PathBuf,
    pub outside: PathBuf,
    backend: Backend,
    _folder: TempDir,
}

impl Project {
    /// The root is writable, under [`Usual`] patterns.
    pub fn profile(&self) -> Profile {
        Profile {
            writable: vec![self.root.clone()],
            patterns: Some(Arc::new(Usual(self.root.clone()))),
            backend: Some(self.backend),
            ..Profile::default()
        }
    }

    pub fn write(&self, name: &str, text: &str) -> PathBuf {
        let path = self.root.join(name);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(&path, text)).unwrap();
        path
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.root.join(name)).unwrap()
    }

    pub fn has(&self, name: &str) -> bool {
        self.root.join(name).symlink_metadata().is_ok()
    }
}

/// Hides `.env` and `*.key`. Protects and reserves `policy.toml`, `.git/hooks` and
/// `.agent/settings.json`. None of that holds in `pruned`.
#[derive(Debug)]
pub struct Usual(pub PathBuf);

fn is_reserved(path: &Path) -> bool {
    let names = ["policy.toml", ".git/hooks", ".agent/settings.json"];
    path.ancestors().any(|path| names.iter().any(|name| path.ends_with(name)))
}

impl Patterns for Usual {
    fn roots(&self) -> Vec<PathBuf> {
        vec![self.0.clone()]
    }

    fn restriction(&self, path: &Path, _is_folder: bool) -> Option<Restriction> {
        if path.ends_with(".env") || path.extension().is_some_and(|it| it == "key") {
            return Some(Restriction::Hidden);
        }
        is_reserved(path).then_some(Restriction::ReadOnly)
    }

    fn enters(&self, folder: &Path) -> bool {
        !folder.ends_with("pruned")
    }

    fn creation(&self, path: &Path) -> Creation {
        if path.iter().any(|name| name == "pruned") {
            Creation::Allowed
        } else if is_reserved(path) {
            Creation::Refused
        } else if path.ends_with(".git") || path.ends_with(".agent") {
            Creation::FolderOnly
        } else {
            Creation::Allowed
        }
    }
}

/// A web server on the host's loopback interface.
pub struct Server {
    pub address: SocketAddr,
    connections: Arc<AtomicUsize>,
}

impl Server {
    /// Answers with the head of the request. `/to/ADDRESS` redirects there.
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = Self { address: listener.local_addr().unwrap(), connections: Arc::default() };
        let connections = server.connections.clone();
        thread::spawn(move || {
            for mut client in listener.incoming().flatten() {
                connections.fetch_add(1, SeqCst);
                let lines = BufReader::new(&client).lines().map_while(Result::ok);
                let head = lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
                let target = head.split(' ').nth(1).and_then(|path| path.strip_prefix("/to/"));
                let status = target.map_or("200 OK".into(), |target| {
                    format!("302 Found\r\nLocation: http://{target}/")
                });
                let fields = format!("Connection: close\r\nContent-Length: {}", head.len());
                let _ = write!(client, "HTTP/1.1 {status}\r\n{fields}\r\n\r\n{head}");
            }
        });
        server
    }

    pub fn connections(&self) -> usize {
        self.connections.load(SeqCst)
    }
}
