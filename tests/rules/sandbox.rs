use std::fs;
use std::io::Write;
use std::net::TcpListener;
use std::process::Command;

use serde_json::{Value, json};
use tower_tool::layer::SandboxLayer;
use tower_tool::testing::MockTool;
use tower_tool::{ErrorKind, Runtime, Tool, ToolCall, ToolError, ToolOutput, ToolResult};

use crate::rules::project::Project;

pub(super) fn bubblewrap_works() -> bool {
    let trial = Command::new("bwrap")
        .args("--unshare-all --ro-bind / / --proc /proc true".split(' '))
        .output();
    let works = trial.as_ref().is_ok_and(|output| output.status.success());
    let may_skip = std::env::var_os("TOWER_TOOL_NO_SKIP").is_none();
    assert!(works || may_skip, "these tests need a working bubblewrap: {trial:?}");
    if !works {
        // Past the harness, which would swallow `eprintln!`.
        let note = b"skipped a sandbox test: bubblewrap is missing or does not work\n";
        std::io::stderr().write_all(note).unwrap();
    }
    works
}

/// Runs a command in the project, through a real shell tool.
pub(super) async fn run(
    project: &Project,
    sandbox: &SandboxLayer,
    command: impl Into<Value>,
) -> ToolResult {
    let root = project.root.clone();
    let shell = MockTool::answering(move |call| {
        let argv: Vec<String> = match &call.input()["command"] {
            Value::String(line) => vec!["sh".into(), "-c".into(), line.clone()],
            list => serde_json::from_value(list.clone())?,
        };
        let output = Command::new(&argv[0]).args(&argv[1..]).current_dir(&root).output()?;
        if !output.status.success() {
            return Err(ToolError::failed(String::from_utf8_lossy(&output.stderr).into_owned()));
        }
        Ok(ToolOutput::text(String::from_utf8_lossy(&output.stdout)))
    });
    let tool = Tool::new("bash", shell).layer(sandbox.clone());
    let runtime = Runtime::builder().tool(tool).start().await.unwrap();
    runtime.execute(ToolCall::new("bash", json!({"command": command.into()}))).await
}

#[tokio::test]
async fn a_command_writes_inside_its_folder_and_not_outside() {
    if !bubblewrap_works() {
        return;
    }
    let project = Project::new();
    let sandbox = SandboxLayer::new().writable(&project.root);
    run(&project, &sandbox, "echo a > new && echo b > $TMPDIR/scratch").await.unwrap();
    assert_eq!(fs::read_to_string(project.root.join("new")).unwrap(), "a\n");

    let elsewhere = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    for outside in [project.home.join("new"), elsewhere.path().join("new")] {
        let error =
            run(&project, &sandbox, format!("echo a > '{}'", outside.display())).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Failed);
        assert!(!outside.exists());
    }
}

#[tokio::test]
async fn protected_files_stay_and_hidden_ones_are_not_seen() {
    if !bubblewrap_works() {
        return;
    }
    let project = Project::new();
    let [kept, secret, inner] =
        ["app/a.txt", ".env", "other/key"].map(|name| project.file(name, "text"));
    let sandbox = SandboxLayer::new().protect(&kept).hide(&secret).hide(inner.parent().unwrap());
    let sandbox = sandbox.writable(&project.root);
    assert_eq!(
        run(&project, &sandbox, "echo > app/b; cat app/a.txt").await.unwrap().to_text(),
        "text"
    );
    let lines = [
        "echo > app/a.txt",
        "rm app/a.txt",
        "mv app b",
        "grep text .env",
        "cat other/key",
        "echo > other/b",
    ];
    for line in lines {
        assert_eq!(
            run(&project, &sandbox, line).await.unwrap_err().kind(),
            ErrorKind::Failed,
            "{line}"
        );
    }
    assert!([kept, secret, inner].iter().all(|file| fs::read_to_string(file).unwrap() == "text"));
}

