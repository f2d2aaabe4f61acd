use std::process::Output;

use super::*;
use crate::mcp::{eventually, is_running};

/// A proxy whose client has listed the tools, after which the server runs `script`.
pub(super) fn start(folder: &Path, script: &str) -> (Child, End) {
    let listed = response(0, json!({ "tools": [] }));
    let script = format!("read list; echo '{listed}'; {script}");
    let mut proxy = spawn(proxy_command(folder, CONFIG, &["sh", "-c", &script]));
    let mut client = End::new(proxy.stdout.take().unwrap(), proxy.stdin.take().unwrap());
    client.send(request(0, "tools/list", json!({})));
    assert_eq!(client.json(), listed);
    (proxy, client)
}

#[tokio::test]
async fn closing_or_a_signal_flushes_the_journal_and_ends_the_whole_group() {
    // Neither the server nor its child heeds the end of its input, or TERM.
    let stubborn =
        format!("trap '' TERM; sleep 600 & echo $$ $! > pids; read call; echo '{MARK}'; wait");
    for ending in ["close", "TERM", "INT", "HUP"] {
        let folder = tempfile::tempdir().unwrap();
        let (mut proxy, mut client) = start(folder.path(), &stubborn);
        client.send(call(1, "build", json!({})));
        assert_eq!(client.line(), MARK);
        match ending {
            "close" => client.output = None,
            signal => assert!(
                Command::new("sh")
                    .args(["-c", "kill -s $0 $1", signal, &proxy.id().to_string()])
                    .status()
                    .unwrap()
                    .success()
            ),
        }
        assert!(proxy.wait().unwrap().success(), "{ending}");
        let journal = journal(folder.path());
        assert_eq!(
            (count(&journal, "tool.failed"), count(&journal, "runtime.stopped")),
            (1, 1),
            "{ending}"
        );
        let pids = fs::read_to_string(folder.path().join("pids")).unwrap();
        eventually("the group ended", async || !pids.split_whitespace().any(is_running)).await;
    }
}

#[tokio::test]
async fn when_the_server_dies_every_request_gets_an_error() {
    let folder = tempfile::tempdir().unwrap();
    // Its child keeps the pipes open.
    let (mut proxy, mut client) =
        start(folder.path(), "sleep 600 & echo $! > pid; read a; read b; read c; exit 3");
    client.send(format!(
        "{}\n{}\n{}",
        call(1, "a", json!({})),
        call(2, "b", json!({})),
        request(3, "ping", json!({}))
    ));
    let mut errors: Vec<_> = (0..3).map(|_| client.json()).collect();
    errors.sort_by_key(|error| error["id"].as_i64());
    errors[..2].iter().for_each(|error| assert_tool_error(error, "may have happened"));
    assert_eq!(errors[2]["error"]["code"], -32603);
    assert_eq!(proxy.wait().unwrap().code(), Some(3));
    let pid = fs::read_to_string(folder.path().join("pid")).unwrap();
    eventually("the server's child ended", async || !is_running(pid.trim())).await;
}

#[test]
fn a_server_that_closes_its_input_counts_as_ended() {
    let folder = tempfile::tempdir().unwrap();
    let (mut proxy, mut client) =
        start(folder.path(), &format!("exec <&-; echo '{MARK}'; sleep 600"));
    assert_eq!(client.line(), MARK);
    client.send(call(1, "a", json!({})));
    assert_tool_error(&client.json(), "server ended");
    assert_eq!(proxy.wait().unwrap().code(), Some(1));
}

#[cfg(target_os = "linux")]
#[test]
fn a_journal_that_cannot_be_written_is_reported() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("tower-tool.toml"), CONFIG).unwrap();
    // Past this size a write fails, as on a full disk.
    let full = r#"trap '' XFSZ; ulimit -f 0; exec "$0" proxy --config tower-tool.toml --journal full -- true"#;
    let output = Command::new("sh")
        .current_dir(folder.path())
        .args(["-c", full, env!("CARGO_BIN_EXE_tower-tool")])
        .output()
        .unwrap();
    assert!(String::from_utf8_lossy(&output.stderr).contains("could not be written"), "{output:?}");
}

