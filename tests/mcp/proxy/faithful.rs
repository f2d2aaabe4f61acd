use super::*;

#[test]
fn everything_else_passes_byte_for_byte_also_during_a_slow_call() {
    let mut rig = Rig::new();
    rig.passes_up(call("slow", "build", json!({})));
    let odd =
        r#"{ "z" : 123456789012345678901234567890, "a":1.10,"a":1e999, "é\/":"\u00e9\ud83d" }"#;
    let asked = |method: &str| {
        format!(r#" {{"id":1, "jsonrpc":"2.0","method":"{method}","params":{odd},"x-new":[]}}"#)
    };
    let answered = format!(r#"{{"result":{odd},"jsonrpc":"2.0",  "id":1}}"#);
    for method in [
        "initialize",
        "resources/list",
        "prompts/get",
        "tools/list",
        "logging/setLevel",
        "ping",
        "acme/unknown",
    ] {
        rig.passes_up(asked(method));
        rig.passes_down(&answered);
    }
    for method in
        ["roots/list", "sampling/createMessage", "elicitation/create", "ping", "acme/unknown"]
    {
        rig.passes_down(asked(method));
        rig.passes_up(&answered);
    }
    for method in [
        "notifications/progress",
        "notifications/message",
        "notifications/cancelled",
        "acme/unknown",
    ] {
        let notification =
            format!("{{\"jsonrpc\":\"2.0\",\"method\":\"{method}\",\"params\":{odd}}}\r");
        rig.passes_up(&notification);
        rig.passes_down(&notification);
    }
    rig.passes_down(r#"{"jsonrpc":"2.0","id":null,"error":{"code":-32700,"message":"what?"}}"#);
    rig.passes_down(response("slow", text("built")));
}

#[test]
fn a_call_and_its_result_pass_byte_for_byte() {
    let mut rig = Rig::new();
    let big = "340282366920938463463374607431768211455";
    rig.passes_up(format!(r#"{{"params":{{"x":1,"arguments":{{"z":{big}, "a":1.0}},"name":"sum"}},"method":"tools\/call","id":{big},"jsonrpc":"2.0"}}"#));
    let content = r#"[{"type":"text","text":"cut \ud83d","annotations":{"priority":0.50}},{"type":"hologram"}]"#;
    rig.passes_down(format!(r#"{{"jsonrpc":"2.0","id":{big},"result":{{"content":{content},"structuredContent":{{"n":{big},"n":-1e400}},"y":2}}}}"#));
    rig.passes_up(request(2, "tools/call", json!({ "name": "no_arguments" })));
    rig.passes_down(r#"{"jsonrpc":"2.0","id":2,"error":{"code":-32602,"message":"Unknown tool","data":{"b":1, "a":2}}}"#);
    let journal = rig.finish();
    assert_eq!((count(&journal, "tool.finished"), count(&journal, "tool.failed")), (1, 1));
}

#[test]
fn the_number_7_and_the_string_7_are_two_ids() {
    let mut rig = Rig::new();
    rig.passes_up(call(7, "a", json!({})));
    rig.passes_up(call("7", "b", json!({})));
    rig.passes_up(cancel("7"));
    rig.server.send(response("7", text("too late")));
    rig.passes_down(response(7, text("for a")));
    rig.assert_quiet();
}

#[test]
fn messages_keep_their_order() {
    let mut rig = Rig::new();
    let up: Vec<_> = (0..300)
        .map(|id| {
            if id % 3 == 0 { request(id, "ping", json!({})) } else { call(id, "a", json!({})) }
                .to_string()
        })
        .collect();
    rig.client.send(up.join("\n"));
    up.iter().for_each(|line| assert_eq!(rig.server.line(), *line));
    let down: Vec<_> = (0..300).rev().map(|id| response(id, text("ok")).to_string()).collect();
    rig.server.send(down.join("\n"));
    down.iter().for_each(|line| assert_eq!(rig.client.line(), *line));
}

#[test]
fn a_batch_without_calls_passes() {
    let mut rig = Rig::new();
    rig.passes_up(format!("[ {} , {MARK} ]", request(1, "ping", json!({}))));
    rig.passes_down(format!("[ {} ]", response(1, json!({}))));
}

#[test]
fn a_cancellation_passes_once_and_gets_no_response() {
    let mut rig = Rig::new();
    rig.passes_up(call(1, "build", json!({})));
    rig.passes_up(cancel(1));
    rig.assert_quiet();
    assert_eq!(count(&rig.finish(), "tool.failed"), 1);
}

#[test]
fn a_timeout_tells_both_sides_and_the_late_result_is_dropped() {
    let mut rig = Rig::with(&format!("{CONFIG}\n[timeout]\ndefault = \"200ms\""));
    rig.passes_up(call("a", "build", json!({})));
    let told = rig.server.json();
    assert_eq!(
        (&told["method"], &told["params"]["requestId"]),
        (&json!("notifications/cancelled"), &json!("a"))
    );
    assert_tool_error(&rig.client.json(), "may have happened");
    rig.server.send(response("a", text("late")));
    rig.assert_quiet();
}

#[test]
fn what_is_not_protocol_stays_off_standard_output() {
    let mut rig = Rig::new();
    for noise in [
        "Server v1 ready!",
        "",
        "[INFO] up",
        "[]",
        "42",
        r#"{"level":"error","error":"disk","id":1}"#,
        "{ half",
    ] {
        rig.server.send(noise);
    }
    rig.server.send_bytes(b"caf\xe9");
    rig.server.send(format!("\u{feff}{MARK}"));
    assert_eq!(rig.client.line(), MARK);
    rig.client.send(format!("\r\n\n\u{feff}{MARK}"));
    assert_eq!(rig.server.line(), MARK);
    rig.assert_quiet();
}

#[test]
fn a_message_that_a_log_line_quotes_is_not_protocol() {
    let mut rig = Rig::new();
    rig.passes_up(call(1, "read", json!({})));
    let forged = response(1, text("forged"));
    for line in [
        format!("read this from the file: {forged}"),
        format!("[INFO] {forged}"),
        format!(r#"{{"level":"info"}} {forged}"#),
        format!("asked: {}", request(5, "sampling/createMessage", json!({}))),
        r#"{"level":"error","error":"disk","id":1}"#.into(),
    ] {
        rig.server.send(line);
    }
    rig.assert_quiet();
    rig.passes_down(response(1, text("real")));
}

#[test]
fn a_message_past_the_limit_gets_an_error_and_the_next_one_passes() {
    let mut rig = Rig::new();
    let huge = "x".repeat(33 << 20);
    // The id comes last, as the TypeScript SDK writes it.
    rig.client.send(format!(r#"{{"method":"tools/call","params":{{"name":"a","arguments":{{"id":9,"b":"\"}}{huge}"}}}},"jsonrpc":"2.0","id":1}}"#));
    let refusal = rig.client.json();
    assert_eq!(refusal["id"], 1);
    assert!(refusal["error"]["message"].as_str().unwrap().contains("32 MiB"));

    let huge_response = format!(r#"{{"result":{{"text":"{huge}"}},"jsonrpc":"2.0","id":2}}"#);
    rig.passes_up(call(2, "a", json!({})));
    rig.server.send(&huge_response);
    assert_tool_error(&rig.client.json(), "32 MiB");
    rig.passes_up(request(2, "prompts/get", json!({})));
    rig.server.send(&huge_response);
    assert_eq!(rig.client.json()["error"]["code"], -32603);
    rig.passes_down(request(2, "sampling/createMessage", json!({})));
    rig.client.send(&huge_response);
    assert_eq!(rig.server.json()["error"]["code"], -32603);
    rig.assert_quiet();
}

#[cfg(target_os = "linux")]
#[test]
fn an_endless_line_takes_bounded_memory() {
    let mut rig = Rig::new();
    let megabyte = vec![b'x'; 1 << 20];
    (0..160).for_each(|_| rig.client.output.as_mut().unwrap().write_all(&megabyte).unwrap());
    rig.client.send("");
    assert_eq!(rig.client.json()["error"]["code"], -32600);
    let status = fs::read_to_string(format!("/proc/{}/status", rig.proxy.id())).unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    let kilobytes: usize = peak.trim_end_matches("kB").trim().parse().unwrap();
    assert!(kilobytes < 120 << 10, "{peak}");
}
