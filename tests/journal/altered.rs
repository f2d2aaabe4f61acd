//! A line says where its input was shortened or redacted, so that nobody has to read that from it.

use serde_json::{Value, json};
use tower_tool::ToolCall;
use tower_tool::redact::{Alteration, Detail, Redactor};

use crate::journal::support::{Scratch, echoing};

fn secret() -> String {
    format!("ghp_{}", "k7Qz".repeat(9))
}

async fn record(input: &Value) -> Scratch {
    let file = Scratch::new();
    let runtime = echoing(file.journal()).await;
    runtime.execute(ToolCall::new("tool", input.clone())).await.unwrap();
    runtime.shutdown().await;
    file
}

#[tokio::test]
async fn each_line_with_an_input_names_the_places() {
    let lines = "+a\n".repeat(900);
    let patch = |name: &str| format!("--- a/{name}\n+++ b/{name}\n@@ -0,0 +1,900 @@\n{lines}");
    for (input, expected) in [
        (
            json!({ "a": "[REDACTED]", "b": "x… [9 more bytes]", "…": ["… [2 more items]"] }),
            json!({}),
        ),
        (json!({ "a/b~": [1, secret()] }), json!({ "/a~1b~0/1": "redacted" })),
        (json!({ "content": lines, "path": "a" }), json!({ "/content": "shortened" })),
        (json!({ "patch": patch("a") }), json!({ "/patch": "outlined" })),
        (json!({ "patch": patch(&secret()) }), json!({ "/patch": "shortened" })),
        (
            json!({ "by": { secret(): secret() } }),
            json!({ "/by": "keys", "/by/[REDACTED]": "redacted" }),
        ),
        (json!({ "n": vec![0; 70_000] }), json!({ "/n": "incomplete" })),
        (json!({ "keys": vec![secret(); 4000] }), json!({ "": "unspecified" })),
    ] {
        let file = record(&input).await;
        for event in ["tool.requested", "audit.call", "tool.started"] {
            assert_eq!(file.named(event)[0]["data"]["altered"], expected, "{event}");
        }
        assert!(!file.text().contains(&secret()));
    }
}

#[test]
fn a_whole_copy_is_only_redacted() {
    let redactor = Redactor::new().with_detail(Detail::Whole);
    redactor.add_secret("4711");
    let input = json!({ "content": "a ".repeat(1 << 20), "pin": 4711, "4711": 1, "[REDACTED]": 2 });
    let (copy, altered) = tower_tool_redact::view_with_alterations(&redactor, &input);
    assert!(copy == *redactor.redact_value(&input));
    assert_eq!(
        altered,
        [("".into(), Alteration::Keys), ("/pin".into(), Alteration::Redacted)].into()
    );
}

#[cfg(feature = "cel")]
mod with_rules {
    use tower_tool::journal::JournalReader;
    use tower_tool::policy::Effect;
    use tower_tool::policy::rules::{MissingFact, Rule, Rules};

    use super::*;
    use crate::journal::support::{figures, line, report_of};

    fn judge(file: &Scratch, rule: &Rule) -> Result<Effect, MissingFact> {
        let rules = Rules::builder(Effect::Allow).rule(rule.clone()).build().unwrap();
        let call = JournalReader::open([&file.path]).unwrap().calls().next().unwrap().unwrap();
        let decision = rules.decide_recorded(&call.to_call(), &call.gaps());
        decision.map(|decision| decision.effect()).map_err(|incomplete| incomplete.missing())
    }

    fn as_older_release_wrote(file: &Scratch) -> Scratch {
        let lines = file.lines().into_iter().map(|mut line| {
            line["data"].as_object_mut().unwrap().remove("altered");
            format!("{line}\n")
        });
        Scratch::holding(String::from_iter(lines))
    }

    #[tokio::test]
    async fn words_that_mark_a_gap_mislead_only_for_an_older_line() {
        let (push, env) = (Rule::deny().commands("git push"), Rule::deny().paths(".env"));
        for (input, rule) in [
            (json!({ "command": "git push; echo '[REDACTED]'" }), &push),
            (json!({ "command": "git push # … [9 more bytes]" }), &push),
            (json!({ "path": ".env", "…": "[2 more fields]" }), &env),
            (json!({ "paths": [".env", "… [2 more items]"] }), &env),
            (json!({ "text": "[REDACTED]" }), &Rule::deny().when("input.text != ''")),
        ] {
            let file = record(&input).await;
            assert_eq!(judge(&file, rule), Ok(Effect::Deny), "{input}");
            assert_eq!(judge(&as_older_release_wrote(&file), rule), Err(MissingFact::Input));
        }
    }

    #[tokio::test]
    async fn a_real_gap_is_one_in_any_line() {
        let patch = format!("--- a/b\n+++ b/b\n@@ -0,0 +1,900 @@\n{}", "+a\n".repeat(900));
        for (input, expected) in [
            (json!({ "path": secret() }), Err(MissingFact::Input)),
            (json!({ "paths": vec!["a"; 70_000] }), Err(MissingFact::Input)),
            (json!({ "paths": vec![secret(); 4000] }), Err(MissingFact::Input)),
            (json!({ "path": "a", "note": secret() }), Ok(Effect::Allow)),
            (json!({ "patch": patch }), Ok(Effect::Allow)),
        ] {
            let file = record(&input).await;
            for file in [&file, &as_older_release_wrote(&file)] {
                assert_eq!(judge(file, &Rule::deny().paths(".env")), expected);
            }
        }
    }

    #[test]
    fn a_rewrite_has_gaps_of_its_own_also_if_its_copy_reads_the_same() {
        let data =
            |altered| json!({ "tool": "t", "input": { "path": "[REDACTED]" }, "altered": altered });
        for altered in
            [json!({ "/path": "redacted" }), json!({ "/x": "keys" }), json!({ "": "new" })]
        {
            let request = line("a", 0, "tool.requested", 1, data(json!({})));
            let file = Scratch::holding(request + &line("a", 0, "tool.started", 1, data(altered)));
            assert_eq!(judge(&file, &Rule::deny().paths(".env")), Err(MissingFact::Input));
        }
    }

    #[test]
    fn a_rule_is_suggested_for_such_words_unless_they_hide_something() {
        let suggestion = |altered: [Value; 2]| {
            let calls = altered.iter().zip(1..).flat_map(|(altered, id)| {
                let data = json!({
                    "tool": "bash", "input": { "command": "grep '[REDACTED]' a", "user": "[REDACTED]" },
                    "altered": altered, "answer": "once", "waited_us": 1,
                });
                ["tool.requested", "approval.resolved", "tool.started"]
                    .map(|event| line("a", 0, event, id, data.clone()))
            });
            let report = figures(&report_of(String::from_iter(calls)).unwrap());
            report["always_approved"][0]["rule"].as_str().map(|rule| rule.contains("input.user"))
        };
        assert_eq!(suggestion([json!({}), json!({})]), Some(true));
        assert_eq!(suggestion([json!({}), json!({ "/user": "redacted" })]), Some(false));
        assert_eq!(suggestion([json!({}), json!({ "/command": "redacted" })]), None);
        assert_eq!(suggestion([Value::Null, Value::Null]), None);
    }
}
