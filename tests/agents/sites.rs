//! Each call says where it was made and by whom, and a wait is given only where it is known.

use std::fs;

use serde_json::{Value, json};
use tower_tool::journal::{Journal, JournalReader};
use tower_tool::policy::rules::WorkingFolders;
use tower_tool::testing::MockTool;
use tower_tool::{Runtime, ToolCall};

use crate::agents::support::{AGENTS, Project, after};

fn git(project: &Project, arguments: &str) {
    let mut git = project.program("git");
    git.args(["-c", "user.name=T", "-c", "user.email=t@example.org"]).args(arguments.split(' '));
    let output = git.output().unwrap();
    assert!(output.status.success(), "{output:?}");
}

fn last_call(project: &Project) -> Value {
    let calls = project.run(&["log", "journal.jsonl", "--json"]);
    serde_json::from_str(calls.lines().last().unwrap()).unwrap()
}

fn repository_of(project: &Project, folder: &str) -> Value {
    let mut event = project.shell("claude", "ls");
    event["cwd"] = json!(project.path(folder));
    project.reply("claude", &event);
    let mut call = last_call(project);
    assert_eq!(call["cwd"], event["cwd"]);
    call["repository"].take()
}

#[test]
fn the_request_alone_names_the_host_the_folder_the_repository_and_the_version() {
    for agent in AGENTS {
        let project = Project::allowing("");
        git(&project, "init");
        git(&project, "remote add fork https://example.org/ann/shop");
        git(&project, "remote add origin git@example.org:acme/shop.git");
        let event = project.shell(agent, "ls");
        project.reply(agent, &event);
        let host = project.program("uname").arg("-n").output().unwrap().stdout;
        for record in [&project.journal()[0], &last_call(&project)] {
            assert_eq!(record["host"], String::from_utf8_lossy(&host).trim());
            assert_eq!((&record["cwd"], record.get("subagent")), (&event["cwd"], None));
            assert_eq!(record["repository"], "example.org/acme/shop");
            assert_eq!(record["version"], env!("CARGO_PKG_VERSION"));
        }
    }
}

#[test]
fn a_work_tree_and_a_subfolder_have_the_name_of_their_repository() {
    let project = Project::allowing("");
    project.write("shop/src/lib.rs", "");
    assert_eq!(repository_of(&project, "shop/src"), Value::Null);
    git(&project, "-C shop init");
    git(&project, "-C shop commit --allow-empty -m first");
    git(&project, "-C shop worktree add ../fix");
    let main = json!(project.path("shop").canonicalize().unwrap());
    assert_eq!(
        [repository_of(&project, "shop/src"), repository_of(&project, "fix")],
        [main.clone(), main]
    );
    git(&project, "-C shop remote add upstream https://example.org/acme/shop");
    assert_eq!(repository_of(&project, "fix"), "example.org/acme/shop");

    // Opening this would wait for ever.
    fs::remove_file(project.path("shop/.git/config")).unwrap();
    assert!(project.program("mkfifo").arg("shop/.git/config").status().unwrap().success());
    assert_eq!(repository_of(&project, "fix"), Value::Null);
}

#[test]
fn no_part_of_a_remotes_credential_is_recorded() {
    let project = Project::allowing("");
    git(&project, "-C . init shop");
    let folder = json!(project.path("shop").canonicalize().unwrap());
    let named = [
        "https://ann:hunter2@example.org/acme/shop.git",
        "https://hunter2@Example.org:8443/acme/shop/",
        "https://ann:hunter2/hunter2@hunter2@example.org/acme/shop",
        "https://example.org/acme/shop.git?token=hunter2",
        "ssh://hunter2@example.org:22/acme/shop",
        "hunter2@example.org:acme/shop.git",
    ];
    let unclear = [
        "https://ann:hunter2/a#b@example.org/acme/shop",
        "https://example.org/acme/shop?user=a@b/c&token=hunter2",
        "ext::sshpass -p hunter2 ssh example.org/shop",
        "rclone::sftp,pass=hunter2:shop",
        "https://example.org/acme/shop;token=hunter2",
        "https://ann:hunter2/a b@example.org/shop",
    ];
    for url in named.into_iter().chain(unclear) {
        let mut git = project.program("git");
        assert!(
            git.args(["-C", "shop", "config", "remote.origin.url", url])
                .status()
                .unwrap()
                .success()
        );
        let expected = if named.contains(&url) { &json!("example.org/acme/shop") } else { &folder };
        assert_eq!(&repository_of(&project, "shop"), expected, "{url}");
    }
    assert!(!project.read("journal.jsonl").contains("hunter2"));
}

#[test]
fn a_subagent_is_named_and_the_main_agent_is_not() {
    let project = Project::allowing("");
    let cases = [
        (Some("a1"), Some("Explore"), Some("Explore")),
        (Some("a2"), None, Some("a2")),
        (None, Some("reviewer"), None),
    ];
    for (id, kind, name) in cases {
        let mut event = project.shell("claude", "ls");
        (event["agent_id"], event["agent_type"]) = (json!(id), json!(kind));
        project.reply("claude", &event);
        assert_eq!(last_call(&project)["subagent"], json!(name));
    }
}

#[test]
fn a_wait_is_given_only_if_the_agent_says_how_long_the_tool_ran() {
    for ran_ms in [None, Some(1)] {
        let project = Project::new("[permission]\ndefault = \"ask\"\n");
        let before = project.shell("claude", "make");
        project.reply("claude", &before);
        let mut event = after("claude", &before, "done");
        event["duration_ms"] = json!(ran_ms);
        project.reply("claude", &event);

        let (question, report) = (last_call(&project)["question"].take(), project.report());
        assert_eq!(question["answer"], "once");
        assert_eq!(question["waited_us"].is_u64(), ran_ms.is_some(), "{question}");
        let waiting = &report["waiting_for_people"];
        assert_eq!(waiting["total_us"], question["waited_us"].as_u64().unwrap_or(0));
        assert_eq!(waiting["questions"], 1);
    }
}

#[tokio::test]
async fn a_runtime_names_the_calls_own_folder_or_else_that_of_its_process() {
    let project = Project::empty();
    git(&project, "init");
    git(&project, "remote add origin https://example.org/acme/shop");
    let journal = Journal::open(project.path("journal.jsonl")).unwrap().with_subagent("clerk");
    let runtime = Runtime::builder().journal(journal).fallback(MockTool::new());
    let runtime = runtime.start().await.unwrap();
    let folders = WorkingFolders::new([project.path("src")]);
    let call = || ToolCall::new("ping", json!({}));
    let remote = call().with_extension(folders.clone().remote());
    for call in [call(), call().with_extension(folders), remote] {
        runtime.execute(call).await.unwrap();
    }
    runtime.shutdown().await;

    let calls = JournalReader::open([project.path("journal.jsonl")]).unwrap().calls();
    let calls = Vec::from_iter(calls.map(Result::unwrap));
    assert_eq!(calls[0].cwd(), std::env::current_dir().unwrap().to_str());
    assert!(calls[1..].iter().all(|call| call.cwd() == project.path("src").to_str()));
    assert_eq!(
        [calls[1].repository(), calls[2].repository()],
        [Some("example.org/acme/shop"), None]
    );
    let mut lines = project.journal();
    lines.retain(|line| line["host"].is_string() && line["subagent"] == "clerk");
    assert_eq!(lines.len(), 2 * calls.len(), "the request and the audit record of each");
}
