//! How many calls a second two replicas on PostgreSQL take from 200 laptops, and what `[team]` adds
//! to the hook's time.
//!
//! `cargo bench --features cli --bench team [-- CALLS]`, with 100 calls for each laptop by default.
//! `TOWER_TOOL` names another program to measure.

#[allow(dead_code, reason = "only the tests crash the server, or use its port")]
#[path = "../tests/store/cluster.rs"]
mod cluster;
#[path = "team/hook.rs"]
mod hook;
#[path = "team/replica.rs"]
mod replica;
#[path = "team/uploads.rs"]
mod uploads;

use std::env;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use futures::future::try_join_all;
use sha2::{Digest, Sha256};
use tokio_postgres::Client;

use self::cluster::{Cluster, connect};
use self::hook::Home;
use self::replica::{Replica, program};

const LAPTOPS: usize = 200;
/// A sender uploads twice a second, so 2,000 calls a second come five at a time. If the server takes
/// longer, more have gathered by the next upload.
const CALLS_IN_UPLOAD: [usize; 3] = [5, 10, 50];

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Past the login, which is not what is measured.
async fn new_token(database: &Client, user: &str) -> anyhow::Result<String> {
    let token = format!("ttteam_{}", hex(&Sha256::digest(user)));
    let insert =
        "INSERT INTO tower_tool_team_tokens (id, hash, user_id, machine, created_at, expires_at)
        VALUES ($1, $2, $1, 'laptop', 0, 9000000000000)";
    database.execute(insert, &[&user, &hex(&Sha256::digest(&token))]).await?;
    Ok(token)
}

async fn number(database: &Client, query: &str) -> anyhow::Result<usize> {
    Ok(database.query_one(query, &[]).await?.get::<_, i64>(0).try_into()?)
}

/// The calls that have their ending, and the lines.
async fn stored(database: &Client) -> anyhow::Result<[usize; 2]> {
    let calls = "SELECT count(*) FROM tower_tool_team_calls WHERE call LIKE '%\"succeeded\"%'";
    let lines = "SELECT coalesce(sum(last_number - first_number + 1), 0)::bigint FROM tower_tool_team_batches";
    Ok([number(database, calls).await?, number(database, lines).await?])
}

/// Sends each upload as soon as the last is answered. Gives how many had to be sent again.
async fn laptop(url: &str, token: &str, uploads: Vec<Vec<u8>>) -> anyhow::Result<usize> {
    let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?;
    let mut repeats = 0;
    for body in uploads {
        loop {
            let request = http.post(format!("{url}/api/v1/records")).bearer_auth(token);
            let response = request.body(body.clone()).send().await?;
            let (status, text) = (response.status(), response.text().await?);
            if !matches!(status.as_u16(), 429 | 503) {
                ensure!(text.contains(r#""status":"stored""#), "{status}: {text}");
                break;
            }
            repeats += 1;
            ensure!(repeats < 100, "{status}: {text}");
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
    }
    Ok(repeats)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let calls = env::args().skip(1).find(|argument| !argument.starts_with('-'));
    let calls: usize = calls.map_or(Ok(100), |calls| calls.parse()).context("CALLS")?;
    ensure!(calls > 0, "CALLS must be above zero");
    let cluster = Cluster::start().context("this needs PostgreSQL")?;
    let url = cluster.new_database().await;
    let replicas = [Replica::start(&url)?, Replica::start(&url)?];
    let database = connect(&url).await;

    let home = Home::new(&replicas[0].url(), new_token(&database, "real").await?)?;
    let sample = home.lines_of_one_call()?;
    home.compare(2 * calls)?;
    drop(home);

    let lines = sample.lines().count();
    println!(
        "\n{LAPTOPS} laptops, {calls} calls each, of {lines} lines and {} bytes",
        sample.len()
    );
    println!("calls in an upload   calls/s   uploads/s   sent again   lost or doubled");
    for size in CALLS_IN_UPLOAD {
        let mut laptops = Vec::new();
        for index in 0..LAPTOPS {
            let token = new_token(&database, &format!("user-{size}-{index}")).await?;
            laptops.push((token, uploads::prepare(&sample, calls, size)?));
        }
        let before = stored(&database).await?;
        let began = Instant::now();
        let send = async |(index, (token, uploads)): (usize, (String, _))| {
            laptop(&replicas[index % 2].url(), &token, uploads).await
        };
        let repeats = try_join_all(laptops.into_iter().enumerate().map(send)).await?;
        let seconds = began.elapsed().as_secs_f64();

        let (after, sent) = (stored(&database).await?, LAPTOPS * calls);
        let added = [after[0] - before[0], after[1] - before[1]];
        println!(
            "{size:>18} {:>9.0} {:>11.0} {:>12} {:>17}",
            added[0] as f64 / seconds,
            (LAPTOPS * calls.div_ceil(size)) as f64 / seconds,
            repeats.iter().sum::<usize>(),
            added[0].abs_diff(sent),
        );
        ensure!(added == [sent, sent * lines], "{added:?} calls and lines were added");
    }
    let findings = number(&database, "SELECT count(*) FROM tower_tool_team_findings").await?;
    ensure!(findings == 0, "the server has found {findings} gaps or rewrites");
    Ok(())
}
