//! How a machine gets a token, and how people list and revoke them.

pub mod command;
mod device;
mod keeping;
mod pages;

use std::path::Path;
use std::time::Duration;

use serde_json::json;
use tower_tool_database::{Address, Database, Schema, Sql, schema};

pub use self::command::{Laptop, RULE};
use super::rig::{Client, Db, Reply, Server};

/// A login that a machine has begun.
pub struct Device {
    pub secret: String,
    pub code: String,
}

impl Client {
    /// The token of a laptop of this person.
    pub async fn new_token(&self, machine: &str) -> String {
        let device = self.begin_device(machine).await;
        assert_eq!(self.answer_device(&device.code, "confirm").await.status, 200);
        self.poll_device(&device).await.json()["access_token"].as_str().unwrap().into()
    }

    /// A token for CI that this person makes.
    pub async fn new_ci_token(&self, name: &str) -> String {
        let page = self.post_form("/tokens", &[("name", name), ("days", "90")]).await;
        between(&page.text, r#"<code id="token">"#, '<').remove(0)
    }

    pub async fn begin_device(&self, machine: &str) -> Device {
        let codes = self.post_json("/api/v1/device", &json!({ "machine": machine })).await.json();
        let [secret, code] =
            ["device_code", "user_code"].map(|name| codes[name].as_str().unwrap().to_owned());
        Device { secret, code }
    }

    async fn answer_device(&self, code: &str, answer: &str) -> Reply {
        self.post_form("/device/confirm", &[("code", code), ("answer", answer)]).await
    }

    async fn poll_device(&self, device: &Device) -> Reply {
        self.post_json("/api/v1/device/token", &json!({ "device_code": device.secret })).await
    }

    /// Those on this person's page, the newest first.
    pub async fn token_ids(&self) -> Vec<String> {
        between(&self.get("/tokens").await.text, r#"name="id" value=""#, '"')
    }
}

fn between(text: &str, start: &str, end: char) -> Vec<String> {
    text.split(start).skip(1).map(|rest| rest.split(end).next().unwrap().to_owned()).collect()
}

/// The user whom `token` names, or `None` if the server refuses it.
async fn user_of(server: &Server, token: &str) -> Option<String> {
    let reply = server.bearer(token).get("/api/v1/token").await;
    assert!([200, 401].contains(&reply.status), "{}", reply.text);
    reply.json()["user"].as_str().map(Into::into)
}

/// Runs a statement that gives one column of text, or no rows.
pub async fn query(db: &Db, statement: &'static str) -> Vec<String> {
    static NO_TABLES: Schema = schema!("test_schema", &[]);
    let address = Address::parse(&db.url, Path::new("/"), |_| None).unwrap();
    let database = Database::new(address, &NO_TABLES, Duration::from_secs(60));
    let sql = Sql { sqlite: statement, postgres: statement };
    let work = async { database.connection().await?.fetch::<(String,)>(sql, &[]).await };
    let rows = database.run(work).await.unwrap();
    database.close().await;
    rows.into_iter().map(|(text,)| text).collect()
}
