//! `tower-tool run`.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};

use crate::agents::support::{Project, assert_has, feed, secret, stderr};

const PROGRAM: &str = env!("CARGO_BIN_EXE_tower-tool");

fn run(project: &Project, script: &str) -> Command {
    project.command(&["run", "--", "bash", "-c", script])
}

fn start(command: &mut Command) -> Child {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap()
}

/// Waits until the child has printed `text`, and nothing else.
#[track_caller]
fn expect(child: &mut Child, text: &str) {
    let mut printed = vec![0; text.len()];
    child.stdout.as_mut().unwrap().read_exact(&mut printed).unwrap();
    assert_eq!(String::from_utf8_lossy(&printed), text);
}

fn rest(child: &mut Child) -> String {
    std::io::read_to_string(child.stdout.take().unwrap()).unwrap()
}

fn kill(signal: &str, target: impl ToString) {
    let mut kill = Command::new("bash");
    kill.args(["-c", "kill -s $0 -- $1", signal, &target.to_string()]);
    assert!(kill.status().unwrap().success());
}

#[test]
fn each_output_is_redacted_and_the_input_and_the_status_pass() {
    let project = Project::empty();
    project.write("key", secret());
    let input = b"caf\xe9 \0 ";
    let output = feed(&mut run(&project, "cat - key; echo e >&2; cat key >&2; exit 7"), input);
    assert_eq!(output.stdout, [&input[..], b"[REDACTED]"].concat());
    assert_eq!((&*stderr(&output), output.status.code()), ("e\n[REDACTED]", Some(7)));
}

#[test]
fn outputs_that_go_to_one_place_keep_their_order_and_are_whole_at_the_exit() {
    let project = Project::empty();
    let file = File::create(project.path("out")).unwrap();
    let mut command = run(&project, "for n in {1..2000}; do echo $n; echo -$n >&2; done");
    assert!(command.stdout(file.try_clone().unwrap()).stderr(file).status().unwrap().success());
    assert!(project.read("out") == (1..=2000).map(|n| format!("{n}\n-{n}\n")).collect::<String>());
}

#[test]
fn a_prompt_is_shown_and_the_start_of_a_secret_is_not() {
    let (project, secret) = (Project::empty(), secret());
    let (start_of_secret, end) = secret.split_at(20);
    let mut child =
        start(&mut run(&project, &format!("printf 'Key: {start_of_secret}'; read; echo {end}")));
    expect(&mut child, "Key: ");
    child.stdin.take().unwrap().write_all(b"\n").unwrap();
    assert_eq!(rest(&mut child), "[REDACTED]\n");
    assert!(child.wait().unwrap().success());
}

#[test]
fn the_files_secrets_are_removed_and_the_stores_address_is_withheld() {
    let project =
        Project::allowing("[redact]\npatterns = ['ACME-\\d+']\n[store]\nurl_env = 'STORE'\n");
    let mut command = project.command(&["run", "--config", "tower-tool.toml", "--"]);
    command.args(["sh", "-c", "echo ACME-1 ${STORE-unset} $OTHER"]);
    let output = command.env("STORE", "sqlite:a.db").env("OTHER", "kept").output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "[REDACTED] unset kept\n");
}

#[test]
fn a_denied_dotenv_files_password_is_removed_although_the_command_moves_the_file() {
    let project = Project::allowing("[[permission.deny]]\npath = '.env'\n");
    project.write("app/.env", "DB_PASSWORD=hunter2\nPORT=8080\n");
    let script = "mv app/.env moved; cut -d= -f2 moved";
    let shown = project.run(&[
        "run",
        "--config",
        "tower-tool.toml",
        "--root",
        "app",
        "--",
        "sh",
        "-c",
        script,
    ]);
    assert_eq!(shown, "[REDACTED]\n8080\n");
}

#[test]
fn nothing_runs_under_a_broken_policy() {
    let project = Project::new("[redact");
    for config in ["tower-tool.toml", "absent.toml"] {
        let output =
            project.command(&["run", "--config", config, "--", "touch", "ran"]).output().unwrap();
        assert_eq!(output.status.code(), Some(2));
        assert_has(stderr(&output), "the command was not run");
        assert_has(stderr(&output), config);
        assert!(!project.path("ran").exists());
    }
}

#[test]
fn a_program_that_cannot_start_has_the_shells_status() {
    let project = Project::empty();
    project.write("text", "");
    for (program, status) in [("absent", 127), ("./text", 126)] {
        let output = project.command(&["run", "--", program]).output().unwrap();
        assert_eq!(output.status.code(), Some(status));
        assert_has(stderr(&output), program);
    }
}

