use std::fs::{self, File, Permissions};
use std::io::{self, BufRead, BufReader, PipeReader, Read};
use std::os::fd::AsRawFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

use tower_tool_sandbox::{Backend, Child, Command, Env, Limits, Profile, Relay};

use crate::harness::{PATH, block_on, each, is_root, on, shell, this_test};

/// Starts a line, and waits until it prints `ready`.
fn start(profile: &Profile, line: &str) -> (Child, BufReader<PipeReader>) {
    let (output, writer) = io::pipe().unwrap();
    let mut command = shell(profile, line);
    command.stdio[1] = Some(writer.into());
    let child = block_on(profile.spawn(command)).unwrap();
    (child, ready(output))
}

fn ready<R: Read>(output: R) -> BufReader<R> {
    let mut output = BufReader::new(output);
    assert!((&mut output).lines().any(|line| line.unwrap().ends_with("ready")));
    output
}

/// Returns only when every process that could write has ended.
fn rest(output: impl Read) -> String {
    io::read_to_string(output).unwrap()
}

const LINGER: &str = "(setsid sleep 60; echo survived) & echo ready";

#[test]
fn the_exit_status_is_the_commands() {
    each(|case| {
        let profile = case.profile();
        let output = case.run(&profile, "echo out; echo err >&2; exit 7");
        assert_eq!(
            (output.status.code(), &*output.stdout, &*output.stderr),
            (Some(7), "out\n", "err\n")
        );
        let status = case.run(&profile, "kill -TERM $$").status;
        assert!(status.signal() == Some(15) || status.code() == Some(143), "{status}");
        let missing = case.try_run(&profile, Command::new(["no-such-program"])).unwrap();
        assert_eq!(missing.status.code(), Some(127));
    });
}

#[test]
fn a_signal_reaches_the_commands_handler() {
    each(|case| {
        let line = "trap 'echo caught; exit 3' TERM; echo ready; while :; do sleep 1; done";
        let (mut child, output) = start(&case.profile(), line);
        child.signal(libc::SIGTERM);
        assert_eq!((block_on(child.wait()).unwrap().code(), &*rest(output)), (Some(3), "caught\n"));
    });
}

#[test]
fn nothing_outlives_the_command_or_its_handle() {
    each(|case| {
        let (_child, output) = start(&case.profile(), LINGER);
        assert_eq!(rest(output), "");
        let (child, output) = start(&case.profile(), &format!("{LINGER}; wait"));
        drop(child);
        assert_eq!(rest(output), "");
    });
}

#[test]
fn nothing_outlives_the_host() {
    if let Ok(name) = std::env::var("HOST_WITH") {
        let backend =
            Some(if name == "Landlock" { Backend::Landlock } else { Backend::Bubblewrap });
        let profile = Profile { backend, ..Profile::default() };
        let mut child =
            block_on(profile.spawn(shell(&profile, &format!("{LINGER}; wait")))).unwrap();
        return drop(block_on(child.wait()));
    }
    each(|case| {
        let mut host = this_test();
        host.env("HOST_WITH", case.backend.to_string()).stdout(Stdio::piped());
        let mut host = host.spawn().unwrap();
        let output = ready(host.stdout.take().unwrap());
        host.kill().and_then(|()| host.wait()).unwrap();
        assert_eq!(rest(output), "");
    });
}

