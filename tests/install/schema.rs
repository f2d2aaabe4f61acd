use std::process::Command;

use serde_json::{Value, json};
use tower_tool::config::Config;

use crate::install::{PROGRAM, printed};

const FILES: [&str; 7] = [
    include_str!("../../src/bin/tower-tool/init/starter.toml"),
    include_str!("../../examples/tower-tool.toml"),
    include_str!("../rules/cases/version-1.toml"),
    include_str!("../rules/cases/everyday.toml"),
    include_str!("../rules/cases/policy.toml"),
    include_str!("../interop/tower-tool.toml"),
    include_str!("../interop/agents/policy.toml"),
];

const EVERY_SECTION: &str = r#"
    version = 1
    include = []
    packs = ["git"]
    without = ["git/branch-delete"]
    redact = { patterns = 'ACME-\d+', env = ["PASSWORD"], detail = "none" }
    truncate = { max_bytes = 100, spill_max_age = "1h 30m" }
    timeout = { default = "30s", tools = { "build*" = "10m" } }
    retry = { attempts = 3, assume_idempotent = "fetch" }
    repeat = { warn_at = 2, except = ["poll"] }
    journal = { required = true, max_bytes = 1_000 }
    store = { url = "sqlite:state.db", approvals = true }
    tools = { hide_denied = true, pin = "tools.lock" }
    sandbox = { writable = "~/.npm", hosts = ["*.crates.io"], servers = true, max_processes = 500 }
    limits = [{ calls = 1, per = "1m" }]
    hooks = [{ event = "PreToolUse", command = "./check.sh" }]
    routes = [{ tool = "bash", to = "sandboxed_bash" }]
    test = [{ tool = "Read", agent = "claude", input = { amount = 500 }, expect = "ask" }]

    [permission]
    default = "ask"
    deny = [{ path = ".env", in_commands = true }]
    ask = [{ tool = ["refund"], when = "input.amount > 100" }]
    allow = [{ host = "docs.rs" }]
"#;

fn schema() -> Value {
    serde_json::from_str(&printed(Command::new(PROGRAM).arg("schema"))).unwrap()
}

/// Each value in `value`, with its JSON pointer.
fn parts(value: &Value, pointer: String) -> Vec<(String, &Value)> {
    let members =
        value.as_object().into_iter().flatten().map(|(key, member)| (key.clone(), member));
    let items = value.as_array().into_iter().flatten().enumerate();
    let inner = members.chain(items.map(|(index, item)| (index.to_string(), item)));
    let mut all: Vec<_> =
        inner.flat_map(|(key, inner)| parts(inner, format!("{pointer}/{key}"))).collect();
    all.push((pointer, value));
    all
}

/// Changes `EVERY_SECTION` in one place at a time. Gives the places at which the loader accepts the
/// change, having checked that the schema agrees at each.
fn accepted_changes(change: impl Fn(&Value) -> Option<Value>) -> Vec<String> {
    let validator = jsonschema::validator_for(&schema()).unwrap();
    let root = tempfile::tempdir().unwrap();
    let file: Value = toml::from_str(EVERY_SECTION).unwrap();
    let is_accepted = |(pointer, part): &(String, &Value)| {
        let Some(part) = change(part) else { return false };
        let mut changed = file.clone();
        *changed.pointer_mut(pointer).unwrap() = part;
        let loaded = Config::from_toml(&toml::to_string(&changed).unwrap(), &root);
        assert_eq!(validator.is_valid(&changed), loaded.is_ok(), "{pointer}: {:?}", loaded.err());
        loaded.is_ok()
    };
    parts(&file, String::new()).into_iter().filter(is_accepted).map(|(at, _)| at).collect()
}

#[test]
fn it_accepts_the_starter_files_and_the_fixtures() {
    let validator = jsonschema::validator_for(&schema()).unwrap();
    for text in FILES.into_iter().chain([EVERY_SECTION]) {
        let file: Value = toml::from_str(text).unwrap();
        validator.validate(&file).unwrap();
    }
}

#[test]
fn it_refuses_a_misspelt_key_wherever_the_loader_does() {
    let accepted = accepted_changes(|part| {
        let mut table = part.as_object()?.clone();
        table.insert("tiemout".into(), json!("5s"));
        Some(table.into())
    });
    assert_eq!(accepted, ["/test/0/input", "/timeout/tools"]);
}

#[test]
fn it_refuses_a_value_of_the_wrong_type_wherever_the_loader_does() {
    let accepted = accepted_changes(|part| (!part.is_object()).then(|| json!(1.5)));
    assert_eq!(accepted, ["/test/0/input/amount"]);
}

#[test]
fn it_refuses_a_misspelt_choice() {
    let is_choice =
        |part: &Value| ["ask", "none", "PreToolUse", "claude"].iter().any(|word| part == word);
    assert_eq!(accepted_changes(|part| is_choice(part).then(|| json!("aks"))), [""; 0]);
}

#[test]
fn every_key_has_a_description() {
    let schema = schema();
    let keys: Vec<_> = parts(&schema, String::new())
        .into_iter()
        .filter(|(pointer, _)| pointer.rsplit('/').nth(1) == Some("properties"))
        .collect();
    assert!(keys.len() > 100, "{}", keys.len());
    for (pointer, key) in keys {
        assert!(key["description"].is_string(), "{pointer} needs a doc comment");
    }
}
