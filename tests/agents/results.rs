//! What the model reads after a call.

use serde_json::json;

use crate::agents::support::{AGENTS, Project, after, assert_has, secret};

#[test]
fn a_result_without_secrets_is_left_alone() {
    let project = Project::allowing("[truncate]\nmax_bytes = 100");
    for agent in AGENTS {
        let event = after(agent, &project.shell(agent, "ls"), &"a.txt\n".repeat(100));
        assert_eq!(project.reply(agent, &event), json!({}));
    }
}

#[test]
fn a_scripts_replacement_is_redacted_and_never_lets_the_original_through() {
    let project = Project::allowing("[[hooks]]\nevent = 'PostToolUse'\ncommand = 'cat said'");
    let reply = |agent, new| {
        let said = json!({ "hookSpecificOutput": { "updatedToolOutput": new } });
        project.write("said", said.to_string());
        project.reply(agent, &after(agent, &project.shell(agent, "ls"), "a customer"))
    };
    let text = format!("masked {}", secret());
    assert_has(&reply("codex", json!(text))["reason"], "masked [REDACTED]");
    let output = |text: &str| json!({ "stdout": text, "stderr": "", "interrupted": false });
    let fitting = reply("claude", output(&text));
    assert_eq!(fitting["hookSpecificOutput"]["updatedToolOutput"], output("masked [REDACTED]"));
    let misfit = reply("claude", json!(text));
    assert_eq!(misfit["hookSpecificOutput"]["updatedToolOutput"], output(""));
    assert_has(&misfit["reason"], "withheld");
}

#[test]
fn a_result_with_secrets_is_replaced_in_each_agents_way() {
    let project = Project::allowing("[redact]\npatterns = 'ACME-[0-9]+'");
    let text = format!("found {} and ACME-123 there", secret());
    for agent in AGENTS {
        let reply = project.reply(agent, &after(agent, &project.shell(agent, "env"), &text));
        let replaced = &reply["hookSpecificOutput"]["updatedToolOutput"];
        let (shown, mark, expected) = match agent {
            "claude" => (&replaced["stdout"], &replaced["interrupted"], json!(false)),
            "codex" => (&reply["reason"], &reply["decision"], json!("block")),
            _ => (&reply["reason"], &reply["decision"], json!("deny")),
        };
        assert_eq!(*mark, expected);
        assert_has(shown, " there");
        assert!(!reply.to_string().contains(&secret()) && !reply.to_string().contains("ACME-123"));
    }
}
