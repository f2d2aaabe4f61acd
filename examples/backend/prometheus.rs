//! The Prometheus endpoint. Its figures cover all tenants, so it is served on a port of its own.

use std::time::Duration;

use axum::{Router, routing::get};
use metrics_exporter_prometheus::{BuildError, PrometheusBuilder};

/// Installs the global recorder, and gives the route that shows what it holds.
pub fn install() -> Result<Router, BuildError> {
    let recorder = PrometheusBuilder::new().install_recorder()?;
    let to_render = recorder.clone();
    // Without this, the samples of the histograms pile up for as long as nobody scrapes them.
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(Duration::from_secs(5)).await;
            recorder.run_upkeep();
        }
    });
    Ok(Router::new().route("/metrics", get(|| async move { to_render.render() })))
}
