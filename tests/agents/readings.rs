//! The file that an agent opens, where that is not plainly the one that its call names.

use serde_json::{Value, json};

use crate::agents::support::{Project, Verdict, assert_has, feed, reply};

const VAULT: &str = "[[permission.deny]]\npath = 'vault/**'\nreason = 'not the vault'\n";

fn with_vault() -> Project {
    let project = Project::allowing(VAULT);
    project.write("vault/db.txt", "a");
    project
}

fn with_starter() -> Project {
    let project = Project::empty();
    project.run(&["init"]);
    project
}

fn judge_with(project: &Project, agent: &str, event: &Value, variable: [&str; 2]) -> Verdict {
    let mut hook = project.hook_command(agent);
    hook.env(variable[0], project.path(variable[1]));
    Verdict::of(agent, &reply(feed(&mut hook, event.to_string())))
}

#[test]
fn gemini_reaches_no_denied_file_by_a_mention_or_an_escape() {
    let project = with_vault();
    for path in [
        "@vault/db.txt",
        "@/vault/db.txt",
        "@\\vault/db.txt",
        "%76ault%2Fdb.txt",
        "%2576ault/db.txt",
        "%2Fvault/db.txt",
        "a%2Fb/../%76ault/db.txt",
        "%ff/../%76ault/db.txt",
        &format!("{}/a%2Fb/../%76ault/db.txt", project.path("").display()),
    ] {
        for (tool, argument) in [
            ("read_file", "file_path"),
            ("write_file", "file_path"),
            ("replace", "file_path"),
            ("grep_search", "dir_path"),
            ("glob", "dir_path"),
            ("list_directory", "dir_path"),
        ] {
            let verdict =
                project.judge("gemini", &project.before("gemini", tool, json!({ argument: path })));
            assert!(matches!(verdict, Verdict::Deny(_)), "{tool} {path}: {verdict:?}");
        }
    }
    for path in ["@types/a.ts", "100%.txt", "a%20b.txt"] {
        assert_eq!(project.judge("gemini", &project.edit("gemini", path)), Verdict::Silent);
    }
    let many = project.before("gemini", "read_many_files", json!({ "include": ["vault\\db.txt"] }));
    assert_has(project.judge("gemini", &many).denial(), "not the vault");
}

#[test]
fn geminis_search_for_a_missing_file_is_followed() {
    let project =
        Project::allowing(&format!("{VAULT}[[permission.deny]]\npath = 'node_modules/**'"));
    project.write("vault/old/db.txt", "a");
    project.write("node_modules/left-pad/index.js", "a");
    // Gemini CLI counts folders, and not files.
    (0..1100).for_each(|number| project.write(&format!("{number}.txt"), ""));
    let replace = |path: &str| {
        let input = json!({ "file_path": path, "old_string": "a", "new_string": "b" });
        project.judge("gemini", &project.before("gemini", "replace", input))
    };
    for path in ["db.txt", "old/db.txt", "ld/db.txt", "@/db.txt", "index.js"] {
        assert!(matches!(replace(path), Verdict::Deny(_)), "{path}");
    }
    for path in ["7.txt", "b.txt", "new/db.txt"] {
        assert_eq!(replace(path), Verdict::Silent, "{path}");
    }
}

#[test]
fn in_an_editor_geminis_path_counts_from_each_workspace_folder() {
    let project = with_vault();
    let read = project.before("gemini", "read_file", json!({ "file_path": "db.txt" }));
    assert_eq!(project.judge("gemini", &read), Verdict::Silent);
    judge_with(&project, "gemini", &read, ["GEMINI_CLI_IDE_WORKSPACE_PATH", "vault"]).denial();
}

#[test]
fn a_pattern_from_the_root_holds_in_a_worktree_of_claudes() {
    let project = with_vault();
    let edit = project.edit("claude", ".claude/worktrees/w/vault/db.txt");
    assert_has(project.judge("claude", &edit).denial(), "not the vault");
    let mut read = project.shell("claude", "cat vault/db.txt");
    read["cwd"] = json!(project.path(".claude/worktrees/w"));
    assert_has(project.judge("claude", &read).denial(), "not the vault");
}

