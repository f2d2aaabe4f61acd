//! A model must not write a marker over the secret that it stands for.

use serde_json::{Value, json};

use crate::agents::support::{AGENTS, Project, assert_has, secret};

const LINE: &str = "token: [REDACTED]";

/// `app/settings.yml` holds a secret, and `app/notes.md` has none.
fn project(sections: &str) -> Project {
    let project = Project::allowing(sections);
    project.write("app/settings.yml", format!("port: 80\ntoken: {}\n", secret()));
    project.write("app/notes.md", "Nothing to hide.\n");
    project
}

#[track_caller]
fn assert_refused(project: &Project, agent: &str, event: &Value) {
    let reply = project.reply(agent, event).to_string();
    assert!(reply.contains("deny") && reply.contains("smaller edit"), "{event} gave {reply}");
}

#[track_caller]
fn assert_passes(project: &Project, agent: &str, event: &Value) {
    assert_eq!(project.reply(agent, event), json!({}), "{event}");
}

#[test]
fn every_tool_that_writes_a_file_is_checked() {
    let project = project("");
    let events = |file: &str| {
        let path = format!("app/{file}");
        let patch = format!("*** Begin Patch\n*** Add File: {path}\n+{LINE}\n*** End Patch");
        let edits = json!([{ "old_string": "port: 80", "new_string": LINE }]);
        let command = format!("echo '{LINE}' >{file}");
        [
            ("claude", "Write", json!({ "file_path": path, "content": LINE })),
            ("claude", "MultiEdit", json!({ "file_path": path, "edits": edits })),
            ("claude", "NotebookEdit", json!({ "notebook_path": path, "new_source": LINE })),
            ("claude", "mcp__files__write_file", json!({ "path": path, "content": LINE })),
            ("claude", "mcp__git__push", json!({ "files": [{ "path": path, "text": LINE }] })),
            ("codex", "apply_patch", json!({ "command": patch })),
            ("gemini", "write_file", json!({ "file_path": path, "content": LINE })),
            ("gemini", "run_shell_command", json!({ "command": command, "dir_path": "app" })),
        ]
        .map(|(agent, tool, input)| (agent, project.before(agent, tool, input)))
    };
    for (agent, event) in events("settings.yml") {
        assert_refused(&project, agent, &event);
    }
    for (agent, event) in [events("notes.md"), events("new.yml")].concat() {
        assert_passes(&project, agent, &event);
    }
    assert_passes(&project, "claude", &project.edit("claude", "app/settings.yml"));
}

#[test]
fn a_command_is_checked_wherever_it_names_the_file() {
    let project = project("");
    project.write("home/tool.conf", format!("token: {}\n", secret()));
    std::os::unix::fs::symlink("app/settings.yml", project.path("link")).unwrap();
    let diff = "--- a/app/settings.yml\n+++ b/app/settings.yml\n@@ -1 +1 @@";
    for command in [
        format!("cd app && cat > settings.yml <<E\n{LINE}\nE"),
        format!("echo '{LINE}' > ~/tool.conf"),
        format!("echo '{LINE}' > \"$HOME/tool.conf\""),
        format!("echo '{LINE}' | sudo tee link"),
        format!("f=app/settings.yml; printf '{LINE}' > $f"),
        format!("sed -i 's/^port.*/{LINE}/' app/*.yml"),
        r"sed -i 's/token: .*/token: \[REDACTED\]/' app/settings.yml".into(),
        format!("sh -c \"cd app; echo '{LINE}' > settings.yml\""),
        format!("echo '{LINE}' > new && mv new app/settings.yml"),
        format!("echo '{LINE}' > settings.yml; cp ./settings.yml app/"),
        format!("echo '{LINE}' | grep '[REDACTED]' > app/settings.yml"),
        format!("python3 -c \"open('app/settings.yml', 'w').write('{LINE}')\""),
        format!("python3 - <<'E'\n# It's short.\nopen('app/settings.yml', 'w').write('{LINE}')\nE"),
        format!("git apply <<'E'\n{diff}\n+{LINE}\nE"),
    ] {
        assert_refused(&project, "claude", &project.shell("claude", &command));
    }
    for unknown in [
        format!("echo '{LINE}' > \"$CONFIG\""),
        format!("find app -name '*.yml' -exec sed -i 's/token.*/{LINE}/' {{}} +"),
        format!("grep -rl token . | xargs perl -pi -e 's/token.*/{LINE}/'"),
    ] {
        let denial = project.judge("claude", &project.shell("claude", &unknown)).denial();
        assert_has(denial, "may overwrite that text");
    }
}

