//! Results and inputs with very many values, or with numbers that a float would round.

use super::*;
use crate::mcp::secret;

const BIG: &str = "123456789012345678901234567890";

#[cfg(target_os = "linux")]
fn peak_bytes(rig: &Rig) -> usize {
    let status = fs::read_to_string(format!("/proc/{}/status", rig.proxy.id())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    peak.trim_end_matches("kB").trim().parse::<usize>().unwrap() << 10
}

#[cfg(target_os = "linux")]
#[test]
fn a_large_structured_result_takes_a_few_times_its_size() {
    let rows = r#"{"":{"":0}},"#.repeat(700_000);
    let result = |key: &str| format!(r#"{{"structuredContent":{{"rows":[{rows}"{key}"]}}}}"#);
    for (config, expected) in [
        ("[permission]\ndefault = 'allow'\n[repeat]", result("[REDACTED]")),
        (CONFIG, "entries left out".into()),
    ] {
        let mut rig = Rig::with(config);
        // Most of this is the program itself, which is large in a debug build.
        let before = peak_bytes(&rig);
        assert!(rig.relayed("query", result(&secret())).contains(&expected));
        let growth = peak_bytes(&rig) - before;
        assert!(growth < 5 * rows.len(), "{growth}");
        let journal = rig.finish();
        assert_eq!(count(&journal, "tool.finished"), 1);
        assert!(!format!("{journal:?}").contains(&secret()));
    }
}

#[test]
fn too_many_values_are_refused_by_a_stated_limit() {
    let mut rig = Rig::new();
    let many = vec![0; 250_001];
    rig.client.send(call(1, "insert", json!({ "rows": many })));
    assert!(rig.client.line().contains("limit of 250000 values"));
    assert!(rig.relayed("read", json!({ "content": many })).contains("limit of 250000 values"));
    rig.passes_up(request(2, "tools/list", json!({})));
    rig.server.send(response(2, json!({ "tools": many })));
    assert!(rig.client.line().contains("limit of 250000 values"));
    rig.client.send(format!("[{}{MARK}]", format!("{MARK},").repeat(10_000)));
    assert!(rig.client.line().contains("limit of 10000 messages"));
    rig.assert_quiet();
}

#[test]
fn a_shortened_result_keeps_its_numbers_and_its_order() {
    let rows: Vec<_> = (0..500).map(|row| format!(r#"{{"z":{BIG}{row}, "a":1.10}}"#)).collect();
    let result = format!(r#"{{"structuredContent":{{"rows":[ {} ]}}}}"#, rows.join(" , "));
    let line = Rig::new().relayed("query", result);
    assert!(line.len() < 2200 && serde_json::from_str::<Value>(&line).is_ok(), "{line}");
    assert!(line.contains(&format!(r#"[{{"z":{BIG}0,"a":1.10}},"#)), "{line}");
    assert!(line.contains(&format!(r#",{{"z":{BIG}499,"a":1.10}}]"#)), "{line}");
}

#[test]
fn a_rewritten_input_keeps_its_numbers_and_its_order() {
    let script = "[[hooks]]\nevent = 'PreToolUse'\ncommand = 'cat > got; cat said'";
    let mut rig = Rig::with(&format!("{CONFIG}\n{script}"));
    let new = format!(r#"{{"z":{BIG},"y":1.10,"b":{BIG}1,"a":"new"}}"#);
    let said = format!(r#"{{"hookSpecificOutput":{{"updatedInput":{new}}}}}"#);
    fs::write(rig.folder.path().join("said"), said).unwrap();
    let old = format!(r#"{{"z":{BIG},"y":1.10}}"#);
    let sent = call(1, "pay", "HERE".into()).to_string();
    rig.client.send(sent.replace(r#""HERE""#, &old));
    assert_eq!(rig.server.line(), sent.replace(r#""HERE""#, &new));
    assert!(fs::read_to_string(rig.folder.path().join("got")).unwrap().contains(&old));
}

#[test]
fn the_person_is_asked_about_the_number_that_the_server_would_get() {
    let mut rig = Rig::new();
    let sent = stateless(call(1, "deploy", json!({ "build": "HERE" }))).to_string();
    rig.client.send(sent.replace(r#""HERE""#, BIG));
    let question = rig.client.line();
    assert!(question.contains("input_required") && question.contains(BIG), "{question}");
}
