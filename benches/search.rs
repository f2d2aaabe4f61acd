//! Searches through the real server among a million calls, beside the same among 100,000.
//!
//! The server makes 10,000 rows from uploads, and SQL copies them, so both tables span the same 50 days.
//! `TOWER_TOOL` names another binary, and `CALLS` another size for the smaller table.

#[allow(dead_code, reason = "only the tests crash the server, or use its port")]
#[path = "../tests/store/cluster.rs"]
mod cluster;
#[allow(dead_code, reason = "the tests use more of it")]
#[path = "../tests/team/records/lines.rs"]
mod lines;
#[path = "team/replica.rs"]
mod replica;

use std::env;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tempfile::TempDir;

use self::cluster::Cluster;
use self::lines::{Call, Chain, DAY, micros};
use self::replica::Replica;

const UPLOADED: u32 = 10_000;
const USERS: u32 = 20;
const DAYS: u32 = 50;
/// The page shows the first calls at once, and then fetches more for its totals.
const LIMITS: [usize; 2] = [100, 1000];
const TURNS: usize = 21;

/// How long a search took, how many calls it gave, and whether it gave up short of its limit.
type Timing = (Duration, usize, bool);

struct Server {
    url: String,
    http: reqwest::Client,
    cookie: String,
    database: String,
    _replica: Replica,
    _folder: TempDir,
}

impl Server {
    async fn start(cluster: Option<&Cluster>) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let database = match cluster {
            Some(cluster) => cluster.new_database().await,
            None => format!("sqlite:{}", folder.path().join("team.db").display()),
        };
        let replica = Replica::start(&database)?;
        let (url, link) = (replica.url(), replica.link.clone());
        let http =
            reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
        let (http, cookie) = (http.build()?, String::new());
        let mut server = Self { url, http, cookie, database, _replica: replica, _folder: folder };
        let logged_in = server.post_form("/login/link", link.query().unwrap_or_default()).await?;
        let cookie = logged_in.headers().get("set-cookie").context("no cookie")?.to_str()?;
        server.cookie = cookie.split(';').next().unwrap_or_default().into();
        Ok(server)
    }

    async fn post_form(&self, path: &str, form: &str) -> Result<reqwest::Response> {
        let request = self.http.post(format!("{}{path}", self.url)).header("cookie", &self.cookie);
        let request = request.header("content-type", "application/x-www-form-urlencoded");
        Ok(request.body(form.to_owned()).send().await?.error_for_status()?)
    }

    /// As a CI machine of this name.
    async fn upload(&self, name: &str, calls: &[Call]) -> Result<()> {
        let page = self.post_form("/tokens", &format!("name={name}&days=30")).await?.text().await?;
        let token = page.split_once("id=\"token\">").and_then(|(_, rest)| rest.split_once('<'));
        let (token, mut chain) = (token.context("no token")?.0, Chain::new());
        for calls in calls.chunks(100) {
            let lines: Vec<_> = calls.iter().flat_map(Call::lines).collect();
            let request = self.http.post(format!("{}/api/v1/records", self.url)).bearer_auth(token);
            request.body(chain.upload(&lines)).send().await?.error_for_status()?;
        }
        Ok(())
    }

    /// Makes `times` as many rows. Each copy is a little older, and has three words of its own.
    async fn multiply(&self, times: u32) -> Result<()> {
        let stretches = (0..6).map(|level| {
            format!("{} + (id >> {}) % {}", (1 << 30) + (level << 27), 32 + 4 * level, 1 << 27)
        });
        let own_words = [1_000_000_007, 1_000_000_009, 998_244_353].map(|by| format!("id % {by}"));
        let added = own_words.into_iter().chain(stretches);
        let added: String = added.map(|term| format!(" || ',' || ({term})")).collect();
        // A row's last six terms, of ten digits each, are those of its time.
        let terms = format!("substr(terms, 1, length(terms) - 67){added} || '}}'");
        let copy = |terms: &str| {
            format!(
                "INSERT INTO tower_tool_team_calls
                 WITH RECURSIVE copies (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n + 1 < {times})
                 SELECT id, {terms}, call FROM (
                     SELECT id - n * 400000000003 AS id, CAST(terms AS TEXT) AS terms, call
                     FROM tower_tool_team_calls, copies WHERE n < {times}) AS shifted
                 ORDER BY id"
            )
        };
        if let Some(file) = self.database.strip_prefix("sqlite:") {
            // This program's own SQLite is not optimised under `cargo test`.
            let script = format!("{}; PRAGMA wal_checkpoint(TRUNCATE)", copy(&terms));
            let copied =
                tokio::process::Command::new("sqlite3").args([file, &script]).output().await;
            let copied = copied.context("this benchmark needs sqlite3")?;
            ensure!(copied.status.success(), "{}", String::from_utf8_lossy(&copied.stderr));
        } else {
            let db = cluster::connect(&self.database).await;
            // The index then takes the copies in fewer, larger batches.
            let batches = |kilobytes| {
                format!(
                    "ALTER INDEX tower_tool_team_terms SET (gin_pending_list_limit = {kilobytes})"
                )
            };
            let copy = copy(&format!("({terms})::int[]"));
            let script = ["SET LOCAL work_mem = '256MB'", &batches(1 << 16), &copy, &batches(1024)];
            db.batch_execute(&script.join(";")).await?;
            // What autovacuum would otherwise do in the midst of the timing.
            db.batch_execute("VACUUM ANALYZE").await?;
        }
        Ok(())
    }

    async fn search(&self, parameters: &str, limit: usize) -> Result<Timing> {
        let request =
            self.http.get(format!("{}/records/calls?limit={limit}&{parameters}", self.url));
        let began = Instant::now();
        let response = request.header("cookie", &self.cookie).send().await?.error_for_status()?;
        let body = response.bytes().await?;
        let took = began.elapsed();
        let found: Value = serde_json::from_slice(&body)?;
        let calls = found["calls"].as_array().context("no calls")?.len();
        Ok((took, calls, calls < limit && !found["earlier"].is_null()))
    }
}

