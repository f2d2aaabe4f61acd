//! A database that the server's schema version 1 wrote must work in every later release. Never edit
//! the fixture. The secrets here open nothing else.

use std::io::Read;
use std::time::SystemTime;

use flate2::read::MultiGzDecoder;
use reqwest::Method;
use reqwest::header::COOKIE;
use serde_json::json;

use super::lines::{Call, Chain};
use super::{Laptop, execute, ids};
use crate::agents::support::assert_has;
use crate::team::provider::Provider;
use crate::team::rig::{Client, Db, Team, on_both};

const SESSION: &str = "tower_tool_session=2dCw_J0ytlP2w4UOYXB0-wU4fBA7CPqdiBEwiMhVlUY";
const LAPTOP_TOKEN: &str =
    "ttteam_afca7bb56c558d23deb5af3d831d917b346fb29f0148b38339ee6563f2765c14";
const CI_TOKEN: &str =
    "ttteam_a92927143763f60147203c55d644b989800e5815cf7994616db81e64ac0b858e_0511a2dd";
/// Of a machine whose login was confirmed, and which has yet to fetch its token.
const DEVICE_CODE: &str = "pjbyqQj-F_7lFvt_Ddz7bsrqL83Gdlc1ECHFdnL5zmM";
const MACHINE: &str = "e11444dd4e22b2ff606b942d";
const PENDING: &str = "95cce9bbf28c1c1f";
const WITHDRAWN: &str = "fa6090018d1da2ab";

/// The server, and the browser in which olga had logged in.
async fn restore(db: &Db) -> (Team, Client) {
    execute(db, include_str!("../../store/version_2/tables.sql")).await;
    execute(db, include_str!("version_1/tables.sql")).await;
    let rows = include_str!("version_1/rows.sql");
    if db.url.starts_with("sqlite:") {
        execute(db, include_str!("version_1/sqlite.sql")).await;
        execute(db, rows).await;
    } else {
        execute(db, include_str!("../../store/version_2/postgres.sql")).await;
        execute(db, include_str!("version_1/postgres.sql")).await;
        execute(db, &rows.replace(", X'", ", '\\x")).await;
    }
    // A session is tied to its provider's address, which is new in each test.
    let provider = Provider::start();
    let realm = format!("{} tower-tool sub", provider.issuer);
    execute(db, &format!("UPDATE tower_tool_team_sessions SET realm = '{realm}'")).await;

    let rights = ["members", "answer", "read"].map(|right| format!("{right}.users = 'olga'\n"));
    let keys = format!("keep_for = '36500d'\n{}", rights.concat());
    let team = Team::custom(db, provider, &keys, "user_claim = 'sub'", &[]);
    let olga = team.anonymous().with(COOKIE, SESSION.into());
    (team, olga)
}

#[tokio::test]
async fn its_logins_and_questions_still_hold() {
    on_both(async |db| {
        let (team, olga) = restore(&db).await;
        assert_eq!(olga.token_ids().await.len(), 2);
        for (token, user) in [(LAPTOP_TOKEN, "olga"), (CI_TOKEN, "ci:old:olga")] {
            assert_eq!(team.bearer(token).get("/api/v1/token").await.json()["user"], user);
        }
        let poll = json!({ "device_code": DEVICE_CODE });
        let granted = team.anonymous().post_json("/api/v1/device/token", &poll).await;
        assert_eq!(granted.json()["machine"], "den");

        assert_has(olga.get(&format!("/questions/{PENDING}")).await.text, "terraform apply");
        assert_has(olga.get(&format!("/questions/{WITHDRAWN}")).await.text, " withdrew it ");
    })
    .await;
}

#[tokio::test]
async fn its_calls_are_found_and_its_chain_goes_on() {
    on_both(async |db| {
        let (team, olga) = restore(&db).await;
        assert_eq!(ids(&olga, &[("search", "cat paym"), ("host", "maple")]).await, [1]);
        assert_eq!(ids(&olga, &[("search", "quota")]).await, [1]);
        assert_eq!(ids(&olga, &[("search", "servic")]).await, [1]);
        assert_eq!(ids(&olga, &[("only", "refused"), ("rule", "no-wipe")]).await, [3]);
        assert_eq!(ids(&olga, &[("tool", "bash"), ("host", "maple")]).await, [3, 2, 1]);

        let chain = Chain::after(0xa1, 6, "7b8cf78c6b3918d0397cbfda4ea97bb4");
        let mut laptop = Laptop { token: CI_TOKEN.into(), chain };
        laptop.send(&team, &Call::bash(2, SystemTime::now(), "").lines()[1..]).await;
        assert_eq!(ids(&olga, &[("search", "make open"), ("outcome", "succeeded")]).await, [2]);
        assert_eq!(ids(&olga, &[]).await, [3, 2, 1]);

        assert_has(olga.get("/machines").await.text, "line 2 was changed");
        let download = olga.request(Method::GET, &format!("/machines/{MACHINE}/journal.jsonl.gz"));
        let (packed, mut lines) = (download.send().await.unwrap().bytes().await, String::new());
        MultiGzDecoder::new(&packed.unwrap()[..]).read_to_string(&mut lines).unwrap();
        assert_eq!(lines.lines().count(), 7);
    })
    .await;
}
