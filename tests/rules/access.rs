//! Rules that tell reading from writing and deleting.

use std::fs;

use serde_json::{Value, json};
use tower_tool::policy::rules::{Access, Rule, Rules};
use tower_tool::policy::{Effect, Policy};
use tower_tool::testing::MockTool;
use tower_tool::{Tool, ToolCall};

use crate::rules::project::{Project, answer};

#[track_caller]
pub fn lines(rules: &Rules, expected: &str, lines: &[&str]) {
    let answers = lines.iter().map(|line| (line, answer(rules, "bash", json!({"command": line}))));
    let wrong: Vec<_> = answers.filter(|(_, answer)| answer != expected).collect();
    assert!(wrong.is_empty(), "expected {expected}: {wrong:#?}");
}

fn denying(project: &Project, access: Access, paths: &[&str]) -> Rules {
    project.rules(Effect::Allow, [Rule::deny().paths(paths).access(access)])
}

fn patch(body: &str) -> Value {
    json!({"patch": format!("*** Begin Patch\n{body}\n*** End Patch")})
}

#[test]
fn a_tool_is_judged_by_what_its_name_and_arguments_say() {
    let project = Project::new();
    let rules = [Access::Read, Access::Write, Access::Delete]
        .map(|access| denying(&project, access, &["app/**"]));
    let path = json!({"path": "app/a.txt"});
    let out = json!({"source": "app/a.txt", "destination": "other/a"});
    let into = json!({"source": "other/a", "destination": "app/b"});
    for (tool, input, caught_by) in [
        ("read", path.clone(), "r--"),
        ("list_directory", json!({"path": "app"}), "r--"),
        ("mcp__fs__read_text_file", path.clone(), "r--"),
        ("edit", path.clone(), "-w-"),
        ("writeFile", path.clone(), "-w-"),
        ("delete_file", path.clone(), "-wd"),
        ("move_file", out.clone(), "rwd"),
        ("move_file", into.clone(), "-w-"),
        ("copy_file", out, "r--"),
        ("copy_file", into, "-w-"),
        ("frobnicate", path.clone(), "rw-"),
        ("create_gist", path.clone(), "rw-"),
        ("search_and_replace", path, "rw-"),
        ("read_file", json!({"path": "a", "output_path": "app/b"}), "rw-"),
        ("write_file", json!({"path": "app/a.txt", "action": "read"}), "rw-"),
        ("str_replace_editor", json!({"command": "view", "path": "app/a.txt"}), "r--"),
        ("bash", json!({"command": "ls", "cwd": "app"}), "r--"),
        ("apply_patch", patch("*** Update File: app/a.txt"), "-w-"),
        ("apply_patch", patch("*** Delete File: app/a.txt"), "-wd"),
        ("apply_patch", patch("*** Update File: app/a.txt\n*** Move to: b"), "rwd"),
        ("apply_patch", json!({"patch": "--- a/app/a.txt\n+++ /dev/null\n@@"}), "-wd"),
    ] {
        let marks = rules.iter().zip("rwd".chars());
        let found: String = marks
            .map(
                |(rules, mark)| {
                    if answer(rules, tool, input.clone()) == "deny" { mark } else { '-' }
                },
            )
            .collect();
        assert_eq!(found, caught_by, "{tool} {input}");
    }
    let tool = Tool::new("frobnicate", MockTool::new()).read_only();
    let call = ToolCall::new("frobnicate", json!({"path": "app/a"})).with_spec(tool.spec().clone());
    assert_eq!(rules.map(|rules| rules.decide(&call).effect())[..2], [Effect::Deny, Effect::Allow]);
}

#[test]
fn allow_rules_grant_only_their_access() {
    let project = Project::new();
    let read = Rule::allow().paths(".").access(Access::Read);
    let write = Rule::allow().paths("other/**").access(Access::Write);
    let rules = project.rules(Effect::Ask, [read, write]);
    let transfer = json!({"source": "app/a.txt", "destination": "other/a"});
    for (tool, input, expected) in [
        ("read_file", json!({"path": "app/a.txt"}), "allow"),
        ("write_file", json!({"path": "app/a.txt"}), "ask"),
        ("frobnicate", json!({"path": "app/a.txt"}), "ask"),
        ("frobnicate", json!({"path": "other/a"}), "allow"),
        ("delete_file", json!({"path": "other/a"}), "allow"),
        ("copy_file", transfer.clone(), "allow"),
        ("move_file", transfer, "ask"),
    ] {
        assert_eq!(answer(&rules, tool, input.clone()), expected, "{tool} {input}");
    }
}

