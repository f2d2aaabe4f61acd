//! The `otlp` example, against a collector on the loopback interface.

use std::process::Stdio;
use std::sync::mpsc;

use axum::body::Bytes;
use axum::routing::post;
use clap::Parser;

use crate::journal::support::{as_child, child_argument};

#[allow(dead_code, reason = "its `main`")]
#[path = "../../examples/otlp.rs"]
mod example;

#[test]
fn the_example_has_no_endpoint_of_its_own() {
    assert!(example::Args::try_parse_from(["otlp"]).is_err());
    assert!(example::Args::try_parse_from(["otlp", ""]).is_err());
}

#[test]
fn the_example_exports_its_spans_or_says_that_it_could_not() {
    // In a child, since it sets the global subscriber and would heed a proxy in the environment.
    if let Some(endpoint) = child_argument() {
        return example::export(&example::Args::parse_from(["otlp", &endpoint])).unwrap();
    }
    let tokio = tokio::runtime::Runtime::new().unwrap();
    let listener = tokio.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    let address = listener.local_addr().unwrap();
    let (collect, collected) = mpsc::channel();
    let traces = post(move |body: Bytes| async move { collect.send(body).unwrap() });
    tokio.spawn(
        axum::serve(listener, axum::Router::new().route("/v1/traces", traces)).into_future(),
    );

    assert!(as_child(format!("http://{address}/v1/traces")).status().unwrap().success());
    let protobuf: Vec<u8> = collected.try_iter().flatten().collect();
    for text in ["execute_tool count", "execute_tool read", "execute_tool delete", "denied"] {
        assert!(String::from_utf8_lossy(&protobuf).contains(text), "{text}");
    }

    let mistyped =
        as_child(format!("http://{address}/v1/typo")).stderr(Stdio::piped()).output().unwrap();
    assert!(String::from_utf8_lossy(&mistyped.stderr).contains("did not take the spans"));
}