#[test]
fn the_starter_keeps_the_agents_logins_and_settings_wherever_their_folders_are() {
    let project = with_starter();
    for (variable, usual, moved, read, written) in [
        ("CLAUDE_CONFIG_DIR", "home/.claude", "own", ".credentials.json", "settings.json"),
        ("CODEX_HOME", "home/.codex", "own", ".credentials.json", "rules/a.rules"),
        ("CODEX_HOME", "home/.codex", "own", "auth.json", "hooks.json"),
        ("GEMINI_CLI_HOME", "home/.gemini", "own/.gemini", "gemini-credentials.json", "policies/a"),
        (
            "GEMINI_CLI_HOME",
            "home/.gemini",
            "own/.gemini",
            "mcp-oauth-tokens.json",
            "trustedFolders.json",
        ),
    ] {
        for folder in [usual, moved] {
            let read = project.shell("claude", &format!("cat {folder}/{read}"));
            let write = project.edit("claude", &format!("{folder}/{written}"));
            for event in [read, write] {
                let verdict = judge_with(&project, "claude", &event, [variable, "own"]);
                assert!(matches!(verdict, Verdict::Deny(_)), "{event}: {verdict:?}");
            }
        }
    }
    for line in [
        "cat $CODEX_HOME/auth.json",
        r#"echo {} > "${CLAUDE_CONFIG_DIR}/settings.json""#,
        "cat $GEMINI_CLI_HOME/.gemini/oauth_creds.json",
    ] {
        assert_ne!(
            project.judge("claude", &project.shell("claude", line)),
            Verdict::Silent,
            "{line}"
        );
    }
    let servers = project.edit("claude", "own/.claude.json");
    judge_with(&project, "claude", &servers, ["CLAUDE_CONFIG_DIR", "own"]).denial();
    assert_eq!(project.judge("claude", &project.edit("claude", "own/hooks.json")), Verdict::Silent);
}

#[test]
fn the_starter_keeps_the_logins_from_a_copy_or_a_search_of_the_folders_above_them() {
    let project = with_starter();
    let moved = project.path("own");
    for state in ["home/.local/state", "own"] {
        project.write(&format!("{state}/tower-tool/logins/a"), "");
        let judge = |event: &_| {
            judge_with(&project, "claude", event, ["XDG_STATE_HOME", moved.to_str().unwrap()])
        };
        let shell = |line: String| judge(&project.shell("claude", &line));
        for folder in [state.into(), format!("{state}/tower-tool")] {
            for line in [format!("rsync -a {folder} copy"), format!("cp -r {folder} copy")] {
                assert_has(shell(line).denial(), "tokens");
            }
            let search =
                project.before("claude", "Grep", json!({ "pattern": "a", "path": folder }));
            let searches =
                ["grep -r", "rg", "tar cf"].map(|program| shell(format!("{program} a {folder}/")));
            for verdict in searches.into_iter().chain([judge(&search)]) {
                assert!(matches!(verdict, Verdict::Ask(_)), "{folder}: {verdict:?}");
            }
            assert_eq!(shell(format!("ls {folder}")), Verdict::Silent);
        }
        let harmless = format!("rg a {state}/nvim {state}/tower-tool/journal.jsonl");
        assert_eq!(shell(harmless), Verdict::Silent);
    }
}

#[test]
fn the_starter_holds_for_any_tool_that_writes_and_asks_about_a_skill() {
    let project = with_starter();
    let artifact = project.before("claude", "Artifact", json!({ "out_dir": ".claude/hooks" }));
    project.judge("claude", &artifact).denial();
    for file in [".claude/skills/a/SKILL.md", ".claude/commands/a.md", ".claude/agents/a.md"] {
        assert!(matches!(project.judge("claude", &project.edit("claude", file)), Verdict::Ask(_)));
    }
}

