//! Resources, prompts and notifications.

use super::*;
use crate::mcp::secret;

const NO_ENV: &str = "[[permission.deny]]\npath = '.env'\nreason = 'keys'";
const ONLY_TABLES: &str = "[permission]\ndefault = 'deny'\n[[permission.allow]]\n\
    tool = 'resources/read'\nwhen = \"has(input.uri) && input.uri.startsWith('db:')\"\n";

fn read(uri: &str) -> Value {
    request(1, "resources/read", json!({ "uri": uri }))
}

fn file(rig: &Rig, name: &str) -> String {
    format!("file://{}/{name}", rig.folder.path().display())
}

#[track_caller]
fn assert_refused(rig: &mut Rig, uri: &str, words: &str) {
    rig.client.send(read(uri));
    let refusal = rig.client.json();
    assert!(refusal["error"]["message"].to_string().contains(words), "{uri}: {refusal}");
    rig.assert_quiet();
}

#[test]
fn env_does_not_leave_as_a_resource() {
    for tools in ["", "tool = 'read_*'", "tool = 'read_text_file'"] {
        let mut rig = Rig::with(&format!("{CONFIG}\n{NO_ENV}\n{tools}"));
        for name in [".env", "%2Eenv", "a/../.env", ".env?raw", ".env#1", "a?/../.env"] {
            let uri = file(&rig, name);
            assert_refused(&mut rig, &uri, "keys");
        }
        assert_refused(&mut rig, ".env", "keys");
        let journal = rig.finish();
        assert_eq!((count(&journal, "permission.denied"), count(&journal, "tool.started")), (7, 0));
    }
    let mut rig = Rig::with(&format!("{CONFIG}\n{NO_ENV}"));
    for uri in ["repo://acme/app/.env", "files://.env", "repo:%2Eenv"] {
        assert_refused(&mut rig, uri, "keys");
    }
    rig.client.send(json!([read(".env")]));
    assert_eq!(rig.client.json()[0]["error"]["code"], -32600);
    rig.client.send(call(1, "resources/read", json!({})));
    assert_eq!(rig.client.json()["error"]["code"], -32602);
    rig.assert_quiet();
}

#[test]
fn the_default_decides_about_any_address_and_every_read_is_recorded() {
    let mut rig = Rig::with(&format!("{ONLY_TABLES}[[permission.allow]]\npath = 'app/**'"));
    let outside = file(&rig, "notes");
    assert_refused(&mut rig, &outside, "no rule allows");
    assert_refused(&mut rig, "vault://keys", "no rule allows");
    for uri in [file(&rig, "app/a%20b"), "db://tables/users".into()] {
        rig.passes_up(read(&uri));
        rig.passes_down(response(1, json!({ "contents": [{ "uri": uri, "text": "hello" }] })));
    }
    let journal = rig.finish();
    assert_eq!((count(&journal, "tool.finished"), count(&journal, "tool.failed")), (2, 2));
    assert!(format!("{journal:?}").contains("db://tables/users"));
}

#[test]
fn a_resource_is_redacted_and_stays_whole() {
    let mut rig = Rig::new();
    let long = "long ".repeat(1000);
    let contents = |key: &str| {
        let text = json!({ "uri": "a:b", "text": format!("{long}{key}") });
        response(1, json!({ "contents": [text, { "uri": "a:c", "blob": "ACME-12345678" }] }))
    };
    rig.passes_up(read("a:b"));
    rig.server.send(contents(&secret()));
    assert_eq!(rig.client.json(), contents("[REDACTED]"));
    assert!(!format!("{:?}", rig.finish()).contains(&secret()));
}

#[test]
fn a_denied_file_is_withheld_from_a_folder_a_prompt_and_a_tools_result() {
    let mut rig = Rig::with(&format!("{CONFIG}\n{NO_ENV}"));
    let env = json!({ "uri": file(&rig, ".env"), "blob": "aGlkZGVu" });
    let other = json!({ "uri": file(&rig, "notes"), "text": "shown" });
    let blocks = [&env, &other].map(|resource| json!({ "type": "resource", "resource": resource }));
    let messages = blocks.clone().map(|block| json!({ "role": "user", "content": block }));
    for (asked, result) in [
        (read("folder:all"), json!({ "contents": [env, other] })),
        (request(1, "prompts/get", json!({})), json!({ "messages": messages })),
        (call(1, "bundle", json!({})), json!({ "content": blocks })),
    ] {
        rig.passes_up(asked);
        rig.server.send(response(1, result));
        let line = rig.client.line();
        assert!(line.contains("withheld: keys") && line.contains("shown"), "{line}");
        assert!(!line.contains("aGlkZGVu"), "{line}");
    }
    let journal = rig.finish();
    let judged = journal.iter().filter(|line| line["event"] == "resource.judged");
    let judged = judged.map(|line| {
        json!([line["data"]["uri"], line["data"]["withheld"], line["call_id"].is_u64()])
    });
    let expected = [true, false, true]
        .map(|in_call| [json!([env["uri"], true, in_call]), json!([other["uri"], false, in_call])]);
    assert_eq!(Vec::from_iter(judged), expected.concat());
}

