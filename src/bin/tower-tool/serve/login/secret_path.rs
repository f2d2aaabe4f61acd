//! The secret path under which an owner's browser sees the pages.
//!
//! A browser gives a cookie to every port of its host, and so to any server that an agent runs on
//! loopback. But it gives it only under the cookie's path. So an owner's cookie has a random path,
//! which only that browser is told. The server neither keeps nor checks it.

use std::future::ready;

use axum::extract::{Request, State};
use axum::http::header::REFERER;
use axum::http::{self, Uri};
use axum::middleware::Next;
use axum::response::{IntoResponse, Redirect, Response};
use futures_util::TryStreamExt;

use crate::serve::{App, secret};

/// owner.js knows it too.
const PREFIX: &str = "/own/";

/// Marks a request that came under a secret path.
#[derive(Clone)]
struct Stripped;

/// It has no slash at its end.
pub fn generate() -> String {
    format!("{PREFIX}{}", secret::random())
}

/// Takes the secret path off a request, before a route is chosen.
pub fn strip<B>(request: &mut http::Request<B>) {
    if let Some(rest) = split(request.uri()).and_then(|(_, rest)| rest.parse().ok()) {
        *request.uri_mut() = rest;
        request.extensions_mut().insert(Stripped);
    }
}

/// The pages' links, forms and scripts know nothing of the secret path, so this sends their
/// requests back under that of their page. No other origin is told a page's address.
pub async fn keep_under(State(app): State<App>, request: Request, next: Next) -> Response {
    let has_left = app.login.is_owner() && request.extensions().get::<Stripped>().is_none();
    let page = request.headers().get(REFERER).filter(|_| has_left);
    let page = page.and_then(|page| Uri::try_from(page.as_bytes()).ok());
    let (Some((secret, _)), Some(wanted)) =
        (page.as_ref().and_then(split), request.uri().path_and_query())
    else {
        return next.run(request).await;
    };
    let back = Redirect::temporary(&format!("{secret}{wanted}"));
    // A browser that is cut off while it sends a long form shows an error.
    let _ = request.into_body().into_data_stream().try_for_each(|_| ready(Ok(()))).await;
    back.into_response()
}

/// The secret path, and what follows it.
fn split(uri: &Uri) -> Option<(&str, &str)> {
    let length = PREFIX.len() + uri.path().strip_prefix(PREFIX)?.find('/')?;
    Some(uri.path_and_query()?.as_str().split_at(length))
}
