//! `/healthz` and `/metrics`.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::extract::{FromRequestParts, MatchedPath, Request, State};
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE};
use axum::http::request::Parts;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use tokio::sync::Mutex;
use tower_tool_database::sql;

use super::{App, Error, Reader, secret};

const SECONDS: [f64; 8] = [0.005, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 30.0];

/// Anybody may ask for the server's health, so most askers get the last answer.
const HEALTH_HOLDS_FOR: Duration = Duration::from_millis(250);

type LastHealth = Mutex<Option<(Instant, Result<(), Error>)>>;

/// Also installs the recorder of the whole process.
pub fn routes() -> anyhow::Result<Router<App>> {
    let recorder = PrometheusBuilder::new().set_buckets(&SECONDS)?.install_recorder()?;
    tokio::spawn(keep_up(recorder.clone()));
    let last = Arc::new(LastHealth::default());
    let health = move |State(app): State<App>| async move { health(&app, &last).await };
    let metrics = move |_: Scraper| async move {
        ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], recorder.render())
    };
    Ok(Router::new().route("/healthz", get(health)).route("/metrics", get(metrics)))
}

/// Without this, a histogram keeps each value until somebody reads the metrics.
async fn keep_up(recorder: PrometheusHandle) {
    loop {
        tokio::time::sleep(Duration::from_secs(5)).await;
        recorder.run_upkeep();
    }
}

async fn health(app: &App, last: &LastHealth) -> Result<&'static str, Error> {
    let mut last = last.lock().await;
    if last.as_ref().is_none_or(|(checked, _)| checked.elapsed() > HEALTH_HOLDS_FOR) {
        let ping = async {
            app.database
                .connection_to_read()
                .await?
                .execute(sql!("SELECT 1 WHERE 1 = 0"), &[])
                .await
        };
        let found = app.database.run_without_checkpoint(ping).await.map_err(Error::from);
        *last = Some((Instant::now(), found));
    }
    last.iter().try_for_each(|(_, found)| found.clone()).map(|()| "ok\n")
}

/// Has the token that the file names for `/metrics`, or may read the record. A peer's address
/// decides nothing, since behind a proxy everybody comes from loopback.
struct Scraper;

impl FromRequestParts<App> for Scraper {
    type Rejection = Response;

    async fn from_request_parts(request: &mut Parts, app: &App) -> Result<Self, Response> {
        let Some(header) = request.headers.get(AUTHORIZATION) else {
            return Reader::from_request_parts(request, app).await.map(|_| Self);
        };
        let given = header.to_str().unwrap_or_default().split_once(' ');
        let given = given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        match (given, &app.settings.metrics_token) {
            (Some((_, given)), Some(ours))
                if secret::digest(given) == secret::digest(ours.value()) =>
            {
                Ok(Self)
            }
            _ => Err(Error::unauthorized("This is not the token for metrics.").into_response()),
        }
    }
}

/// The label is a route's pattern, so no request can add a series or put its own text into one.
pub async fn measure(route: Option<MatchedPath>, request: Request, next: Next) -> Response {
    let route = route.as_ref().map_or("other", MatchedPath::as_str).to_owned();
    let began = Instant::now();
    let response = next.run(request).await;
    let status = response.status().as_str().to_owned();
    metrics::histogram!("tower_tool_team_request_duration_seconds", "route" => route.clone())
        .record(began.elapsed());
    metrics::counter!("tower_tool_team_requests_total", "route" => route, "status" => status)
        .increment(1);
    response
}
