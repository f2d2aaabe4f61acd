//! Rules with `when`, `server` and `another_person`.

use serde_json::{Value, json};
use tower_tool::policy::rules::{Aliases, Rule, Rules};
use tower_tool::policy::{Effect, Policy};
use tower_tool::testing::MockTool;
use tower_tool::{Principal, Tool, ToolCall};

use crate::rules::commands::only;
use crate::rules::project::answer;

/// What a deny rule and an allow rule make of the condition: true, false or neither.
fn value(condition: &str, input: &Value) -> Option<bool> {
    let deny = answer(&only(Effect::Allow, Rule::deny().when(condition)), "t", input.clone());
    let allow = answer(&only(Effect::Ask, Rule::allow().when(condition)), "t", input.clone());
    match (&*deny, &*allow) {
        ("deny", "allow") => Some(true),
        ("allow", "ask") => Some(false),
        ("person", "ask") => None,
        other => panic!("{condition}: {other:?}"),
    }
}

#[test]
fn a_pattern_that_unicode_reads_differently_is_read_the_stricter_way() {
    for (pattern, fits, other, disputed) in [
        (r"^\d+$", "12", "a", "١٢"),
        (r"^[\d.]+$", "1.2", "a", "١.٢"),
        (r"^\w+$", "a_1", "-", "é"),
        (r"drop\stable", "drop\ttable", "drop_table", "drop\u{a0}table"),
        (r"drop\stable", "drop table", "droptable", "drop\u{b}table"),
        (r"^\D\W\S$", "a-b", "1-b", "١é\u{a0}"),
        (r"^[^\W\d]$", "a", "1", "é"),
        (r"\bdrop\b", "a drop", "adrop", "édrop"),
        (r"\Bdrop", "adrop", "a drop", "édrop"),
        (r"\<drop\>", "<drop>", "adrop", "a drop"),
    ] {
        let condition = format!("input.s.matches(r'{pattern}')");
        let values = [fits, other].map(|text| value(&condition, &json!({"s": text})));
        assert_eq!(values, [Some(true), Some(false)], "{condition}");

        for condition in [format!("!{condition}"), format!("matches(input.s, r'{pattern}')")] {
            let answers = [Rule::deny(), Rule::allow()].map(|rule| {
                answer(&only(Effect::Ask, rule.when(&*condition)), "t", json!({"s": disputed}))
            });
            assert_eq!(answers, ["deny", "ask"], "{condition}");
        }
    }
    for (pattern, fits, other) in [(r"^\\d\pL.$", r"\dé١", "1é١"), (r"\b{start}a", "b a", "ba")]
    {
        let condition = format!("input.s.matches(r'{pattern}')");
        let values = [fits, other].map(|text| value(&condition, &json!({"s": text})));
        assert_eq!(values, [Some(true), Some(false)], "{condition}");
    }
}

#[test]
fn times_are_compared_as_times() {
    let input = json!({"from": "2026-03-01T23:00:00-02:00", "to": "2026-03-02T02:30:00Z", "for": "90m", "day": "2026-03-01"});
    for (condition, expected) in [
        ("timestamp(input.from) > timestamp('2026-03-02T00:59:59.9Z')", Some(true)),
        ("timestamp(input.to) - timestamp(input.from) == duration('1h30m')", Some(true)),
        ("duration(input['for']) + timestamp(input.from) in [timestamp(input.to)]", Some(true)),
        ("timestamp(input.to) - duration('1.5h') != timestamp(input.from)", Some(false)),
        ("duration(input['for']) <= duration('2h') - duration('1801s')", Some(false)),
        (
            "[input.from, input.to].all(t, timestamp(t) < timestamp('2027-01-01T00:00:00Z'))",
            Some(true),
        ),
        ("timestamp(input.day) < timestamp(input.to)", None),
        ("timestamp(input.to) > duration('1s')", None),
        ("timestamp(input.to) != input.to", None),
        ("timestamp(input.to) > 5", None),
        ("timestamp(input.to) + timestamp(input.to) > timestamp(input.to)", None),
        ("timestamp(input.to)", None),
    ] {
        assert_eq!(value(condition, &input), expected, "{condition}");
    }
    let rule = Rule::deny().when("duration(input.wait) > duration('3 days')");
    let error = Rules::builder(Effect::Allow).rule(rule).build().unwrap_err().to_string();
    assert!(error.contains("`3 days` is not a duration"), "{error}");
}

#[test]
fn a_condition_that_cannot_be_evaluated_never_allows() {
    let input = json!({"n": 5, "f": 5.0, "s": "5", "big": u64::MAX, "no": null, "list": [1, 2], "sql": "Drop t"});
    for (condition, expected) in [
        ("input.n + 1 == 6 && input.f == 5 && input.big > 5", Some(true)),
        ("input.n in [4, 5] && 2 in input.list && 'n' in input", Some(true)),
        ("input.sql.lowerAscii().matches('^drop ') && type(input.s) == string", Some(true)),
        ("input.list.map(a, a * 2).filter(a, a > 2) == [4]", Some(true)),
        ("input.list.exists_one(a, a == 1) && input.no == null && input.s != null", Some(true)),
        ("tool == 't' && principal.id == '' && size(principal.groups) == 0", Some(true)),
        ("has(input.other) && input.other > 1", Some(false)),
        ("input.n != 5", Some(false)),
        ("input.other > 1", None),
        ("input.s > 1", None),
        ("input.s == 5", None),
        ("input.s != 5", None),
        ("!(input.s in [4, 5])", None),
        ("input.list == [1.0, 2.0] && input.list != [1, 3] && {'a': 1} != {'b': 'c'}", Some(true)),
        ("[input.s] == [5]", None),
        ("{'ids': [input.s]} != {'ids': [5]}", None),
        ("[input.s] in [[4], [5]]", None),
        ("input.no > 1", None),
        ("input.n", None),
        ("input.list[7] == 1", None),
        ("input.n / 0 == 1", None),
        ("principal.attributes.tenant == 'a'", None),
    ] {
        assert_eq!(value(condition, &input), expected, "{condition}");
    }
}

