//! Taking what a person has sent from a question's page.

use std::collections::HashMap;

use axum::Form;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect, Response};
use serde::Deserialize;
use tower_tool::policy::Answer;
use tower_tool::store::{Approval, StoreErrorKind};

use super::{edit, find, is_open, objection, path_of, question, withdrawals};
use crate::flags::real_login;
use crate::serve::{App, Error, Person};

/// In UTF-16 units, as a browser counts.
pub const MAX_MESSAGE: usize = 4000;

#[derive(Deserialize)]
#[serde(tag = "answer", rename_all = "snake_case")]
pub enum Reply {
    Approve,
    /// The text of each field, by its name.
    Edit(HashMap<String, String>),
    Decline {
        #[serde(default)]
        message: String,
    },
    Withdraw {
        /// The state that the page showed, so that nobody lifts a no that they have not seen.
        seen: String,
    },
}

/// Why a reply had no effect.
pub enum Refusal {
    NotAllowed(&'static str),
    /// Something else has happened to the question first.
    TooLate,
    /// The person can mend it, so the page keeps what they typed.
    Invalid(String),
}

pub async fn take(
    State(app): State<App>,
    person: Person,
    Path(id): Path<String>,
    Form(reply): Form<Reply>,
) -> Result<Response, Error> {
    let question = find(&app, &person, &id).await?;
    let Some(refusal) = apply(&app, &person, &question, &reply).await? else {
        return Ok(Redirect::to(&path_of(&question)).into_response());
    };
    let status = match refusal {
        Refusal::NotAllowed(_) => StatusCode::FORBIDDEN,
        Refusal::TooLate => StatusCode::CONFLICT,
        Refusal::Invalid(_) => StatusCode::UNPROCESSABLE_ENTITY,
    };
    let question = find(&app, &person, &id).await?;
    let page = question::render(&app, &person, &question, Some((&reply, &refusal))).await?;
    Ok((status, page).into_response())
}

async fn apply(
    app: &App,
    person: &Person,
    question: &Approval,
    reply: &Reply,
) -> Result<Option<Refusal>, Error> {
    // Whoever meets an objection and still sees the question has asked it, and may take it back.
    let takes_back = matches!(reply, Reply::Withdraw { .. }) && is_open(question);
    if let Some(objection) = objection(person, question).filter(|_| !takes_back) {
        return Ok(Some(Refusal::NotAllowed(objection)));
    }
    let answer = match reply {
        Reply::Approve => Ok(Answer::Once),
        Reply::Edit(typed) => edit::answer(question.input(), typed),
        Reply::Decline { message } => decline(message),
        Reply::Withdraw { seen } => {
            if *seen != question.state().to_string() || !withdrawals::is_possible(question) {
                return Ok(Some(Refusal::TooLate));
            }
            return withdrawals::withdraw(app, person, question).await.map(|()| None);
        }
    };
    let answer = match answer {
        Ok(answer) => sign(answer, app, person),
        Err(why) => return Ok(Some(Refusal::Invalid(why))),
    };
    let Err(error) = app.store.approvals().answer(question.id(), answer.clone()).await else {
        return Ok(None);
    };
    match error.kind() {
        // A second tap, or a form that is sent again after its reply was lost, is no conflict.
        StoreErrorKind::Closed => {
            let is_repeated = find(app, person, question.id()).await?.answer() == Some(&answer);
            Ok((!is_repeated).then_some(Refusal::TooLate))
        }
        StoreErrorKind::InvalidAnswer => Ok(Some(Refusal::Invalid(error.to_string()))),
        _ => Err(error.into()),
    }
}

/// A server with no provider takes its owner's name from a variable, which may name anybody.
pub fn unverified_login(app: &App, person: &Person) -> Option<String> {
    app.settings.oidc.is_none().then(real_login).filter(|login| *login != person.id)
}

fn sign(answer: Answer, app: &App, person: &Person) -> Answer {
    match unverified_login(app, person) {
        Some(login) => answer.by_unverified(&person.id, login),
        None => answer.by(&person.id),
    }
}

fn decline(message: &str) -> Result<Answer, String> {
    let message = message.trim().replace("\r\n", "\n");
    if message.encode_utf16().count() > MAX_MESSAGE {
        return Err(format!("the message has more than {MAX_MESSAGE} characters"));
    }
    Ok(Answer::Decline(message))
}
