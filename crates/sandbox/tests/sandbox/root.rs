//! Root in a project that another user owns, as in a container with a mounted checkout.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::thread;

use rustix::thread::{CapabilitySet, capabilities, set_capabilities};

use crate::harness::{Project, each, is_root, python};

/// Gives the project and the folder beside it away. Only root can.
fn give_away(project: &Project) -> bool {
    let mut chown = Command::new("chown");
    chown.args(["-R", "1234:1234"]).args([&project.root, &project.outside]);
    is_root() && chown.status().unwrap().success()
}

#[test]
fn root_changes_the_project() {
    let line = r#"set -e
        test -w . -a -w src/old; echo more >> src/old; sed -i s/old/new/ src/other
        echo a > src/new; mkdir src/folder; mkfifo pipe; ln -s src soft; ln src/old hard
        chmod +x src/old; touch -d 2001-01-01 src/old; truncate -s 3 src/old
        mv src lib; rm lib/gone; cat hard lib/other
        git -c safe.directory='*' add lib
        git -c safe.directory='*' -c user.name=A -c user.email=a@example.com commit -qm first"#;
    let sockets = r#"
server = socket.socket(socket.AF_UNIX); server.bind("socket"); server.listen()
socket.socket(socket.AF_UNIX).connect("socket")
"#;
    each(|case| {
        let project = case.project();
        for name in ["src/old", "src/other", "src/gone"] {
            project.write(name, "old");
        }
        Command::new("git").args(["init", "-q"]).arg(&project.root).status().unwrap();
        if give_away(&project) {
            assert_eq!(case.run(&project.profile(), line).ok(), "oldnew");
            python(case, &project.profile(), sockets).ok();
        }
    });
}

#[test]
fn root_gains_nothing_else() {
    each(|case| {
        let project = case.project();
        project.write("policy.toml", "deny");
        project.write(".env", "SECRET");
        project.write("../outside/note", "note");
        project.write("../outside/home/open", "SECRET");
        let private = project.write("../outside/private", "SECRET");
        fs::set_permissions(private, Permissions::from_mode(0o600)).unwrap();
        fs::set_permissions(project.outside.join("home"), Permissions::from_mode(0o700)).unwrap();
        if !give_away(&project) {
            return;
        }
        for line in [
            "echo allow > policy.toml",
            "rm -f policy.toml",
            "chmod 666 policy.toml",
            "test -w policy.toml",
            "mkdir app && touch app/policy.toml",
            "cat .env",
            "cat <> .env",
            "echo > ../outside/note",
            "test -w ../outside/note",
            "touch ../outside/new",
            "chmod 644 ../outside/private",
            "cat ../outside/private",
            "cat <> ../outside/private",
            "ln ../outside/private twin",
            "cat ../outside/home/open",
            "grep 'CapPrm.*[1-9a-f]' /proc/self/status",
        ] {
            let output = case.run(&project.profile(), line);
            assert!(!output.status.success() && output.stdout.is_empty(), "{line}: {output:?}");
        }
        assert_eq!(project.read("policy.toml") + &project.read("../outside/note"), "denynote");
    });
}

#[test]
fn a_folder_that_root_cannot_search_but_could_open_is_hidden() {
    each(|case| {
        let project = case.project();
        project.write("closed/.env", "SECRET");
        fs::set_permissions(project.root.join("closed"), Permissions::from_mode(0o700)).unwrap();
        if !give_away(&project) {
            return;
        }
        // As in a container with only some capabilities. Each thread has its own.
        let run = || {
            let mut sets = capabilities(None).unwrap();
            sets.permitted -= CapabilitySet::DAC_OVERRIDE | CapabilitySet::DAC_READ_SEARCH;
            sets.effective = sets.permitted;
            set_capabilities(None, sets).unwrap();
            case.run(&project.profile(), "chmod 755 closed; cat closed/.env")
        };
        thread::scope(|scope| scope.spawn(run).join()).unwrap().failed();
    });
}
