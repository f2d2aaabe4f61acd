//! The calls that led up to a question.

use std::time::Duration;

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use maud::{Markup, html};
use tower_tool::store::Approval;

use super::{find, input, path_of, when};
use crate::serve::{App, Error, Person, Text, records};

const RECENT_CALLS: usize = 6;

/// Records are sent in the background, so the last may arrive this long after their question.
const ARRIVE_WITHIN: Duration = Duration::from_secs(60);

pub async fn show(app: &App, person: &Person, question: &Approval) -> Markup {
    let source = is_new(question).then(|| format!("{}/calls", path_of(question)));
    let list = list(app, person, question).await;
    html! { div data-live=[source] { (list) } }
}

/// What an open page asks for again and again, until a reply has no content.
pub async fn now(
    State(app): State<App>,
    person: Person,
    Path(id): Path<String>,
) -> Result<Response, Error> {
    let question = find(&app, &person, &id).await?;
    Ok(match is_new(&question) {
        true => list(&app, &person, &question).await.into_response(),
        false => StatusCode::NO_CONTENT.into_response(),
    })
}

fn is_new(question: &Approval) -> bool {
    question.asked_at().elapsed().unwrap_or_default() < ARRIVE_WITHIN
}

/// A question can be answered without them, so a failure only leaves a note.
async fn list(app: &App, person: &Person, question: &Approval) -> Markup {
    let user = question.attribute("ci").or(question.user());
    let (Some(user), Some(session)) = (user, question.session_id()) else { return html! {} };
    let calls = records::recent(app, user, session, question.asked_at(), RECENT_CALLS).await;
    let filter = url::form_urlencoded::Serializer::new(String::new())
        .extend_pairs([("user", user), ("session", session), ("sort", "session")])
        .finish();
    html! {
        section #recent {
            h2 { "The session's last calls" }
            @match calls {
                Err(_) => p.faint { "They could not be read just now." },
                Ok(calls) if calls.is_empty() => p.faint { "None has reached the server yet." },
                Ok(calls) => ol {
                    @for call in &calls {
                        li {
                            code { (Text(&input::start_of(&call.summary, 200))) }
                            small.faint { (Text(&call.tool)) " · " (Text(&call.outcome)) " · " (when(call.time)) }
                        }
                    }
                },
            }
            @if person.may_read { p { a href={ "/records#" (filter) } { "The whole session" } } }
        }
    }
}