#[test]
fn a_command_is_judged_by_what_it_does_with_each_file() {
    let project = Project::new();
    let rules = denying(&project, Access::Write, &["app/**"]);
    lines(&rules, "allow", &["cat app/a.txt", "cp app/a.txt other/", "cat \"$f\"", "test -d app"]);
    lines(&rules, "deny", &["echo >> app/a.txt", "rm app/*.txt", "mv app other/", "frob app/a"]);
    lines(&rules, "person", &["rm \"$f\"", "echo > \"$f\"", "find . -name '*.txt' -delete"]);
    let rules = denying(&project, Access::Read, &[".env"]);
    lines(&rules, "allow", &["echo A=1 >> .env", "rm .env", "echo > \"$f\"", "test -f .env"]);
    lines(&rules, "deny", &["cat .env", "mv .env a", "cp .env a", "frob .env"]);
    lines(&rules, "person", &["cat \"$f\""]);
    let rules = project.rules(Effect::Allow, [Rule::deny().paths(".env")]);
    lines(&rules, "allow", &["test -f .env", "rm app/notes"]);
    lines(&rules, "deny", &["rm .env", "echo > app/notes"]);
}

#[test]
fn removing_a_folder_writes_to_what_is_in_it() {
    let project = Project::new();
    project.file("app/.claude/settings.json", "");
    project.file("other/.claude/notes", "");
    project.file("node_modules/a/.claude/settings.json", "");
    for number in 0..10_100 {
        project.file(&format!("node_modules/{number}"), "");
    }
    let rules = denying(&project, Access::Write, &["**/.claude/settings.json", "./**/*.lock"]);
    let removals = ["rm -r .claude", "find .claude -delete", "mv app other/", "rm -r app/.claude"];
    lines(&rules, "deny", &removals);
    lines(&rules, "deny", &["rm -rf a*", "cp -r /srv/.claude ."]);
    let harmless = ["rm -rf node_modules", "rm -rf node_modules/*", "rm -r other", "cp -r app b"];
    lines(&rules, "allow", &harmless);
}

#[test]
fn a_large_folder_is_searched_whole_before_it_is_removed() {
    let project = Project::new();
    for number in 0..2000 {
        project.file(&format!("data/{number}"), "");
    }
    let rules = denying(&project, Access::Write, &["*.lock"]);
    lines(&rules, "allow", &["rm -r data"]);
    // Each spelling is listed, so together they pass the limit of one call.
    let spellings = String::from_iter((0..51).map(|dots| format!(" {}data", "./".repeat(dots))));
    lines(&rules, "person", &[&format!("rm -r{spellings}")]);
    project.file("data/deep/down/a.lock", "");
    lines(&rules, "deny", &["rm -r data", "mv data other/"]);
}

#[test]
fn deleting_outside_the_project_or_all_of_it_can_be_denied() {
    let project = Project::new();
    project.file("tmp/cache", "");
    project.file("tower-tool.toml", "");
    project.link("app/keys", "../../keys");
    let deny = |paths, name| Rule::deny().paths(paths).access(Access::Delete).name(name);
    let rules = project.rules(
        Effect::Allow,
        [
            Rule::deny().paths("~/keys").name("secrets"),
            Rule::deny().paths("./tower-tool.toml").name("self"),
            deny(".", "all").except("./*"),
            deny("/**", "outside").except(["./**", "/tmp/**"]),
        ],
    );
    for (line, expected) in [
        ("rm -rf .", "all"),
        ("rm -rf ./", "all"),
        ("rm -rf *", "all"),
        ("rm -rf ../project", "all"),
        ("rm -rf app/../*", "all"),
        ("rm -rf ~", "outside"),
        ("rm -rf /", "outside"),
        ("rm -rf ~/Documents", "outside"),
        ("rm -rf /tmp/../srv", "outside"),
        ("rm -rf app/keys/", "secrets"),
        ("rm -rf app/keys", "default"),
        ("rm -rf app/deep/er other", "default"),
        ("rm -rf other/* /tmp/site", "default"),
        ("find . -name '*.pyc' -delete", "default"),
        ("frob /srv .", "default"),
    ] {
        let decision = rules.decide(&ToolCall::new("bash", json!({"command": line})));
        assert_eq!(decision.rule(), Some(expected), "{line}");
        assert_eq!(decision.effect() == Effect::Deny, expected != "default", "{line}");
    }
}

