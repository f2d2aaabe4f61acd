//! Questions of the real hook and proxy, at the real server.

mod faults;
mod hook;
#[cfg(target_os = "linux")]
mod proxy;
mod relay;
mod requests;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tower_tool::policy::Answer;
use tower_tool::store::{Approval, ApprovalState};

use self::relay::Relay;
use super::rig::{Client, Db, Reply, Team};
use crate::agents::support::{ALLOW_ALL, Project, Verdict, after, assert_has, feed, reply};

const APPLY: &str = "terraform apply";
const RULE: &str = "[[permission.ask]]\ncommand = 'terraform *'\nreason = 'it changes production'\n\
                    another_person = true\n";

/// A server behind a relay, where ann has a token.
struct Office {
    db: Db,
    team: Team,
    relay: Relay,
    ann: Client,
    token: String,
}

impl Office {
    async fn open(db: Db) -> Self {
        let team = Team::start(&db).await;
        let ann = team.log_in("ann", &["managers"]).await;
        let token = ann.new_token("air").await;
        Self { db, relay: Relay::to(&team.url), team, ann, token }
    }

    /// `sections`, and a `[team]` that ends with `keys`.
    fn policy(&self, sections: &str, keys: &str) -> String {
        let limit = if keys.contains("time_limit") { "" } else { "time_limit = '25s'" };
        format!("{sections}\n[team]\nurl = '{}'\n{limit}\n{keys}", self.relay.url)
    }

    /// A machine of ann's.
    fn laptop(&self, sections: &str, keys: &str) -> Project {
        let laptop = Project::new(&format!("{ALLOW_ALL}{}", self.policy(sections, keys)));
        self.log_in(&laptop, &self.token);
        laptop
    }

    /// Leaves what `login --team` does.
    fn log_in(&self, laptop: &Project, token: &str) {
        let server = &self.relay.url;
        let hash = Sha256::digest(server);
        let name = String::from_iter(hash[..16].iter().map(|byte| format!("{byte:02x}")));
        let login = json!({ "version": 1, "server": server, "user": "ann", "token": token });
        let file = format!("home/.local/state/tower-tool/logins/team/{name}.tower-tool-login");
        laptop.write(&file, login.to_string());
    }

    /// The id in the link that `refusal` gives the model.
    #[track_caller]
    fn question_in(&self, refusal: &str) -> String {
        let link = format!("{}/questions/", self.relay.url);
        refusal.split_once(&link).unwrap_or_else(|| panic!("no link in {refusal}")).1[..16].into()
    }

    /// The hook keeps Claude Code from running `APPLY`. Gives the id of the question.
    #[track_caller]
    fn park(&self, laptop: &Project) -> String {
        self.question_in(&apply(laptop).denial())
    }

    async fn get(&self, id: &str) -> Approval {
        self.db.store().approvals().get(id).await.unwrap()
    }

    async fn state(&self, id: &str) -> ApprovalState {
        self.get(id).await.state()
    }

    async fn answer(&self, id: &str, answer: Answer) {
        self.db.store().approvals().answer(id, answer.by("max")).await.unwrap();
    }
}

fn apply(laptop: &Project) -> Verdict {
    laptop.judge("claude", &laptop.shell("claude", APPLY))
}

/// Reports that `APPLY` has run.
fn finish(laptop: &Project) {
    laptop.reply("claude", &after("claude", &laptop.shell("claude", APPLY), "done"));
}

fn judge_with(laptop: &Project, agent: &str, flags: &[&str], event: &Value) -> Verdict {
    let mut hook = laptop.command(&["hook", "--agent", agent, "--config", "tower-tool.toml"]);
    Verdict::of(agent, &reply(feed(hook.args(flags), event.to_string())))
}

/// Says yes on the question's page.
fn approval_by(person: &Client, id: &str) -> reqwest::RequestBuilder {
    let request = person.request(reqwest::Method::POST, &format!("/questions/{id}"));
    request.header("content-type", "application/x-www-form-urlencoded").body("answer=approve")
}
