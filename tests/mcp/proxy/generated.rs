//! Damaged messages from both sides: no panic, no hang, and nothing gets through.

use super::*;
use crate::mcp::secret;

fn damaged(random: &mut fastrand::Rng, message: &Value) -> Vec<u8> {
    const PIECES: [&str; 14] = [
        "\"",
        "\\",
        "{",
        "}",
        "[",
        "]",
        ",",
        ":",
        "\r",
        " ",
        "\\ud800",
        "1e999",
        "\"id\":null,",
        "\"method\":\"ping\",",
    ];
    let mut line = message.to_string().into_bytes();
    for _ in 0..random.usize(0..3) {
        let at = random.usize(..=line.len());
        let end = line.len().min(at + random.usize(0..3));
        let piece = if random.u8(..8) == 0 {
            &[0xc3][..]
        } else {
            PIECES[random.usize(..PIECES.len())].as_bytes()
        };
        line.splice(at..end, piece.iter().copied());
    }
    line
}

fn until_mark(end: &End) -> Vec<Value> {
    // What passes unchanged may hold a number or an escape that `Value` cannot.
    let readable = |line: String| {
        serde_json::from_str(&line.replace("\\ud800", "?").replace("e999", "e9"))
            .unwrap_or_else(|_| panic!("not JSON: {line}"))
    };
    std::iter::repeat_with(|| end.line()).take_while(|line| line != MARK).map(readable).collect()
}

#[test]
fn no_damaged_line_carries_a_forbidden_call_to_the_server() {
    let mut rig = Rig::new();
    let mut random = fastrand::Rng::with_seed(7);
    for id in 0..3000 {
        rig.client
            .send_bytes(&damaged(&mut random, &call(id, "write_file", json!({ "path": ".env" }))));
    }
    rig.client.send(MARK);
    let arrived = until_mark(&rig.server);
    assert!(arrived.len() > 50, "damage that changes the name or the path makes a call harmless");
    for message in arrived {
        let params = &message["params"];
        assert!(
            !(message["method"] == "tools/call"
                && params["name"] == "write_file"
                && params["arguments"]["path"] == ".env"),
            "{message}"
        );
    }
}

#[test]
fn no_damaged_result_carries_a_secret_to_the_client() {
    let mut rig = Rig::new();
    let mut random = fastrand::Rng::with_seed(8);
    (0..1000).for_each(|id| rig.passes_up(call(id, "read", json!({}))));
    for id in 0..1000 {
        let mut result = text(&format!("key {} .", secret()));
        result["structuredContent"] = json!([{ "n": 1.5 }, [], "é"]);
        rig.server.send_bytes(&damaged(&mut random, &response(id, result)));
    }
    rig.server.send(MARK);
    let texts: Vec<_> = until_mark(&rig.client)
        .iter()
        .map(|message| message["result"]["content"][0]["text"].to_string())
        .collect();
    assert!(texts.iter().filter(|text| text.contains("REDACTED")).count() > 300);
    assert!(!texts.iter().any(|text| text.contains(&format!(" {} ", secret()))));
}