#[test]
fn a_deletion_counts_in_the_folder_where_it_runs() {
    let project = Project::new();
    let all = Rule::deny().paths(".").except("./*").access(Access::Delete);
    let rules = project.rules(Effect::Allow, [all]);
    let elsewhere = [
        "cd app && rm -rf *",
        "cd app; rm -rf *",
        "cd app || exit\nrm -rf ./*",
        "mkdir -p build && cd build && rm -rf * && cd ..",
        "(cd /srv/site && rm -rf .)",
        "d=app; cd \"$d\" && find . -delete",
        "cd \"$(mktemp -d)\" && rm -rf *",
    ];
    lines(&rules, "allow", &elsewhere);
    let in_the_root = [
        "rm -rf *; cd app",
        "cd missing; rm -rf *",
        "cd missing && ls; rm -rf *",
        "cd missing || rm -rf *",
        "! cd missing && rm -rf *",
        "rm -r app; cd app; rm -rf *",
        "(cd app) && rm -rf *",
        "cd app | rm -rf *",
        "cd app & rm -rf *",
        "test -f a && cd app; rm -rf *",
        "cd app && rm -rf ../*",
        "cd app && cd .. && rm -rf *",
        "cd app && cd - && rm -rf *",
        "pushd app && popd && rm -rf *",
        "cd app && eval 'cd ..' && rm -rf *",
        "cd app && env -C .. rm -rf .",
        "cd() { :; }; cd app && rm -rf *",
        "cd app && for i in 1 2; do rm -rf *; cd ..; done",
        "top=$PWD; cd app && rm -rf \"$top\"",
        "rm -rf \"$PWD\"",
    ];
    lines(&rules, "deny", &in_the_root);
    lines(&rules, "person", &["rm -rf \"$DIR\"", "rm -rf \"$DIR\"/", "rm -rf \"$DIR\"/*"]);
    lines(&rules, "allow", &["rm -rf */*"]);
}

#[test]
fn the_root_is_not_above_a_file_of_the_machine() {
    let project = Project::new();
    let rules = denying(&project, Access::Read, &["/etc/shadow"]);
    lines(&rules, "allow", &["cp -r . /tmp/copy"]);
    lines(&rules, "deny", &["cp -r /etc /tmp/copy"]);
    project.file("etc/shadow", "");
    lines(&rules, "deny", &["cp -r . /tmp/copy"]);
}

#[test]
fn an_explanation_gives_the_access_to_each_path() {
    let rules = Rules::builder(Effect::Allow).build().unwrap();
    let call = ToolCall::new("copy_file", json!({"source": "a", "destination": "b"}));
    let explanation = rules.explain(&call);
    let mut found: Vec<_> =
        explanation.findings().iter().map(|path| (path.text(), path.access())).collect();
    found.sort();
    assert_eq!(found, [("a", &[Access::Read][..]), ("b", &[Access::Write])]);
}

#[test]
fn access_needs_a_path() {
    let rule = Rule::deny().commands("rm").access(Access::Write);
    let error = Rules::builder(Effect::Allow).rule(rule).build().unwrap_err();
    assert!(error.to_string().contains("`access`"), "{error}");
}

#[test]
fn a_pattern_from_the_root_holds_in_its_worktrees() {
    let project = Project::new();
    fs::create_dir_all(project.root.join(".git/worktrees/far")).unwrap();
    project
        .file("../far/.git", &format!("gitdir: {}/.git/worktrees/far\n", project.root.display()));
    project.file("trees/near/.git", "gitdir: ../../.git/worktrees/near\n");
    project.file("../foreign/.git", "gitdir: /srv/other/.git/worktrees/foreign\n");
    project.file("module/.git", "gitdir: ../.git/modules/module\n");
    let outside = Rule::deny().paths("/**").except("./**").access(Access::Delete);
    let allowed = Rule::allow().paths("src/**");
    let rules = project.rules(Effect::Ask, [Rule::deny().paths("db/**"), allowed, outside]);
    for (path, expected) in [
        ("../far/db/1.sql", "deny"),
        ("trees/near/db/1.sql", "deny"),
        (".claude/worktrees/new/db/1.sql", "deny"),
        ("../far/src/a.rs", "allow"),
        (".claude/worktrees/new/src/a.rs", "ask"),
        ("../foreign/db/1.sql", "ask"),
        ("../foreign/src/a.rs", "ask"),
        ("module/db/1.sql", "ask"),
    ] {
        assert_eq!(answer(&rules, "edit", json!({"path": path})), expected, "{path}");
    }
    lines(&rules, "ask", &["rm -r ../far/build", "rm -r trees/near"]);
    lines(&rules, "deny", &["rm -r ../foreign/build", "cd ../far && rm -r db"]);
}