#[test]
fn calls_that_were_piped_in_get_their_results() {
    let folder = tempfile::tempdir().unwrap();
    let result = response(1, text("done"));
    let (mut proxy, mut client) =
        start(folder.path(), &format!("read call; read end; echo '{result}'"));
    client.send(call(1, "a", json!({})));
    client.output = None;
    assert_eq!(client.json(), result);
    assert!(proxy.wait().unwrap().success());
}

#[test]
fn a_flood_on_standard_error_stops_nothing_though_nobody_reads_it() {
    let folder = tempfile::tempdir().unwrap();
    let (mut proxy, mut client) = start(
        folder.path(),
        &format!(
            "head -c 30000000 /dev/zero >&2; yes banner | head -n 5000; echo '{MARK}'; read end"
        ),
    );
    assert_eq!(client.line(), MARK);
    client.output = None;
    assert!(proxy.wait().unwrap().success());
}

fn run(config: &str, server: &[&str]) -> (Output, TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let mut proxy = spawn(proxy_command(folder.path(), config, server));
    let _still_open = proxy.stdin.take();
    (proxy.wait_with_output().unwrap(), folder)
}

#[test]
fn the_servers_log_and_banner_go_to_standard_error() {
    let (output, _) =
        run(CONFIG, &["sh", "-c", r"printf 'Welcome\033[2J\n'; echo 'no API key' >&2; exit 1"]);
    let log = String::from_utf8(output.stderr).unwrap();
    assert!(
        [r"Welcome\u{1b}[2J", "no API key", "exit status: 1"]
            .iter()
            .all(|words| log.contains(words)),
        "{log}"
    );
    assert!(output.stdout.is_empty());
}

#[test]
fn a_bad_start_fails_at_once_and_names_the_cause() {
    for (config, server, cause) in [
        ("[permission]\ndefault = \"perhaps\"", &["touch", "ran"][..], "perhaps"),
        (CONFIG, &["./no-such-server"], "no-such-server"),
        (CONFIG, &[], "SERVER_COMMAND"),
    ] {
        let (output, folder) = run(config, server);
        assert!(
            !output.status.success()
                && output.stdout.is_empty()
                && !folder.path().join("ran").exists()
        );
        assert!(String::from_utf8_lossy(&output.stderr).contains(cause), "{output:?}");
    }
}

#[test]
fn a_rule_that_fits_none_of_the_listed_tools_is_named_once() {
    let mut rig = Rig::with(&CONFIG.replace(r#""deploy""#, r#""deplyo""#));
    let mut stderr = rig.proxy.stderr.take().unwrap();
    let tool = |name| json!([{ "name": name, "inputSchema": { "properties": { "path": {} } } }]);
    for _ in 0..2 {
        rig.passes_up(request(1, "tools/list", json!({})));
        rig.passes_down(response(1, json!({ "tools": tool("deploy"), "nextCursor": "more" })));
        rig.passes_up(request(2, "tools/list", json!({ "cursor": "more" })));
        rig.passes_down(response(2, json!({ "tools": tool("write_file") })));
    }
    rig.finish();
    let mut log = String::new();
    stderr.read_to_string(&mut log).unwrap();
    assert_eq!(log.matches("warning:").count(), 1, "{log}");
    assert!(log.contains("deplyo"), "{log}");
}

#[test]
fn a_required_journal_must_be_named() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("strict.toml"), "[journal]\nrequired = true").unwrap();
    let mut proxy = Command::new(env!("CARGO_BIN_EXE_tower-tool"));
    proxy.current_dir(folder.path()).args([
        "proxy",
        "--config",
        "strict.toml",
        "--",
        "touch",
        "ran",
    ]);
    assert_eq!(proxy.output().unwrap().status.code(), Some(2));
    assert!(!folder.path().join("ran").exists());
}
