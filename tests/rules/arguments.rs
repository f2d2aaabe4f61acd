//! Which arguments of a call are taken for paths and commands.

use serde_json::json;
use tower_tool::policy::Effect;
use tower_tool::policy::rules::Rule;

use crate::rules::project::{Project, answer, sample_rules};

#[test]
fn every_path_argument_counts() {
    let rules = Project::new().rules(Effect::Ask, sample_rules());
    for (input, expected) in [
        (json!({"path": "app/a", "backupPath": ".env"}), "deny"),
        (json!({"path": "app/a", "output_dir": "other"}), "ask"),
        (json!({"from": "app/a", "to": ".env"}), "deny"),
        (json!({"files": [{"path": "app/a"}, {"path": "app/b"}]}), "allow"),
        (json!({"edits": [{"filename": "app/a"}, {"filename": ".env"}]}), "deny"),
        (json!({"path": "app/a", "from": 1, "max_files": 2, "create_dirs": true}), "allow"),
        (json!({"paths": ["app/a", 7]}), "person"),
        (json!({"paths": [7, ".env"]}), "deny"),
        (json!({"path": "app/a", "full_path": true}), "ask"),
        (json!({"path": true}), "person"),
        (json!({"path": "app/a", "output": "../b"}), "ask"),
        (json!({"path": "app/a", "output": "json", "url": "https://example.com/.env"}), "allow"),
        (json!({"input": "other/a", "output": "app/b.txt"}), "ask"),
        (json!({"paths": []}), "ask"),
        (json!({"source": "app/a", "destination": null}), "ask"),
    ] {
        assert_eq!(answer(&rules, "write_file", input.clone()), expected, "{input}");
    }
}

#[test]
fn a_denied_path_is_found_under_each_usual_name_whatever_the_tool() {
    let sure = "path paths filePath pathname filename file_name file files dir directories folder \
        backup_path exclude_paths ignore_files output_dir path_a cwd workdir source src from to \
        target destination dest dst infile outfile outdir dirname fname file_list file_to_read";
    let loose = "output out root new_name old_name";
    let project = Project::new();
    let rules = project.rules(Effect::Allow, [Rule::deny().paths([".env", "secrets"])]);
    for (names, paths) in [
        (sure, &[".env", "no such folder/.env", "a@b/.env", "secrets"][..]),
        (loose, &[".env", "new/secrets", "app/notes"]),
        ("uri url imageUrl", &["file:///a/.env", "FILE:/a/.env"]),
    ] {
        for (name, path) in
            names.split(' ').flat_map(|name| paths.iter().map(move |path| (name, path)))
        {
            for tool in ["write_file", "send"] {
                assert_eq!(
                    answer(&rules, tool, json!({name: path})),
                    "deny",
                    "{tool} {name} {path}"
                );
            }
        }
    }
}

#[test]
fn a_path_also_counts_from_a_folder_that_the_call_names() {
    let project = Project::new();
    let rules = project.rules(Effect::Allow, sample_rules());
    for (input, expected) in [
        (json!({"cwd": "~", "path": "keys/a"}), "deny"),
        (json!({"directory": "app", "filename": "notes"}), "deny"),
        (json!({"cwd": "other", "repo_path": "..", "files": [{"path": "keys/a"}]}), "deny"),
        (
            json!({"files": [{"dir": "other", "file": "a"}, {"dir": "app", "file": "notes"}]}),
            "deny",
        ),
        (
            json!({"files": [{"dir": "app", "file": "a"}, {"dir": "other", "file": "notes"}]}),
            "allow",
        ),
        (json!({"dir1": "a", "dir2": "a", "dir3": "a", "dir4": "a", "file": "b"}), "allow"),
        (
            json!({"dir1": "a", "dir2": "a", "dir3": "a", "dir4": "a", "cwd": "a", "file": "b"}),
            "person",
        ),
    ] {
        assert_eq!(answer(&rules, "read", input.clone()), expected, "{input}");
    }
}