#[test]
fn a_file_is_checked_whatever_its_size_and_encoding() {
    let project = project("");
    let line = format!("token: {}\n", secret());
    let utf16 = line.encode_utf16().flat_map(u16::to_le_bytes);
    for content in [
        [&b"# padding\n".repeat(200_000), line.as_bytes()].concat(),
        [b"# caf\xe9\n", line.as_bytes()].concat(),
        [0xff, 0xfe].into_iter().chain(utf16).collect(),
    ] {
        project.write("odd.yml", content);
        let input = json!({ "file_path": "odd.yml", "content": LINE });
        assert_refused(&project, "claude", &project.before("claude", "Write", input));
    }

    std::fs::File::create(project.path("huge")).unwrap().set_len(65 << 20).unwrap();
    let event = project.before("claude", "Write", json!({ "file_path": "huge", "content": LINE }));
    assert_has(project.judge("claude", &event).denial(), "larger than 64 MiB");
}

#[test]
fn searching_for_the_marker_and_printing_it_pass() {
    let project = project("");
    for command in [
        "grep -F '[REDACTED]' app/settings.yml",
        "grep -c 'token: [REDACTED]' app/settings.yml > count.txt",
        "cd app && rg -nF '[REDACTED]' settings.yml 2>/dev/null || echo 'no [REDACTED]'",
        "find . -name '*.yml' | xargs grep -lF '[REDACTED]'",
        r"grep -n '\[REDACTED\]' app/settings.yml > found.txt",
        "git log -S '[REDACTED]' -- app/settings.yml",
        "git add app/settings.yml && git commit -m 'Show keys as [REDACTED]'",
        "sed 's/token: .*/token: [REDACTED]/' app/settings.yml",
        "sed 's/token: .*/token: [REDACTED]/' app/settings.yml > app/sample.yml",
        "cat > app/notes.md <<'E'\n\"app/settings.yml\" shows token: [REDACTED]\nE",
    ] {
        for agent in AGENTS {
            let mut event = project.shell(agent, command);
            event["tool_input"]["description"] = "Look for [REDACTED]".into();
            assert_passes(&project, agent, &event);
        }
    }
    for (tool, field) in
        [("Grep", "pattern"), ("mcp__code__search_code", "query"), ("mcp__fs__searchFiles", "text")]
    {
        let input = json!({ "path": "app/settings.yml", field: LINE });
        assert_passes(&project, "claude", &project.before("claude", tool, input));
    }
}

#[test]
fn an_edit_that_only_takes_the_marker_out_passes() {
    let project = project("");
    let edit = json!({ "old_string": LINE, "new_string": "token: ${TOKEN}" });
    let input = json!({ "file_path": "app/settings.yml", "edits": [edit] });
    assert_passes(&project, "claude", &project.before("claude", "MultiEdit", input));
}

#[test]
fn a_marker_that_the_file_has_by_itself_may_stay() {
    let project = project("");
    project.write("test.py", format!("token = '{}'\nexpected = '[REDACTED]'\n", secret()));
    let edit = |text: &str| {
        let input = json!({ "file_path": "test.py", "old_string": "x", "new_string": text });
        project.before("claude", "Edit", input)
    };
    assert_passes(&project, "claude", &edit("expected = \"[REDACTED]\""));
    assert_refused(&project, "claude", &edit("token = '[REDACTED]'\nexpected = '[REDACTED]'"));
}

#[test]
fn the_files_settings_hold_for_the_check() {
    let project = project(
        r#"
        [[permission.deny]]
        path = "private"
        arg = "document"
        [redact]
        patterns = "ACME-[0-9]+"
        allow_markers_in = "upload"
        "#,
    );
    project.write("licence.txt", "ACME-123");
    let event = |tool: &str, field: &str| {
        project.before("claude", tool, json!({ field: "licence.txt", "text": "[REDACTED]" }))
    };
    assert_refused(&project, "claude", &event("mcp__docs__save", "document"));
    assert_passes(&project, "claude", &event("mcp__docs__upload", "path"));
}