#[tokio::test]
async fn the_network_is_off_unless_asked_for() {
    if !bubblewrap_works() {
        return;
    }
    let (project, server) = (Project::new(), TcpListener::bind("127.0.0.1:0").unwrap());
    let connect = format!(": > /dev/tcp/127.0.0.1/{}", server.local_addr().unwrap().port());
    let sandbox = SandboxLayer::new();
    assert_eq!(run(&project, &sandbox, &*connect).await.unwrap_err().kind(), ErrorKind::Failed);
    run(&project, &sandbox.allow_network(), connect).await.unwrap();
}

#[tokio::test]
async fn the_command_stays_one_argument() {
    if !bubblewrap_works() {
        return;
    }
    let project = Project::new();
    let folder = project.file("it's a $folder/a", "").parent().unwrap().to_owned();
    let sandbox = SandboxLayer::new().protect(&project.root).writable(folder);
    let output =
        run(&project, &sandbox, "printf %s \"it's\" '$a `b` \\ é!'\nprintf \"\n\"").await.unwrap();
    assert_eq!(output.to_text(), "it's$a `b` \\ é!\n");
    let output = run(&project, &sandbox, json!(["printf", "%s", "a; b"])).await.unwrap();
    assert_eq!(output.to_text(), "a; b");
    for line in
        ["true'; touch new; '", "true\"; touch new; \"", "true\ntouch new", "echo $(touch new)"]
    {
        _ = run(&project, &sandbox, line).await;
        assert!(!project.root.join("new").exists(), "{line}");
    }
    assert_eq!(run(&project, &sandbox, 7).await.unwrap_err().kind(), ErrorKind::InvalidInput);
}

#[tokio::test]
async fn without_a_working_sandbox_the_call_is_refused() {
    let project = Project::new();
    let open = SandboxLayer::new().writable(&project.root);
    for (sandbox, advice) in [
        (open.clone().program(project.home.join("absent")), "bubblewrap"),
        (open.clone().program("/usr/bin/false"), "bubblewrap"),
        (open.clone().writable(project.home.join("absent")), "absent must exist"),
        (open.allow_hosts(["https://example.com"]), "is not a host"),
    ] {
        let error = run(&project, &sandbox, "touch ran").await.unwrap_err();
        assert_eq!((error.kind(), project.root.join("ran").exists()), (ErrorKind::Denied, false));
        assert!(error.to_string().contains(advice), "{error}");
    }
}

#[tokio::test]
async fn a_cleared_environment_is_nowhere_to_be_read() {
    if !bubblewrap_works() {
        return;
    }
    let (project, line) = (Project::new(), "env; cat /proc/*/environ; true");
    let sandbox = SandboxLayer::new();
    let seen = run(&project, &sandbox, line).await.unwrap().to_text();
    assert!(seen.contains("HOME=") && !seen.contains("CARGO_MANIFEST_DIR"), "{seen}");
    let seen = run(&project, &sandbox.clone().inherit_env(), line).await.unwrap().to_text();
    assert!(seen.contains("CARGO_MANIFEST_DIR="), "{seen}");
    let cleared = sandbox.clear_env().pass_env(["CARGO_PKG_DESCRIPTION", "NOT_SET"]);
    for command in [json!(line), json!(["sh", "-c", line])] {
        let seen = run(&project, &cleared, command).await.unwrap().to_text();
        assert!(seen.contains(env!("CARGO_PKG_DESCRIPTION")) && seen.contains("PATH="), "{seen}");
        assert!(!seen.contains("CARGO_MANIFEST_DIR") && !seen.contains("NOT_SET"), "{seen}");
    }
}

