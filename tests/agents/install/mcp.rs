//! `tower-tool install --mcp`, its undoing, and what `doctor` says of servers.

use std::io::{self, BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::sync::mpsc;
use std::{fs, thread};

use serde_json::{Value, json};

use super::support::{Computer, POLICY, STATE};
use crate::agents::levels::support::has_private_etc;
use crate::agents::support::{assert_has, feed, stderr};

const DESKTOP: &str = "home/.config/Claude/claude_desktop_config.json";
const CODEX: &str = "home/.codex/config.toml";
const SHARED: &str = "home/shop/.mcp.json";

/// Each has a command and an address, with a header's secret and the client's own variables.
const SAMPLES: [(&str, &str); 6] = [
    (SHARED, include_str!("mcp/mcp.json")),
    ("home/.claude.json", include_str!("mcp/claude.json")),
    ("home/shop/.cursor/mcp.json", include_str!("mcp/cursor.json")),
    ("home/shop/.vscode/mcp.json", include_str!("mcp/vscode.json")),
    (CODEX, include_str!("mcp/codex.toml")),
    ("home/.gemini/settings.json", include_str!("mcp/gemini.json")),
];

impl Computer {
    fn mcp(&self, verb: &str, file: &str) -> String {
        self.run(&[verb, "--mcp", self.0.path(file).to_str().unwrap()])
    }

    fn with(file: &str, text: &str) -> Self {
        let computer = Self::new();
        computer.0.write(file, text);
        computer
    }

    fn installed(file: &str) -> Self {
        let computer = Self::with(file, SAMPLES.iter().find(|(own, _)| *own == file).unwrap().1);
        computer.mcp("install", file);
        computer
    }

    fn edit(&self, file: &str, old: &str, new: &str) {
        assert_has(self.0.read(file), old);
        self.0.write(file, self.0.read(file).replace(old, new));
    }

    fn doctor(&self) -> Value {
        serde_json::from_slice(&self.command(&["doctor", "--json"]).output().unwrap().stdout)
            .unwrap()
    }
}

fn value(file: &str, text: &str) -> Value {
    if file.ends_with(".toml") {
        return toml::from_str(text).unwrap();
    }
    let root = jsonc_parser::cst::CstRootNode::parse(text, &Default::default());
    root.unwrap().to_serde_value().unwrap()
}

fn comments(text: &str) -> Vec<&str> {
    text.lines().filter_map(|line| Some(line.split_once("Note: ")?.1)).collect()
}

#[test]
fn comments_stay_a_second_run_changes_nothing_and_uninstall_gives_every_byte_back() {
    for (file, clean) in SAMPLES {
        for old in [clean, &format!("\u{feff}{}", clean.replace('\n', "\r\n"))] {
            let computer = Computer::with(file, old);
            let untouched = computer.files();
            let path = computer.0.path(file);
            let draft = computer.run(&["install", "--dry-run", "--mcp", path.to_str().unwrap()]);
            assert_eq!(computer.files(), untouched);

            let said = computer.mcp("install", file);
            assert_eq!(said.matches("goes behind the proxy").count(), 2, "{said}");
            let (new, installed) = (computer.0.read(file), computer.files());
            assert_has(draft, &new);
            assert_eq!(comments(&new), comments(old), "{new}");
            assert_eq!(old.contains('\r'), !new.replace("\r\n", "").contains('\n'), "{new}");
            assert_eq!(computer.mcp("install", file).matches("already").count(), 2);
            assert_eq!(computer.files(), installed);

            computer.mcp("uninstall", file);
            assert_eq!(computer.0.read(file), old);
            assert_eq!(
                Vec::from_iter(computer.files().keys().filter(|name| *name != file)),
                [POLICY]
            );
        }
    }
}

#[test]
fn values_move_as_they_are_written_and_no_header_becomes_an_argument() {
    let servers = &Computer::installed(SHARED).settings(SHARED)["mcpServers"];
    let files = json!({
        "command": "tower-tool",
        "args": ["proxy", "--name", "files", "--", "${NODE:-node}", "server.js", "${HOME}"],
        "env": { "LEVEL": "debug" },
    });
    let tracker = json!({
        "type": "stdio",
        "command": "tower-tool",
        "args": [
            "proxy", "--name", "tracker", "--url-env", "TOWER_TOOL_SERVER_URL",
            "--header-env", "Authorization=TOWER_TOOL_HEADER_AUTHORIZATION",
        ],
        "env": {
            "TOWER_TOOL_SERVER_URL": "${BASE:-https://tracker.example}/sse",
            "TOWER_TOOL_HEADER_AUTHORIZATION": "Bearer ${OLD_TOKEN}",
        },
        "timeout": 5000,
    });
    assert_eq!(*servers, json!({ "files": files, "tracker": tracker }));

    let computer = Computer::installed(CODEX);
    let tracker = json!({
        "command": computer.0.path("bin/tower-tool"),
        "args": [
            "proxy", "--name", "tracker", "--url", "https://tracker.example/mcp",
            "--header-env", "X-Key=TOWER_TOOL_HEADER_X_KEY", "--optional-header-env", "X-Team=TEAM",
            "--bearer-env", "TRACKER_TOKEN",
        ],
        "env": { "TOWER_TOOL_HEADER_X_KEY": "OLD_TOKEN" },
        "env_vars": ["XDG_CONFIG_HOME", "XDG_STATE_HOME", "TEAM", "TRACKER_TOKEN"],
        "tool_timeout_sec": 1.5,
    });
    assert_eq!(computer.settings(CODEX)["mcp_servers"]["tracker"], tracker);
}

#[test]
fn uninstall_keeps_what_the_user_has_changed_since() {
    for (file, old) in SAMPLES {
        for installs_again in [false, true] {
            let computer = Computer::installed(file);
            computer.edit(file, "OLD_TOKEN", "NEW_TOKEN");
            computer.edit(file, "server.js", "main.js");
            if installs_again {
                computer.mcp("install", file);
            }
            computer.mcp("uninstall", file);
            let expected = old.replace("OLD_TOKEN", "NEW_TOKEN").replace("server.js", "main.js");
            let new = computer.0.read(file);
            assert_eq!(value(file, &new), value(file, &expected), "{new}");
            assert_eq!(comments(&new), comments(old), "{new}");
        }
    }
}

#[test]
fn a_server_that_was_added_later_is_covered_and_one_set_up_by_hand_stays() {
    let by_hand = json!({ "command": "tower-tool", "args": ["proxy", "--name", "own", "--watch", "--", "own"] });
    let added = format!(r#""mcpServers": {{ "own": {by_hand}, "new": {{ "command": "new" }},"#);
    for has_receipt in [true, false] {
        let computer = Computer::installed(SHARED);
        computer.edit(SHARED, r#""mcpServers": {"#, &added);
        assert_has(computer.mcp("install", SHARED), "new goes behind");
        if !has_receipt {
            fs::remove_dir_all(computer.0.path(STATE)).unwrap();
        }
        assert_has(computer.mcp("uninstall", SHARED), "own stays");
        let mut expected = value(SHARED, &SAMPLES[0].1.replace(r#""mcpServers": {"#, &added));
        if !has_receipt {
            expected["mcpServers"]["tracker"]["type"] = "http".into();
        }
        assert_eq!(computer.settings(SHARED), expected);
    }
}

#[test]
fn the_receipts_of_version_1_are_read() {
    let computer = Computer::with(
        SHARED,
        r#"{"mcpServers":{"a":{"type":"stdio","command":"tower-tool","args":["proxy","--name","a","--url","https://a.example"]}}}"#,
    );
    let path = computer.0.path(SHARED).canonicalize().unwrap();
    let receipts = include_str!("mcp/receipts-1.json").replace("FILE", path.to_str().unwrap());
    computer.0.write(&format!("{STATE}/installed-mcp.json"), receipts);
    computer.mcp("uninstall", SHARED);
    assert_eq!(
        computer.settings(SHARED)["mcpServers"]["a"],
        json!({ "type": "sse", "url": "https://a.example" })
    );
}

#[test]
fn a_receipt_with_a_wrong_earlier_text_costs_no_server() {
    let settings = json!({ "mcpServers": { "notes": { "command": "notes" } }, "theme": "dark" });
    let other = r#"{"mcpServers": {"notes": {"command": "other"}}}"#;
    for before in ["", "{}", other] {
        let computer = Computer::with(SHARED, &settings.to_string());
        computer.mcp("install", SHARED);
        let file = format!("{STATE}/installed-mcp.json");
        let mut receipts = computer.settings(&file);
        let files = receipts["files"].as_object_mut().unwrap();
        files.values_mut().next().unwrap()["before"] = before.into();
        computer.0.write(&file, receipts.to_string());
        computer.mcp("uninstall", SHARED);
        assert_eq!(computer.settings(SHARED), settings);
    }
}

#[test]
fn a_remote_server_gets_its_empty_keys_back() {
    let server =
        json!({ "type": "http", "url": "https://a.example/mcp", "headers": {}, "args": [] });
    let settings = json!({ "mcpServers": { "notes": server } });
    let computer = Computer::with(SHARED, &settings.to_string());
    computer.mcp("install", SHARED);
    assert_ne!(computer.settings(SHARED), settings);
    computer.mcp("uninstall", SHARED);
    assert_eq!(computer.settings(SHARED), settings);

    let text = "[mcp_servers.notes]\nurl = \"https://a.example/mcp\"\nhttp_headers = {}\n";
    let computer = Computer::with(CODEX, text);
    computer.mcp("install", CODEX);
    assert_ne!(computer.0.read(CODEX), text);
    computer.mcp("uninstall", CODEX);
    assert_eq!(computer.0.read(CODEX), text);
}

#[test]
fn what_cannot_be_wrapped_is_left_alone_and_named() {
    let url = "https://a.example/mcp";
    for (entry, cause) in [
        (json!({ "type": "ws", "url": "wss://a.example" }), "as `ws`"),
        (json!({ "url": url, "headersHelper": "./headers.sh" }), "`headersHelper`"),
        (json!({ "url": url, "authProviderType": "google_credentials" }), "`authProviderType`"),
        (json!({ "url": url, "oauth": { "clientSecret": "hunter2" } }), "`clientSecret`"),
        (json!({ "url": url, "oauthGrantType": "client_credentials" }), "`oauthGrantType`"),
        (json!({ "url": url, "oidc": true }), "`oidc`"),
        (json!({ "command": "a", "env": { "HOME": "/srv/a" } }), "sets HOME"),
        (
            json!({ "command": "a", "env": { "XDG_CONFIG_HOME": "${HOME}/a" } }),
            "sets XDG_CONFIG_HOME",
        ),
        (json!({ "url": "unix:///run/a.sock" }), "not one of HTTP"),
        (json!({ "url": url, "headers": { "A-B": "1", "a_b": "2" } }), "share the variable"),
        (json!({ "command": "a", "args": "b" }), "`args`"),
        (json!({ "command": "a", "sandboxEnabled": true }), "sandbox"),
        (json!({}), "neither"),
        (json!(3), "not an object"),
    ] {
        let computer = Computer::with(
            SHARED,
            &json!({ "mcpServers": { "odd": entry, "z": { "command": "z" } } }).to_string(),
        );
        let said = computer.mcp("install", SHARED);
        assert_has(said.split_once("odd is LEFT ALONE").expect(&said).1, cause);
        assert!(!said.contains("hunter2"), "{said}");
        let servers = &computer.settings(SHARED)["mcpServers"];
        assert_eq!([&servers["odd"], &servers["z"]["command"]], [&entry, &json!("tower-tool")]);
    }
}

#[test]
fn a_server_with_no_token_gets_its_login_command() {
    let url = "https://a.example/mcp";
    for entry in [
        json!({ "url": url, "oauth": { "clientId": "my app" } }),
        json!({ "url": url, "oauthClientId": "my app", "oauthPublicClient": true }),
    ] {
        let computer = Computer::with(SHARED, &json!({ "mcpServers": { "a": entry } }).to_string());
        let said = computer.mcp("install", SHARED);
        assert_has(said, "tower-tool login --url https://a.example/mcp --client-id 'my app'");
        computer.edit(SHARED, "mcpServers\":", "mcpServers\": ");
        computer.mcp("uninstall", SHARED);
        assert_eq!(computer.settings(SHARED)["mcpServers"]["a"], entry);
    }
}

#[test]
fn an_address_that_may_hold_a_secret_is_no_argument_and_is_not_printed() {
    for url in [
        "https://a.example/mcp?k=hunter2",
        "https://a.example/s/hunter2NjQ3YTk0/mcp",
        "https://ann:hunter2@a.example",
        "${hunter2}",
    ] {
        for (file, text) in [
            (SHARED, json!({ "mcpServers": { "a": { "url": url } } }).to_string()),
            (CODEX, format!("[mcp_servers.a]\nurl = '{url}'\n")),
        ] {
            let computer = Computer::with(file, &text);
            let said = computer.mcp("install", file);
            let settings = computer.settings(file);
            let entry = &settings[if file == CODEX { "mcp_servers" } else { "mcpServers" }]["a"];
            assert_eq!(entry["env"]["TOWER_TOOL_SERVER_URL"], url);
            assert!(!format!("{said}{}", entry["args"]).contains("hunter2"), "{said}{entry}");

            computer.edit(file, "hunter2", "hunter3");
            computer.mcp("uninstall", file);
            assert_eq!(computer.settings(file), value(file, &text.replace("hunter2", "hunter3")));
        }
    }
}

#[test]
fn a_wrapped_server_is_reached_with_an_empty_key_and_no_error_shows_its_address() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/s/hunter2NjQ3YTk0/mcp", listener.local_addr().unwrap());
    let (sender, requests) = mpsc::channel();
    thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        let lines = BufReader::new(&stream).lines().map(Result::unwrap);
        sender.send(lines.take_while(|line| !line.is_empty()).collect::<String>()).unwrap();
        stream.write_all(b"HTTP/1.1 401 Unauthorized\r\ncontent-length: 0\r\n\r\n").unwrap();
        let _ = io::copy(&mut stream, &mut io::sink());
    });
    let entry = json!({ "url": url, "headers": { "X-Key": "${KEY:-}", "X-Team": "${TEAM}" } });
    let computer = Computer::with(SHARED, &json!({ "mcpServers": { "a": entry } }).to_string());
    computer.mcp("install", SHARED);

    let entry = &computer.settings(SHARED)["mcpServers"]["a"];
    // With the real `/etc`, which has the root certificates.
    let mut proxy = computer.0.command(&[]);
    proxy.args(entry["args"].as_array().unwrap().iter().map(|word| word.as_str().unwrap()));
    for (name, value) in entry["env"].as_object().unwrap() {
        proxy.env(name, value.as_str().unwrap().replace("${KEY:-}", "").replace("${TEAM}", "shop"));
    }
    let hello = json!({ "jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {} });
    let output = feed(&mut proxy, format!("{hello}\n"));
    let request = requests.try_recv().unwrap_or_else(|_| panic!("{}", stderr(&output)));
    assert_has(&request, "POST /s/hunter2NjQ3YTk0/mcp");
    assert!(request.contains("x-team: shop") && !request.contains("x-key"), "{request}");
    let shown = format!("{output:?}{}", computer.run(&["login"]));
    assert!(shown.contains("/s/.../mcp") && !shown.contains("hunter2"), "{shown}");
}

#[test]
fn an_administrators_servers_get_the_machines_program_and_never_roots_home_folder() {
    if !has_private_etc() {
        return;
    }
    const MANAGED: &str = "etc/claude-code/managed-mcp.json";
    let computer = Computer::with(MANAGED, SAMPLES[0].1);
    let flags = ["--managed", "--mcp", "/etc/claude-code/managed-mcp.json"];
    computer.run(&[&["install"], &flags[..]].concat());
    let command = &computer.settings(MANAGED)["mcpServers"]["files"]["command"];
    assert_eq!(command, "/etc/tower-tool/bin/tower-tool");
    assert!(computer.0.path("etc/tower-tool/bin/tower-tool").is_file());
    computer.run(&[&["uninstall"], &flags[..]].concat());
    assert_eq!(computer.0.read(MANAGED), SAMPLES[0].1);

    computer.0.write(DESKTOP, SAMPLES[0].1);
    let desktop = computer.0.path(DESKTOP);
    let refusal = computer.refusal(&["install", "--managed", "--mcp", desktop.to_str().unwrap()]);
    assert_has(refusal, "give --cwd");
}

#[test]
fn one_bad_file_leaves_all_as_they_are() {
    for (text, cause) in [("{ \"mcpServers\": ", "bad.json"), ("{}", "lists no MCP server")] {
        let computer = Computer::with(SHARED, SAMPLES[0].1);
        computer.0.write("home/shop/bad.json", text);
        let untouched = computer.files();
        assert_has(
            computer.refusal(&["install", "--mcp", ".mcp.json", "--mcp", "bad.json"]),
            cause,
        );
        assert_has(computer.refusal(&["install", "--mcp", "missing.json"]), "missing.json");
        assert_eq!(computer.files(), untouched);
    }
}

#[test]
fn a_desktop_client_gets_the_policy_of_the_chosen_folder_though_it_starts_in_the_top_one() {
    let entry =
        json!({ "command": "/bin/sh", "args": ["-c", "pwd > ~/folder; /bin/cat > /dev/null"] });
    for (flags, folder) in [(&[][..], "home"), (&["--cwd", "."], "home/shop")] {
        let computer =
            Computer::with(DESKTOP, &json!({ "mcpServers": { "a": entry } }).to_string());
        let rule = "[[permission.deny]]\npath = 'plans/**'\nreason = 'not the plans'\n";
        computer.0.write(&format!("{folder}/tower-tool.toml"), rule);
        computer.run(
            &[&["install", "--mcp", computer.0.path(DESKTOP).to_str().unwrap()], flags].concat(),
        );

        let entry = &computer.settings(DESKTOP)["mcpServers"]["a"];
        let mut proxy = computer.program(entry["command"].as_str().unwrap());
        proxy.args(entry["args"].as_array().unwrap().iter().map(|word| word.as_str().unwrap()));
        let uri = format!("file://{}/plans/a", computer.0.path(folder).display());
        let read = json!({ "jsonrpc": "2.0", "id": 1, "method": "resources/read", "params": { "uri": uri } });
        let output = feed(proxy.current_dir("/"), format!("{read}\n"));
        assert!(
            String::from_utf8_lossy(&output.stdout).contains("not the plans"),
            "{}",
            stderr(&output)
        );
        assert!(computer.0.read("home/folder").trim().ends_with(folder));
    }
}

#[test]
fn doctor_lists_the_servers_that_nothing_covers() {
    let computer = Computer::with(SHARED, SAMPLES[0].1);
    let servers =
        json!({ "notes": { "command": "notes" }, "off": { "command": "off", "disabled": true } });
    computer.0.write(DESKTOP, json!({ "mcpServers": servers }).to_string());
    // Nobody here has this project's other client, or works in that other project.
    computer.0.write(SAMPLES[2].0, SAMPLES[2].1);
    computer.0.write(SAMPLES[1].0, SAMPLES[1].1);
    computer.0.write("home/.claude/history.jsonl", "");
    let uncovered = || {
        let health = computer.doctor();
        let findings = health["findings"].as_array().unwrap().iter();
        let problems = findings.filter(|finding| finding["about"] == "servers");
        Vec::from_iter(problems.map(|finding| {
            finding["problem"].as_str().unwrap().rsplit(": ").next().unwrap().to_owned()
        }))
    };
    assert_eq!(uncovered(), ["files.", "notes.", "files, tracker."]);
    computer.run(&["install"]);
    assert_eq!(uncovered(), ["notes."]);
    computer.mcp("install", DESKTOP);
    computer.0.write("bin/notes", "");
    assert_has(computer.run(&["doctor"]), "1 behind the proxy, 3 under a hook alone");

    computer.edit(DESKTOP, "/bin/tower-tool", "/gone/tower-tool");
    assert_eq!(uncovered(), ["notes."]);
    computer.mcp("install", DESKTOP);
    assert_eq!(computer.doctor()["ok"], true);
}

#[test]
fn doctor_names_a_proxied_program_that_is_not_there_and_starts_none() {
    let computer = Computer::new();
    let script = computer.0.path("home/tools/serve");
    computer.0.write("home/tools/serve", "#!/bin/sh\n: > \"$HOME/started\"\n");
    fs::set_permissions(&script, PermissionsExt::from_mode(0o755)).unwrap();
    let own_path = json!({ "PATH": computer.0.path("home/tools") });
    for (entry, is_missing) in [
        (json!({ "command": script }), false),
        (json!({ "command": "tools/serve" }), false),
        (json!({ "command": "serve", "env": own_path }), false),
        (json!({ "command": "${TOOLS}/serve" }), false),
        (json!({ "command": "/gone/serve" }), true),
        (json!({ "command": "./serve" }), true),
        (json!({ "command": "serve" }), true),
    ] {
        computer.0.write(DESKTOP, json!({ "mcpServers": { "notes": entry } }).to_string());
        computer.mcp("install", DESKTOP);
        let findings = computer.doctor()["findings"].to_string();
        let problem = format!("cannot start: {} is not there", entry["command"].as_str().unwrap());
        assert_eq!(findings.contains(&problem), is_missing, "{entry}: {findings}");
    }
    assert!(!computer.0.path("home/started").exists());
}
