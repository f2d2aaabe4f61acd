//! The supervisor does nothing for a command that the command may not do.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};

use rustix::fs::{CWD, FlockOperation, Mode, XattrFlags, fcntl_lock, mkfifoat, setxattr};
use tower_tool_sandbox::{Backend, Hosts, Network, Profile};

use crate::harness::{Case, block_on, each, python, shell, this_test};

#[test]
fn attributes_change_only_where_the_command_may_write() {
    let code = r#"
import fcntl
changes = [
    lambda file: os.chmod(file, 0o700),
    lambda file: os.chown(file, -1, os.getgid()),
    lambda file: os.truncate(file, 1),
    lambda file: os.utime(file, (1, 2)),
]
for change in changes:
    for name in "policy.toml", ".env", "../outside/note":
        fails(change, name)
        fails(change, f"/proc/self/fd/{os.open(name, os.O_PATH)}")
    fails(change, os.open("policy.toml", os.O_RDONLY))
    change("own")
fails(os.setxattr, "policy.toml", "user.a", b"b")
fails(os.open, "policy.toml", os.O_RDONLY | os.O_TRUNC)
FS_IOC_SETFLAGS = 0x40086602
fails(fcntl.ioctl, os.open("policy.toml", os.O_RDONLY), FS_IOC_SETFLAGS, bytes(8))
os.symlink("policy.toml", "link")
os.utime("link", (3, 4), follow_symlinks=False)
"#;
    each(|case| {
        let project = case.project();
        let state = |name: &str| {
            let status = project.root.join(name).symlink_metadata().unwrap();
            (status.mode() & 0o777, status.size(), status.mtime())
        };
        let protected = ["policy.toml", ".env", "../outside/note"];
        let before = protected.map(|name| (project.write(name, "text"), state(name)).1);
        project.write("own", "text");
        python(case, &project.profile(), code).ok();
        assert_eq!(protected.map(state), before);
        assert_eq!((state("own"), state("link").2), ((0o700, 1, 2), 4));
    });
}

#[test]
fn a_link_that_keeps_changing_never_leads_to_a_hidden_file() {
    let code = r#"
def point(target):
    os.symlink(target, "next")
    os.rename("next", "link")
point("plain")
if os.fork() == 0:
    while True: point(".env"), point("plain")
seen = []
while len(seen) < 500 or len(set(seen)) < 2:
    try: seen.append(open("link").read())
    except OSError: seen.append("refused")
print(*sorted(set(seen)))
"#;
    each(|case| {
        let project = case.project();
        project.write(".env", "SECRET");
        project.write("plain", "plain");
        assert_eq!(python(case, &project.profile(), code).ok(), "plain refused");
    });
}

#[test]
fn reading_a_file_leaves_the_hosts_lock_on_it() {
    each(|case| {
        let project = case.project();
        let database = File::options().write(true).open(project.write("store.db", "")).unwrap();
        fcntl_lock(&database, FlockOperation::NonBlockingLockExclusive).unwrap();
        let code = r#"
import fcntl
open("store.db").close()
fails(fcntl.lockf, open("store.db", "w"), fcntl.LOCK_EX | fcntl.LOCK_NB)
"#;
        python(case, &project.profile(), code).ok();
    });
}

#[test]
fn calls_that_would_pass_the_supervisor_by_do_not_exist() {
    let code = r#"
import ctypes, errno
libc = ctypes.CDLL(None, use_errno=True)
for name, number in dict(io_uring_setup=425, clone3=435, openat2=437, setxattrat=463).items():
    assert (libc.syscall(number, 0, 0, 0, 0), ctypes.get_errno()) == (-1, errno.ENOSYS), name
"#;
    each(|case| _ = python(case, &case.profile(), code).ok());
}

#[test]
fn a_file_that_is_given_as_input_can_only_be_read() {
    let line = r#"echo changed > /dev/stdin; chmod 700 /dev/stdin; touch -c /dev/stdin
        python3 -c 'import os; os.truncate("/dev/stdin", 0)'; test "$(cat /dev/stdin)" = text"#;
    each(|case| {
        let project = case.project();
        let note = project.write("../outside/note", "text");
        let state = || note.metadata().map(|it| (it.mode(), it.modified().unwrap())).unwrap();
        let before = state();
        for profile in [project.profile(), case.profile()] {
            let mut command = shell(&profile, &format!("exec 2> /dev/null; {line}"));
            command.stdio[0] = Some(File::open(&note).unwrap().into());
            let status = block_on(block_on(profile.spawn(command)).unwrap().wait()).unwrap();
            assert_eq!((project.read("../outside/note"), state()), ("text".into(), before));
            assert!(status.success());
        }
    });
}

