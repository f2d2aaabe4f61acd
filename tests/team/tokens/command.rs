//! `login --team`, `logout --team` and `doctor`, against the real server.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Stdio;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::Command;

use super::{query, user_of};
use crate::agents::support::{Project, Verdict, assert_has, feed, reply};
use crate::team::rig::{Client, Db, Team, on_both};

pub const VARIABLE: &str = "TOWER_TOOL_TEAM_TOKEN";
pub const RULE: &str = "[[permission.ask]]\ncommand = 'make'\nanother_person = true";
pub const LOGINS: &str = "home/.local/state/tower-tool/logins/team";

/// A machine whose user's file names a team.
pub struct Laptop {
    pub folder: Project,
    pub variables: Vec<(&'static str, String)>,
}

impl Laptop {
    pub fn of(url: &str, more: &str) -> Self {
        let laptop = Self { folder: Project::empty(), variables: Vec::new() };
        laptop.point_at(url, more);
        laptop
    }

    pub fn point_at(&self, url: &str, more: &str) {
        let policy = format!("team.url = '{url}'\n{more}");
        self.folder.write("home/.config/tower-tool/tower-tool.toml", policy);
    }

    fn command(&self, args: &[&str]) -> std::process::Command {
        let mut command = self.folder.command(args);
        command.envs(self.variables.iter().cloned());
        command
    }

    /// All that it prints, as `Err` if it fails.
    pub async fn run(&self, args: &[&str]) -> Result<String, String> {
        let output = Command::from(self.command(args)).output().await.unwrap();
        let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        if output.status.success() { Ok(said) } else { Err(said) }
    }

    /// As [`run`](Self::run), for a login during which `meanwhile` is given the code.
    async fn log_in_while(&self, meanwhile: impl AsyncFnOnce(&str)) -> Result<String, String> {
        let mut login = Command::from(self.command(&["login", "--team", "--machine", "desk"]));
        login.env("BROWSER", self.folder.path("browser"));
        let script = format!("#!/bin/sh\necho \"$1\" > {}\n", self.folder.path("opened").display());
        // A file that this process has written could still be open in a child of another test.
        let mut write = self.folder.program("sh");
        assert!(
            feed(write.args(["-c", "cat > browser; chmod +x browser"]), script).status.success()
        );
        let login = login.stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
        let (mut login, mut said) = (login.spawn().unwrap(), String::new());
        let mut errors = BufReader::new(login.stderr.take().unwrap());
        while !said.contains("code: ") {
            assert!(errors.read_line(&mut said).await.unwrap() > 0, "{said}");
        }
        meanwhile(said.split("code: ").nth(1).unwrap().trim()).await;
        errors.read_to_string(&mut said).await.unwrap();
        let output = login.wait_with_output().await.unwrap();
        said += str::from_utf8(&output.stdout).unwrap();
        assert!(!said.contains("ttteam_"), "{said}");
        if output.status.success() { Ok(said) } else { Err(said) }
    }

    pub async fn log_in(&self, person: &Client) -> String {
        let confirm = async |code: &str| _ = person.answer_device(code, "confirm").await;
        self.log_in_while(confirm).await.unwrap()
    }

    pub fn files(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.folder.path(LOGINS)).into_iter().flatten();
        entries.map(|entry| entry.unwrap().path()).collect()
    }

    pub fn token(&self) -> String {
        let login: Value = serde_json::from_slice(&fs::read(&self.files()[0]).unwrap()).unwrap();
        login["token"].as_str().unwrap().into()
    }

    /// What `doctor` says of the team, and its findings about that.
    pub async fn doctor(&self) -> (Value, String) {
        let said = self.run(&["doctor", "--json"]).await.unwrap_or_else(|said| said);
        let health: Value = serde_json::from_str(&said).expect(&said);
        let findings = health["findings"].as_array().unwrap().iter();
        let ours = findings.filter(|finding| finding["about"] == "team").map(Value::to_string);
        (health["team"].clone(), ours.collect())
    }

    pub fn judge(&self, tool: &str, input: Value) -> Verdict {
        let event = self.folder.before("claude", tool, input).to_string();
        let output = feed(&mut self.command(&["hook", "--agent", "claude"]), event);
        Verdict::of("claude", &reply(output))
    }
}

