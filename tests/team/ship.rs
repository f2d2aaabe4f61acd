//! A laptop's records on their way to the server.

mod edits;
mod keeping;
mod laptop;
mod outages;
mod overload;
mod sending;
mod uploads;

use std::time::{Duration, Instant};

use regex::Regex;
use reqwest::Method;
use serde_json::Value;

use self::laptop::Laptop;
use super::rig::{Client, Db, Team, on_both};

/// A server, one who reads its records, and Ann's laptop.
async fn start(db: &Db) -> (Team, Client, Laptop) {
    let team = Team::start(db).await;
    let token = team.log_in("ann", &[]).await.new_token("desk").await;
    let (reader, laptop) =
        (team.log_in("audrey", &["auditors"]).await, Laptop::new(&team.url, &token));
    (team, reader, laptop)
}

async fn eventually(what: &str, is_so: impl AsyncFn() -> bool) {
    let began = Instant::now();
    while !is_so().await {
        assert!(began.elapsed() < Duration::from_secs(90), "it never came true that {what}");
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

fn matches(pattern: &str, text: &str) -> Vec<String> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].to_owned()).collect()
}

impl Client {
    /// Each call in the server's table.
    async fn shipped_calls(&self) -> Vec<Value> {
        let mut reply = self.get("/records/calls").await.json();
        assert!(reply["earlier"].is_null());
        serde_json::from_value(reply["calls"].take()).unwrap()
    }

    /// The number in each call of [`Laptop::call`], in order.
    async fn shipped_numbers(&self) -> Vec<u32> {
        let number = |call: &Value| matches(r"case-(\d+)", &call.to_string())[0].parse().unwrap();
        let mut numbers = Vec::from_iter(self.shipped_calls().await.iter().map(number));
        numbers.sort();
        numbers
    }

    /// The kind of each finding on the page of machines.
    async fn findings(&self) -> Vec<String> {
        let page = self.get("/machines").await;
        assert_eq!(page.status, 200, "{}", page.text);
        let mut kinds = matches(r#"<strong class="bad">(\w+)"#, &page.text);
        kinds.sort();
        kinds
    }

    /// Each machine's file as it is downloaded, the most recently heard first.
    async fn downloads(&self) -> Vec<Vec<u8>> {
        let mut files = Vec::new();
        for path in matches(r#"href="(/machines/[^"]+)""#, &self.get("/machines").await.text) {
            let response = self.request(Method::GET, &path).send().await.unwrap();
            files.push(response.error_for_status().unwrap().bytes().await.unwrap().into());
        }
        files
    }

    async fn shipped_lines(&self) -> Vec<String> {
        let unpack = |file: Vec<u8>| {
            std::io::read_to_string(flate2::read::MultiGzDecoder::new(&*file)).unwrap()
        };
        self.downloads().await.into_iter().map(unpack).collect()
    }

    /// The server has the calls from 0 to `count` and the laptop's lines, each of them once.
    async fn assert_has_all(&self, laptop: &Laptop, count: u32) {
        assert_eq!(self.shipped_numbers().await, Vec::from_iter(0..count));
        assert!(self.shipped_lines().await == [laptop.outbox_text()], "the lines differ");
        assert_eq!(self.findings().await, [""; 0]);
    }
}
