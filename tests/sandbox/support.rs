//! A user with a project under the starter, on each backend.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};
use std::{env, fs, thread};

use serde_json::Value;
use tempfile::TempDir;

const STARTER: &str = include_str!("../../src/bin/tower-tool/init/starter.toml");
const NOBODY: &str = "65534";
pub const USERS_POLICY: &str = "../.config/tower-tool/tower-tool.toml";
pub const JOURNAL: &str = "../.local/state/tower-tool/journal.jsonl";

/// Shows the other user the toolchain and the program, which may lie in a folder that is closed to it.
const AS_NOBODY: &str = r#"top=$1; mount --bind "$2" "$top/rust" && mount --bind "$3" "$top/bin/tower-tool" &&
    shift 3 && exec setpriv --reuid 65534 --regid 65534 --clear-groups "$@""#;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Backend {
    Bubblewrap,
    Landlock,
}

/// Its paths count from the project, which lies in the home folder.
pub struct Case {
    top: TempDir,
    pub backend: Backend,
    is_nobody: bool,
}

/// Whether the test can go on. With `TOWER_TOOL_NO_SKIP` it fails instead of being skipped.
pub fn has(what: &str, trial: &mut Command) -> bool {
    let trial = trial.output();
    let works = trial.as_ref().is_ok_and(|output| output.status.success());
    assert!(works || env::var_os("TOWER_TOOL_NO_SKIP").is_none(), "no {what}: {trial:?}");
    if !works {
        // Past the harness, which would swallow `eprintln!`.
        let _ = writeln!(std::io::stderr(), "skipped a test of the sandbox: no {what}");
    }
    works
}

/// Runs `test` on both backends, as this user, and as another if this one is root.
pub fn each(test: impl Fn(&Case)) {
    static KINDS: LazyLock<Vec<(Backend, bool)>> = LazyLock::new(|| {
        let is_root = fs::metadata("/proc/self").unwrap().uid() == 0;
        let has_other =
            is_root && has("other user", Command::new("unshare").args(["-m", "setpriv", "-V"]));
        let users = [false].into_iter().chain(has_other.then_some(true));
        let kinds = users.flat_map(|user| [(Backend::Bubblewrap, user), (Backend::Landlock, user)]);
        kinds.filter(|&(backend, user)| Case::new(backend, user).has_its_backend()).collect()
    });
    for &(backend, is_nobody) in &*KINDS {
        println!("on {backend:?}, as {}", if is_nobody { "another user" } else { "this user" });
        test(&Case::new(backend, is_nobody));
    }
}

/// Runs `test` once, where the backend and the user are of no account.
pub fn once(test: impl Fn(&Case)) {
    let is_first = std::cell::Cell::new(true);
    each(|case| {
        if is_first.take() {
            test(case);
        }
    });
}

fn toolchain() -> &'static Path {
    static FOLDER: LazyLock<String> = LazyLock::new(|| {
        let output = Command::new("rustc").args(["--print", "sysroot"]).output().unwrap();
        String::from_utf8(output.stdout).unwrap()
    });
    FOLDER.trim().as_ref()
}

impl Case {
    fn new(backend: Backend, is_nobody: bool) -> Self {
        // Not under `/tmp`, which the sandbox hides anyway.
        let case = Self { top: tempfile::tempdir_in("/var/tmp").unwrap(), backend, is_nobody };
        fs::set_permissions(case.top.path(), PermissionsExt::from_mode(0o755)).unwrap();
        fs::create_dir_all(case.top.path().join("home/shop")).unwrap();
        case.write("../.gitconfig", "[user]\nname = Ann\nemail = ann@example.org\n");
        case.write("../../rust/.keep", "");
        case.write("../../bin/tower-tool", "");
        if backend == Backend::Landlock {
            let barred =
                "#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2; exit 1\n";
            case.write("../../bin/bwrap", barred);
            fs::set_permissions(case.path("../../bin/bwrap"), PermissionsExt::from_mode(0o755))
                .unwrap();
        }
        case
    }

