//! Files that include others, rules that are only tried out, and reloading.

use futures::StreamExt;
use serde_json::json;
use tower_tool::config::{Config, Levels};
use tower_tool::event::payload::PermissionGranted;
use tower_tool::journal::{Journal, Report};
use tower_tool::policy::{Effect, Policy};
use tower_tool::testing::MockTool;
use tower_tool::{ErrorKind, Runtime, ToolCall};

use crate::rules::project::{Project, answer};

const COMPANY: &str = r#"
[permission]
default = "ask"
deny = [{ tool = "drop" }, { path = "config/prod.yml" }]
ask = [{ tool = "send" }]
"#;

fn load(project: &Project, text: &str) -> Config {
    Config::load(project.file("tower-tool.toml", text), &project.root).unwrap()
}

fn answers<const N: usize>(config: &Config, tools: [&str; N]) -> [String; N] {
    tools.map(|tool| answer(&config.rules(), tool, json!({})))
}

async fn outcome(runtime: &Runtime, tool: &str) -> Result<(), ErrorKind> {
    runtime.execute(ToolCall::new(tool, json!({}))).await.map(drop).map_err(|error| error.kind())
}

#[test]
fn rules_add_up_and_no_file_loosens_another() {
    let project = Project::new();
    let loose =
        "[permission]\ndefault = \"allow\"\nallow = [{ tool = [\"drop\", \"send\", \"read\"] }]";
    let off = format!("{loose}\nenforce = false");
    for (outer, inner, read) in [
        (loose, COMPANY, "allow"),
        (COMPANY, loose, "allow"),
        (&off, COMPANY, "ask"),
        (COMPANY, &off, "ask"),
    ] {
        project.file("../company.toml", inner);
        let config = load(&project, &format!("include = [\"../company.toml\"]\n{outer}"));
        assert_eq!(
            answers(&config, ["drop", "send", "other", "read"]),
            ["deny", "ask", "ask", read]
        );
        assert_eq!(answer(&config.rules(), "read", json!({"path": "config/prod.yml"})), "deny");
    }
}

#[test]
fn an_include_counts_from_its_own_file_and_is_read_once() {
    let project = Project::new();
    project.file("team/a.toml", "include = \"shared/tower-tool.toml\"");
    project.file("team/b.toml", "include = \"./shared/tower-tool.toml\"");
    project.file("team/shared/tower-tool.toml", COMPANY);
    let config = load(&project, "include = [\"team/a.toml\", \"team/b.toml\"]");
    assert_eq!(config.files().len(), 4);
    let decision = config.rules().decide(&ToolCall::new("drop", json!({})));
    assert_eq!(decision.rule(), Some("deny tool drop (shared/tower-tool.toml:4)"));
}

#[tokio::test]
async fn the_limits_and_redaction_patterns_of_all_files_hold() {
    let project = Project::new();
    project.file("company.toml", "[redact]\npatterns = 'A-\\d+'\n[[limits]]\ncalls = 1");
    let own = "include = \"company.toml\"\n[permission]\ndefault = \"allow\"\n\
        [redact]\npatterns = 'B-\\d+'\n[[limits]]\ncalls = 9";
    let tool = MockTool::answering(|_| Ok(tower_tool::ToolOutput::text("A-1 B-2")));
    let runtime = load(&project, own).builder().fallback(tool).start().await.unwrap();
    let output = runtime.execute(ToolCall::new("a", json!({}))).await.unwrap();
    assert_eq!(output.to_text(), "[REDACTED] [REDACTED]");
    assert_eq!(outcome(&runtime, "a").await, Err(ErrorKind::Denied));
}

