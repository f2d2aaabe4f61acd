//! A shell with a folder for each tenant, in the real sandbox.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;
use tempfile::TempDir;
use tower_tool::layer::{PermissionLayer, RedactLayer, RouteLayer, SandboxLayer, TruncateLayer};
use tower_tool::policy::Effect;
use tower_tool::policy::rules::{Rule, Rules};
use tower_tool::testing::MockTool;
use tower_tool::{ErrorKind, Runtime, Shell, Tool, ToolCall, ToolResult};

use super::user_of;

/// Not under `/tmp`, which the sandbox hides anyway.
fn folders() -> (TempDir, PathBuf) {
    let top = tempfile::tempdir_in("/var/tmp").unwrap();
    let tenants = top.path().canonicalize().unwrap().join("tenants");
    fs::create_dir_all(tenants.join("b")).unwrap();
    fs::write(tenants.join("b/plan.txt"), "of b alone").unwrap();
    (top, tenants)
}

fn unconfined(tenants: &Path) -> Tool {
    Shell::new(tenants).subfolder(|call| call.principal()?.attribute("tenant")).into_tool("bash")
}

fn shell(tenants: &Path) -> Tool {
    unconfined(tenants).layer(SandboxLayer::new().writable(tenants))
}

async fn start(tool: Tool) -> Runtime {
    Runtime::builder().tool(tool).start().await.unwrap()
}

async fn run(runtime: &Runtime, tenant: &str, command: &str) -> ToolResult {
    let call = ToolCall::new("bash", json!({ "command": command }));
    runtime.execute(call.with_principal(user_of(tenant))).await
}

async fn printed(runtime: &Runtime, tenant: &str, command: &str) -> String {
    run(runtime, tenant, command).await.unwrap().to_text()
}

#[tokio::test]
async fn one_tenant_can_neither_read_nor_change_nor_list_the_files_of_another() {
    let (top, tenants) = folders();
    let plan = tenants.join("b/plan.txt");
    let sandboxes = [
        SandboxLayer::new().writable(&tenants),
        SandboxLayer::new().writable(top.path()),
        SandboxLayer::new().writable(&tenants).protect(&plan),
        SandboxLayer::new().writable(tenants.join("a")).writable(tenants.join("b")),
    ];
    for sandbox in sandboxes {
        let runtime = start(unconfined(&tenants).layer(sandbox)).await;
        assert_eq!(
            printed(&runtime, "a", "echo own > own.txt; cat own.txt; ls ..").await,
            "own\na\n"
        );
        for command in [
            "cat plan.txt",
            "cd .. && cat b/plan.txt",
            &format!("cat {}", plan.display()),
            "ln -sf ../b/plan.txt link && cat link",
            "mkdir -p ../b && echo lost > ../b/plan.txt",
            "mv ../../tenants ../../moved",
        ] {
            let error = run(&runtime, "a", command).await.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Failed, "{command}: {error}");
            assert!(!error.to_string().contains("of b alone"), "{command}");
        }
        assert_eq!(printed(&runtime, "b", "cat plan.txt").await, "of b alone");
        fs::remove_file(tenants.join("a/own.txt")).unwrap();
    }
}

#[tokio::test]
async fn a_tenant_sees_the_systems_programs_and_nothing_of_the_host_that_is_not_shown() {
    let (top, tenants) = folders();
    let (uploads, manuals) = (top.path().join("uploads"), top.path().join("manuals"));
    let private = ["journal.jsonl", "journal.jsonl.1", "state.db-wal", "uploads/b/scan.txt"];
    for name in private.iter().chain(&["manuals/use.txt"]) {
        let file = top.path().join(name);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, "text").unwrap();
    }
    let sandboxes = [
        SandboxLayer::new().writable(&tenants),
        SandboxLayer::new().writable(top.path()),
        SandboxLayer::new().writable(&tenants).writable(&uploads).allow_network(),
    ];
    for sandbox in sandboxes {
        let runtime = start(unconfined(&tenants).layer(sandbox.protect(&manuals))).await;
        for name in private {
            let error = run(&runtime, "a", &format!("cat ../../{name}")).await.unwrap_err();
            assert!(error.to_string().contains("No such file"), "{name}: {error}");
        }
        for command in ["touch ../../note", "touch /note", "ls /etc/shadow"] {
            run(&runtime, "a", command).await.unwrap_err();
        }
        let usual = "id -un > name; /usr/bin/env awk 1 ../../manuals/use.txt | /bin/sh -c cat";
        assert_eq!(printed(&runtime, "a", usual).await, "text\n");
    }
}

