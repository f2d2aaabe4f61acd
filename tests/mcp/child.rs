//! What a server's process inherits, and what becomes of its standard error.

use std::process::{Command, Stdio};
use std::{env, fs};

use tower_tool::Runtime;
use tower_tool::mcp::McpClient;
use tower_tool::redact::Redactor;

use crate::mcp::secret;

/// A server that notes its variables, logs secrets in pieces, and ends before it has answered.
fn server() -> [String; 3] {
    let secret = secret();
    let (start, end) = secret.split_at(20);
    let log = format!(r"printf 'log \351 {start}'; sleep 0.3; printf '{end} ACME-12 end'");
    ["sh".into(), "-c".into(), format!("env > variables; {{ {log}; }} >&2")]
}

#[track_caller]
fn assert_redacted(log: &[u8]) {
    let expected = b"log \xe9 [REDACTED] [REDACTED] end";
    let found = log.windows(expected.len()).any(|part| part == expected);
    assert!(found, "{}", String::from_utf8_lossy(log));
}

/// Runs itself again as the host, whose standard error and variables a test cannot set for itself.
#[tokio::test]
async fn a_clients_server_gets_few_variables_and_a_redacted_log() {
    const LOG_TO: &str = "TOWER_TOOL_TEST_LOG_TO";
    if let Ok(log_to) = env::var(LOG_TO) {
        let [program, args @ ..] = server();
        let mut command = Command::new(program);
        command.args(args).env("GIVEN", "1").env_remove("USER");
        if log_to == "file" {
            command.stderr(fs::File::create("log").unwrap());
        }
        let builder =
            Runtime::builder().redactor(Redactor::new().with_pattern(r"ACME-\d+").unwrap());
        assert!(builder.plugin(McpClient::stdio("server", command)).start().await.is_err());
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let host = |log_to: &str| {
        let mut host = Command::new(env::current_exe().unwrap());
        host.arg("a_clients_server_gets").current_dir(&folder).stdin(Stdio::null()).env_clear();
        host.envs([(LOG_TO, log_to), ("PATH", "/usr/bin:/bin"), ("HOME", "/h"), ("USER", "u")]);
        let output = host.envs([("API_KEY", "k"), ("TERM", "() { :; }")]).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        output.stderr
    };
    assert_redacted(&host("host"));
    let variables = fs::read_to_string(folder.path().join("variables")).unwrap();
    let mut names: Vec<_> = variables.lines().filter_map(|line| line.split('=').next()).collect();
    names.retain(|name| !["PWD", "SHLVL", "_"].contains(name));
    names.sort_unstable();
    assert_eq!(names, ["GIVEN", "HOME", "PATH"]);

    assert_eq!(host("file"), b"");
    assert!(fs::read(folder.path().join("log")).unwrap().ends_with(b"ACME-12 end"));
}

#[cfg(feature = "cli")]
#[test]
fn a_proxys_server_gets_all_variables_but_the_stores_and_a_redacted_log() {
    let config = "[permission]\ndefault = 'allow'\n[redact]\npatterns = ['ACME-\\d+']\n\
        [tools]\npin = 'pins'\n[store]\nurl_env = 'STORE'\n";
    for subcommand in ["proxy", "pin"] {
        for (address, kept) in [
            ("sqlite:state.db", "GIVEN PGPASSWORD PGUSER"),
            ("postgres://ann:pw@127.0.0.1:1/db", "GIVEN PGPASSWORD PGUSER"),
            ("postgres://ann@127.0.0.1:1/db", "GIVEN PGUSER"),
            ("postgres://127.0.0.1:1/db?password=pw", "GIVEN PGPASSWORD"),
        ] {
            let folder = tempfile::tempdir().unwrap();
            let config =
                if subcommand == "pin" { config } else { &config.replace("pin = 'pins'", "") };
            fs::write(folder.path().join("tower-tool.toml"), config).unwrap();
            let mut command = Command::new(env!("CARGO_BIN_EXE_tower-tool"));
            command.args([subcommand, "--config", "tower-tool.toml", "--"]).args(server());
            let names = ["GIVEN", "PGPASSWORD", "PGUSER", "STORE"];
            command.envs(names.map(|name| (name, "1"))).env("STORE", address).current_dir(&folder);
            let mut child = command.stdin(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
            let _client = child.stdin.take();
            assert_redacted(&child.wait_with_output().unwrap().stderr);

            let variables = fs::read_to_string(folder.path().join("variables")).unwrap();
            let is_set =
                |name: &&str| variables.lines().any(|line| line.starts_with(&format!("{name}=")));
            assert_eq!(
                names.into_iter().filter(is_set).collect::<Vec<_>>().join(" "),
                kept,
                "{address}"
            );
        }
    }
}