/// A made-up word. Few are common, and most are rare.
fn word(random: &mut fastrand::Rng) -> String {
    let mut letters = fastrand::Rng::with_seed(50_000_f64.powf(random.f64()) as u64);
    (0..letters.usize(4..11)).map(|_| letters.lowercase()).collect()
}

fn made_up(number: u32, now: SystemTime) -> Call {
    let random = &mut fastrand::Rng::with_seed(number.into());
    let (one, other) = (word(random), word(random));
    let command = match random.u8(..10) {
        _ if number % 1000 == 7 => format!("kubectl rollout restart {one}"),
        0 => format!("terraform apply -target module.{one}"),
        1 => format!("terraform plan -var {one}={other}"),
        2 => format!("git commit -m 'Mend the {one} of {other}'"),
        3 => format!("git show {:010x}", random.u64(..1 << 40)),
        4 | 5 => format!("cargo test {one}::{other}"),
        _ => format!("grep -rn {one} src/{other}"),
    };
    let mut call = Call::bash(number.into(), now - DAY * DAYS / UPLOADED * number, &command);
    if random.u8(..3) == 0 {
        (call.tool, call.input) =
            ("read".into(), json!({ "path": format!("src/{one}/{other}.rs") }));
    }
    call.result = (0..20).map(|_| word(random) + " ").collect();
    if command.starts_with("terraform plan") {
        call.result += "No changes.";
    }
    call.denied_by = (random.u8(..20) == 0).then(|| "cloud/delete".into());
    let user = number % USERS;
    call.fields = json!({
        "host": format!("laptop-{user}"), "repository": format!("github.com/acme/shop{}", user % 4),
        "cwd": "/home/dev/shop", "version": "0.1.0", "session_id": format!("{user}-{}", number / 500),
    });
    call
}