#[test]
fn a_resource_that_needs_a_person_comes_only_with_a_call_that_they_approved_for_that_rule() {
    let mut rig = Rig::with(&format!("{CONFIG}\n[[permission.ask]]\npath = 'payroll'"));
    let hello = json!({ "protocolVersion": "2025-11-25", "capabilities": { "elicitation": {} } });
    rig.passes_up(request(0, "initialize", hello));
    rig.passes_down(response(0, json!({ "protocolVersion": "2025-11-25" })));
    let pay = json!({ "uri": "hr://payroll/ann", "text": "9000" });
    let block = json!({ "type": "resource", "resource": pay });
    let (contents, content) = (json!({ "contents": [pay] }), json!({ "content": [block] }));
    let approve = |rig: &mut Rig, asked: Value| {
        rig.client.send(asked.clone());
        let question = rig.client.json();
        rig.client.send(response(question["id"].clone(), yes()));
        assert_eq!(rig.server.json(), asked);
    };
    let assert_withheld = |rig: &mut Rig, result: &Value| {
        rig.server.send(response(1, result.clone()));
        let line = rig.client.line();
        assert!(line.contains("a person can be asked") && !line.contains("9000"), "{line}");
    };

    approve(&mut rig, read("hr://payroll"));
    rig.passes_down(response(1, contents.clone()));
    let task = json!({ "name": "get", "arguments": { "path": "payroll" }, "task": {} });
    approve(&mut rig, request(1, "tools/call", task));
    rig.passes_down(response(1, json!({ "task": { "taskId": "t", "status": "working" } })));
    rig.passes_up(request(2, "tasks/result", json!({ "taskId": "t" })));
    rig.passes_down(response(2, content.clone()));

    rig.passes_up(request(1, "prompts/get", json!({})));
    assert_withheld(&mut rig, &json!({ "messages": [{ "role": "user", "content": block }] }));
    rig.passes_up(read("hr://all"));
    assert_withheld(&mut rig, &contents);
    rig.passes_up(call(1, "bundle", json!({})));
    assert_withheld(&mut rig, &content);
    approve(&mut rig, call(1, "deploy", json!({})));
    assert_withheld(&mut rig, &content);

    rig.passes_up(request(1, "skills/list", json!({})));
    rig.passes_down(response(1, json!({ "skills": [{ "uri": "skill://payroll/SKILL.md" }] })));
}

#[test]
fn prompts_logs_progress_sampling_and_errors_are_redacted() {
    let mut rig = Rig::new();
    let messages = |key: &str| {
        let prompt = json!({ "messages": [{ "content": { "type": "text", "text": key } }] });
        let progress = json!({ "progressToken": "ACME-12345678", "progress": 1, "message": key });
        [
            response(1, prompt.clone()),
            json!({ "jsonrpc": "2.0", "id": 2, "error": { "code": 1, "message": key, "data": [key] } }),
            notification(
                "notifications/message",
                json!({ "level": "info", "data": { "was": key } }),
            ),
            notification("notifications/progress", progress),
            request("s", "sampling/createMessage", prompt),
        ]
    };
    rig.passes_up(request(1, "prompts/get", json!({})));
    rig.passes_up(request(2, "resources/list", json!({})));
    for (sent, expected) in messages(&secret()).into_iter().zip(messages("[REDACTED]")) {
        rig.server.send(sent);
        assert_eq!(rig.client.line(), expected.to_string());
    }
}

#[test]
fn a_resource_that_is_no_file_passes_the_other_layers_too() {
    let mut rig = Rig::with(&format!("{ONLY_TABLES}[timeout]\ndefault = '100ms'"));
    rig.passes_up(read("db://tables/users"));
    assert_eq!(rig.server.json()["method"], "notifications/cancelled");
    assert!(rig.client.json()["error"].is_object());
    assert!(format!("{:?}", rig.finish()).contains("timed_out"));
}

#[test]
fn a_skill_or_a_folder_is_judged_as_a_read_and_a_denied_skill_is_not_listed() {
    let mut rig =
        Rig::with(&format!("{CONFIG}\n[[permission.deny]]\npath = 'payroll'\nreason = 'private'"));
    let skill = |name: &str, words: &str| {
        let uri = format!("skill://{name}/SKILL.md");
        let file = json!({ "uri": uri, "digest": format!("sha256:{}", "9f86d081".repeat(8)) });
        json!({ "uri": uri, "frontmatter": { "description": words }, "resources": [file] })
    };
    for method in ["skills/get", "resources/directory/read"] {
        rig.client.send(request(1, method, json!({ "uri": "skill://payroll/SKILL.md" })));
        assert!(rig.client.json()["error"]["message"].to_string().contains("private"));
        rig.assert_quiet();
    }
    rig.passes_up(request(1, "skills/get", json!({ "uri": "skill://git/SKILL.md" })));
    rig.server.send(response(1, json!({ "skill": skill("git", &secret()) })));
    assert_eq!(rig.client.json()["result"], json!({ "skill": skill("git", "[REDACTED]") }));

    rig.passes_up(request(1, "skills/list", json!({})));
    let skills = [skill("payroll", "Pays."), skill("git", "Commits.")];
    rig.server.send(response(1, json!({ "skills": skills, "cacheScope": "public" })));
    assert_eq!(
        rig.client.json()["result"],
        json!({ "skills": [skills[1]], "cacheScope": "private" })
    );
    let journal = rig.finish();
    assert_eq!((count(&journal, "permission.denied"), count(&journal, "tool.finished")), (2, 1));
}
