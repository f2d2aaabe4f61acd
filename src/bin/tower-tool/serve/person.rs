//! Who is logged in, and what they may do. Only a session's cookie makes a person, never a token.

use axum::extract::FromRequestParts;
use axum::http::header::ACCEPT;
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Redirect, Response};
use maud::html;

use super::{App, Error, login, page, sessions};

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

/// A person who may read everybody's record.
pub struct Reader(pub Person);

impl Person {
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
            Self {
                id: identity.id,
                groups: identity.groups,
                may_answer,
                may_read,
                may_administer,
                session,
            }
        }))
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

impl FromRequestParts<App> for Reader {
    type Rejection = Response;

    async fn from_request_parts(request: &mut Parts, app: &App) -> Result<Self, Response> {
        let person = Person::from_request_parts(request, app).await?;
        if person.may_read {
            return Ok(Self(person));
        }
        let body = html! {
            p.notice.bad role="alert" { "You may not read the record." }
            p { "Whoever runs this server can name you under " code { "[read]" } " in its file." }
        };
        Err((StatusCode::FORBIDDEN, page(app, &person, "Not allowed", body)).into_response())
    }
}
