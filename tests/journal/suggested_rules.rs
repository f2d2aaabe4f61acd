//! `tower-tool report --rules`, with what it prints pasted into the policy.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;
use tower_tool::config::Config;
use tower_tool::policy::{Answer, ApprovalRequest, Effect, Policy};
use tower_tool::testing::MockTool;
use tower_tool::{Principal, ToolCall};

const ASK: &str = "[permission]\ndefault = 'ask'\n";
const TRIAL: &str = "[permission]\ndefault = 'ask'\nenforce = false\n";

/// A project with a policy and a journal, and a home folder of its own. No tool is real.
struct Project(TempDir);

impl Project {
    /// Records each call twice. The approver declines those of `eve`.
    async fn after(policy: &str, calls: &[ToolCall]) -> Self {
        let project = Self(tempfile::tempdir().unwrap());
        fs::create_dir(project.file("")).unwrap();
        fs::create_dir_all(project.file("../.config/tower-tool")).unwrap();
        fs::write(project.file("tower-tool.toml"), policy).unwrap();
        let approver = |request: ApprovalRequest| async move {
            let is_eve = request.call().principal().is_some_and(|user| user.id() == "eve");
            if is_eve { Answer::Decline("no".into()) } else { Answer::Once }
        };
        let config = project.config().approver(approver);
        let journal = config.open_journal(Some(&project.file("run.jsonl"))).unwrap();
        let builder = config.builder().journal(journal).fallback(MockTool::new());
        let runtime = builder.start().await.unwrap();
        for call in calls.iter().chain(calls) {
            let mut again = ToolCall::new(call.name(), call.input().clone());
            if let Some(user) = call.principal() {
                again = again.with_principal(user.clone());
            }
            let _ = runtime.execute(again).await;
        }
        runtime.shutdown().await;
        project
    }

    fn file(&self, name: &str) -> PathBuf {
        self.0.path().join("project").join(name)
    }

    fn config(&self) -> Config {
        Config::load(self.file("tower-tool.toml"), self.file("")).unwrap()
    }