#[test]
fn a_folder_is_no_stream() {
    each(|case| {
        let project = case.project();
        project.write(".env", "SECRET");
        let mut command = shell(&project.profile(), "cp /dev/stdin/.env copy");
        command.stdio[0] = Some(File::open(&project.root).unwrap().into());
        let error = block_on(project.profile().spawn(command)).unwrap_err();
        assert!(error.to_string().contains("folder") && !project.has("copy"), "{error}");
    });
}

#[test]
fn a_named_pipe_outside_the_writable_folders_takes_nothing() {
    each(|case| {
        let project = case.project();
        let path = project.outside.join("pipe");
        mkfifoat(CWD, &path, Mode::RWXU).unwrap();
        let _reader = File::options().read(true).write(true).open(&path).unwrap();
        for profile in [project.profile(), case.profile()] {
            case.run(&profile, &format!("echo a > {}", path.display())).failed();
        }
    });
}

#[test]
fn a_device_can_be_written_but_not_changed() {
    // Root owns the host's devices. This `chown` would leave the owner as it is.
    let code = r#"
open("/dev/full", "w").close()
subprocess.run(["touch", "/dev/full"], check=True)
fails(os.chown, "/dev/full", -1, -1)
print(*[line.split()[1] for line in open("/proc/self/status") if line.startswith("CapPrm")])
"#;
    each(|case| assert_eq!(python(case, &case.profile(), code).ok(), "0".repeat(16)));
}

#[test]
fn a_hook_that_the_user_saves_meanwhile_keeps_its_mode() {
    each(|case| {
        let project = case.project();
        let (input, mut go) = io::pipe().unwrap();
        let mut command = shell(&project.profile(), "read go; chmod 0 .git/hooks/check 2>&-");
        command.stdio[0] = Some(input.into());
        let mut child = block_on(project.profile().spawn(command)).unwrap();
        let hook = project.write(".git/hooks/check", "");
        fs::set_permissions(&hook, fs::Permissions::from_mode(0o755)).unwrap();
        writeln!(go).unwrap();
        block_on(child.wait()).unwrap();
        assert_eq!(hook.metadata().unwrap().mode() & 0o777, 0o755);
    });
}

#[test]
fn the_extended_attributes_of_a_hidden_file_are_hidden() {
    let code = r#"
assert (os.listxattr("own"), os.getxattr("own", "user.origin")) == (["user.origin"], b"SECRET")
os.setxattr("own", "user.long", b"a" * 1000)
assert os.getxattr("own", "user.long", follow_symlinks=False) == b"a" * 1000
fails(os.getxattr, ".env", "user.origin")
try: assert "user.origin" not in os.listxattr(".env")
except OSError: pass
"#;
    each(|case| {
        let project = case.project();
        for name in [".env", "own"] {
            let file = project.write(name, "");
            setxattr(&file, "user.origin", b"SECRET", XattrFlags::empty()).unwrap();
        }
        python(case, &project.profile(), code).ok();
    });
}

#[test]
fn no_thread_or_descriptor_is_left() {
    if let Ok(name) = std::env::var("ALONE_WITH") {
        let backend = if name == "Landlock" { Backend::Landlock } else { Backend::Bubblewrap };
        let case = Case { backend };
        let project = case.project();
        let profile = Profile { network: Network::Hosts(Hosts::default()), ..project.profile() };
        let count =
            || ["task", "fd"].map(|it| fs::read_dir(format!("/proc/self/{it}")).unwrap().count());
        // With the feature `signal`, tokio's first runtime opens a pair of sockets that the process keeps.
        drop(tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap());
        let before = count();
        // Nothing can ever be the other end of this pipe.
        let line = "mkfifo pipe; cat pipe & sleep 0.3; chmod 0 pipe";
        case.run(&profile, line).ok();
        let is_clean = |_| {
            std::thread::sleep(std::time::Duration::from_millis(20));
            count() == before
        };
        return assert!((0..500).any(is_clean), "{:?} after {before:?}", count());
    }
    each(|case| {
        let mut alone = this_test();
        let output = alone.env("ALONE_WITH", case.backend.to_string()).output().unwrap();
        assert!(output.status.success(), "{output:?}");
    });
}
