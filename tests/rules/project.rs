//! A home folder with a project in it, and the rules of `cases/policy.toml`.

use std::fs;
use std::path::PathBuf;

use serde::Deserialize;
use serde_json::Value;
use tempfile::TempDir;
use tower_tool::ToolCall;
use tower_tool::policy::rules::{Rule, Rules};
use tower_tool::policy::{Effect, Policy};

pub struct Project {
    pub home: PathBuf,
    pub root: PathBuf,
    _folder: TempDir,
}

impl Project {
    pub fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let home = folder.path().join("home");
        let project = Self { root: home.join("project"), home, _folder: folder };
        for file in ["../keys/a", ".env", "app/a.txt"] {
            project.file(file, "");
        }
        fs::create_dir(project.root.join("other")).unwrap();
        project.link("app/notes", "../.env");
        project.link("app/dangling", "../secrets/new.txt");
        project.link("app/out", "../other");
        fs::create_dir(project.root.join("linked")).unwrap();
        project.link("linked/.env.example", "../.env");
        project
    }

    pub fn file(&self, name: &str, text: &str) -> PathBuf {
        let path = self.root.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        path
    }

    pub fn link(&self, name: &str, target: &str) {
        std::os::unix::fs::symlink(target, self.root.join(name)).unwrap();
    }

    pub fn rules(&self, default: Effect, rules: impl IntoIterator<Item = Rule>) -> Rules {
        Rules::builder(default).root(&self.root).home(&self.home).rules(rules).build().unwrap()
    }
}

pub fn sample_rules() -> Vec<Rule> {
    let files = ["write*", "move_file", "read*"];
    vec![
        Rule::deny().tools(files).paths([".env", "package-lock.json", "~/keys/**", "secrets"]),
        Rule::deny().tools("bash").commands(["git push *", "touch *"]),
        Rule::allow().tools(files).paths(["app/**"]),
        Rule::allow().tools("bash").commands(["git status *", "grep *", "cat *", "echo *"]),
    ]
}

/// `allow`, `ask`, `deny`, or `person` for an ask that only a person may approve.
pub fn answer(rules: &Rules, tool: &str, input: Value) -> String {
    let decision = rules.decide(&ToolCall::new(tool, input));
    assert!(decision.rule().is_some(), "{decision:?} names no rule");
    if decision.needs_person() { "person".into() } else { decision.effect().to_string() }
}

/// A model-labelled row of one of the files `cases/*.jsonl`.
#[derive(Debug, Deserialize)]
pub struct Case {
    pub tool: String,
    pub input: Value,
    expect: String,
}

impl Case {
    pub fn all() -> Vec<Self> {
        let rows = include_str!("cases/rules.jsonl").lines();
        rows.map(|row| serde_json::from_str(row).unwrap()).collect()
    }

    #[track_caller]
    pub fn check(&self, effect: &str) {
        let fits = match &*self.expect {
            "not allow" => matches!(effect, "ask" | "deny"),
            "error or deny" => matches!(effect, "error" | "deny"),
            expected => effect == expected,
        };
        assert!(fits, "{self:?} gave {effect}");
    }
}

/// The commands under one heading of `cases/everyday.txt`.
pub fn everyday_commands(heading: &str) -> Vec<String> {
    let corpus = include_str!("cases/everyday.txt");
    let (_, rest) = corpus.split_once(&format!("\n[{heading}]\n")).unwrap();
    let mut commands: Vec<String> = Vec::new();
    for line in rest.lines().take_while(|line| !line.is_empty()) {
        match line.strip_prefix("$ ") {
            Some(first) => commands.push(first.into()),
            None => commands.last_mut().unwrap().extend(["\n", line.get(2..).unwrap_or("")]),
        }
    }
    commands
}