#[test]
fn it_dies_of_the_signal_that_killed_the_command() {
    for signal in [1, 2, 9, 11, 13, 15, 35] {
        let script = format!("ulimit -c 0; printf last; exec sh -c 'kill -{signal} $$'");
        let bare = Command::new("bash").args(["-c", &script]).output().unwrap();
        let output = run(&Project::empty(), &script).output().unwrap();
        assert_eq!((output.status.signal(), &*output.stdout), (bare.status.signal(), &b"last"[..]));
    }
}

#[test]
fn a_signal_reaches_the_command_whose_last_words_are_shown() {
    let project = Project::empty();
    for (signal, to_group) in [("TERM", false), ("HUP", false), ("USR1", false), ("TERM", true)] {
        let script = format!(
            "trap 'got=1' {signal}; echo on; until ((got)); do read -t 0.05; done; echo got it; exit 5"
        );
        let mut child = start(run(&project, &script).process_group(0));
        expect(&mut child, "on\n");
        kill(signal, format!("{}{}", if to_group { "-" } else { "" }, child.id()));
        assert_eq!(rest(&mut child), "got it\n");
        assert_eq!(child.wait().unwrap().code(), Some(5));
    }
}

#[test]
fn the_command_does_not_outlive_a_kill() {
    let project = Project::empty();
    let mut child = start(&mut run(&project, "echo on; read -t 100; echo lived"));
    expect(&mut child, "on\n");
    child.kill().unwrap();
    assert_eq!(rest(&mut child), "");
    child.wait().unwrap();
}

#[cfg(target_os = "linux")]
#[test]
fn an_ignored_signal_stays_ignored() {
    let project = Project::empty();
    let mut nohup = project.program("nohup");
    let output =
        nohup.args([PROGRAM, "run", "--", "sh", "-c", "kill -HUP $$; echo lived"]).output();
    assert_eq!(output.unwrap().stdout, b"lived\n");
}

#[test]
fn a_reader_that_leaves_ends_the_command_as_a_broken_pipe() {
    let project = Project::empty();
    let mut child = start(project.command(&["run", "--", "yes"]).stderr(Stdio::piped()));
    expect(&mut child, "y\n");
    drop(child.stdout.take());
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.signal(), &*stderr(&output)), (Some(13), ""));
}

#[cfg(target_os = "linux")]
#[test]
fn output_that_cannot_be_written_is_an_error() {
    let full = File::options().write(true).open("/dev/full").unwrap();
    let output = run(&Project::empty(), "echo a").stdout(full).output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert_has(stderr(&output), "No space left");
}

#[test]
fn a_background_job_is_not_waited_for_and_goes_on_redacted() {
    let project = Project::empty();
    project.write("key", secret() + "\n");
    let mut child =
        start(&mut run(&project, "{ read; cat key; echo done; } <&0 & printf first; exit 3"));
    let mut input = child.stdin.take().unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(3));
    expect(&mut child, "first");
    input.write_all(b"\n").unwrap();
    assert_eq!(rest(&mut child), "[REDACTED]\ndone\n");
}

#[test]
fn a_background_job_that_never_stops_printing_is_not_waited_for() {
    let project = Project::empty();
    let mut child = start(&mut run(&project, "yes & echo $! > job"));
    let lines = BufReader::new(child.stdout.take().unwrap()).lines();
    let reading = std::thread::spawn(|| lines.count());
    assert!(child.wait().unwrap().success());
    kill("TERM", fs::read_to_string(project.path("job")).unwrap().trim());
    reading.join().unwrap();
}

#[test]
fn a_secret_variable_is_redacted_without_its_name() {
    let project = Project::empty();
    let mut command = run(&project, "echo $ACME_API_KEY $DB_PASSWORD $COMMIT $PGPASSWORD $PWD");
    let commit = "3f9c2a7be01d4c58a6b7c8d9e0f1a2b3c4d5e6f7";
    command.env("ACME_API_KEY", "9f8e7d6c5b4a39281706f5e4d3c2b1a0").env("COMMIT", commit);
    command.env("DB_PASSWORD", "xK9#mQ2vL7pw").env("PGPASSWORD", "postgres");
    let printed = String::from_utf8(command.output().unwrap().stdout).unwrap();
    assert_has(&printed, &format!("[REDACTED] [REDACTED] {commit} postgres /"));
    assert_eq!(printed.matches("[REDACTED]").count(), 2, "{printed}");
}
