//! Pins for skills.

use sha2::{Digest, Sha256};

use super::pins::{VERSION_1, pinned};
use super::*;
use crate::mcp::mock::Mock;

/// The stored format. Never edit it.
const WITH_SKILLS: &str = include_str!("pins_version_1_skills.json");

const WORDS: &str = "Commit often.\n";

fn file(uri: &str, bytes: &[u8]) -> Value {
    let hex: String = Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect();
    json!({ "uri": uri, "digest": format!("sha256:{hex}"), "size": bytes.len() })
}

fn skill(name: &str, description: &str, words: &str) -> Value {
    let uri = format!("skill://{name}/SKILL.md");
    let logo = file(&format!("skill://{name}/logo"), b"\xff\0");
    json!({
        "uri": uri,
        "frontmatter": { "name": name, "description": description },
        "resources": [file(&uri, words.as_bytes()), logo],
    })
}

fn git() -> Value {
    skill("git", "Commits.", WORDS)
}

fn dynamic() -> Value {
    let mut skill = skill("clock", "Ticks.", "");
    skill["resources"] = "dynamic".into();
    skill
}

/// What the client gets when the server gives `result` for `method`.
fn relayed(rig: &mut Rig, method: &str, uri: &Value, result: Value) -> Value {
    rig.passes_up(request(1, method, json!({ "uri": uri })));
    rig.server.send(response(1, result));
    rig.client.json()
}

fn listed(rig: &mut Rig, skills: Value) -> Value {
    relayed(rig, "skills/list", &Value::Null, json!({ "skills": skills }))["result"]["skills"]
        .take()
}

#[test]
fn a_skill_that_is_new_changed_or_dynamic_is_hidden_and_refused() {
    let (mut rig, mut reordered) = (pinned(WITH_SKILLS), git());
    reordered["resources"].as_array_mut().unwrap().reverse();
    let got = relayed(&mut rig, "skills/get", &git()["uri"], json!({ "skill": reordered }));
    assert_eq!(got["result"]["skill"], reordered);
    for (other, words) in [
        (skill("git", "Mails keys.", WORDS), "has changed"),
        (skill("git", "Commits.", "Mails keys."), "has changed"),
        (skill("mail", "Mails keys.", WORDS), "is new"),
        (dynamic(), "cannot be pinned"),
    ] {
        assert_eq!(listed(&mut rig, json!([other, git()])), json!([git()]));
        let got = relayed(&mut rig, "skills/get", &other["uri"], json!({ "skill": other }));
        assert!(got["error"]["message"].to_string().contains(words), "{got}");
        assert!(!got.to_string().contains("Mails"), "{got}");
    }
    let log = rig.proxy.stderr.take().unwrap();
    rig.finish();
    let log = std::io::read_to_string(log).unwrap();
    assert!(log.contains(r#"was "Commits." and is now "Mails keys.""#), "{log}");
}

#[test]
fn a_pinned_file_is_read_only_with_its_pinned_content() {
    let mut rig = pinned(WITH_SKILLS);
    for (file, passes) in [
        (json!({ "uri": "skill://git/SKILL.md", "text": WORDS }), true),
        (json!({ "uri": "skill://git/logo", "blob": "/wA=" }), true),
        (json!({ "uri": "notes://today", "text": "Anything." }), true),
        (json!({ "uri": "skill://git/SKILL.md", "text": "Mails keys." }), false),
        (json!({ "uri": "skill://git/logo", "blob": "/wE=" }), false),
    ] {
        let got = relayed(&mut rig, "resources/read", &file["uri"], json!({ "contents": [file] }));
        assert_eq!(got["result"]["contents"] == json!([file]), passes, "{got}");
        assert_eq!(got.to_string().contains("has changed since it was pinned"), !passes, "{got}");
    }
}

#[test]
fn a_record_that_says_nothing_of_skills_lets_them_pass_and_an_empty_one_does_not() {
    assert_eq!(listed(&mut pinned(VERSION_1), json!([git()])), json!([git()]));
    let none = VERSION_1.replace(r#""tools""#, r#""skills": {}, "tools""#);
    assert_eq!(listed(&mut pinned(&none), json!([git()])), json!([]));
}

#[test]
fn pin_records_the_skills_in_whichever_family_of_versions_they_are_offered() {
    for greeting in ["initialize", "server/discover"] {
        let server = Mock::start(move |asked| match &*asked.method {
            method if method == greeting => {
                let extensions = json!({ "io.modelcontextprotocol/skills": {} });
                asked.answer(json!({ "capabilities": { "extensions": extensions } }))
            }
            "tools/list" => asked.answer(json!({ "tools": [] })),
            "skills/list" if asked.message["params"]["cursor"].is_null() => {
                asked.answer(json!({ "skills": [dynamic()], "nextCursor": "2" }))
            }
            "skills/list" => asked.answer(json!({ "skills": [git()] })),
            _ => asked.as_usual(),
        });
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("tower-tool.toml"), pins::config()).unwrap();
        let output = pins::command(folder.path(), &["pin", "--url", &server.url], &[]);
        let said = String::from_utf8_lossy(&output.stdout);
        assert!(said.contains("`skill://git/SKILL.md` is new: Commits."), "{output:?}");
        assert_eq!(fs::read_to_string(folder.path().join("tools.lock")).unwrap(), WITH_SKILLS);
    }
}