#[cfg(feature = "shell")]
#[tokio::test]
async fn the_shell_tool_starts_in_its_own_folder_or_not_at_all() {
    if !bubblewrap_works() {
        return;
    }
    let project = Project::new();
    project.file("app/here", "found\n");
    let run = async |sandbox: SandboxLayer| {
        let tool =
            tower_tool::Shell::new(project.root.join("app")).into_tool("bash").layer(sandbox);
        let runtime = Runtime::builder().tool(tool).start().await.unwrap();
        runtime.execute(ToolCall::new("bash", json!({"command": "cat here && touch new"}))).await
    };
    let read_only = run(SandboxLayer::new()).await.unwrap_err().to_string();
    assert!(read_only.starts_with("found\n") && read_only.ends_with("Exit code 1"), "{read_only}");
    let hidden = run(SandboxLayer::new().hide(&project.root)).await.unwrap_err();
    assert!(hidden.kind() == ErrorKind::Denied && hidden.to_string().contains("app"), "{hidden}");
    assert!(!project.root.join("app/new").exists());
    run(SandboxLayer::new().writable(&project.root)).await.unwrap();
    assert!(project.root.join("app/new").exists());
}

/// Runs itself again with a home folder of its own, which a test cannot set in its own process.
#[tokio::test]
async fn credentials_in_the_home_folder_are_hidden_unless_they_are_named() {
    const IS_CHILD: &str = "TOWER_TOOL_TEST_OWN_HOME";
    if !bubblewrap_works() {
        return;
    }
    if std::env::var_os(IS_CHILD).is_none() {
        // The sandbox hides `/tmp`, where the checkout and its target folder may be.
        let home = tempfile::tempdir_in("/var/tmp").unwrap();
        for name in [".ssh/id_ed25519", ".aws/credentials", ".netrc", "dotfiles/npmrc", "notes"] {
            let file = home.path().join(name);
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, format!("{name}\n")).unwrap();
        }
        std::os::unix::fs::symlink("dotfiles/npmrc", home.path().join(".npmrc")).unwrap();
        std::os::unix::fs::symlink("/dev/null", home.path().join(".pgpass")).unwrap();
        let mut this_test = Command::new(std::env::current_exe().unwrap());
        this_test.arg("credentials_in_the_home_folder").env(IS_CHILD, "1").env("HOME", home.path());
        let output = this_test.output().unwrap();
        let said = String::from_utf8_lossy(&output.stdout);
        assert!(said.contains("1 passed"), "{said}");
        return;
    }
    let project = Project::new();
    let line = "cd; : >/dev/null && cat .ssh/* .aws/* .netrc .npmrc dotfiles/* notes; true";
    for (sandbox, seen) in [
        (SandboxLayer::new(), "notes\n"),
        (SandboxLayer::new().writable("~"), "notes\n"),
        (SandboxLayer::new().protect("~/.netrc"), ".netrc\nnotes\n"),
        (SandboxLayer::new().protect("~/.ssh/id_ed25519"), ".ssh/id_ed25519\nnotes\n"),
    ] {
        assert_eq!(run(&project, &sandbox, line).await.unwrap().to_text(), seen);
    }
}

#[cfg(feature = "shell")]
#[tokio::test]
async fn a_refused_connection_is_an_event_of_the_call_and_a_note_for_the_model() {
    use tower_tool::event::payload::ConnectionRefused;
    if !bubblewrap_works() {
        return;
    }
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = server.local_addr().unwrap().port();
    let tool = tower_tool::Shell::new(".").into_tool("bash").layer(SandboxLayer::new());
    let runtime = Runtime::builder().tool(tool).start().await.unwrap();
    let mut events = runtime.events().subscribe("sandbox.refused");
    let command = format!("curl -sf --noproxy '' http://127.0.0.1:{port}/");
    let error =
        runtime.execute(ToolCall::new("bash", json!({ "command": command }))).await.unwrap_err();

    let event = events.try_recv().unwrap();
    let refused = event.payload::<ConnectionRefused>().unwrap();
    assert_eq!((refused.host(), refused.port()), ("127.0.0.1", port));
    assert!(event.ids().call_id().is_some() && error.to_string().contains(&refused.to_string()));
    server.set_nonblocking(true).unwrap();
    server.accept().unwrap_err();
}