async fn filled(cluster: Option<&Cluster>, calls: u32, now: SystemTime) -> Result<Server> {
    let server = Server::start(cluster).await?;
    for user in 0..USERS {
        let numbers = (0..UPLOADED).rev().filter(|number| number % USERS == user);
        let calls: Vec<_> = numbers.map(|number| made_up(number, now)).collect();
        server.upload(&format!("user{user}"), &calls).await?;
    }
    server.multiply(calls / UPLOADED).await?;
    // These are as many in either table.
    let rare = (1..=5).map(|id| Call::bash(id, now - DAY * 45, "cat docs/QuarterlyInvoices.md"));
    server.upload("rare", &rare.collect::<Vec<_>>()).await?;
    Ok(server)
}

async fn medians(servers: [&Server; 2], parameters: &str, limit: usize) -> Result<[Timing; 2]> {
    let mut turns = [Vec::new(), Vec::new()];
    for _ in 0..TURNS {
        for (server, turns) in servers.iter().zip(&mut turns) {
            turns.push(server.search(parameters, limit).await?);
        }
        // Within the server's limit for one person.
        tokio::time::sleep(Duration::from_millis(15)).await;
    }
    Ok(turns.map(|mut turns| {
        turns.sort();
        turns[TURNS / 2]
    }))
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let is_optimised = !cfg!(debug_assertions) || env::var_os("TOWER_TOOL").is_some();
    let few = if is_optimised { 100_000 } else { UPLOADED };
    let few = env::var("CALLS").map_or(Ok(few), |calls| calls.parse())?;
    let now = SystemTime::now();
    let old_day = format!("period={}..{}", micros(now - DAY * 41), micros(now - DAY * 40));
    let searches = [
        ("the latest calls", String::new()),
        ("a common word", "search=cargo".into()),
        ("two common words", "search=terraform+apply".into()),
        ("a word in 1 call of 1,500", "search=kubectl".into()),
        ("a rare path", "search=docs/QuarterlyInvoices.md&scope=paths".into()),
        ("part of a rare name", "search=invoi".into()),
        ("no match", "search=zanzibar".into()),
        ("no match, common words", "search=apply+terraform".into()),
        ("no match, words of results", "search=changes+no".into()),
        ("a filter", "host=laptop-3".into()),
        ("a rare filter", "session=chat".into()),
        ("a filter and a word", "repository=github.com/acme/shop1&search=grep".into()),
        ("a filter and a rare word", "tool=bash&search=invoices".into()),
        ("filters that never meet", "only=refused&outcome=succeeded".into()),
        ("never this host there", "host=laptop-3&repository=github.com/acme/shop1".into()),
        ("never, and not a pair", "rule=cloud/delete&outcome=succeeded".into()),
        ("an old day", old_day.clone()),
        ("an old day and a word", format!("{old_day}&search=src")),
    ];
    let cluster = Cluster::start().context("this benchmark needs PostgreSQL")?;
    for (name, cluster) in [("SQLite", None), ("PostgreSQL", Some(&cluster))] {
        let began = Instant::now();
        let (small, large) =
            tokio::try_join!(filled(cluster, few, now), filled(cluster, 10 * few, now))?;
        println!(
            "\n{name}, filled in {:.0?}: the median time, and the calls found (+: it stopped early)",
            began.elapsed()
        );
        let among = format!("{few:>13} {:>13} ratio", 10 * few);
        println!("{:26} | {:33} | the calls that it counts", "", "the page's first rows");
        println!("{:26} | {among} | {among}", "among");
        for (what, parameters) in &searches {
            print!("{what:26}");
            for limit in LIMITS {
                let timings = medians([&small, &large], parameters, limit).await?;
                let [(small, in_small, _), (large, in_large, _)] = timings;
                let is_for_nothing = what.starts_with("no match") || what.contains("never");
                ensure!([in_small == 0, in_large == 0] == [is_for_nothing; 2], "{what}");
                let ratio = large.div_duration_f64(small);
                let [small, large] = timings.map(|(took, calls, has_stopped)| {
                    format!("{took:>8.1?} {calls:>4}{}", if has_stopped { '+' } else { ' ' })
                });
                print!(" | {small}{large}{ratio:>5.2}");
            }
            println!();
        }
    }
    Ok(())
}
