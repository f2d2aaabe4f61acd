//! Routes for the files that are built into the program. They need no login.

use axum::http::header::CONTENT_TYPE;
use axum::routing::{MethodRouter, get};

use super::App;

pub fn script(text: &'static str) -> MethodRouter<App> {
    file("text/javascript; charset=utf-8", text)
}

pub fn style(text: &'static str) -> MethodRouter<App> {
    file("text/css; charset=utf-8", text)
}

fn file(kind: &'static str, text: &'static str) -> MethodRouter<App> {
    get(move || async move { ([(CONTENT_TYPE, kind)], text) })
}