    /// Asks the system and not the product, so that a fault of ours skips nothing.
    fn has_its_backend(&self) -> bool {
        let trial = match self.backend {
            Backend::Bubblewrap => "bwrap --unshare-all --ro-bind / / --proc /proc true",
            Backend::Landlock => "printf '5.19\n%s\n' $(uname -r) | sort -VC",
        };
        has(&format!("{:?}", self.backend), self.program("sh").args(["-c", trial]))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.top.path().join("home/shop").join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    /// Makes the project a git checkout under the trusted starter, with these keys in `[sandbox]`.
    pub fn set_up(&self, keys: &str) {
        self.write("tower-tool.toml", &format!("{STARTER}\n[sandbox]\n{keys}\n"));
        succeeded(self.program("git").args(["init", "--quiet"]));
        succeeded(&mut self.tower_tool(&["trust"]));
    }

    /// A program that the user starts in the project, with no sandbox.
    pub fn program(&self, program: impl AsRef<Path>) -> Command {
        let (top, home) = (self.top.path(), self.top.path().join("home"));
        let (mut command, mut rust) = (Command::new(program.as_ref()), toolchain().to_owned());
        if self.is_nobody {
            succeeded(
                Command::new("chown").args(["-hR", &format!("{NOBODY}:{NOBODY}")]).arg(&home),
            );
            (command, rust) = (Command::new("unshare"), top.join("rust"));
            command.args(["-m", "sh", "-c", AS_NOBODY, "sh"]).args([top, toolchain()]);
            command.arg(env!("CARGO_BIN_EXE_tower-tool")).arg(program.as_ref());
        }
        let node = env::var_os("PATH")
            .and_then(|all| env::split_paths(&all).find(|one| one.join("npm").exists()));
        let search = [top.join("bin"), rust.join("bin"), "/usr/bin".into(), "/bin".into()];
        command.env_clear().env("PATH", env::join_paths(search.into_iter().chain(node)).unwrap());
        command.env("HOME", home).env("USER", "ann").current_dir(self.path("."));
        command
    }

    pub fn tower_tool(&self, args: &[&str]) -> Command {
        let mut command = match self.is_nobody {
            true => self.program(self.top.path().join("bin/tower-tool")),
            false => self.program(env!("CARGO_BIN_EXE_tower-tool")),
        };
        command.args(args);
        command
    }

    /// A line of bash under `tower-tool run`.
    pub fn run(&self, line: &str) -> Command {
        self.tower_tool(&["run", "--", "bash", "-c", line])
    }

    /// Whether the line succeeds in the sandbox. That it began at all is checked.
    #[track_caller]
    pub fn can(&self, line: &str) -> bool {
        let output = self.run(&format!("echo began; {line}")).output().unwrap();
        assert!(output.stdout.starts_with(b"began\n"), "{}", printed(&output));
        println!("{line}: {}", printed(&output));
        output.status.success()
    }

    /// The journal's lines for refused connections.
    pub fn refusals(&self) -> Vec<Value> {
        let text = self.read(JOURNAL);
        let lines = text.lines().filter(|line| line.contains(r#""sandbox.refused""#));
        lines.map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

pub fn printed(output: &Output) -> String {
    String::from_utf8_lossy(&[&output.stdout[..], &output.stderr].concat()).into()
}

#[track_caller]
pub fn succeeded(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", printed(&output));
    printed(&output)
}

/// A web server on the loopback interface, which counts its connections.
pub struct Site {
    pub port: u16,
    visits: Arc<AtomicUsize>,
}

impl Site {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let site = Self { port: listener.local_addr().unwrap().port(), visits: Arc::default() };
        let visits = site.visits.clone();
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                visits.fetch_add(1, Ordering::SeqCst);
                BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
                let _ = stream.write_all(
                    b"HTTP/1.1 200 OK\r\nContent-Length: 5\r\nConnection: close\r\n\r\nhello",
                );
            }
        });
        site
    }

    pub fn visits(&self) -> usize {
        self.visits.load(Ordering::SeqCst)
    }

    /// A line that fetches its page through the sandbox's proxy.
    pub fn fetch(&self) -> String {
        format!("curl -sSf --noproxy '' http://127.0.0.1:{}/", self.port)
    }
}
