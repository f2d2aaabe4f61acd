//! Logging in and out: with a printed link for a single owner, or at a team's provider.

mod claims;
mod oidc;
mod owner;
pub mod secret_path;

use std::time::Duration;

use axum::extract::{Query, State};
use axum::http::Uri;
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::{get, post};
use axum::{Form, Router};
use axum_extra::extract::CookieJar;
use maud::{Markup, html};
use serde::Deserialize;
use url::{Position, form_urlencoded};

use self::oidc::{Attempt, Provider};
use self::owner::Owner;
use super::settings::Oidc;
use super::{App, Error, Person, asset, bare_page, sessions};

/// How long a person may take at the provider.
const ATTEMPT_LIFETIME: Duration = Duration::from_secs(15 * 60);

/// The path goes into a cookie, and browsers drop one that is larger than 4 KB.
const MAX_RETURN_BYTES: usize = 2000;

pub enum Login {
    Owner(Owner),
    Provider(Box<Provider>),
}

impl Login {
    pub fn new(oidc: Option<Oidc>) -> Self {
        match oidc {
            Some(oidc) => Self::Provider(Box::new(Provider::new(oidc))),
            None => Self::Owner(Owner::new()),
        }
    }

    pub fn is_owner(&self) -> bool {
        matches!(self, Self::Owner(_))
    }

    /// Says whose word a session rests on.
    pub fn realm(&self) -> &str {
        match self {
            Self::Owner(owner) => &owner.realm,
            Self::Provider(provider) => &provider.realm,
        }
    }

    /// What the server prints at its start. Laptops need no provider, so one that is away is only logged.
    pub async fn welcome(&self, app: &App) -> String {
        match self {
            Self::Owner(owner) => owner.new_link(app).await,
            Self::Provider(_) => {
                let checking = app.clone();
                tokio::spawn(async move { provider(&checking)?.check(&checking).await });
                format!("The provider must allow the redirect URI {}", app.link(oidc::CALLBACK))
            }
        }
    }
}

pub fn routes() -> Router<App> {
    Router::new()
        .route("/login", get(begin))
        .route(oidc::CALLBACK, get(finish))
        .route(owner::LINK, get(offer_link).post(spend_link))
        .route("/logout", post(log_out))
        .route("/assets/owner.js", asset::script(include_str!("login/owner.js")))
}

/// What a page needs for the owner's login.
pub fn owner_script() -> Markup {
    html! { script type="module" src="/assets/owner.js" {} }
}

/// Where a person logs in who then wants to see `page`.
pub fn path_returning_to(page: &Uri) -> String {
    let page = page.path_and_query().map_or("/", |page| page.as_str());
    format!("/login?next={}", String::from_iter(form_urlencoded::byte_serialize(page.as_bytes())))
}

/// `wanted` if it is a path on this server, as a browser reads it, and otherwise the inbox.
fn own_path(app: &App, wanted: &str) -> String {
    let url = app.url.join(wanted).ok().filter(|url| url.origin() == app.url.origin());
    let path = url.as_ref().map(|url| &url[Position::BeforePath..Position::AfterQuery]);
    let is_usable = |path: &&str| {
        path.starts_with('/') && !path.starts_with("//") && path.len() <= MAX_RETURN_BYTES
    };
    path.filter(is_usable).unwrap_or("/").into()
}

fn provider(app: &App) -> Result<&Provider, Error> {
    match &app.login {
        Login::Provider(provider) => Ok(provider),
        Login::Owner(_) => Err(Error::not_found()),
    }
}

fn owner(app: &App) -> Result<&Owner, Error> {
    match &app.login {
        Login::Owner(owner) => Ok(owner),
        Login::Provider(_) => Err(Error::not_found()),
    }
}

#[derive(Deserialize)]
struct Beginning {
    #[serde(default)]
    next: String,
}

/// Writes nothing: the attempt lives in the browser's cookie, so any replica can finish it.
async fn begin(State(app): State<App>, Query(query): Query<Beginning>) -> Result<Response, Error> {
    let Login::Provider(provider) = &app.login else {
        return Ok(owner::how_to_log_in().into_response());
    };
    let attempt = Attempt::new(own_path(&app, &query.next));
    let name = Attempt::cookie_name(&attempt.state());
    let cookie = sessions::cookie(&app, &name, attempt.to_cookie(), ATTEMPT_LIFETIME);
    let address = provider.authorize_url(&app, &attempt).await?;
    Ok((CookieJar::new().add(cookie), Redirect::to(address.as_str())).into_response())
}

#[derive(Deserialize)]
struct Callback {
    #[serde(default)]
    state: String,
    code: Option<String>,
    error: Option<String>,
    error_description: Option<String>,
}

async fn finish(
    State(app): State<App>,
    cookies: CookieJar,
    Query(callback): Query<Callback>,
) -> Result<Response, Error> {
    let provider = provider(&app)?;
    let name = Attempt::cookie_name(&callback.state);
    let attempt = cookies.get(&sessions::cookie_name(&app, &name));
    let attempt = attempt.and_then(|cookie| Attempt::from_cookie(cookie.value()));
    let attempt = attempt.filter(|attempt| attempt.state() == callback.state).ok_or_else(|| {
        Error::unauthorized("This login began in another browser, took too long or is over.")
    })?;
    let Some(code) = callback.code else {
        let why = callback.error_description.or(callback.error).unwrap_or_default();
        return Err(Error::unauthorized(format_args!("The provider did not log you in: {why}")));
    };

    let identity = provider.identify(&app, &attempt, code).await?;
    if !app.settings.rights.admit(&identity) {
        return Err(Error::forbidden(format_args!(
            "You are {}, and this server's file names neither you nor a group of yours. \
             Whoever runs it can add you under [members].",
            identity.id
        )));
    }
    let cookies = CookieJar::new()
        .add(sessions::cookie(&app, &name, String::new(), Duration::ZERO))
        .add(sessions::begin(&app, &identity).await?);
    Ok((cookies, Redirect::to(&own_path(&app, &attempt.next))).into_response())
}

#[derive(Deserialize)]
struct Link {
    #[serde(default)]
    token: String,
}

/// Only the button spends the link, since terminals and chats open links to preview them.
async fn offer_link(State(app): State<App>, Query(link): Query<Link>) -> Result<Markup, Error> {
    owner(&app)?.offer(&link.token).await
}

async fn spend_link(State(app): State<App>, Form(link): Form<Link>) -> Result<Response, Error> {
    let mut cookie = owner(&app)?.spend(&app, &link.token).await?;
    let inbox = format!("{}/", secret_path::generate());
    cookie.set_path(inbox.clone());
    Ok((CookieJar::new().add(cookie), Redirect::to(&inbox)).into_response())
}

/// Leads to no page that needs a login, since the provider would give a new one unasked.
async fn log_out(State(app): State<App>, person: Person) -> Result<(CookieJar, Markup), Error> {
    let cookie = sessions::end(&app, &person.session).await?;
    let body = html! { p { a href="/login" { "Log in again" } } };
    Ok((CookieJar::new().add(cookie), bare_page("You have logged out", body)))
}
