//! Every route of the server, as everybody who could call it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::Write;
use std::path::Path;

use flate2::write::GzEncoder;
use regex::Regex;
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};
use tower_tool::store::ApprovalState;

use super::rig::{Client, Db, Reply, Team, on_both};
use super::tokens::{Device, Laptop, RULE};

/// What each of these gets: no login, a revoked token, Ann's token, Bob's token, a person with no
/// rights, and one with all. Ann and Bob have all rights too, which their tokens must not.
type Statuses = [u16; 6];

const fn anybody(status: u16) -> Statuses {
    [status; 6]
}

const fn a_token(status: u16) -> Statuses {
    [401, 401, status, status, 401, 401]
}

const fn a_person(status: u16) -> Statuses {
    [401, 401, 401, 401, status, status]
}

const fn a_right(status: u16) -> Statuses {
    [401, 401, 401, 401, 403, status]
}

/// The question, the record and the machine that these are about are Ann's.
const ROUTES: &[(&str, &str, Statuses)] = &[
    ("GET", "/healthz", anybody(200)),
    ("GET", "/metrics", a_right(200)),
    ("GET", "/assets/page.css", anybody(200)),
    ("GET", "/assets/owner.js", anybody(200)),
    ("GET", "/assets/inbox.css", anybody(200)),
    ("GET", "/assets/inbox.js", anybody(200)),
    ("GET", "/assets/machines.css", anybody(200)),
    ("GET", "/assets/records/page.css", anybody(200)),
    ("GET", "/assets/records/navigation.css", anybody(200)),
    ("GET", "/assets/records/server.js", anybody(200)),
    ("GET", "/assets/records/{name}", anybody(200)),
    ("GET", "/login", anybody(303)),
    ("GET", "/login/callback", anybody(401)),
    ("GET", "/login/link", anybody(404)),
    ("POST", "/login/link", anybody(404)),
    ("GET", "/", a_person(200)),
    ("GET", "/waiting", a_person(200)),
    ("GET", "/answers", a_person(200)),
    ("GET", "/questions/{id}", a_right(200)),
    ("GET", "/questions/{id}/status", a_right(200)),
    ("GET", LAST_CALLS, a_right(200)),
    ("POST", "/questions/{id}", a_right(303)),
    ("POST", "/api/v1/questions", a_token(200)),
    ("GET", "/records", a_right(200)),
    ("GET", "/records/calls", a_right(200)),
    ("GET", "/machines", a_right(200)),
    ("GET", "/machines/{id}/journal.jsonl.gz", a_right(200)),
    ("POST", "/api/v1/records", a_token(200)),
    ("POST", "/api/v1/records/edits", a_token(204)),
    ("POST", "/api/v1/device", anybody(200)),
    // Nobody has confirmed the code yet.
    ("POST", "/api/v1/device/token", anybody(400)),
    ("GET", "/device", a_person(200)),
    ("POST", "/device", a_person(200)),
    // It serves once.
    ("POST", "/device/confirm", [401, 401, 401, 401, 200, 400]),
    ("GET", "/tokens", a_person(200)),
    ("POST", "/tokens", a_person(200)),
    ("GET", "/tokens/people", a_right(200)),
    ("GET", "/tokens/person", a_right(200)),
    ("POST", "/tokens/revoke", a_right(303)),
    ("POST", "/tokens/person", a_right(200)),
    ("GET", "/api/v1/token", a_token(200)),
    // These come last, since they end what they are sent with.
    ("DELETE", "/api/v1/token", a_token(204)),
    ("POST", "/logout", a_person(200)),
];

const LAST_CALLS: &str = "/questions/{id}/calls";
/// It is in Ann's question and in her record.
const PRIVATE: &str = "release-of-ann";
/// Current browsers send the first, and older ones only the second.
const CROSS_SITE: [(&str, &str); 2] =
    [("sec-fetch-site", "cross-site"), ("origin", "https://elsewhere.example")];

/// What the requests are about, so that each would succeed for the right caller.
struct Things {
    question: String,
    machine: String,
    upload: Vec<u8>,
    device: Device,
    token_of_carl: String,
}

