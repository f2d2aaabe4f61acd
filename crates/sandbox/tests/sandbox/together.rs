//! Two commands in one project make no name that neither may make alone.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Barrier, Once};
use std::thread;
use std::time::Duration;

use tower_tool_sandbox::{Creation, Patterns, Profile, Restriction};

use crate::harness::{Usual, block_on, each, python, shell};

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