#[test]
fn loops_over_a_large_input_are_cut_short() {
    let input = json!({"a": Vec::from_iter(0..3000)});
    for condition in [
        "input.a.all(x, input.a.all(y, input.a.all(z, x + y + z >= 0)))",
        "size(input.a.map(x, input.a.filter(y, input.a.exists_one(z, z == y)))) > 0",
    ] {
        assert_eq!(value(condition, &input), None, "{condition}");
    }
}

#[test]
fn a_faulty_condition_is_refused_when_the_rules_are_built() {
    let deep = format!("{}true{}", "(".repeat(2000), ")".repeat(2000));
    let long = format!("{}1 > 0", "1 + ".repeat(3000));
    for (condition, cause) in [
        ("input.a >", "bad condition"),
        ("input.a = 1", "bad condition"),
        ("input.a == “b”", "bad condition"),
        (&deep, "brackets"),
        (&long, "bad condition"),
        ("", "empty"),
        ("amount > 1", "unknown variable `amount`"),
        ("input.a.all(x, x > 1) && x > 1", "unknown variable `x`"),
        ("'a' in principal.group", "no `group`"),
        ("input.a.startswith('b')", "unknown function `startswith`"),
        ("input.a.matches('(')", "not a regular expression"),
        ("input.a.matches(input.b)", "written out"),
        ("'yes'", "true or false"),
    ] {
        let error =
            Rules::builder(Effect::Ask).rule(Rule::deny().when(condition)).build().unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[cfg(feature = "config")]
#[test]
fn a_faulty_condition_names_its_line() {
    let text =
        "[permission]\ndefault = \"ask\"\n[[permission.deny]]\ntool = \"a\"\nwhen = \"b > 1\"";
    assert_eq!(tower_tool::config::Config::from_toml(text, ".").unwrap_err().line(), Some(5));
}

#[test]
fn a_condition_narrows_a_rule_with_patterns_and_sees_the_call_as_it_was_sent() {
    let rules =
        only(Effect::Allow, Rule::deny().paths(".env").when("input.write").when("tool == 'open'"));
    for (input, expected) in [
        (json!({"path": ".env", "write": true}), "deny"),
        (json!({"path": ".env", "write": false}), "allow"),
        (json!({"path": ".env"}), "person"),
        (json!({"path": "a"}), "allow"),
    ] {
        assert_eq!(answer(&rules, "open", input), expected);
    }
    let mut call = ToolCall::new("open", json!({"path": ".env", "write": true}));
    call.rewrite("test", |input| input["write"] = false.into());
    call.redirect("test", "other");
    assert_eq!(rules.decide(&call).effect(), Effect::Deny);
}

#[test]
fn a_tool_is_hidden_from_those_who_are_always_denied_it() {
    let spec = Tool::new("refund", MockTool::new()).spec().clone();
    let (guest, clerk) = (Principal::new("a"), Principal::new("b").with_group("finance"));
    let in_finance = "'finance' in principal.groups";
    for (rules, hidden_from_guest) in [
        (
            only(Effect::Allow, Rule::deny().when(format!("tool == 'refund' && !({in_finance})"))),
            true,
        ),
        (only(Effect::Deny, Rule::allow().tools("refund").when(in_finance)), true),
        (only(Effect::Allow, Rule::deny().when(format!("input.n > 1 && !({in_finance})"))), false),
        (only(Effect::Allow, Rule::deny().when("principal.attributes.plan == 'free'")), false),
    ] {
        assert_eq!(rules.always_denies(&spec, Some(&guest)), hidden_from_guest);
        assert_eq!(rules.to_guard().always_denies(&spec, Some(&guest)), hidden_from_guest);
        assert!(!rules.always_denies(&spec, Some(&clerk)) && !rules.always_denies(&spec, None));
    }
}

#[test]
fn an_ask_rule_can_need_another_person_even_where_it_cannot_be_evaluated() {
    let rules = only(Effect::Allow, Rule::ask().when("input.n > 1").another_person(true));
    for input in [json!({"n": 2}), json!({})] {
        assert!(rules.decide(&ToolCall::new("t", input)).needs_another_person());
    }
}

#[test]
fn a_server_is_known_from_the_call_its_tool_or_an_alias() {
    let rules = only(Effect::Allow, Rule::deny().servers("prod-*").tools("*").except("list*"));
    let spec = Tool::new("query", MockTool::new()).server("prod-db").spec().clone();
    assert!(rules.always_denies(&spec, None));
    let call = |tool| ToolCall::new(tool, json!({}));
    let alias = Aliases::new().with_servers(["prod-db"]);
    for (call, expected) in [
        (call("query").with_server("prod-db"), Effect::Deny),
        (call("query").with_spec(spec), Effect::Deny),
        (call("query").with_server("prod_db").with_extension(alias), Effect::Deny),
        (call("list_tables").with_server("prod-db"), Effect::Allow),
        (call("query").with_server("test-db"), Effect::Allow),
        (call("query"), Effect::Allow),
    ] {
        assert_eq!(rules.decide(&call).effect(), expected, "{call:?}");
    }
}