impl Things {
    async fn make(db: &Db, team: &Team, ann: &Client, carl: &Client) -> Self {
        let laptop = Laptop::of(&team.url, RULE);
        laptop.log_in(ann).await;
        laptop.judge("Bash", json!({ "command": format!("make {PRIVATE}") })).denial();
        laptop.run(&["upload"]).await.unwrap();
        let journal = laptop.folder.read("home/.local/state/tower-tool/journal.jsonl");
        let mut upload = GzEncoder::new(Vec::new(), Default::default());
        upload.write_all(journal.split_inclusive('\n').next().unwrap().as_bytes()).unwrap();
        carl.new_token("desk").await;
        let machines = ann.get("/machines").await.text;
        Self {
            question: db.store().approvals().pending().await.unwrap()[0].id().to_string(),
            machine: captured(r"/machines/([^/\x22]+)/journal", &machines).remove(0),
            upload: upload.finish().unwrap(),
            device: team.anonymous().begin_device("new").await,
            token_of_carl: carl.token_ids().await.remove(0),
        }
    }

    fn request(&self, caller: &Client, method: &str, route: &str) -> RequestBuilder {
        let id = if route.starts_with("/machines") { &self.machine } else { &self.question };
        let query = if route == "/tokens/person" { "?person=carl" } else { "" };
        let path = route.replace("{id}", id).replace("{name}", "rows.js") + query;
        let request = caller.request(method.parse().unwrap(), &path);
        let form = match route {
            _ if method != "POST" => return request,
            "/api/v1/records" => return request.body(self.upload.clone()),
            _ if route.starts_with("/api/") => return request.json(&self.json(route)),
            "/questions/{id}" => "answer=approve".into(),
            "/device" | "/device/confirm" => format!("code={}&answer=confirm", self.device.code),
            "/tokens" => "name=deploy&days=90".into(),
            "/tokens/revoke" | "/tokens/person" => format!("person=carl&id={}", self.token_of_carl),
            _ => String::new(),
        };
        request.header("content-type", "application/x-www-form-urlencoded").body(form)
    }

    fn json(&self, route: &str) -> Value {
        match route {
            "/api/v1/questions" => {
                let requests = include_str!("ask/requests_1.json");
                serde_json::from_str::<Value>(requests).unwrap()["ask"].take()
            }
            "/api/v1/records/edits" => {
                json!({ "machine_id": self.machine, "journal": "a", "cause": "b", "message": "c" })
            }
            _ => json!({ "machine": "new", "device_code": self.device.secret }),
        }
    }
}

#[tokio::test]
async fn each_route_serves_only_those_it_is_for() {
    on_both(async |db| {
        let team = Team::start(&db).await;
        let with_rights = async |name| team.log_in(name, &["managers", "auditors", "admins"]).await;
        let (ann, bob) = (with_rights("ann").await, with_rights("bob").await);
        let (carl, boss) = (team.log_in("carl", &[]).await, with_rights("boss").await);
        let things = Things::make(&db, &team, &ann, &carl).await;
        let revoked = team.bearer(&ann.new_token("lost").await);
        assert_eq!(Reply::of(revoked.request(Method::DELETE, "/api/v1/token")).await.status, 204);
        let callers = [
            ("no login", team.anonymous()),
            ("a revoked token", revoked),
            ("Ann's token", team.bearer(&ann.new_token("desk").await)),
            ("Bob's token", team.bearer(&bob.new_token("desk").await)),
            ("no rights", team.log_in("nina", &[]).await),
            ("all rights", boss.clone()),
        ];
        let try_where = async |is_chosen: fn(u16) -> bool| {
            let (mut faults, mut shown_by) = (Vec::new(), Vec::new());
            for &(method, route, statuses) in ROUTES {
                let cases = callers.iter().zip(statuses).filter(|case| is_chosen(case.1));
                for ((who, caller), status) in cases {
                    let reply = Reply::of(things.request(caller, method, route)).await;
                    let is_shown = reply.text.contains(PRIVATE);
                    // On a slow machine, the question is too old by now for more calls to come.
                    let is_late = (route, status, reply.status) == (LAST_CALLS, 200, 204);
                    if (reply.status != status && !is_late) || (is_shown && *who != "all rights") {
                        let Reply { status, text, .. } = reply;
                        faults.push(format!("{method} {route} with {who}: {status} {text:.900}"));
                    }
                    shown_by.extend(is_shown.then_some(route));
                }
            }
            assert!(faults.is_empty(), "{}", faults.join("\n"));
            shown_by
        };

        try_where(|status| matches!(status, 401 | 403)).await;
        for (&(method, route, _), (name, value)) in
            ROUTES.iter().flat_map(|row| CROSS_SITE.map(|header| (row, header)))
        {
            let reply = Reply::of(things.request(&boss, method, route).header(name, value)).await;
            // Another site may link to a page, but can neither read nor frame it.
            assert!(method == "GET" || reply.status == 403, "{method} {route}: {reply:?}");
            assert!(!reply.headers.contains_key("access-control-allow-origin"), "{route}");
            assert_eq!(reply.headers["x-frame-options"], "DENY", "{route}");
        }
        let approvals = db.store().approvals();
        assert_eq!(approvals.pending().await.unwrap().len(), 1);
        assert_eq!(approvals.get(&things.question).await.unwrap().state(), ApprovalState::Pending);
        assert_eq!((carl.token_ids().await.len(), boss.token_ids().await.len()), (1, 0));

        let shown_by = try_where(|status| !matches!(status, 401 | 403)).await;
        assert!(shown_by.contains(&"/questions/{id}") && shown_by.contains(&"/records/calls"));
        assert_eq!(approvals.get(&things.question).await.unwrap().state(), ApprovalState::Approved);
    })
    .await;
}