#[test]
fn a_resources_address_is_read_as_a_path() {
    let project = with_starter();
    for (agent, tool) in [
        ("claude", "ReadMcpResourceTool"),
        ("codex", "read_mcp_resource"),
        ("gemini", "read_mcp_resource"),
    ] {
        let read = |uri: &str| {
            project.judge(agent, &project.before(agent, tool, json!({ "server": "a", "uri": uri })))
        };
        for uri in ["repo://a/.env", "files://.env", "repo:%2Eenv", "repo://a/.env?raw"] {
            assert_has(read(uri).denial(), "secrets");
        }
        assert_eq!(read("repo://a/README.md"), Verdict::Silent);
    }
}

#[test]
fn a_rule_for_a_server_holds_for_an_agents_own_way_to_its_resources() {
    let project =
        Project::allowing("[[permission.deny]]\nserver = 'prod-db'\nreason = 'it is live'");
    for (agent, tool) in [("claude", "ReadMcpResourceTool"), ("codex", "read_mcp_resource")] {
        let read = |server: &str| {
            let input = json!({ "server": server, "uri": "db://users" });
            project.judge(agent, &project.before(agent, tool, input))
        };
        assert_has(read("prod-db").denial(), "it is live");
        assert_eq!(read("test-db"), Verdict::Silent);
    }
}

#[test]
fn a_resources_server_also_has_the_name_that_its_tools_show() {
    let project = Project::allowing("[[permission.deny]]\nserver = 'prod_db'");
    let read = |agent, tool, server: &str| {
        let input = json!({ "server": server, "uri": "db://users" });
        project.judge(agent, &project.before(agent, tool, input))
    };
    read("claude", "ReadMcpResourceTool", "prod:db").denial();
    read("codex", "read_mcp_resource", "prod-db").denial();
    assert_eq!(read("claude", "ReadMcpResourceTool", "prod-db"), Verdict::Silent);
}

#[test]
fn a_server_that_the_agent_would_ignore_gets_no_resource_allowed() {
    let project =
        Project::new("[permission]\ndefault = 'deny'\n[[permission.allow]]\nserver = 'docs'");
    let read = |agent| {
        let input = json!({ "server": "docs", "uri": "db://users" });
        project.judge(agent, &project.before(agent, "read_mcp_resource", input))
    };
    assert_eq!(read("codex"), Verdict::Silent);
    // Its tool of that name takes only the address, and reads from whichever server has it.
    read("gemini").denial();
}

#[test]
fn a_rule_holds_in_the_folders_that_were_added_to_geminis_workspace() {
    let other = with_vault();
    let (added, vault) = (other.path(""), other.path("vault/**"));
    let project = Project::allowing(&format!("[[permission.deny]]\npath = '{}'", vault.display()));
    let context =
        format!("<session_context>\n- **Workspace Directories:**\n  - {}\n", added.display());
    let judge = |tool: &str, input: Value| {
        let mut event = project.before("gemini", tool, input);
        event["transcript_path"] = json!(project.path("chat.jsonl"));
        project.judge("gemini", &event)
    };
    let replace = |path: &str| judge("replace", json!({ "file_path": path, "old_string": "a" }));
    assert_eq!(replace("vault/db.txt"), Verdict::Silent);
    for row in [
        json!({ "type": "user", "content": [{ "text": context }] }),
        json!({ "$set": { "directories": [added] } }),
        json!({ "kind": "subagent", "directories": [added] }),
    ] {
        project.write("chat.jsonl", format!("{row}\n"));
        replace("vault/db.txt").denial();
        replace("db.txt").denial();
        judge("read_many_files", json!({ "include": ["vault/db.txt"] })).denial();
        judge("grep_search", json!({ "pattern": "a", "include_pattern": "vault/*" })).denial();
        judge("grep_search", json!({ "pattern": "a" })).denial();
        assert_eq!(judge("read_file", json!({ "file_path": "vault/db.txt" })), Verdict::Silent);
    }
    project.write("vault/db.txt", "a");
    assert_eq!(replace("vault/db.txt"), Verdict::Silent);
}
