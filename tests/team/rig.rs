//! Real servers on either database.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Lines};
use std::ops::Deref;
use std::process::{Child, ChildStdout, Command, ExitStatus, Stdio};

use parking_lot::Mutex;
use reqwest::header::AUTHORIZATION;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use tempfile::TempDir;
use tower_tool::store::Store;

pub use super::client::{Client, Reply};
use super::provider::{CLIENT_SECRET, Provider};
use crate::cluster::Cluster;

/// The login name of a server's owner.
pub const OWNER: &str = "olga";

pub struct Db {
    pub url: String,
    cluster: Option<Cluster>,
    _folder: Option<TempDir>,
}

impl Db {
    pub fn sqlite() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let url = format!("sqlite:{}", folder.path().join("team.db").display());
        Self { url, cluster: None, _folder: Some(folder) }
    }

    /// In a cluster of its own. `None` if PostgreSQL is not installed.
    pub async fn postgres() -> Option<Self> {
        let cluster = Cluster::start()?;
        Some(Self { url: cluster.new_database().await, cluster: Some(cluster), _folder: None })
    }

    pub fn store(&self) -> Store {
        Store::new(&self.url).unwrap()
    }

    pub fn crash(&self) {
        self.cluster.as_ref().unwrap().crash();
    }

    pub fn resume(&self) {
        self.cluster.as_ref().unwrap().resume();
    }
}

pub async fn on_both(test: impl AsyncFn(Db)) {
    test(Db::sqlite()).await;
    if let Some(db) = Db::postgres().await {
        test(db).await;
    }
}

/// One process of `tower-tool serve`, with a home of its own.
pub struct Server {
    pub url: String,
    pub home: TempDir,
    process: Mutex<Child>,
    printed: Mutex<Lines<BufReader<ChildStdout>>>,
}

impl Server {
    /// `prepare` may add to the command. The error is all that a server said which did not start.
    pub fn start(
        listen: &str,
        file: Option<&str>,
        prepare: impl FnOnce(&mut Command),
    ) -> Result<Self, String> {
        let home = tempfile::tempdir().unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_tower-tool"));
        command.args(["serve", "--listen", listen]).current_dir(&home);
        command.env_clear().env("HOME", home.path()).env("USER", OWNER);
        if let Some(file) = file {
            fs::write(home.path().join("serve.toml"), file).unwrap();
            command.args(["--config", "serve.toml"]);
        }
        prepare(&mut command);
        command.stdout(Stdio::piped()).stderr(File::create(home.path().join("log")).unwrap());
        let mut process = command.spawn().unwrap();
        let mut printed = BufReader::new(process.stdout.take().unwrap()).lines();
        let Some(first) = printed.next() else {
            assert_eq!(process.wait().unwrap().code(), Some(2));
            return Err(fs::read_to_string(home.path().join("log")).unwrap());
        };
        let url = first.unwrap().strip_prefix("Listening on ").unwrap().into();
        Ok(Self { url, home, process: process.into(), printed: printed.into() })
    }

    /// A server with no provider, and its owner's browser.
    pub async fn with_owner(db: &Db) -> (Self, Client) {
        let file = format!("database.url = '{}'", db.url);
        let server = Self::start("127.0.0.1:0", Some(&file), |_| {}).unwrap();
        let owner = server.log_in_by_link().await;
        (server, owner)
    }

    /// The secret of the printed link. It can be read once.
    pub fn link_token(&self) -> String {
        let token = |line: String| Some(line.split_once("/login/link?token=")?.1.to_owned());
        self.printed.lock().by_ref().map(Result::unwrap).find_map(token).unwrap()
    }

    pub async fn log_in_by_link(&self) -> Client {
        let token = self.link_token();
        let reply = self.anonymous().post_form("/login/link", &[("token", &token)]).await;
        self.anonymous().with_cookies_of(&reply)
    }

    pub fn anonymous(&self) -> Client {
        Client::of(self)
    }