#[test]
fn a_command_gets_only_its_variables_and_streams() {
    each(|case| {
        let run = |env, line: &str| {
            let mut command = Command::new(["sh", "-c", line]);
            let offered = [("PATH", PATH), ("TOKEN", "SECRET"), ("ODD", "a 'b'\n$c")];
            command.env = Some(offered.map(|(name, value)| (name.into(), value.into())).into());
            case.try_run(&Profile { env, ..case.profile() }, command).unwrap()
        };
        let output = run(Env::default(), r"env; cat /proc/[0-9]*/environ | tr -cd '\40-\176'");
        assert!(output.stdout.contains(PATH) && !output.stdout.contains("SECRET"));
        assert_eq!(run(Env::All, r#"echo "$TOKEN $ODD""#).ok(), "SECRET a 'b'\n$c");

        let left_open = rustix::io::dup(File::open("/dev/null").unwrap()).unwrap();
        let line = format!("python3 -c 'import os; os.fstat({})'", left_open.as_raw_fd());
        run(Env::default(), &line).failed();
    });
}

#[test]
fn a_command_cannot_make_a_user_namespace() {
    each(|case| case.run(&case.profile(), "unshare --user true").failed());
}

#[test]
fn a_terminal_works_but_takes_no_forged_input() {
    use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
    each(|case| {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let master = openpt(flags).unwrap();
        let terminal = unlockpt(&master).and_then(|()| ioctl_tiocgptpeer(&master, flags)).unwrap();
        rustix::io::write(&master, b"typed\n").unwrap();
        let forge = r#"python3 -c 'import fcntl, termios; fcntl.ioctl(0, termios.TIOCSTI, b"x")'"#;
        let line = format!(
            r#"test -t 0 && stty -echo && read a < /dev/tty && test "$a" = typed && ! {forge}"#
        );
        let mut command = shell(&case.profile(), &line);
        command.stdio = [(); 3].map(|()| Some(terminal.try_clone().unwrap()));
        let mut child = block_on(case.profile().spawn(command)).unwrap();
        assert!(block_on(child.wait()).unwrap().success());
    });
}

#[test]
fn a_command_can_use_a_terminal_of_its_own() {
    each(|case| {
        let line = r#"python3 -c 'import pty; pty.spawn(["sh", "-c", "echo own > /dev/tty"])'"#;
        let project = case.project();
        assert_eq!(case.run(&project.profile(), line).ok(), "own");
    });
}

#[test]
fn the_limit_on_processes_holds() {
    each(|case| {
        let limits = Limits { processes: Some(5), ..Limits::default() };
        let line = "for n in 2 3 4 5 6 7; do sleep 60 & echo $n; done";
        assert_eq!(case.run(&Profile { limits, ..case.profile() }, line).stdout, "2\n3\n4\n5\n");
    });
}

#[test]
fn the_limit_on_memory_holds_for_all_processes_together_or_refuses() {
    each(|case| {
        let limits = Limits { memory: Some(100 << 20), ..Limits::default() };
        let profile = Profile { limits, ..case.profile() };
        let hold = r#"import os; a = b"x" * (60 << 20)"#;
        match case.try_run(&profile, shell(&profile, &format!("python3 -c '{hold}'"))) {
            Ok(output) => _ = output.ok(),
            Err(error) => {
                assert!(error.to_string().contains("memory cannot be limited"), "{error}");
                return if is_root() {
                    crate::harness::skip(&error.to_string())
                };
            }
        }
        let both = r#"python3 -c "$HOLD"'; exit(os.system("python3 -c \"$HOLD\"") != 0)'"#;
        let both = format!("export HOLD='{hold}'; {both}");
        case.run(&case.profile(), &both).ok();
        case.run(&profile, &both).failed();
    });
}

#[test]
fn a_bubblewrap_that_fails_or_could_be_planted_runs_nothing() {
    on(&[Backend::Bubblewrap], |case| {
        let project = case.project();
        let script = "#!/bin/sh\necho 'bwrap: setting up uid map: Permission denied' >&2";
        for (name, cause) in
            [("bwrap", "could replace it"), ("../outside/bwrap", "user namespaces")]
        {
            // Written by another process, since a fork of this one could keep the file busy.
            let draft = project.write("draft", script);
            fs::set_permissions(&draft, Permissions::from_mode(0o755)).unwrap();
            let file = project.root.join(name);
            assert!(
                std::process::Command::new("cp").args([&draft, &file]).status().unwrap().success()
            );
            let mut profile = Profile { bubblewrap: file.canonicalize().ok(), ..project.profile() };
            let error = case.try_run(&profile, shell(&profile, "touch ran")).unwrap_err();
            assert!(error.to_string().contains(cause) && !project.has("ran"), "{error}");

            profile.backend = None;
            match block_on(profile.spawn(Command::new(["true"]))) {
                Ok(child) => assert_eq!(child.backend(), Backend::Landlock),
                Err(error) => assert!(error.to_string().contains("Landlock does not work")),
            }
        }
    });
}

fn stand_in(relay: &Relay) -> std::process::Command {
    let mut tool = std::process::Command::new(&relay.words()[0]);
    tool.args(&relay.words()[1..]).stdout(Stdio::piped()).stderr(Stdio::piped());
    tool
}

#[test]
fn a_relay_runs_the_command_with_the_tools_surroundings_each_time() {
    each(|case| {
        let project = case.project();
        project.write(".env", "SECRET");
        let command = Command::new(["sh", "-c", "cat - note .env; echo $LANG$TOKEN; exit 4"]);
        let relay = Relay::new(project.profile(), command).unwrap();
        for text in ["first", "second"] {
            let mut tool = stand_in(&relay);
            tool.current_dir(&project.root).env("LANG", "C").env("TOKEN", "SECRET");
            let output =
                tool.stdin(File::open(project.write("note", text)).unwrap()).output().unwrap();
            assert_eq!(String::from_utf8_lossy(&output.stdout), format!("{text}{text}C\n"));
            assert!(output.status.code() == Some(4) && !output.stderr.is_empty());
        }
        assert!(relay.take_failure().is_none());
    });
}

#[test]
fn killing_a_relays_shell_kills_the_command() {
    each(|case| {
        let command = shell(&case.profile(), &format!("{LINGER}; wait"));
        let relay = Relay::new(case.profile(), command).unwrap();
        let mut tool = stand_in(&relay).spawn().unwrap();
        let output = ready(tool.stdout.take().unwrap());
        tool.kill().and_then(|()| tool.wait()).unwrap();
        assert_eq!(rest(output), "");
    });
}

#[test]
fn a_relay_tells_a_failure_of_set_up_from_the_commands_own() {
    let profile = Profile { writable: vec!["/no/such/folder".into()], ..Profile::default() };
    let relay = Relay::new(profile, Command::new(["echo", "ran"])).unwrap();
    let output = stand_in(&relay).output().unwrap();
    assert_eq!((output.status.code(), &*output.stdout), (Some(125), &b""[..]));
    let failure = relay.take_failure().unwrap().to_string();
    assert!(String::from_utf8_lossy(&output.stderr).contains(&failure));
}
