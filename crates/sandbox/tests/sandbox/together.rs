//! Two commands in one project make no name that neither may make alone.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Barrier, Once};
use std::time::Duration;
use std::{env, fs, process, thread};

use tower_tool_sandbox::{Creation, Patterns, Profile, Restriction};

use crate::harness::{PATH, Usual, block_on, each, is_root, python, shell};

/// Holds the supervisor up, once it has judged a `policy.toml` and before it makes that.
#[derive(Debug)]
struct Slow {
    usual: Usual,
    has_judged: Arc<Barrier>,
    once: Once,
}

impl Patterns for Slow {
    fn roots(&self) -> Vec<PathBuf> {
        self.usual.roots()
    }

    fn restriction(&self, _path: &Path, _is_folder: bool) -> Option<Restriction> {
        None
    }

    fn creation(&self, path: &Path) -> Creation {
        if path.ends_with("policy.toml") {
            self.once.call_once(|| {
                self.has_judged.wait();
                // The other command gets this long to move the folder, which only a fault lets it do.
                thread::sleep(Duration::from_millis(150));
            });
        }
        self.usual.creation(path)
    }
}

#[test]
fn a_folder_is_not_moved_out_of_a_free_one_while_it_is_filled() {
    each(|case| {
        for fill in ["echo a >", "ln -s a", "ln pruned/draft", "mv pruned/draft", "mkdir"] {
            let project = case.project();
            project.write("pruned/app/main.py", "");
            project.write("pruned/draft", "");
            let has_judged = Arc::new(Barrier::new(2));
            let usual = Usual(project.root.clone());
            let patterns =
                Arc::new(Slow { usual, has_judged: has_judged.clone(), once: Once::new() });
            // The other command's writable folder lies within this one's.
            let writable = vec![project.root.parent().unwrap().to_owned()];
            let outer = Profile { writable, patterns: Some(patterns), ..project.profile() };

            let (input, mut go) = io::pipe().unwrap();
            let mut mover = shell(&project.profile(), "read go; mv pruned/app app 2>&-");
            mover.stdio[0] = Some(input.into());
            let mut mover = block_on(project.profile().spawn(mover)).unwrap();
            thread::scope(|scope| {
                let line = format!("cd project && {fill} pruned/app/policy.toml");
                scope.spawn(move || _ = case.run(&outer, &line).ok());
                has_judged.wait();
                writeln!(go).unwrap();
            });
            assert!(!block_on(mover.wait()).unwrap().success(), "{fill}");
            assert!(project.has("pruned/app/policy.toml") && !project.has("app"), "{fill}");
        }
    });
}

#[test]
fn a_socket_does_not_follow_a_link_that_is_swapped_in() {
    let swap = r#"
import ctypes, time
AT_FDCWD, RENAME_EXCHANGE = -100, 2
exchange = ctypes.CDLL(None).renameat2
while not os.path.exists("binding"): time.sleep(0.01)
open("swapping", "w").close()
while not os.path.exists("done"):
    assert exchange(AT_FDCWD, b"plain", AT_FDCWD, b"link", RENAME_EXCHANGE) == 0
"#;
    let bind = r#"
import time
plain = os.open("plain", os.O_PATH)
open("binding", "w").close()
while not os.path.exists("swapping"): time.sleep(0.01)
bound = 0
while bound < 300 and not os.path.lexists(".agent/settings.json"):
    try:
        with socket.socket(socket.AF_UNIX) as server: server.bind("plain/settings.json")
        bound += 1
    except OSError: pass
    else: os.unlink("settings.json", dir_fd=plain)
open("done", "w").close()
"#;
    each(|case| {
        let project = case.project();
        project.write(".agent/notes", "");
        project.write("plain/notes", "");
        std::os::unix::fs::symlink(".agent", project.root.join("link")).unwrap();
        thread::scope(|scope| {
            for code in [swap, bind] {
                let profile = project.profile();
                scope.spawn(move || _ = python(case, &profile, code).ok());
            }
        });
        assert!(!project.has(".agent/settings.json"));
    });
}

/// Runs the current test again with a `/dev/shm` and a `/tmp` of its own, after the shell's `setup`.
/// Returns whether this is that run. Only root can mount them.
fn in_own_folders(setup: &str) -> bool {
    const MARK: &str = "TOWER_TOOL_OWN_FOLDERS";
    if env::var_os(MARK).is_some() {
        return true;
    } else if is_root() {
        let mounts = "mount -t tmpfs none /dev/shm; mount -t tmpfs none /tmp";
        let line = format!(r#"{mounts}; {setup}; exec /proc/self/fd/0 "$0" --exact --nocapture"#);
        let mut again = process::Command::new("unshare");
        again.args(["--mount", "sh", "-ec", &line, thread::current().name().unwrap()]);
        // The test program may lie in `/tmp`.
        again.stdin(fs::File::open("/proc/self/exe").unwrap()).current_dir("/");
        let output = again.env(MARK, "").env("PATH", PATH).env_remove("TMPDIR").output().unwrap();
        let has_run = String::from_utf8_lossy(&output.stdout).contains("1 passed");
        assert!(output.status.success() && has_run, "{output:?}");
    }
    false
}

/// Checks that a command which may write in `folder` cannot reach the lock file there.
fn lock_is_out_of_reach(folder: &str, suffix: &str) {
    each(|case| {
        let project = case.project();
        case.run(&project.profile(), "mkdir made").ok();
        let user = rustix::process::geteuid().as_raw();
        let lock = format!("{folder}/tower-tool-sandbox-{user}{suffix}.lock");
        fs::read(&lock).unwrap();
        let profile = Profile { writable: vec![folder.into()], ..case.profile() };
        case.run(&profile, &format!("touch {folder}/plain; rm {folder}/plain")).ok();
        for action in ["cat", "echo >", "rm -f", "mv -t ."] {
            case.run(&profile, &format!("mkdir -p {user}; cd {user}; {action} {lock}")).failed();
        }
    });
}

#[test]
fn another_users_file_does_not_stand_in_for_the_lock() {
    let plant = "install -o 1234 -m 666 /dev/null /dev/shm/tower-tool-sandbox-$user.lock";
    if in_own_folders(&format!("for user in 0 65534; do {plant}; done")) {
        lock_is_out_of_reach("/dev/shm", "-1");
    }
}

#[test]
fn the_lock_needs_no_shared_memory() {
    if in_own_folders("mount -o remount,ro /dev/shm") {
        lock_is_out_of_reach("/tmp", "");
    }
}