/// The paths come from the source, since a router does not list them, and their methods from the server.
#[tokio::test]
async fn each_route_has_its_row() {
    let mut rows = BTreeMap::<String, BTreeSet<String>>::new();
    for &(method, route, _) in ROUTES {
        rows.entry(route.into()).or_default().insert(method.into());
    }
    let db = Db::sqlite();
    let (team, mut served) = (Team::start(&db).await, BTreeMap::new());
    for route in routes_in_source() {
        let path = route.replace("{id}", "1").replace("{name}", "rows.js");
        let reply = Reply::of(team.anonymous().request(Method::OPTIONS, &path)).await;
        assert_eq!(reply.status, 405, "{route}");
        let methods = reply.headers["allow"].to_str().unwrap().split(',');
        let methods = methods.filter(|&method| method != "HEAD").map(String::from);
        served.insert(route, BTreeSet::from_iter(methods));
    }
    assert_eq!(served, rows, "give each route a row in ROUTES");
}

fn routes_in_source() -> Vec<String> {
    let command = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/bin/tower-tool");
    let server = source_of(&command.join("serve.rs")) + &source_of(&command.join("serve"));
    let others = captured(r"\.(nest|nest_service|route_service|fallback\w*)\(", &server);
    assert_eq!(others, ["fallback"], "this test knows only `route`, and the fallback to 404");

    let paths = captured(r#"\.route\(\s*(?:&format!\()?("[^"]*"|[\w:]+)"#, &server);
    assert_eq!(paths.len(), server.matches(".route(").count(), "a path cannot be read");
    let all = source_of(&command);
    let resolve = |path: &String| {
        if path.starts_with('"') {
            return vec![path.trim_matches('"').to_owned()];
        }
        let name = path.rsplit(':').next().unwrap();
        let values = captured(&format!(r#"const {name}: &str =\s*"(/[^"]*)""#), &all);
        assert_eq!(values.len(), 1, "{name} is not one constant");
        values
    };
    paths.iter().flat_map(resolve).collect()
}

/// Of a file, or of all in a folder.
fn source_of(path: &Path) -> String {
    match fs::read_dir(path) {
        Ok(entries) => entries.map(|entry| source_of(&entry.unwrap().path())).collect(),
        Err(_) if path.extension().is_some_and(|end| end == "rs") => {
            fs::read_to_string(path).unwrap()
        }
        Err(_) => String::new(),
    }
}

fn captured(pattern: &str, text: &str) -> Vec<String> {
    Regex::new(pattern).unwrap().captures_iter(text).map(|found| found[1].to_owned()).collect()
}
