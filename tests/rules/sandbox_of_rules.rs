//! A sandbox that is made from rules.

use std::fs;

use tower_tool::ErrorKind;
use tower_tool::layer::SandboxLayer;
use tower_tool::policy::Effect;
use tower_tool::policy::rules::{Access, Rule};

use super::project::Project;
use super::sandbox::{bubblewrap_works, run};

/// For each of `files`: whether the command can read it, and whether it can write it.
async fn reach(project: &Project, sandbox: &SandboxLayer, files: &[String]) -> Vec<(bool, bool)> {
    let probe =
        r#"for f; do grep -qs text "$f"; r=$?; (echo >> "$f") 2>/dev/null; echo $r $?; done"#;
    let argv: Vec<_> =
        ["sh", "-c", probe, "sh"].into_iter().chain(files.iter().map(|file| &**file)).collect();
    let printed = run(project, sandbox, argv).await.unwrap().to_text();
    printed.lines().map(|line| (line.starts_with("0 "), line.ends_with(" 0"))).collect()
}

#[cfg(feature = "config")]
#[tokio::test]
async fn the_sandbox_and_the_rules_agree_on_each_file() {
    use tower_tool::{ToolCall, policy::Policy};
    const POLICY: &str = r#"
        packs = ["secrets", "self", "git", "files"]
        [permission]
        default = "allow"
        deny = [
            { path = "migrations/**", except = "*.md", access = "write" },
            { path = "vault", except = ["vault/public/**", "README*"] },
            { path = ["data/*/raw", "**/cache/*.bin", "[kq]ey?.txt", "*Ünï*"] },
            { path = "notes.txt", tool = "read_file" },
            { path = "shell.txt", tool = "bash" },
            { path = "named.txt", in_commands = false },
            { path = "kept.txt", access = "delete" },
            { path = "keys.txt", has_secret = true },
        ]
        ask = [{ path = "asked.txt" }]
    "#;
    const FOLDERS: &str = ". app migrations migrations/old vault vault/public vault/inner data/a/raw \
        data/raw x/cache .git/hooks .claude .claude/worktrees/w/vault py/.env/bin .env.example.d \
        node_modules/a x/.env.sample";
    const NAMES: &str = "a.txt .env.local .ENV.prod .env.example a.pem ca.pem README.md a.bin key1.txt \
        aünïb settings.json tower-tool.toml notes.txt shell.txt named.txt kept.txt asked.txt";
    if !bubblewrap_works() {
        return;
    }
    let project = Project::new();
    let in_folder = |folder| NAMES.split(' ').map(move |name| format!("{folder}/{name}"));
    let files: Vec<_> = FOLDERS.split(' ').flat_map(in_folder).collect();
    files.iter().for_each(|file| drop(project.file(file, "text")));
    let rules = tower_tool::config::Config::from_toml(POLICY, &project.root).unwrap().rules();
    let passes = |command: String| {
        rules.decide(&ToolCall::new("bash", serde_json::json!({ "command": command }))).effect()
            != Effect::Deny
    };

    let reached = reach(&project, &SandboxLayer::from_rules(&rules), &files).await;
    assert_eq!(reached.len(), files.len());
    for (file, reached) in files.iter().zip(&reached) {
        let (reads, writes) = (passes(format!("cat {file}")), passes(format!("echo >> {file}")));
        // What is hidden cannot be written either.
        assert_eq!(*reached, (reads, reads && writes), "{file}");
    }
    assert!(
        [(true, true), (true, false), (false, false)].iter().all(|kind| reached.contains(kind))
    );
}

#[cfg(all(feature = "config", feature = "cel"))]
#[tokio::test]
async fn conditions_trials_and_reloads_count_as_they_do_for_a_call() {
    if !bubblewrap_works() {
        return;
    }
    let project = Project::new();
    let files = ["a.txt".to_owned()];
    project.file("a.txt", "text");
    let policy = project.file("policy.toml", "permission.default = 'allow'\n[sandbox]");
    let config = tower_tool::config::Config::load(policy, &project.root).unwrap();
    let sandbox = config.sandbox().unwrap();
    for (permission, condition, is_shown) in [
        ("", "tool == 'bash'", false),
        ("", "tool == 'other'", true),
        ("", "input.absent > 1", false),
        ("enforce = false", "true", true),
    ] {
        let rule = format!("deny = [{{ path = 'a.txt', when = \"{condition}\" }}]");
        project
            .file("policy.toml", &format!("[permission]\ndefault = 'allow'\n{permission}\n{rule}"));
        config.reload().unwrap();
        assert_eq!(reach(&project, &sandbox, &files).await, [(is_shown, is_shown)], "{rule}");
    }
}

#[tokio::test]
async fn patterns_hold_outside_the_root_and_for_names_that_do_not_exist_yet() {
    if !bubblewrap_works() {
        return;
    }
    let project = Project::new();
    let files =
        ["../keys/a", "../keys/a.pub", "../work/x/token", "../work/x/other"].map(String::from);
    files.iter().for_each(|file| drop(project.file(file, "text")));
    let rules = [
        Rule::deny().paths(["~/keys", "~/work/*/token"]).except(["*.pub"]),
        Rule::deny().paths(["ci/jobs", "src/*/made", "*.lock"]).access(Access::Write),
    ];
    let sandbox =
        SandboxLayer::from_rules(&project.rules(Effect::Allow, rules)).protect(&project.home);
    let read: Vec<_> =
        reach(&project, &sandbox, &files).await.iter().map(|(read, _)| *read).collect();
    assert_eq!(read, [false, true, false, true]);

    for line in ["touch a.lock", "ln -s app ci", "mkdir -p b/jobs && mv b ci", "mkdir -p ci/jobs"] {
        assert_eq!(
            run(&project, &sandbox, line).await.unwrap_err().kind(),
            ErrorKind::Failed,
            "{line}"
        );
    }
    run(&project, &sandbox, "mkdir -p ci src target && touch ci/a src/a target/a.lock")
        .await
        .unwrap();
}

#[tokio::test]
async fn a_rule_against_all_but_the_root_leaves_the_systems_programs() {
    if !bubblewrap_works() {
        return;
    }
    let (project, outside) = (Project::new(), tempfile::NamedTempFile::new_in("/var/tmp").unwrap());
    fs::write(&outside, "text").unwrap();
    project.file("own", "text");
    let rules = project.rules(Effect::Allow, [Rule::deny().paths("/**").except(["./**"])]);
    let files = ["own".into(), outside.path().display().to_string()];
    let reached = reach(&project, &SandboxLayer::from_rules(&rules), &files).await;
    assert_eq!(reached, [(true, true), (false, false)]);
}
