//! Who is logged in, and what they may do. Only a session's cookie makes a person, never a token.

use axum::extract::FromRequestParts;
use axum::http::header::ACCEPT;
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use maud::html;

use super::sessions::{self, Identity};
use super::{App, Error, login, page};

#[derive(Clone, Debug)]
pub struct Person {
    pub id: String,
    pub groups: Vec<String>,
    pub may_answer: bool,
    pub may_read: bool,
    pub may_administer: bool,
    /// The digest of the cookie.
    pub session: String,
}

/// A person who may answer questions.
pub struct Answerer(pub Person);

/// A person who may read everybody's record.
pub struct Reader(pub Person);

impl Person {
    /// For a response that goes on for long.
    pub async fn is_still_logged_in(&self, app: &App) -> Result<bool, Error> {
        Ok(sessions::find(app, &self.session).await?.is_some())
    }

    /// The rights come from the file at each request, so that a change to it holds for old sessions.
    async fn of(request: &Parts, app: &App) -> Result<Option<Self>, Error> {
        let Some(session) = sessions::digest_in(&request.headers, app) else { return Ok(None) };
        let found = app.limits.authenticate(request, &session, sessions::find(app, &session));
        let rights = &app.settings.rights;
        let member = found.await?.filter(|identity| rights.admit(identity));
        Ok(member.map(|identity| {
            let may_answer = rights.answer.include(&identity);
            let may_read = rights.read.include(&identity);
            let may_administer = rights.admin.include(&identity);
            let Identity { id, groups } = identity;
            Self { id, groups, may_answer, may_read, may_administer, session }
        }))
    }

    fn refusal(&self, app: &App, what: &str, table: &str) -> Response {
        let body = html! {
            p.notice.bad role="alert" { "You may not " (what) "." }
            p { "Whoever runs this server can name you under " code { (table) } " in its file." }
        };
        (StatusCode::FORBIDDEN, page(app, self, "Not allowed", body)).into_response()
    }
}

impl FromRequestParts<App> for Person {
    type Rejection = Response;

    async fn from_request_parts(request: &mut Parts, app: &App) -> Result<Self, Response> {
        match Self::of(request, app).await {
            Ok(Some(person)) => Ok(person),
            Ok(None) if wants_page(request) => {
                Err(Redirect::to(&login::path_returning_to(&request.uri)).into_response())
            }
            Ok(None) => {
                Err(Error::unauthorized("You are not logged in, so nothing was done.")
                    .into_response())
            }
            Err(error) => Err(error.into_response()),
        }
    }
}

fn wants_page(request: &Parts) -> bool {
    let accepted = request.headers.get(ACCEPT).and_then(|kinds| kinds.to_str().ok());
    request.method == Method::GET && accepted.is_some_and(|kinds| kinds.contains("text/html"))
}

impl FromRequestParts<App> for Answerer {
    type Rejection = Response;

    async fn from_request_parts(request: &mut Parts, app: &App) -> Result<Self, Response> {
        match Person::from_request_parts(request, app).await? {
            person if person.may_answer => Ok(Self(person)),
            person => Err(person.refusal(app, "answer questions", "[answer]")),
        }
    }
}

impl FromRequestParts<App> for Reader {
    type Rejection = Response;

    async fn from_request_parts(request: &mut Parts, app: &App) -> Result<Self, Response> {
        match Person::from_request_parts(request, app).await? {
            person if person.may_read => Ok(Self(person)),
            person => Err(person.refusal(app, "read the record", "[read]")),
        }
    }
}