#[test]
fn a_fault_names_the_file_that_has_it() {
    let project = Project::new();
    project.file("loop.toml", "\ninclude = \"top.toml\"");
    project.file("bad.toml", "[permission]\n\ndeny = [{ path = \"a[\" }]");
    project.file("empty.toml", "");
    for (include, place, cause) in [
        ("missing.toml", "top.toml:2: ", "cannot read"),
        ("loop.toml", "loop.toml:2: ", "form a cycle"),
        ("top.toml", "top.toml:2: ", "form a cycle"),
        ("bad.toml", "bad.toml:3: ", "bad path pattern"),
        ("empty.toml", "top.toml:2: ", "is empty"),
    ] {
        let file = project.file("top.toml", &format!("include = [\n\"{include}\"]\n{COMPANY}"));
        let message = Config::load(file, &project.root).unwrap_err().to_string();
        assert!(message.contains(place) && message.contains(cause), "{message}");
    }
}

#[tokio::test]
async fn rules_that_are_not_enforced_let_calls_run_and_say_what_they_would_do() {
    let (project, tool) = (Project::new(), MockTool::new());
    let config = load(&project, &format!("{COMPANY}enforce = false"));
    assert!(config.enforcement_notice().unwrap().contains("tower-tool.toml"));
    let drop = tower_tool::Tool::new("drop", tool.clone());
    let runtime = config.builder().tool(drop).fallback(tool.clone()).start().await.unwrap();
    assert_eq!(runtime.offered_tools().len(), 1);
    let mut granted = runtime.events().subscribe("permission.granted");
    for (name, would_have) in
        [("drop", Effect::Deny), ("send", Effect::Ask), ("other", Effect::Ask)]
    {
        assert_eq!(outcome(&runtime, name).await, Ok(()));
        let event = granted.next().await.unwrap();
        assert_eq!(event.payload::<PermissionGranted>().unwrap().unenforced(), Some(would_have));
    }
    assert_eq!(tool.call_count(), 3);
    assert_eq!(config.rules().decide(&ToolCall::from_json("a", "{")).effect(), Effect::Deny);
}

#[tokio::test]
async fn a_reload_reaches_the_layer_and_the_guard_and_a_broken_file_changes_nothing() {
    let (project, tool) = (Project::new(), MockTool::new());
    let denying = |tool| format!("[permission]\ndeny = [{{ tool = \"{tool}\" }}]\n");
    project.file("company.toml", &denying("a"));
    let config = load(&project, "include = \"company.toml\"\n[permission]\ndefault = \"allow\"");
    let both = config.clone().builder().fallback(tool.clone()).start().await.unwrap();
    let guarded =
        Runtime::builder().guard(config.policy()).fallback(tool.clone()).start().await.unwrap();
    let expect = async |denied, allowed| {
        for runtime in [&both, &guarded] {
            let before = tool.call_count();
            assert_eq!(outcome(runtime, denied).await, Err(ErrorKind::Denied));
            assert_eq!(outcome(runtime, allowed).await, Ok(()));
            assert_eq!(tool.call_count(), before + 1);
        }
        assert_eq!(answers(&config, [denied, allowed]), ["deny", "allow"]);
    };
    expect("a", "b").await;

    project.file("company.toml", &denying("b"));
    config.reload().unwrap();
    expect("b", "a").await;

    for broken in ["[permission".into(), String::new(), denying("a") + "[redact]\npatterns = \"(\""]
    {
        project.file("company.toml", &broken);
        assert!(config.reload().unwrap_err().to_string().contains("company.toml"));
        expect("b", "a").await;
    }
}

#[tokio::test]
async fn a_report_counts_what_rules_that_are_not_enforced_would_have_done() {
    let project = Project::new();
    let file = project.root.join("run.jsonl");
    let builder = load(&project, &format!("{COMPANY}enforce = false")).builder();
    let builder = builder.journal(Journal::open(&file).unwrap()).fallback(MockTool::new());
    let runtime = builder.start().await.unwrap();
    for tool in ["send", "drop", "drop"] {
        assert_eq!(outcome(&runtime, tool).await, Ok(()));
    }
    runtime.shutdown().await;

    let report = Report::read(file).unwrap();
    let figures = serde_json::to_value(&report).unwrap();
    let first = &figures["unenforced"][0];
    assert_eq!((&first["would_have"], &first["count"]), (&json!("deny"), &json!(2)));
    assert_eq!(figures["unenforced"][1]["rule"], "ask tool send (tower-tool.toml:5)");
    assert!(report.to_string().contains("Not enforced, by rule"), "{report}");
}