#[tokio::test]
async fn a_denial_tells_nothing_of_another_tenants_files() {
    let (top, tenants) = folders();
    fs::create_dir(tenants.join("a")).unwrap();
    std::os::unix::fs::symlink("../b", tenants.join("a/link")).unwrap();
    let rules = Rules::builder(Effect::Allow).root(top.path());
    let rules = rules.rule(Rule::deny().paths(["*.pem", "**/keys/live", "tenants/*/keys/*.key"]));
    let builder = Runtime::builder().layer(PermissionLayer::new(rules.build().unwrap()));
    let runtime = builder.tool(shell(&tenants)).start().await.unwrap();
    let answers = async || {
        let mut answers = Vec::new();
        for command in [
            "cat ../b/*",
            "cat ../*/*/*",
            "cat link/*",
            "cat ../../uploads/*/*",
            "cat ../b/alias",
            "cat link/alias",
            "cd ../b && cat *",
            "grep -r --include='m*' x ..",
            "grep -r --include='m*' x ../b",
            "mv ../b taken",
            "mv ../b/keys taken",
            "mv link/keys taken",
            "mv ../../uploads taken",
        ] {
            let answer = run(&runtime, "a", command).await.unwrap_err();
            answers.push((command, answer.kind(), answer.to_string()));
        }
        answers
    };

    let before = answers().await;
    for file in
        ["tenants/b/merger.pem", "tenants/b/keys/live", "tenants/b/keys/a.key", "uploads/b/m.pem"]
    {
        let file = top.path().join(file);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, "").unwrap();
    }
    std::os::unix::fs::symlink("merger.pem", tenants.join("b/alias")).unwrap();
    assert_eq!(answers().await, before);
    for command in ["cat *", "cat ../b/*", "cat alias", "grep -r --include='m*' x .."] {
        let error = run(&runtime, "b", command).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Denied, "{command}: {error}");
    }
}

#[tokio::test]
async fn a_subfolder_is_only_writable_if_the_host_says_so() {
    let (_top, tenants) = folders();
    let runtime = start(unconfined(&tenants).layer(SandboxLayer::new())).await;
    assert_eq!(printed(&runtime, "b", "touch new 2>/dev/null; ls").await, "plan.txt\n");
    run(&runtime, "a", "cat ../b/plan.txt").await.unwrap_err();
}

#[tokio::test]
async fn a_call_without_a_folder_of_its_own_or_without_a_sandbox_is_refused() {
    let (top, tenants) = folders();
    std::os::unix::fs::symlink("b", tenants.join("linked")).unwrap();
    let runtime = start(unconfined(&tenants).layer(SandboxLayer::new().writable(top.path()))).await;
    let touch = "touch ran";

    let (absolute, long) = (tenants.join("b").display().to_string(), "x".repeat(300));
    for name in
        ["../b", "a/../b", "b/", "b/.", ".", "..", "", ".git", "b\0", "linked", &absolute, &long]
    {
        let error = run(&runtime, name, touch).await.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Denied, "{name}: {error}");
    }
    let nobody = ToolCall::new("bash", json!({ "command": touch }));
    assert_eq!(runtime.execute(nobody).await.unwrap_err().kind(), ErrorKind::Denied);
    let error = run(&start(unconfined(&tenants)).await, "b", touch).await.unwrap_err();
    assert!(error.kind() == ErrorKind::Denied && error.to_string().contains("SandboxLayer"));

    assert!([top.path(), &tenants.join("b")].iter().all(|folder| !folder.join("ran").exists()));
    assert_eq!(fs::read_dir(&tenants).unwrap().count(), 2);
    run(&runtime, "it's a name", touch).await.unwrap();
}

