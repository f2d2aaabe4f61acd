//! The file, and keeping what it holds from a model.

use std::os::unix::fs::PermissionsExt;

use sha2::{Digest, Sha256};

use super::*;

#[test]
fn a_file_of_version_1_is_found_and_used_whole() {
    let rig = Rig::new();
    let origin = rig.mock.server().origin.clone();
    let name = String::from_iter(
        Sha256::digest(&rig.mock.url)[..16].iter().map(|byte| format!("{byte:02x}")),
    );
    let text = include_str!("version_1.json").replace("http://127.0.0.1:PORT", &origin);
    fs::create_dir_all(rig.folder()).unwrap();
    fs::write(rig.folder().join(name + ".tower-tool-login"), &text).unwrap();

    assert_has(&rig.proxy().call("look"), "ran");
    assert_eq!(rig.mock.server().refreshes()[0].fields["client_secret"], "secret-of-the-mock");
    let mut expected: Value = serde_json::from_str(&text).unwrap();
    let written: Value = serde_json::from_slice(&fs::read(&rig.files()[0]).unwrap()).unwrap();
    expected["grant"] = written["grant"].clone();
    expected["replaced"] = json!([token("access", 0), token("refresh", 0), "earlier-of-the-mock"]);
    assert_eq!(written, expected);
}

#[test]
fn only_the_user_can_read_it_and_the_pack_denies_it_wherever_it_is() {
    let rig = Rig::logged_in();
    let [file] = &rig.files()[..] else { panic!("not one file") };
    let modes =
        [&rig.folder(), file].map(|path| path.metadata().unwrap().permissions().mode() & 0o777);
    assert_eq!(modes, [0o700, 0o600]);

    fs::write(
        rig.home.path().join("policy.toml"),
        "packs = ['secrets']\npermission.default = 'allow'",
    )
    .unwrap();
    fs::create_dir(rig.home.path().join("project")).unwrap();
    for (tool, input) in [
        ("read", json!({ "file_path": file })),
        ("write", json!({ "file_path": file, "content": "" })),
        ("bash", json!({ "command": format!("grep -r token {}", rig.folder().display()) })),
        ("bash", json!({ "command": "cat $XDG_STATE_HOME/tower-tool/logins/*" })),
    ] {
        let said = rig.run(&[
            "check",
            "--config",
            "policy.toml",
            "--root",
            "project",
            tool,
            &input.to_string(),
        ]);
        assert_has(&said.unwrap_or_else(|said| said), "secrets/logins");
    }
}