    fn run(&self, arguments: &[&str]) -> String {
        let mut command = Command::new(env!("CARGO_BIN_EXE_tower-tool"));
        command.args(arguments).current_dir(self.file("")).env("HOME", self.0.path());
        let output =
            command.env_remove("XDG_CONFIG_HOME").env_remove("XDG_STATE_HOME").output().unwrap();
        assert_ne!(output.status.code(), Some(2), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    }

    fn suggested(&self) -> String {
        self.run(&["report", "run.jsonl", "--rules"])
    }

    fn append(&self, name: &str, text: &str) {
        let old = fs::read_to_string(self.file(name)).unwrap();
        fs::write(self.file(name), old + text).unwrap();
    }

    /// How many calls `simulate` finds to be allowed that were not.
    fn newly_allowed(&self) -> u64 {
        let found: Value =
            serde_json::from_str(&self.run(&["simulate", "run.jsonl", "--json"])).unwrap();
        let changes = found["changes"].as_array().unwrap().iter();
        changes
            .map(|change| {
                assert_eq!(change["now"], "allow");
                change["count"].as_u64().unwrap()
            })
            .sum()
    }

    fn allows(&self, call: &ToolCall) -> bool {
        let decision = self.config().rules().decide(call);
        decision.would_have().unwrap_or(decision.effect()) == Effect::Allow
    }
}

fn bash(command: &str) -> ToolCall {
    ToolCall::new("bash", json!({ "command": command }))
}

fn on_file(tool: &str, path: &str) -> ToolCall {
    ToolCall::new(tool, json!({ "path": path }))
}

fn declined(call: ToolCall) -> ToolCall {
    call.with_principal(Principal::new("eve"))
}

/// Every command, path, host and tool that the sections allow, in order.
fn patterns(printed: &str) -> Vec<String> {
    let file: Value = toml::from_str(printed).unwrap();
    let sections = file["permission"]["allow"].as_array().into_iter().flatten();
    let mut all: Vec<String> = sections
        .flat_map(|section| {
            let named = ["command", "path", "host", "tool"]
                .iter()
                .find_map(|key| section.get(key))
                .unwrap();
            let list = named.as_array().cloned().unwrap_or_else(|| vec![named.clone()]);
            list.into_iter().map(|pattern| pattern.as_str().unwrap().to_owned())
        })
        .collect();
    all.sort();
    all
}

#[tokio::test]
async fn a_trial_becomes_a_short_list_that_works_when_pasted() {
    let routine = [
        bash("cargo test"),
        bash("cargo test --lib parser 2>&1 | tail -n 20"),
        bash("cd app && timeout 60 cargo build --release"),
        bash("git status && git -C app status --short"),
        bash("git commit -m 'Fix the \"parser\"'"),
        bash("cd /srv/shop && make check"),
        on_file("edit", "src/main.rs"),
        on_file("edit", "src/parser/tokens.rs"),
        on_file("read", "README.md"),
        ToolCall::new("web_fetch", json!({ "url": "https://docs.rs/tower" })),
        ToolCall::new("list_issues", json!({ "state": "open" })),
    ];
    let project = Project::after(TRIAL, &routine).await;
    let printed = project.suggested();
    let expected = [
        "./README.md",
        "cargo build *",
        "cargo test *",
        "cd /srv/shop",
        "docs.rs",
        "git commit *",
        "git status *",
        "list_issues",
        "make check",
        "src/**",
        "tail *",
    ];
    assert_eq!(patterns(&printed), expected, "{printed}");
    assert!(printed.starts_with("# These rules allow 22 of the 22 calls"), "{printed}");

    project.append("tower-tool.toml", &printed);
    assert_eq!(project.newly_allowed(), 22);
    for neighbour in [
        bash("cargo publish"),
        bash("git commit -nm a"),
        bash("git push"),
        bash("make check deploy"),
        on_file("edit", "README.md"),
        on_file("edit", "Cargo.toml"),
        on_file("delete_file", "src/main.rs"),
        ToolCall::new("remote_shell", json!({ "command": "cargo test" })),
    ] {
        assert!(!project.allows(&neighbour), "{}", neighbour.input());
    }
    assert!(project.suggested().starts_with("# No rule to suggest"));
}

#[tokio::test]
async fn nothing_is_suggested_for_what_runs_anything_destroys_or_leaves_the_project() {
    let commands = [
        "bash",
        "sh -c 'cargo test'",
        "bash run.sh",
        "python3 -",
        "/usr/bin/python3.12 a.py",
        "node -e 1",
        "npx prettier .",
        "uv run python a.py",
        "rm -rf build",
        "rm a.o",
        "git push",
        "git reset --hard",
        "sudo ls",
        "curl example.org",
        "npm run deploy",
        "./deploy.sh",
        "terraform apply",
        "cargo test > out",
        "cargo test && rm a",
        "PATH=. cargo test",
        "$TOOL test",
    ];
    let files = [
        "CLAUDE.md",
        "/etc/hosts",
        "../other/a.rs",
        ".",
        ".github/workflows/ci.yml",
        "src/.env",
        "*",
        "~/a",
    ];
    let others = [
        on_file("delete_file", "src/a.rs"),
        ToolCall::new("refund", json!({ "amount": 5 })),
        ToolCall::new("get_secret_value", json!({ "id": "a" })),
        ToolCall::new("web_fetch", json!({ "url": "http://localhost:8080" })),
    ];
    let calls = commands.map(bash).into_iter().chain(files.map(|file| on_file("edit", file)));
    let project = Project::after(TRIAL, &calls.chain(others).collect::<Vec<_>>()).await;
    let printed = project.suggested();
    assert_eq!(patterns(&printed), [""; 0], "{printed}");
}

#[tokio::test]
async fn no_rule_covers_what_a_person_declined_or_a_rule_denied() {
    let policy = format!("{ASK}[[permission.deny]]\ncommand = 'cargo build --release'\n");
    let refused = [
        declined(bash("cargo test --ignored")),
        declined(bash("timeout 5 git -C app add release.md")),
        declined(bash("git status && git push")),
        declined(on_file("write_file", "src/billing/rates.rs")),
        bash("cargo build --release"),
    ];
    let approved = [
        bash("cargo test"),
        bash("cargo build"),
        bash("git status"),
        bash("git add -A"),
        on_file("edit", "src/ui/list.rs"),
        on_file("edit", "src/billing/rates.rs"),
    ];
    let calls: Vec<_> = refused.into_iter().chain(approved).collect();
    let project = Project::after(&policy, &calls).await;
    let printed = project.suggested();
    let expected = ["cargo build", "cargo test", "git add -A", "git status *", "src/ui/**"];
    assert_eq!(patterns(&printed), expected, "{printed}");
    project.append("tower-tool.toml", &printed);
    assert_eq!(project.newly_allowed(), 10);
    assert!(calls[..5].iter().all(|call| !project.allows(call)));
}

#[tokio::test]
async fn a_denied_file_narrows_no_pattern_and_stays_denied() {
    let policy = format!("packs = ['secrets']\n{TRIAL}[[permission.deny]]\npath = 'src/keys/**'\n");
    let denied = [bash("cat .env"), on_file("edit", "src/keys/a.rs")];
    let routine = [bash("cat a.md"), bash("cat b.md"), on_file("edit", "src/a.rs")];
    let calls: Vec<_> = denied.into_iter().chain(routine).collect();
    let project = Project::after(&policy, &calls).await;
    let printed = project.suggested();
    assert_eq!(patterns(&printed), ["cat *", "src/**"], "{printed}");
    project.append("tower-tool.toml", &printed);
    assert!(calls[..2].iter().all(|call| !project.allows(call)));

    fs::write(project.file("tower-tool.toml"), TRIAL).unwrap();
    assert_eq!(patterns(&project.suggested()), ["./src/a.rs", "cat a.md", "cat b.md"]);
}

#[tokio::test]
async fn no_pattern_lets_a_routine_program_destroy_or_reach_further() {
    let routine = ["pytest", "python -m pytest", "go build", "git add -A", "kubectl logs web"];
    let narrowed = [declined(bash("find /")), bash("find . -delete")];
    let calls: Vec<_> = routine.map(bash).into_iter().chain(narrowed).collect();
    let project = Project::after(ASK, &calls).await;
    let printed = project.suggested();
    assert_eq!(printed.matches("[[permission.allow]]").count(), 1, "{printed}");
    project.append("tower-tool.toml", &printed);
    assert!(routine.iter().all(|command| project.allows(&bash(command))), "{printed}");
    for command in [
        "find . -delete",
        "pytest --basetemp=/srv",
        "python -m pytest --basetemp /srv",
        "go build -o /usr/bin/ls",
        "git add -f secrets.txt",
        "kubectl logs --server=https://example.org web",
    ] {
        assert!(!project.allows(&bash(command)), "{command}");
    }
}

#[tokio::test]
async fn a_no_in_another_checkout_counts_and_a_yes_in_another_project_does_not() {
    let here = [on_file("edit", "src/ui/a.rs"), on_file("edit", "src/billing/rates.rs")];
    let by_bob = declined(on_file("edit", "/home/bob/shop/src/billing/rates.rs"));
    let calls: Vec<_> = here.into_iter().chain([by_bob, bash("./setup")]).collect();
    let project = Project::after(ASK, &calls).await;
    let root = project.file("").canonicalize().unwrap();
    let placed = |text: &str| {
        let mut line: Value = serde_json::from_str(text).unwrap();
        let (cwd, repository) = match line["data"]["input"].to_string() {
            input if input.contains("bob") => ("/home/bob/shop/src", "shop"),
            input if input.contains("setup") => ("/home/ann/blog", "blog"),
            _ => (root.to_str().unwrap(), "shop"),
        };
        (line["cwd"], line["repository"]) = (cwd.into(), repository.into());
        format!("{line}\n")
    };
    let journal = fs::read_to_string(project.file("run.jsonl")).unwrap();
    fs::write(project.file("run.jsonl"), String::from_iter(journal.lines().map(placed))).unwrap();
    assert_eq!(patterns(&project.suggested()), ["src/ui/**"]);
}

#[tokio::test]
async fn nothing_is_suggested_that_would_have_no_effect() {
    let policy = format!(
        "{TRIAL}[[permission.ask]]\ncommand = 'git commit'\n[[permission.allow]]\ncommand = 'ls *'\n"
    );
    let calls = [bash("git commit -m a"), bash("ls && go test ./..."), bash("git diff --output=a")];
    let printed = Project::after(&policy, &calls).await.suggested();
    assert!(!printed.contains("git commit") && !printed.contains("ls *"), "{printed}");
    assert!(printed.contains("go test *") && !printed.contains("git diff *"), "{printed}");

    let policy = format!("{ASK}[flow]\nreads = ['list_*']\n");
    let calls = [ToolCall::new("list_issues", json!({})), on_file("edit", "src/a.rs")];
    let printed = Project::after(&policy, &calls).await.suggested();
    assert_eq!(patterns(&printed), ["list_issues"], "{printed}");
}

#[tokio::test]
async fn it_names_each_level_that_needs_the_rules_and_heeds_the_ask_rules_of_all() {
    let project = Project::after(ASK, &[bash("cargo test"), bash("go test"), bash("pytest")]).await;
    let users = "../.config/tower-tool/tower-tool.toml";
    fs::write(project.file(users), ASK).unwrap();
    project.append("tower-tool.toml", "[[permission.ask]]\ncommand = 'pytest'\n");
    project.run(&["trust"]);
    let printed = project.suggested();
    assert_eq!(patterns(&printed), ["cargo test *", "go test *"], "{printed}");
    for file in [
        ".config/tower-tool/tower-tool.toml.",
        "project/tower-tool.toml, and run `tower-tool trust`",
    ] {
        assert!(printed.contains(file), "{printed}");
    }
    project.append("tower-tool.toml", &printed);
    assert_eq!(project.newly_allowed(), 0);
    project.append(users, &printed);
    assert_eq!(project.newly_allowed(), 4);
}

#[tokio::test]
async fn the_journal_alone_is_enough_and_a_named_policy_is_heeded() {
    let project = Project::after(TRIAL, &[bash("cargo test"), bash("go test")]).await;
    fs::remove_file(project.file("tower-tool.toml")).unwrap();
    assert_eq!(patterns(&project.suggested()), ["cargo test *", "go test *"]);
    let named = format!("{ASK}[[permission.ask]]\ncommand = 'go'\n");
    fs::write(project.file("named.toml"), named).unwrap();
    let printed = project.run(&["report", "run.jsonl", "--rules", "--config", "named.toml"]);
    assert_eq!(patterns(&printed), ["cargo test *"]);
}

#[tokio::test]
async fn recorded_text_adds_no_rule_of_its_own() {
    let text = "a\"\n[[permission.allow]]\ntool = \"*\"\n#\u{1b}\u{202e}";
    let calls = [
        bash(&format!("cargo test '{text}'")),
        bash(&format!("make '{text}'")),
        on_file("edit", text),
        ToolCall::new(format!("list_{text}"), json!({})),
        ToolCall::new("list_*", json!({})),
    ];
    let printed = Project::after(TRIAL, &calls).await.suggested();
    assert_eq!(patterns(&printed), ["cargo test *"], "{printed}");
    assert!(!printed.contains(['\u{1b}', '\u{202e}']));
}