    pub fn bearer(&self, token: &str) -> Client {
        self.anonymous().with(AUTHORIZATION, format!("Bearer {token}"))
    }

    /// Its standard error so far.
    pub fn log(&self) -> String {
        fs::read_to_string(self.home.path().join("log")).unwrap()
    }

    pub fn kill(&self) {
        let mut process = self.process.lock();
        let _ = process.kill();
        process.wait().unwrap();
    }

    pub fn ask_to_end(&self) {
        kill_process(Pid::from_child(&self.process.lock()), Signal::TERM).unwrap();
    }

    pub fn terminate(&self) -> ExitStatus {
        self.ask_to_end();
        self.process.lock().wait().unwrap()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!("The log of {}:\n{}", self.url, self.log());
        }
    }
}

/// A server with a provider. It stands for its first replica.
pub struct Team {
    pub provider: Provider,
    first: Server,
    file: String,
    variables: Vec<(String, String)>,
}

impl Team {
    /// Everybody may log in, and the groups `managers`, `auditors` and `admins` have a right each.
    pub async fn start(db: &Db) -> Self {
        Self::with(db, "", &[]).await
    }

    /// `tables` are added to the file.
    pub async fn with(db: &Db, tables: &str, variables: &[(&str, &str)]) -> Self {
        let rights = "members.users = '*'\nanswer.groups = 'managers'\n\
                      read.groups = 'auditors'\nadmin.groups = 'admins'";
        Self::custom(
            db,
            Provider::start(),
            rights,
            &format!("user_claim = 'sub'\n{tables}"),
            variables,
        )
    }

    /// The file has `keys` at its top, and `rest` right after the keys that `[oidc]` must have.
    pub fn custom(
        db: &Db,
        provider: Provider,
        keys: &str,
        rest: &str,
        variables: &[(&str, &str)],
    ) -> Self {
        let file = format!(
            "{keys}\n[database]\nurl = '{}'\n[oidc]\nissuer = '{}'\nclient_id = 'tower-tool'\n\
             client_secret_env = 'OIDC_SECRET'\n{rest}",
            db.url, provider.issuer
        );
        let variables = [("OIDC_SECRET", CLIENT_SECRET)].iter().chain(variables);
        let variables = Vec::from_iter(variables.map(|&(name, value)| (name.into(), value.into())));
        Self { provider, first: replica("127.0.0.1:0", &file, &variables), file, variables }
    }

    pub async fn replica(&self) -> Server {
        replica("127.0.0.1:0", &self.file, &self.variables)
    }

    /// Kills the first replica if it runs, and starts it again on its port.
    pub async fn restart(&self) {
        self.kill();
        let new = replica(&self.url["http://".len()..], &self.file, &self.variables);
        std::mem::swap(&mut *self.process.lock(), &mut *new.process.lock());
        std::mem::swap(&mut *self.printed.lock(), &mut *new.printed.lock());
        fs::rename(new.home.path().join("log"), self.home.path().join("log")).unwrap();
    }

    pub async fn log_in(&self, user: &str, groups: &[&str]) -> Client {
        let reply = self.try_login(json!({ "sub": user, "groups": groups })).await;
        assert_eq!(reply.status, 303, "{}", reply.text);
        self.anonymous().with_cookies_of(&reply)
    }

    /// The end of a login for which the provider gives `claims`.
    pub async fn try_login(&self, claims: Value) -> Reply {
        let begun = self.anonymous().get("/login").await;
        let back = self.provider.consent(begun.location(), claims);
        self.anonymous().with_cookies_of(&begun).get(&back).await
    }
}

fn replica(listen: &str, file: &str, variables: &[(String, String)]) -> Server {
    Server::start(listen, Some(file), |command| _ = command.envs(variables.to_vec())).unwrap()
}

impl Deref for Team {
    type Target = Server;

    fn deref(&self) -> &Server {
        &self.first
    }
}
