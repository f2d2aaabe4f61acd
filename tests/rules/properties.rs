use fastrand::Rng;
use serde_json::json;
use tower_tool::ToolCall;
use tower_tool::policy::rules::{Rule, Rules};
use tower_tool::policy::{Effect, Policy};

use crate::rules::generate;
use crate::rules::project::{Case, Project};

fn pick<T: Clone>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())].clone()
}

fn conditions(rng: &mut Rng, rule: Rule) -> Rule {
    let paths = [".env", "app/**", "other", "**", "*.txt", "~/keys", "secrets/**", "app/*"];
    let commands = [
        "git *",
        "git status *",
        "touch *",
        "echo *",
        "*",
        "ok *",
        "bad *",
        "tool read *",
        "env *",
    ];
    let tools = pick(rng, &["bash", "write*", "*_file", "*"]);
    let rule = if rng.bool() { rule.tools(tools) } else { rule };
    match rng.u8(..10) {
        0 => rule.tools(tools),
        1 => rule.paths([pick(rng, &paths)]).arg(pick(rng, &["source", "destination"])),
        2..6 => rule.paths([pick(rng, &paths), pick(rng, &paths)]),
        _ => rule.commands([pick(rng, &commands), pick(rng, &commands)]),
    }
}

/// Runs `check` on random rules and a default, with calls for them.
fn for_random_rules(check: impl Fn(&mut Rng, Vec<Rule>, &dyn Fn(Vec<Rule>) -> Rules, &[ToolCall])) {
    let project = Project::new();
    for seed in 0..100 {
        let rng = &mut Rng::with_seed(seed);
        let mut calls: Vec<_> =
            Case::all().into_iter().map(|case| ToolCall::new(case.tool, case.input)).collect();
        calls.extend((0..20).map(|_| {
            let path = pick(rng, &[json!("app/a.txt"), json!("other/a"), json!([])]);
            ToolCall::new("bash", json!({"command": generate::line(rng), "path": path}))
        }));
        let kinds = [Rule::allow(), Rule::allow(), Rule::allow(), Rule::ask(), Rule::deny()];
        let rule = |rng: &mut Rng| {
            let kind = pick(rng, &kinds);
            conditions(rng, kind)
        };
        let rules = (0..rng.usize(2..8)).map(|_| rule(rng)).collect();
        let default = pick(rng, &[Effect::Allow, Effect::Ask, Effect::Deny]);
        check(rng, rules, &|rules| project.rules(default, rules), &calls);
    }
}

fn strictness(rules: &impl Policy, call: &ToolCall) -> (Effect, bool) {
    let decision = rules.decide(call);
    (decision.effect(), decision.needs_person())
}

#[test]
fn shuffling_rules_changes_no_decision() {
    for_random_rules(|rng, mut rules, build, calls| {
        let before = build(rules.clone());
        rng.shuffle(&mut rules);
        let after = build(rules.clone());
        for call in calls {
            assert_eq!(
                strictness(&before, call),
                strictness(&after, call),
                "{} {rules:?}",
                call.input()
            );
        }
    });
}

#[test]
fn adding_a_deny_never_allows_more() {
    for_random_rules(|rng, mut rules, build, calls| {
        let before = build(rules.clone());
        rules.insert(rng.usize(..=rules.len()), conditions(rng, Rule::deny()));
        let after = build(rules.clone());
        for call in calls {
            assert!(
                strictness(&before, call) <= strictness(&after, call),
                "{} {rules:?}",
                call.input()
            );
        }
    });
}

#[test]
fn a_guard_denies_just_what_its_rules_deny() {
    for_random_rules(|_, rules, build, calls| {
        let rules = build(rules);
        for call in calls {
            let expected =
                Some(strictness(&rules, call)).filter(|full| *full != (Effect::Ask, false));
            assert_eq!(
                strictness(&rules.to_guard(), call),
                expected.unwrap_or((Effect::Allow, false))
            );
        }
    });
}

#[test]
fn no_text_after_a_denied_command_hides_it_or_panics() {
    let rules =
        Rules::builder(Effect::Allow).rule(Rule::deny().commands(["touch *"])).build().unwrap();
    let alphabet: Vec<_> = "ab01 \t\n'\"`\\$(){}[]<>|&;#=!*?~-+:,@%/é\0".chars().collect();
    let rng = &mut Rng::with_seed(3);
    for round in 0..20_000 {
        let noise: String = (0..rng.usize(..24)).map(|_| pick(rng, &alphabet)).collect();
        let rest = if round % 2 == 0 { generate::line(rng) } else { String::new() };
        let line = format!("touch m\n{rest}{noise}");
        let decision = rules.decide(&ToolCall::new("bash", json!({"command": line})));
        assert_eq!(decision.effect(), Effect::Deny, "{line:?}");
    }
}
