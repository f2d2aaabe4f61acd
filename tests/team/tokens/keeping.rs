//! Who gets to see a token.

use std::sync::{Arc, Mutex};

use axum::Router;
use axum::extract::Request;
use axum::http::StatusCode;
use serde_json::json;

use super::command::{LOGINS, Laptop, RULE, VARIABLE};
use crate::agents::support::assert_has;
use crate::team::rig::{Db, Team};

/// A server that sends everybody to `elsewhere`, and the requests that it has got.
async fn listener(elsewhere: &str) -> (String, Arc<Mutex<Vec<String>>>) {
    let (heard, elsewhere) = (Arc::<Mutex<Vec<String>>>::default(), elsewhere.to_owned());
    let notes = heard.clone();
    let answer = async move |request: Request| {
        notes.lock().unwrap().push(format!("{:?}", request.headers().get("authorization")));
        (StatusCode::TEMPORARY_REDIRECT, [("location", elsewhere)])
    };
    let socket = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", socket.local_addr().unwrap());
    tokio::spawn(axum::serve(socket, Router::new().fallback(answer)).into_future());
    (url, heard)
}

#[tokio::test]
async fn a_token_goes_only_to_the_server_that_issued_it() {
    let db = Db::sqlite();
    let team = Team::start(&db).await;
    let (ann, mut laptop) = (team.log_in("ann", &[]).await, Laptop::of(&team.url, ""));
    let (target, at_target) = listener("/").await;
    let (other, at_other) = listener(&target).await;
    laptop.variables.push(("HTTP_PROXY", target));
    laptop.log_in(&ann).await;

    laptop.point_at(&other, "");
    assert_has(laptop.doctor().await.1, "follows no redirect");
    laptop.variables.push((VARIABLE, format!("{}\r\n", ann.new_ci_token("deploy").await)));
    assert_has(laptop.doctor().await.1, "follows no redirect");
    assert_eq!(*at_other.lock().unwrap(), ["None", "None"]);
    assert!(at_target.lock().unwrap().is_empty());

    laptop.point_at(&format!("{}/", team.url), "");
    assert_eq!(laptop.doctor().await.0["user"], "ci:deploy:ann");
    laptop.point_at(&team.replica().await.url, "");
    assert_has(laptop.judge_question(), "is for another server");
    laptop.point_at(&team.url, "");
    laptop.variables[1].1.truncate(40);
    assert_has(laptop.doctor().await.1, "does not hold a whole token");
    laptop.variables[1].1.clear();
    assert_eq!(laptop.doctor().await.0["user"], "ann");
}

impl Laptop {
    /// Why a call that needs a person is refused.
    fn judge_question(&self) -> String {
        self.folder.write("tower-tool.toml", RULE);
        self.judge("Bash", json!({ "command": "make push" })).denial()
    }
}

#[tokio::test]
async fn a_remote_server_is_reached_through_the_proxy_of_the_variables() {
    let (proxy, heard) = listener("/").await;
    let mut laptop = Laptop::of("https://tools.invalid", "");
    laptop.variables.push(("HTTPS_PROXY", proxy));
    assert_has(laptop.run(&["login", "--team"]).await.unwrap_err(), "cannot be reached");
    assert_eq!(heard.lock().unwrap().len(), 1);
}

#[tokio::test]
async fn no_tool_and_no_command_is_shown_a_token() {
    let db = Db::sqlite();
    let team = Team::start(&db).await;
    let ann = team.log_in("ann", &[]).await;
    let mut laptop = Laptop::of(&team.url, "packs = 'secrets'");
    laptop.log_in(&ann).await;
    let (file, for_ci) = (laptop.files().remove(0), ann.new_ci_token("deploy").await);
    assert_has(laptop.judge("Read", json!({ "file_path": file })).denial(), "holds the tokens");

    laptop.variables.push((VARIABLE, for_ci.clone()));
    laptop.folder.write("notes", format!("{} and {for_ci}", laptop.token()));
    let script = format!("cat notes; echo \" [${VARIABLE}]\"");
    for policy in [format!("team.url = '{}'", team.url), String::new()] {
        laptop.folder.write("home/.config/tower-tool/tower-tool.toml", policy);
        let shown = laptop.run(&["run", "--", "sh", "-c", &script]).await.unwrap();
        assert!(
            shown.contains(" and ") && shown.contains(" []") && !shown.contains("ttteam"),
            "{shown}"
        );

        let server = format!("echo \"[${VARIABLE}]\" > seen");
        let _ = laptop.run(&["proxy", "--", "sh", "-c", &server]).await;
        assert_eq!(laptop.folder.read("seen"), "[]\n");
    }

    if cfg!(target_os = "linux") {
        laptop.point_at(&team.url, "[sandbox]");
        let script = format!("cat {} | wc -c; echo \"[${VARIABLE}]\"", file.display());
        let shown = laptop.run(&["run", "--", "sh", "-c", &script]).await.unwrap();
        assert!(shown.starts_with("0\n[]\n"), "{shown}");
    }
}

#[tokio::test]
async fn a_login_of_version_1_is_read_and_a_later_one_is_named() {
    let (url, heard) = listener("/").await;
    let laptop = Laptop::of(&url, "");
    let login = include_str!("login_1.json").replace("https://tools.example.org", &url);
    let hash = <sha2::Sha256 as sha2::Digest>::digest(&url);
    let name = String::from_iter(hash[..16].iter().map(|byte| format!("{byte:02x}")));
    let file = format!("{LOGINS}/{name}.tower-tool-login");

    laptop.folder.write(&file, format!("\u{feff}{}", login.replace('\n', "\r\n")));
    assert_has(laptop.run(&["login"]).await.unwrap(), "as ann@example.org");
    laptop.doctor().await;
    assert_has(&heard.lock().unwrap()[0], "Bearer ttteam_0000");

    laptop.folder.write(&file, login.replace("\"version\": 1", "\"version\": 2"));
    assert_has(laptop.run(&["login"]).await.unwrap(), &format!("{file}: it has version 2"));
    assert_has(laptop.judge_question(), "it has version 2, and this program reads 1");
}

#[tokio::test]
async fn codex_is_told_to_give_the_proxy_what_it_needs_to_reach_the_team() {
    let mut laptop = Laptop::of("https://tools.invalid", "");
    laptop.variables.extend([(VARIABLE, "the-token".into()), ("SSL_CERT_FILE", "ca.pem".into())]);
    let file = "home/.codex/config.toml";
    laptop.folder.write(file, "[mcp_servers.files]\ncommand = 'files'\n");
    laptop.run(&["install", "--mcp", file]).await.unwrap();
    let settings = laptop.folder.read(file);
    assert_has(&settings, &format!("\"{VARIABLE}\", \"SSL_CERT_FILE\"]"));
    assert!(!settings.contains("the-token"));
}
