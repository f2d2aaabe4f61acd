//! One rule means the same under every agent.

use serde_json::json;

use crate::agents::support::{AGENTS, Project, Verdict, assert_has, feed, reply, stderr};

const POLICY: &str = r#"
[[permission.deny]]
tool = "bash"
command = "git push *"
reason = "nothing is pushed"

[[permission.deny]]
tool = "edit"
path = "./locked"
reason = "it is locked"

[[permission.deny]]
path = ".env"
reason = "it holds secrets"

[[permission.ask]]
tool = "bash"
command = "make deploy"
reason = "it goes live"

[[permission.allow]]
tool = "bash"
command = "git status *"
"#;

#[test]
fn a_denied_command_or_edit_is_refused_with_its_reason() {
    let project = Project::allowing(POLICY);
    for agent in AGENTS {
        let push = project.shell(agent, "ls && git push origin");
        assert_has(project.judge(agent, &push).denial(), "nothing is pushed");
        assert_has(project.judge(agent, &project.edit(agent, "locked/a")).denial(), "it is locked");
        assert_eq!(project.judge(agent, &project.edit(agent, "open/a")), Verdict::Silent);
    }
}

#[test]
fn only_a_rule_lifts_the_agents_own_prompts() {
    let project = Project::allowing(POLICY);
    for agent in AGENTS {
        assert_eq!(project.reply(agent, &project.shell(agent, "ls")), json!({}), "{agent}");
        // Codex takes an allow without a rewrite for a fault of the hook.
        let allowed = if agent == "codex" { Verdict::Silent } else { Verdict::Allow };
        assert_eq!(project.judge(agent, &project.shell(agent, "git status")), allowed);
    }
}

#[test]
fn rules_that_are_not_enforced_change_nothing_for_the_agent() {
    let project = Project::allowing(&format!("enforce = false\n{POLICY}"));
    for command in ["git push", "make deploy", "git status"] {
        assert_eq!(project.reply("claude", &project.shell("claude", command)), json!({}));
    }
    assert_has(project.read("journal.jsonl"), "nothing is pushed");
    let output = feed(&mut project.hook_command("codex"), project.shell("codex", "ls").to_string());
    assert_has(stderr(&output), "enforce");
}

#[test]
fn an_ask_goes_only_to_an_agent_that_can_ask() {
    let project = Project::allowing(POLICY);
    let mut deploy = project.shell("claude", "make deploy");
    assert_eq!(project.judge("claude", &deploy), Verdict::Ask("it goes live".into()));

    let unattended = feed(project.hook_command("claude").arg("--unattended"), deploy.to_string());
    assert_has(Verdict::of("claude", &reply(unattended)).denial(), "it goes live");
    deploy["permission_mode"] = "dontAsk".into();
    assert_has(project.judge("claude", &deploy).denial(), "it goes live");
    for agent in ["codex", "gemini"] {
        let reason = project.judge(agent, &project.shell(agent, "make deploy")).denial();
        assert_has(&reason, "it goes live");
        assert_has(&reason, "cannot ask");
    }
}

#[test]
fn the_person_at_the_agent_cannot_answer_for_another_person() {
    let project = Project::allowing("[[permission.ask]]\ntool = 'bash'\nanother_person = true");
    assert_has(project.judge("claude", &project.shell("claude", "ls")).denial(), "another person");
}

#[test]
fn relative_paths_count_from_the_event_and_patterns_from_the_root() {
    let project = Project::allowing(POLICY);
    project.write("sub/file", "");
    for agent in AGENTS {
        let in_sub = |path| {
            let mut event = project.edit(agent, path);
            event["cwd"] = json!(project.path("sub"));
            project.judge(agent, &event)
        };
        assert_has(in_sub("../locked/a").denial(), "it is locked");
        assert_eq!(in_sub("locked/a"), Verdict::Silent);
    }
}

#[test]
fn the_root_stays_at_claudes_project_when_the_model_changes_folder() {
    let project = Project::allowing(POLICY);
    project.write("sub/file", "");
    let mut hook = project.hook_command("claude");
    hook.current_dir(project.path("sub")).env("CLAUDE_PROJECT_DIR", project.path(""));
    let answer = reply(feed(&mut hook, project.edit("claude", "locked/a").to_string()));
    assert_has(Verdict::of("claude", &answer).denial(), "it is locked");
}

#[test]
fn a_path_rule_holds_for_each_tool_that_names_a_file() {
    let project = Project::allowing(POLICY);
    let patch = "*** Begin Patch\n*** Update File: a\n*** Move to: .env\n*** End Patch";
    for (agent, tool, input) in [
        ("claude", "Read", json!({ "file_path": ".env" })),
        ("claude", "Edit", json!({ "file_path": ".env", "old_string": "a", "new_string": "b" })),
        ("claude", "NotebookEdit", json!({ "notebook_path": ".env", "new_source": "" })),
        ("claude", "Grep", json!({ "pattern": "KEY", "path": ".env" })),
        ("claude", "Grep", json!({ "pattern": "KEY", "glob": ".env" })),
        ("claude", "Grep", json!({ "pattern": "KEY", "glob": "*.rs .env" })),
        ("claude", "Grep", json!({ "pattern": "KEY", "glob": "*.rs,.env *.md" })),
        ("codex", "view_image", json!({ "path": ".env" })),
        ("codex", "apply_patch", json!({ "command": patch })),
        ("gemini", "read_file", json!({ "file_path": ".env" })),
        ("gemini", "read_many_files", json!({ "include": ["a", ".env"] })),
        ("gemini", "replace", json!({ "file_path": ".env", "old_string": "", "new_string": "" })),
        ("gemini", "grep_search", json!({ "pattern": "KEY", "include_pattern": ".env" })),
        ("gemini", "search_file_content", json!({ "pattern": "KEY", "include_pattern": ".env" })),
    ] {
        let verdict = project.judge(agent, &project.before(agent, tool, input));
        assert!(matches!(&verdict, Verdict::Deny(why) if why.contains("secrets")), "{tool}");
    }
}

