//! The server's table of calls, and its search.

mod answers;
mod lines;
mod rows;
mod search;
mod version_1;

use reqwest::Method;
use serde_json::Value;
use sqlx::{AssertSqlSafe, Connection, SqliteConnection};

use self::lines::{Call, Chain};
use super::rig::{Client, Db, Reply, Server, Team};

/// A user's laptop with one journal.
struct Laptop {
    token: String,
    chain: Chain,
}

impl Laptop {
    async fn of(team: &Team, user: &str) -> Self {
        let token = team.log_in(user, &[]).await.new_token("laptop").await;
        Self { token, chain: Chain::new() }
    }

    async fn send(&mut self, server: &Server, lines: &[String]) {
        for lines in lines.chunks(200) {
            let body = self.chain.upload(lines);
            // A loaded machine can run into the server's time limit, and a laptop then tries again.
            for tries_left in (0..4).rev() {
                let request = server.bearer(&self.token).request(Method::POST, "/api/v1/records");
                match Reply::of(request.body(body.clone())).await {
                    Reply { status: 200, .. } => break,
                    Reply { status: 503, .. } if tries_left > 0 => {}
                    refused => panic!("{refused:?}"),
                }
            }
        }
    }

    async fn send_calls(&mut self, server: &Server, calls: &[Call]) {
        self.send(server, &calls.iter().flat_map(Call::lines).collect::<Vec<_>>()).await;
    }
}

async fn execute(db: &Db, script: &str) {
    if db.url.starts_with("sqlite:") {
        let mut sqlite = SqliteConnection::connect(&format!("{}?mode=rwc", db.url)).await.unwrap();
        sqlx::raw_sql(AssertSqlSafe(script)).execute(&mut sqlite).await.unwrap();
    } else {
        crate::cluster::connect(&db.url).await.batch_execute(script).await.unwrap();
    }
}

async fn reader(team: &Team) -> Client {
    team.log_in("audrey", &["auditors"]).await
}

async fn search_once(reader: &Client, parameters: &[(&str, &str)]) -> Value {
    let query =
        url::form_urlencoded::Serializer::new(String::new()).extend_pairs(parameters).finish();
    let reply = reader.get(&format!("/records/calls?{query}")).await;
    assert_eq!(reply.status, 200, "{parameters:?}: {}", reply.text);
    reply.json()
}

/// All calls that match, the newest first.
async fn search(reader: &Client, parameters: &[(&str, &str)]) -> Vec<Value> {
    let (mut calls, mut before) = (Vec::new(), i64::MAX.to_string());
    loop {
        let found = search_once(reader, &[parameters, &[("before", &before)]].concat()).await;
        calls.extend_from_slice(found["calls"].as_array().unwrap());
        let Some(earlier) = found["earlier"].as_str() else { return calls };
        before = earlier.into();
    }
}

/// Their ids in the journal.
async fn ids(reader: &Client, parameters: &[(&str, &str)]) -> Vec<u64> {
    search(reader, parameters).await.iter().map(|call| call["id"].as_u64().unwrap()).collect()
}