#[test]
fn a_rule_for_all_tools_allows_what_it_is_about() {
    let project = Project::new();
    let by_path = project.rules(Effect::Ask, [Rule::allow().paths(["."])]);
    let by_command = project.rules(Effect::Ask, [Rule::allow().commands(["ls"])]);
    let by_tool = project.rules(Effect::Ask, [Rule::allow().tools("sync").paths(["."])]);
    for (rules, tool, input, expected) in [
        (&by_path, "send_email", json!({"to": "jo@example.com"}), "ask"),
        (&by_path, "fetch", json!({"path": "https://example.com/a"}), "ask"),
        (&by_path, "move_file", json!({"from": "a", "to": "b"}), "allow"),
        (&by_path, "fs_copy", json!({"from": "a", "to": "b"}), "allow"),
        (&by_path, "sync", json!({"from": "a", "to": "b"}), "ask"),
        (&by_tool, "sync", json!({"from": "a", "to": "b"}), "allow"),
        (&by_command, "shell", json!({"command": "ls", "workdir": "app"}), "allow"),
        (&by_command, "shell", json!({"command": "ls", "output": "a.txt"}), "ask"),
    ] {
        assert_eq!(answer(rules, tool, input.clone()), expected, "{tool} {input}");
    }
}

#[test]
fn commands_may_come_as_lists() {
    let rules = Project::new().rules(Effect::Ask, sample_rules());
    for (input, expected) in [
        (json!({"command": ["bash", "-lc", "git push"]}), "deny"),
        (json!({"command": ["echo", "a; touch m"]}), "allow"),
        (json!({"command": "git", "args": ["push"]}), "deny"),
        (json!({"command": "git", "args": ["status"]}), "allow"),
        (json!({"commands": ["git status", "touch"]}), "deny"),
        (json!({"command": "git status", "cmd": "ls"}), "ask"),
        (json!({"command": "touch m", "args": 7}), "deny"),
        (json!({"command": "git -p", "args": ["push"]}), "deny"),
        (json!({"command": "git", "argv": ["push"]}), "deny"),
        (json!({"commands": [{"command": "echo a"}, {"command": "git status"}]}), "allow"),
        (json!({"commands": [{"command": "echo a"}, {"command": "git push"}]}), "deny"),
        (json!({"commands": [{"command": "echo a"}, {"run": "git push"}]}), "person"),
        (json!({"command": 7}), "person"),
        (json!({}), "ask"),
    ] {
        assert_eq!(answer(&rules, "bash", input.clone()), expected, "{input}");
    }
}

#[test]
fn a_list_that_may_hold_lines_or_words_is_judged_as_both() {
    let project = Project::new();
    for (name, input, expected) in [
        ("command", json!({"command": ["git status", "echo a"]}), "allow"),
        ("command", json!({"command": ["echo a", "git push"]}), "deny"),
        ("command", json!({"command": ["/my tools/git", "push"]}), "deny"),
        ("command", json!({"command": ["cat /../bin/touch", "echo"]}), "deny"),
        ("command", json!({"command": ["cat /../bin/make"]}), "ask"),
        ("command", json!({"command": ["git -p"], "args": ["push"]}), "deny"),
        ("commands", json!({"commands": ["git"], "args": ["push"]}), "deny"),
        ("commands", json!({"commands": ["cat app/a.txt", "echo"]}), "allow"),
        ("steps", json!({"steps": ["cat app/a.txt", "echo"]}), "allow"),
        ("arguments", json!({"arguments": ["git", "push"]}), "deny"),
        ("words", json!({"words": ["git", "push"]}), "deny"),
        ("words", json!({"words": ["echo", "git push"]}), "deny"),
    ] {
        let rules = [
            Rule::deny().commands(["git push *", "touch *"]).arg(name),
            Rule::allow().commands(["git status *", "cat *", "echo *"]).arg(name),
        ];
        let rules = project.rules(Effect::Ask, rules);
        assert_eq!(answer(&rules, "bash", input.clone()), expected, "{input}");
    }
}

#[cfg(feature = "schema")]
#[test]
fn an_undeclared_path_does_not_vouch_for_a_vague_argument() {
    use tower_tool::policy::Policy;
    use tower_tool::{Tool, ToolCall, testing::MockTool};

    let project = Project::new();
    let rules = project.rules(Effect::Ask, [Rule::allow().paths(["."])]);
    for (declared, expected) in [("to", Effect::Ask), ("path", Effect::Allow)] {
        let schema = json!({"type": "object", "properties": {declared: {"type": "string"}}});
        let spec = Tool::new("send", MockTool::new()).input_schema(schema).spec().clone();
        let call = ToolCall::new("send", json!({"to": "jo@example.com", "path": "a"}));
        assert_eq!(rules.decide(&call.with_spec(spec)).effect(), expected, "{declared}");
    }
}