#[tokio::test]
async fn a_laptop_logs_in_again_and_out() {
    on_both(async |db| {
        let team = Team::start(&db).await;
        let (ann, laptop) = (team.log_in("ann", &[]).await, Laptop::of(&team.url, ""));
        assert_has(
            laptop.log_in(&ann).await,
            &format!("Logged in to {} as ann, until 20", team.url),
        );
        assert_eq!(laptop.folder.read("opened").trim(), format!("{}/device", team.url));
        assert_has(ann.get("/tokens").await.text, "desk");
        assert_has(laptop.run(&["login"]).await.unwrap(), &format!("{}, as ann", team.url));
        for (path, mode) in [(&laptop.files()[0], 0o600), (&laptop.folder.path(LOGINS), 0o700)] {
            assert_eq!(fs::metadata(path).unwrap().permissions().mode() & 0o777, mode);
        }
        let (health, findings) = laptop.doctor().await;
        assert_eq!((&health["user"], &health["reachable"]), (&json!("ann"), &json!(true)));
        assert_eq!(findings, "");

        let first = laptop.token();
        laptop.log_in(&ann).await;
        let second = laptop.token();
        assert!(user_of(&team, &first).await.is_none() && user_of(&team, &second).await.is_some());

        let said = laptop.run(&["logout", "--team"]).await.unwrap();
        assert_eq!(said, format!("Logged out of {}.\n", team.url));
        assert_eq!((user_of(&team, &second).await, laptop.files()), (None, vec![]));
        assert_has(laptop.run(&["logout", "--team"]).await.unwrap(), "not logged in");
    })
    .await;
}

#[tokio::test]
async fn a_login_that_fails_says_why_and_keeps_the_earlier_one() {
    let db = Db::sqlite();
    let team = Team::start(&db).await;
    let (ann, laptop) = (team.log_in("ann", &[]).await, Laptop::of(&team.url, ""));
    laptop.log_in(&ann).await;
    let token = laptop.token();
    let declined = laptop.log_in_while(async |code| _ = ann.answer_device(code, "decline").await);
    assert_has(declined.await.unwrap_err(), "declined in the browser");
    let age =
        async |_: &str| _ = query(&db, "UPDATE tower_tool_team_devices SET expires_at = 0").await;
    assert_has(laptop.log_in_while(age).await.unwrap_err(), "the code has expired");
    let outboxes = laptop.folder.path(LOGINS).join("../../outboxes");
    fs::remove_dir_all(&outboxes).and_then(|()| fs::write(&outboxes, "no folder")).unwrap();
    let confirmed = laptop.log_in_while(async |code| _ = ann.answer_device(code, "confirm").await);
    assert_has(confirmed.await.unwrap_err(), "outboxes");
    assert!(laptop.token() == token && user_of(&team, &token).await.is_some());

    let alone = Laptop { folder: Project::empty(), variables: Vec::new() };
    assert_has(alone.run(&["login", "--team"]).await.unwrap_err(), "no `[team]` is in force");
    for flags in [["--url", "https://a.example"], ["--scope", "read"]] {
        let refusal = laptop.run(&[&["login", "--team"], &flags[..]].concat()).await.unwrap_err();
        assert_has(refusal, "cannot be used with");
    }
}

#[tokio::test]
async fn a_login_outlives_a_restart_of_the_server() {
    let db = Db::sqlite();
    let team = Team::start(&db).await;
    let (ann, laptop) = (team.log_in("ann", &[]).await, Laptop::of(&team.url, ""));
    let restart = async |code: &str| {
        team.kill();
        team.restart().await;
        assert_eq!(ann.at(&team).answer_device(code, "confirm").await.status, 200);
    };
    assert_has(laptop.log_in_while(restart).await.unwrap(), "as ann");
}

#[tokio::test]
async fn doctor_names_each_way_of_being_cut_off_and_other_calls_go_on() {
    let db = Db::sqlite();
    let team = Team::start(&db).await;
    let ann = team.log_in("ann", &[]).await;
    let laptop = Laptop::of(&team.url, RULE);
    let is_cut_off = async |reachable: bool, cause: &str| {
        let (health, findings) = laptop.doctor().await;
        assert_eq!((&health["reachable"], &health["user"]), (&json!(reachable), &Value::Null));
        assert_has(findings, cause);
        assert!(matches!(laptop.judge("Bash", json!({ "command": "ls" })), Verdict::Silent));
        assert_has(laptop.judge("Bash", json!({ "command": "make push" })).denial(), cause);
    };
    is_cut_off(true, "you are not logged in").await;
    assert_has(laptop.run(&["doctor"]).await.unwrap_err(), "NOT LOGGED IN; ");
    assert!(laptop.doctor().await.0["waiting_bytes"].as_u64().unwrap() > 0);

    laptop.log_in(&ann).await;
    laptop.run(&["upload"]).await.unwrap();
    assert_eq!(laptop.doctor().await.0["waiting_bytes"], 0);
    query(&db, "UPDATE tower_tool_team_tokens SET expires_at = expires_at - 7689600000").await;
    assert_has(laptop.doctor().await.1, "The token expires on");
    query(&db, "DELETE FROM tower_tool_team_tokens").await;
    is_cut_off(true, "has expired or was revoked").await;

    fs::write(&laptop.files()[0], "{\"version\": 1,").unwrap();
    is_cut_off(true, "cannot read the login").await;
    laptop.log_in(&ann).await;

    team.kill();
    is_cut_off(false, "cannot be reached").await;
    assert_has(laptop.run(&["logout", "--team"]).await.unwrap(), "but was not revoked");
    assert!(laptop.files().is_empty());
}