#[test]
fn the_pack_self_guards_the_files_that_a_configuration_names() {
    let project = Project::new();
    let named = "include = 'policy/more.toml'\n[permission]\ndefault = 'allow'\n\
        [tools]\npin = 'pins.json'\n[store]\nurl = 'sqlite:state.db'\n\
        [[hooks]]\nevent = 'PreToolUse'\ncommand = 'node_modules/.bin/tsx check.sh'\n\
        [[hooks]]\nevent = 'PreToolUse'\ncommand = 'uv run --quiet check.py policy/notes.md'";
    project.file("check.py", "");
    project.file("node_modules/.bin/tsx", "");
    project.file("shared.toml", "[permission]");
    project.file("policy/notes.md", "");
    project.link("policy/more.toml", "../shared.toml");
    project.file("check.sh", "");
    let rules_under = |start: &str| {
        let file = project.file("agent.toml", &format!("{start}\n{named}"));
        Config::load(file, &project.root).unwrap().rules()
    };
    let guarded = rules_under("packs = ['self']");
    let unguarded = ["", "packs = ['self']\nwithout = ['self/policy']"].map(rules_under);
    for path in [
        "agent.toml",
        "policy/more.toml",
        "shared.toml",
        "pins.json",
        "state.db",
        "state.db-wal",
        "check.sh",
        "check.py",
    ] {
        let edit = ToolCall::new("edit", json!({ "path": path }));
        let decision = guarded.decide(&edit);
        assert_eq!((decision.effect(), decision.rule()), (Effect::Deny, Some("self/policy")));
        assert_eq!(answer(&guarded, "read", json!({ "path": path })), "allow");
        assert!(unguarded.iter().all(|rules| rules.decide(&edit).effect() == Effect::Allow));
    }
    assert_eq!(answer(&guarded, "bash", json!({ "command": "rm -r policy" })), "deny");
    for command in
        ["rm policy/notes.md", "sh check.sh", "git add agent.toml", "rm -rf node_modules"]
    {
        assert_eq!(answer(&guarded, "bash", json!({ "command": command })), "allow", "{command}");
    }
}

#[test]
fn the_users_pack_self_guards_what_a_project_includes() {
    let project = Project::new();
    project.file("../user/tower-tool.toml", "packs = ['self']");
    project.file("tower-tool.toml", "include = 'more.toml'");
    project.file("more.toml", "[permission]");
    let [machine, user, state] = ["machine", "user", "state"].map(|name| project.home.join(name));
    let levels = Levels::with_folders(project.root.join("app"), machine, user, state);
    let rules = levels.load().unwrap().rules();
    let edit = |path: &str| answer(&rules, "edit", json!({ "path": path }));
    assert_eq!([edit("../more.toml"), edit("more.toml")], ["deny", "allow"]);
}

#[test]
fn the_pack_self_guards_a_journal_that_is_opened_by_its_path() {
    let project = Project::new();
    project.file("logs/build.log", "");
    for (start, expected) in [("packs = ['self']", Effect::Deny), ("", Effect::Allow)] {
        let file =
            project.file("tower-tool.toml", &format!("{start}\n[permission]\ndefault = 'allow'"));
        let config = Config::load(file, &project.root).unwrap();
        config.open_journal(Some(&project.root.join("logs/calls.jsonl"))).unwrap();
        let effect = |command: &str| {
            config.rules().decide(&ToolCall::new("bash", json!({ "command": command }))).effect()
        };
        for _ in ["loaded", "reloaded"] {
            for command in ["echo > logs/calls.jsonl", "rm logs/calls.jsonl.12", "rm -r logs"] {
                assert_eq!(effect(command), expected, "{command}");
            }
            assert_eq!(effect("tail logs/calls.jsonl; rm logs/build.log"), Effect::Allow);
            config.reload().unwrap();
        }
    }
}