#[tokio::test]
async fn a_pattern_of_the_rules_holds_in_each_tenants_folder() {
    let (_top, tenants) = folders();
    fs::create_dir(tenants.join("b/keys")).unwrap();
    fs::write(tenants.join("b/keys/live"), "hidden").unwrap();
    std::os::unix::fs::symlink("keys/live", tenants.join("b/link")).unwrap();
    let rules = Rules::builder(Effect::Allow).root(&tenants).rule(Rule::deny().paths("keys/live"));
    let builder = Runtime::builder().layer(PermissionLayer::new(rules.build().unwrap()));
    let runtime = builder.tool(shell(&tenants)).start().await.unwrap();

    let absolute = format!("cat {}/b/keys/live", tenants.display());
    for command in
        ["cat keys/live", "cat ../b/keys/live", "cd keys && cat live", "cat link", &absolute]
    {
        let error = run(&runtime, "b", command).await.unwrap_err();
        assert_eq!((error.kind(), error.started()), (ErrorKind::Denied, false), "{command}");
    }
    assert_eq!(printed(&runtime, "b", "cat plan.txt").await, "of b alone");
}

#[tokio::test]
async fn a_saved_result_can_be_read_by_its_tenant_alone() {
    for place in ["saved", "tenants/saved"] {
        let (top, tenants) = folders();
        let saved = top.path().join(place);
        let runtime = Runtime::builder()
            .layer(TruncateLayer::new(1000).spill_to(&saved))
            .layer(RouteLayer::new().always("sh", "bash"))
            .tools([shell(&tenants), Tool::new("sh", MockTool::new())]);
        let runtime = runtime.start().await.unwrap();
        let call = ToolCall::new("sh", json!({"command": "seq 999; cat plan.txt; seq 999"}));
        let text = runtime.execute(call.with_principal(user_of("b"))).await.unwrap().to_text();
        let (_, file) = text.split_once("The whole result is in ").unwrap();

        let search = format!("grep -h alone {}", file.split_whitespace().next().unwrap());
        assert_eq!(printed(&runtime, "b", &search).await, "of b alone1\n");
        for tenant in ["a", "saved"] {
            let error = run(&runtime, tenant, &search).await.unwrap_err().to_string();
            // A tenant cannot work in the folder of all saved results.
            let is_refused = saved == tenants.join(tenant);
            let cause = if is_refused { "is hidden" } else { "No such file" };
            assert!(error.contains(cause), "{error}");
        }
    }
}

#[tokio::test]
async fn a_result_is_not_saved_where_the_sandbox_cannot_hide_it() {
    let (top, tenants) = folders();
    let saved = top.path().join("saved");
    let runtime = start(shell(&tenants).layer(TruncateLayer::new(1000).spill_to(&saved))).await;
    assert!(printed(&runtime, "b", "seq 999").await.len() <= 1000);
    assert!(!saved.exists());
}

#[tokio::test]
async fn a_marker_is_checked_against_the_tenants_own_file() {
    let (_top, tenants) = folders();
    let secret = format!("TOKEN=ghp_{}\n", "k7Qz".repeat(9));
    fs::write(tenants.join("b/settings"), &secret).unwrap();
    let builder = Runtime::builder().layer(RedactLayer::new());
    let runtime = builder.tool(shell(&tenants)).start().await.unwrap();

    let write = |file| format!("echo 'TOKEN=[REDACTED]' > {file}");
    assert_eq!(run(&runtime, "b", &write("settings")).await.unwrap_err().kind(), ErrorKind::Denied);
    run(&runtime, "a", &write("settings")).await.unwrap();
    // It fails as for a file that does not exist, and so learns nothing of this one.
    let error = run(&runtime, "c", &write("../b/settings")).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Failed, "{error}");
    assert_eq!(fs::read_to_string(tenants.join("b/settings")).unwrap(), secret);
}
