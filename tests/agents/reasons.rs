//! The agent's prompt shows why each rule and script asks.

use crate::agents::support::{Project, Verdict, assert_has};

#[test]
fn the_agents_prompt_has_every_reason() {
    let project = Project::allowing(
        r#"
        [[permission.ask]]
        command = "make deploy"
        reason = "it goes live"

        [[permission.ask]]
        command = "git push *"
        reason = "it publishes"

        [[hooks]]
        event = "PreToolUse"
        command = "cat > /dev/null; cat answer.json"
        "#,
    );
    let answer = r#"{"hookSpecificOutput": {"hookEventName": "PreToolUse",
        "permissionDecision": "ask", "permissionDecisionReason": "it is Friday"}}"#;
    project.write("answer.json", answer);

    let verdict = project.judge("claude", &project.shell("claude", "git push && make deploy"));
    let Verdict::Ask(shown) = verdict else { panic!("not asked: {verdict:?}") };
    for reason in ["it goes live", "it publishes", "it is Friday"] {
        assert_has(&shown, reason);
    }
}