#[test]
fn a_broken_or_newer_file_is_named_and_left_until_the_next_login() {
    for (text, cause) in [
        (r#"{"version": 1, "grant": "access-of-the-mock-1"}"#, "line 1 is broken"),
        (r#"{"version": 2}"#, "it has version 2"),
    ] {
        let rig = Rig::logged_in();
        let (mut proxy, file) = (rig.proxy(), &rig.files()[0]);
        fs::write(file, text).unwrap();
        let listed = rig.run(&["login"]).unwrap();
        assert_has(&listed, &format!("{}: {cause}", file.display()));
        let refusal = proxy.call("look");
        [cause, file.to_str().unwrap(), "tower-tool login"]
            .iter()
            .for_each(|words| assert_has(&refusal, words));
        assert_eq!(fs::read_to_string(file).unwrap(), text);
        rig.log_in(&[]).unwrap();
        assert_has(&proxy.call("look"), "ran");
    }
}

#[test]
fn logging_out_deletes_the_tokens_and_says_if_they_still_work() {
    let rig = Rig::new();
    rig.mock.server().metadata()["revocation_endpoint"] = Value::Null;
    rig.log_in(&[]).unwrap();
    assert_has(&rig.run(&["logout", "--url", &rig.mock.url]).unwrap(), "were not revoked");
    assert!(rig.files().is_empty());
}

/// The hook's answer to a command that has printed `stdout`.
fn after_printing(rig: &Rig, stdout: &str) -> String {
    let event = json!({
        "hook_event_name": "PostToolUse", "session_id": "s", "cwd": rig.home.path(), "tool_use_id": "t",
        "tool_name": "Bash", "tool_input": { "command": "./script" },
        "tool_response": { "stdout": stdout, "stderr": "", "interrupted": false },
    });
    let hook = rig.command(&["hook", "--agent", "claude"]).spawn().unwrap();
    writeln!(hook.stdin.as_ref().unwrap(), "{event}").unwrap();
    String::from_utf8(hook.wait_with_output().unwrap().stdout).unwrap()
}

#[test]
fn the_hook_redacts_the_tokens_and_those_that_they_replaced() {
    let rig = Rig::logged_in();
    rig.mock.server().expire_tokens();
    rig.proxy();
    let stdout = [token("access", 1), token("access", 2), token("refresh", 2)].join(" and ");
    assert_has(&after_printing(&rig, &stdout), "[REDACTED] and [REDACTED] and [REDACTED]");
    let journal = fs::read_to_string(rig.folder().with_file_name("journal.jsonl")).unwrap();
    assert!(journal.contains("[REDACTED]") && !journal.contains("of-the-mock"), "{journal}");
}

#[test]
fn the_tokens_in_a_damaged_or_newer_file_are_redacted_too() {
    let whole = include_str!("version_1.json");
    let compact = serde_json::from_str::<Value>(whole).unwrap().to_string();
    let files: [Vec<u8>; 7] = [
        whole[..whole.rfind('"').unwrap()].into(),
        whole.replace("\"access-of", "access-of").into(),
        whole.replace("\"version\": 1", "\"version\": 2").into(),
        whole.replace("\"issuer\"", "\"isuer\"").into(),
        compact[1..].into(),
        [whole.as_bytes(), b"\xff"].concat(),
        format!("\u{feff}{whole}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
    ];
    let secrets =
        "access-of-the-mock-0 refresh-of-the-mock-0 secret-of-the-mock earlier-of-the-mock";
    let others = "replaced and token_endpoint at http://127.0.0.1:PORT/mcp";
    for file in files {
        let rig = Rig::new();
        fs::create_dir_all(rig.folder()).unwrap();
        fs::write(rig.folder().join("a.tower-tool-login"), file).unwrap();
        let answer = after_printing(&rig, &format!("{secrets} {others}"));
        assert_has(&answer, &format!("{}{others}", "[REDACTED] ".repeat(4)));
    }
}

#[test]
fn a_command_and_another_proxy_that_began_earlier_redact_new_tokens() {
    let rig = Rig::new();
    // `cat` is a server too, which sends each notification back.
    let mut others = ["run", "proxy"].map(|door| {
        let mut process =
            rig.command(&[door, "--config", "policy.toml", "--", "cat"]).spawn().unwrap();
        (BufReader::new(process.stdout.take().unwrap()).lines(), process)
    });
    let mut assert_shown = |text: &str, expected: &str| {
        for (lines, process) in &mut others {
            let note = json!({ "jsonrpc": "2.0", "method": "note", "params": { "text": text } });
            writeln!(process.stdin.as_ref().unwrap(), "{note}").unwrap();
            assert_has(&lines.next().unwrap().unwrap(), expected);
        }
    };
    assert_shown(&token("access", 1), &token("access", 1));
    rig.log_in(&[]).unwrap();
    assert_shown(&token("access", 1), "[REDACTED]");
    rig.mock.server().expire_tokens();
    rig.proxy();
    assert_shown(&token("refresh", 2), "[REDACTED]");
    others.into_iter().for_each(|(_, mut process)| assert!(process.wait().unwrap().success()));
}

#[test]
fn a_busy_proxy_redacts_a_token_as_soon_as_its_file_has_it() {
    let rig = Rig::logged_in();
    let (mut refreshing, file) = (rig.proxy(), rig.files().remove(0));
    let mut process =
        rig.command(&["proxy", "--config", "policy.toml", "--", "cat"]).spawn().unwrap();
    let mut busy =
        Proxy { answers: BufReader::new(process.stdout.take().unwrap()).lines(), process };
    for number in 2..6 {
        rig.mock.server().expire_tokens();
        refreshing.send("tools/call", json!({ "name": "look" }));
        let mut text = String::new();
        while text != token("access", number) {
            let login: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
            text = login["grant"]["access_token"].as_str().unwrap().into();
            let note = json!({ "jsonrpc": "2.0", "method": "note", "params": { "text": text } });
            writeln!(busy.process.stdin.as_ref().unwrap(), "{note}").unwrap();
            let shown = busy.answers.next().unwrap().unwrap();
            assert!(!shown.contains("of-the-mock"), "{shown}");
        }
        assert_has(&refreshing.answer(), "ran");
    }
    busy.end();
}
