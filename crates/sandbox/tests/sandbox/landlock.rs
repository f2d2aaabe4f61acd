//! What namespaces give for nothing, and the supervisor has to do by itself.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Command;

use tower_tool_sandbox::{Backend, Profile};

use crate::harness::{Case, Server, on, python, shell};

fn landlock(test: impl Fn(&Case)) {
    on(&[Backend::Landlock], test);
}

#[test]
fn a_hidden_program_does_not_run_and_a_new_one_does() {
    landlock(|case| {
        let project = case.project();
        let secret = project.write(".env", "SECRET");
        fs::set_permissions(secret, Permissions::from_mode(0o755)).unwrap();
        let line =
            "mkdir -p out tools; for to in . out tools ../outside; do cp /bin/true $to; done";
        let both = vec![project.root.clone(), project.outside.clone()];
        let line = format!("{line}; ./true && out/true");
        case.run(&Profile { writable: both, ..project.profile() }, &line).ok();

        let hidden = vec![project.root.join("tools"), project.outside.clone()];
        let profile = Profile { hidden, ..project.profile() };
        case.run(&profile, "tools/true").failed();
        case.run(&profile, "../outside/true").failed();
        case.run(&profile, "./true && cp true out/new && out/new").ok();

        project.write(".git/hooks/deploy.key", "SECRET");
        case.run(&project.profile(), "mkdir target && cp true target && target/true").ok();
    });
}

#[test]
fn only_the_commands_own_processes_are_in_reach() {
    let code = r#"
import fcntl, resource
own = subprocess.Popen(["sleep", "60"], start_new_session=True)
for act in [
    lambda id: open(f"/proc/{id}/environ").read(),
    lambda id: open(f"/proc/{id}/cmdline").read(),
    lambda id: open(f"/proc/{id}/mem"),
    lambda id: os.listdir(f"/proc/{id}/cwd"),
    lambda id: os.kill(id, 0),
    lambda id: os.killpg(id, 0),
    lambda id: resource.prlimit(id, resource.RLIMIT_CORE),
    lambda id: os.sched_setaffinity(id, os.sched_getaffinity(0)),
    lambda id: fcntl.fcntl(os.pipe()[0], fcntl.F_SETOWN, id),
]:
    act(own.pid)
    for id in OTHER, HOST, os.getppid():
        fails(act, id)
own.terminate()
print(own.wait())
"#;
    landlock(|case| {
        use std::os::unix::process::CommandExt;
        let mut other = Command::new("sleep").arg("60").process_group(0).spawn().unwrap();
        let code = format!("OTHER, HOST = {}, {}\n{code}", other.id(), std::process::id());
        let output = python(case, &case.project().profile(), &code);
        other.kill().and_then(|()| other.wait()).unwrap();
        assert_eq!(output.ok(), "-15");
    });
}

#[test]
fn a_port_of_the_host_cannot_be_claimed() {
    let code = r#"
fails(socket.socket().bind, ("127.0.0.2", PORT))
own = socket.create_server(("0.0.0.0", 0))
fails(socket.socket().connect, ("127.0.0.2", own.getsockname()[1]))
fails(socket.socket().connect, ("0.0.0.0", PORT))
fails(socket.socket().sendto, b"a", socket.MSG_FASTOPEN, ("127.0.0.1", PORT))
fails(socket.socket, socket.AF_INET, socket.SOCK_DGRAM)
fails(socket.socket().setsockopt, socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"")
"#;
    landlock(|case| {
        let server = Server::start();
        python(case, &case.profile(), &format!("PORT = {}\n{code}", server.address.port())).ok();
        assert_eq!(server.connections(), 0);
    });
}

#[test]
fn another_terminal_is_closed() {
    use rustix::pty::{OpenptFlags, openpt, ptsname, unlockpt};
    landlock(|case| {
        let master =
            openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC).unwrap();
        let name = unlockpt(&master).and_then(|()| ptsname(&master, [])).unwrap();
        case.run(&case.profile(), &format!("echo a > {}", name.to_str().unwrap())).failed();
    });
}

#[test]
fn the_temporary_folder_goes_with_the_command() {
    let line = r#"cd "$TMPDIR"; mkdir a; touch a/b; chmod 0 a; mkfifo pipe; cat pipe & pwd"#;
    landlock(|case| {
        let output = case.run(&case.profile(), line);
        assert!(!Path::new(output.ok()).parent().unwrap().exists());
    });
}

#[test]
fn the_folder_of_a_killed_host_goes_with_the_next_command() {
    landlock(|case| {
        let [abandoned, half_removed, used] = [(); 3].map(|()| {
            let folder = tempfile::Builder::new().prefix("tt-sandbox-").tempdir().unwrap();
            let lock = File::open(&folder).unwrap();
            lock.lock_shared().and_then(|()| fs::create_dir(folder.path().join("shm"))).unwrap();
            (folder, lock)
        });
        fs::remove_dir(half_removed.0.path().join("shm")).unwrap();
        half_removed.1.set_modified(std::time::UNIX_EPOCH).unwrap();
        let left = [abandoned, half_removed];
        left.iter().for_each(|(_, lock)| lock.unlock().unwrap());
        // Another test's command may be the one that is removing it.
        let is_gone = |_| {
            case.run(&case.profile(), "true").ok().is_empty()
                && !left.iter().any(|it| it.0.path().exists())
        };
        assert!((0..100).any(is_gone) && used.0.path().exists());
    });
}

/// Makes these calls fail on this thread, and in all that it starts.
fn forbid(calls: &[libc::c_long]) {
    let step = |code: u32, k: u32, jf| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let mut filter = vec![step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0)];
    for &call in calls {
        filter.push(step(libc::BPF_JMP | libc::BPF_JEQ, call as u32, 1));
        filter.push(step(libc::BPF_RET, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32, 0));
    }
    filter.push(step(libc::BPF_RET, libc::SECCOMP_RET_ALLOW, 0));
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    rustix::thread::set_no_new_privs(true).unwrap();
    let mode = libc::SECCOMP_SET_MODE_FILTER;
    // SAFETY: the kernel only reads the program.
    assert_eq!(unsafe { libc::syscall(libc::SYS_seccomp, mode, 0, &program) }, 0);
}

#[test]
fn it_takes_over_in_a_container_and_refuses_in_a_stricter_one() {
    let code = r#"
fails(open, ".env")
server = socket.create_server(("127.0.0.1", 0))
socket.create_connection(server.getsockname())
"#;
    let in_container = |case: &Case| {
        let project = case.project();
        project.write(".env", "SECRET");
        let profile = Profile { backend: None, ..project.profile() };
        // Docker's default profile forbids these.
        forbid(&[libc::SYS_mount, libc::SYS_unshare, libc::SYS_pidfd_getfd, libc::SYS_kcmp]);
        python(case, &profile, code).ok();

        for (call, cause) in [
            (libc::SYS_landlock_create_ruleset, "Landlock is missing"),
            (libc::SYS_process_vm_readv, "Allow `process_vm_readv`"),
        ] {
            forbid(&[call]);
            let error = case.try_run(&profile, shell(&profile, "touch ran")).unwrap_err();
            assert!(error.to_string().contains(cause) && !project.has("ran"), "{error}");
        }
    };
    landlock(|case| std::thread::scope(|scope| _ = scope.spawn(|| in_container(case))));
}
