//! Questions that a laptop's hook has asked.

use std::process::Stdio;

use serde_json::json;
use tempfile::TempDir;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use super::{MANAGERS, all, approve, assert_says, buttons, eventually, words};
use crate::team::rig::{Db, Server, Team, on_both};

const RULES: &str = "
[permission]
default = 'allow'
[[permission.ask]]
name = 'infrastructure'
command = 'terraform *'
reason = 'it touches the cloud'
[[permission.ask]]
name = 'four-eyes'
command = 'terraform apply *'
reason = 'changes need a second person'
another_person = true
";

/// A checkout in which Claude Code's hook asks the team's server.
pub struct Laptop {
    folder: TempDir,
    token: String,
    agent: &'static str,
}

impl Laptop {
    pub async fn new(server: &Server, token: &str) -> Self {
        Self::with(&format!("[team]\nurl = '{}'", server.url), token).await
    }

    async fn with(table: &str, token: &str) -> Self {
        let (folder, policy) =
            (tempfile::tempdir().unwrap(), format!("{RULES}{table}\ntime_limit = '60s'"));
        std::fs::write(folder.path().join("tower-tool.toml"), policy).unwrap();
        for git in ["init --quiet", "remote add origin https://example.org/acme/shop.git"] {
            let status = Command::new("git").args(git.split(' ')).current_dir(&folder).status();
            assert!(status.await.unwrap().success());
        }
        Self { folder, token: token.into(), agent: "claude" }
    }

    /// What the model is told, unless the command may run.
    pub async fn send(&self, command: &str) -> Option<String> {
        let event = json!({
            "hook_event_name": "PreToolUse", "session_id": "s-1", "cwd": self.folder.path(),
            "tool_name": "Bash", "tool_input": { "command": command },
            "tool_use_id": format!("call-{}", fastrand::u64(..)),
        });
        let mut hook = Command::new(env!("CARGO_BIN_EXE_tower-tool"));
        hook.args(["hook", "--agent", self.agent, "--config", "tower-tool.toml"])
            .current_dir(&self.folder);
        hook.env_clear().env("HOME", self.folder.path()).env("USER", "local-ann");
        hook.env("TOWER_TOOL_TEAM_TOKEN", &self.token);
        let mut hook = hook
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        hook.stdin.take().unwrap().write_all(event.to_string().as_bytes()).await.unwrap();
        let output = hook.wait_with_output().await.unwrap();
        (!output.status.success()).then(|| String::from_utf8(output.stderr).unwrap())
    }

    /// Gives the path of the link that the model is told.
    pub async fn park(&self, command: &str) -> String {
        let told = self.send(command).await.unwrap();
        all(r"(/questions/\w+)", &told).pop().unwrap_or_else(|| panic!("{told}"))
    }
}

#[tokio::test]
async fn a_question_shows_where_it_is_from_every_rule_and_the_sessions_last_calls() {
    on_both(async |db| {
        let team = Team::start(&db).await;
        let laptop =
            Laptop::new(&team, &team.log_in("ann", &[]).await.new_token("ann-laptop").await).await;
        assert_eq!(laptop.send("git status --short").await, None);
        let path = laptop.park("terraform apply -auto-approve").await;

        let maria = team.log_in("maria", MANAGERS).await;
        let facts = [
            "PersonannMachineann-laptop",
            "All below is the machine's own word.Repositoryexample.org/acme/shop",
            laptop.folder.path().to_str().unwrap(),
            "Local loginlocal-ann",
            "it touches the cloudRule: infrastructure",
            "changes need a second personRule: four-eyes",
            "terraform apply -auto-approve",
        ];
        assert_says(&maria.get(&path).await, 200, &facts);
        assert_says(&maria.get("/").await, 200, &["bash in example.org/acme/shop on ann-laptop"]);

        // Records go to the server in the background.
        eventually(async || words(&maria.get(&path).await).contains("git status --short")).await;
    })
    .await;
}

#[tokio::test]
async fn an_owner_sees_the_repository_and_every_rule_of_what_a_hook_has_parked_in_the_store() {
    let db = Db::sqlite();
    let (_server, owner) = Server::with_owner(&db).await;
    let laptop = Laptop::with(&format!("[store]\napprovals = true\nurl = '{}'", db.url), "").await;
    laptop.send("terraform apply").await.unwrap();

    let path = all(r#"href="(/questions/\w+)""#, &owner.get("/").await.text).remove(0);
    let folder = laptop.folder.path().to_str().unwrap();
    let facts =
        ["Repositoryexample.org/acme/shop", folder, "Rule: infrastructure", "Rule: four-eyes"];
    assert_says(&owner.get(&path).await, 200, &facts);
}

#[tokio::test]
async fn the_maker_of_a_ci_token_does_not_answer_its_question() {
    let db = Db::sqlite();
    let team = Team::start(&db).await;
    let maria = team.log_in("maria", MANAGERS).await;
    let runner = Laptop::new(&team, &maria.new_ci_token("deploy").await).await;
    let path = runner.park("terraform apply").await;

    let page = maria.get(&path).await;
    assert_says(&page, 200, &["from a CI token that you made"]);
    assert_eq!(
        (buttons(&page), approve(&maria, &path).await.status),
        (vec!["withdraw".into()], 403)
    );
    assert_eq!(approve(&team.bearer(&runner.token), &path).await.status, 401);
    assert_eq!(runner.park("terraform apply").await, path);

    approve(&team.log_in("max", MANAGERS).await, &path).await;
    assert_eq!(runner.send("terraform apply").await, None);
}

#[tokio::test]
async fn an_edit_of_ones_own_question_does_not_get_past_a_rule_that_needs_another_person() {
    let db = Db::sqlite();
    let team = Team::start(&db).await;
    let maria = team.log_in("maria", MANAGERS).await;
    let mut laptop = Laptop::new(&team, &maria.new_token("laptop").await).await;
    // This agent has no prompt of its own, so every question goes to the server.
    laptop.agent = "codex";
    let path = laptop.park("terraform plan").await;

    let edit = [("answer", "edit"), ("field-0", "terraform apply")];
    assert_eq!(maria.post_form(&path, &edit).await.status, 303);
    let told = laptop.send("terraform plan").await.unwrap();
    assert!(told.contains("did not run") && told.contains("a second person"), "{told}");
}