#[test]
fn a_commands_paths_count_from_the_folder_that_gemini_runs_it_in() {
    let rule = "[[permission.deny]]\npath = \"config/live.yml\"\nin_commands = true\n";
    let project = Project::allowing(rule);
    let judge = |folder: &str| {
        let input = json!({ "command": "cat live.yml", "dir_path": folder });
        project.judge("gemini", &project.before("gemini", "run_shell_command", input))
    };
    assert!(matches!(judge("config"), Verdict::Deny(_)));
    assert_eq!(judge("samples"), Verdict::Silent);
}

#[test]
fn a_patch_is_not_read_as_a_shell_command() {
    let project = Project::allowing("[[permission.deny]]\ncommand = 'git push *'");
    let patch = "*** Begin Patch\n*** Update File: a\n@@\n git push\n+it's\n*** End Patch";
    let event = project.before("codex", "apply_patch", json!({ "command": patch }));
    assert_eq!(project.judge("codex", &event), Verdict::Silent);
}

#[test]
fn a_rule_may_use_claudes_name_or_the_agents_own() {
    let project = Project::allowing("[[permission.deny]]\ntool = ['Bash', 'write_file']");
    for agent in AGENTS {
        project.judge(agent, &project.shell(agent, "ls")).denial();
        project.judge(agent, &project.edit(agent, "a")).denial();
    }
    let project = Project::allowing("[[permission.allow]]\ntool = 'run_shell_command'");
    assert_eq!(project.judge("gemini", &project.shell("gemini", "ls")), Verdict::Allow);
}

#[test]
fn an_mcp_tool_is_matched_by_its_server_and_its_own_name() {
    let project = Project::allowing("[[permission.deny]]\nserver = 'prod-*'\ntool = 'run-query'");
    let event = |agent, server: &str| {
        let name = match agent {
            "claude" => format!("mcp__{server}__run-query"),
            "codex" => format!("mcp__{}__run_query", server.replace('-', "_")),
            _ => format!("mcp_{server}_run-query"),
        };
        let mut event = project.before(agent, &name, json!({ "sql": "select 1" }));
        if agent == "gemini" {
            event["mcp_context"] = json!({ "server_name": server, "tool_name": "run-query" });
        }
        event
    };
    for agent in AGENTS {
        project.judge(agent, &event(agent, "prod-eu_db")).denial();
        assert_eq!(project.judge(agent, &event(agent, "test-db")), Verdict::Silent);
    }
}

#[test]
fn a_server_is_matched_by_its_name_and_as_claude_writes_it() {
    for name in ["plugin:a__b", "plugin_a__b"] {
        let project =
            Project::allowing(&format!("[[permission.deny]]\nserver = '{name}'\ntool = 'get'"));
        let mut event = project.before("claude", "mcp__plugin_a__b__get", json!({}));
        event["mcp_server"] = json!({ "name": "plugin:a__b" });
        project.judge("claude", &event).denial();
    }
}

#[test]
fn a_host_rule_holds_for_both_fetch_tools() {
    let project = Project::allowing("[[permission.deny]]\ntool = 'web_fetch'\nhost = '*.example'");
    let claude = json!({ "url": "https://a.example/x", "prompt": "Sum it up." });
    let gemini = json!({ "prompt": "Sum up https://a.example/x for me." });
    project.judge("claude", &project.before("claude", "WebFetch", claude)).denial();
    project.judge("gemini", &project.before("gemini", "web_fetch", gemini)).denial();
}

#[test]
fn the_agents_reading_tools_count_as_read_only() {
    let policy = "[permission]\ndefault = 'deny'\n[[permission.allow]]\nread_only = true";
    let project = Project::new(policy);
    let read = project.before("claude", "Read", json!({ "file_path": "a" }));
    assert_eq!(project.judge("claude", &read), Verdict::Allow);
    project.judge("claude", &project.edit("claude", "a")).denial();
}

#[test]
fn conditions_see_the_login_name_or_the_user_that_is_given() {
    let project = Project::allowing("[[permission.deny]]\nwhen = \"principal.id == 'tester'\"");
    let event = project.shell("codex", "ls");
    project.judge("codex", &event).denial();
    let other = feed(project.hook_command("codex").args(["--user", "u-2"]), event.to_string());
    assert_eq!(reply(other), json!({}));
}

#[test]
fn a_routed_tool_does_not_run_in_place_of_its_stand_in() {
    let project = Project::allowing("[[routes]]\ntool = 'bash'\nto = 'sandboxed_bash'");
    assert_has(project.judge("codex", &project.shell("codex", "ls")).denial(), "sandboxed_bash");
}
