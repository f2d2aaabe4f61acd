//! The inbox: the pages on which people read and answer questions.

mod answer;
mod edit;
mod input;
mod list;
mod question;
mod recent;
mod status;
mod withdrawals;

use std::sync::Arc;
use std::time::SystemTime;

use axum::extract::DefaultBodyLimit;
use axum::routing::get;
use axum::{Extension, Router};
use maud::{Markup, html};
use tower_tool::store::{Approval, ApprovalState, Approvals, StoreErrorKind};

use super::{App, Error, Person, asset};

/// An input of 256 KiB can be edited, and a form spends six bytes on each of its line breaks.
const MAX_FORM_BYTES: usize = 2 << 20;

pub fn routes() -> Router<App> {
    let question = get(question::show).post(answer::take);
    Router::new()
        .route("/", get(list::waiting))
        .route("/waiting", get(list::waiting_now))
        .route("/answers", get(list::answers))
        .route("/questions/{id}", question.layer(DefaultBodyLimit::max(MAX_FORM_BYTES)))
        .route("/questions/{id}/status", get(status::now))
        .route("/questions/{id}/calls", get(recent::now))
        .route("/assets/inbox.js", asset::script(include_str!("inbox/inbox.js")))
        .route("/assets/inbox.css", asset::style(include_str!("inbox/inbox.css")))
        .layer(Extension(Arc::<list::FirstPage>::default()))
}

/// The questions that `person` may see. An agent gives its user the link to a question, so
/// somebody with no right to answer still sees their own.
fn visible_to(app: &App, person: &Person) -> Approvals {
    let all = app.store.approvals();
    if person.may_answer { all } else { all.of_user(&person.id) }
}

async fn find(app: &App, person: &Person, id: &str) -> Result<Approval, Error> {
    match visible_to(app, person).get(id).await {
        Err(error) if error.kind() == StoreErrorKind::NotFound && !person.may_answer => Err(
            Error::forbidden("You have no right to answer questions, so you see only your own."),
        ),
        found => Ok(found?),
    }
}

/// The user of a question from a CI token is the token's maker.
fn is_own(person: &Person, question: &Approval) -> bool {
    question.user() == Some(&person.id)
}

/// Why `person` may not answer `question`, or lift its answer.
fn objection(person: &Person, question: &Approval) -> Option<&'static str> {
    if !person.may_answer {
        Some("You have no right to answer questions. Send this page's link to someone who has.")
    } else if !question.needs_another_person() || !is_own(person, question) {
        None
    } else if question.attribute("ci").is_some() {
        Some(
            "This question comes from a CI token that you made, and its rule needs another person.",
        )
    } else {
        Some(
            "This is your own question, and its rule needs another person. Send them this page's link.",
        )
    }
}

/// Whether no call has used the question or its yes, so that to withdraw it lifts no refusal.
fn is_open(question: &Approval) -> bool {
    matches!(question.state(), ApprovalState::Pending | ApprovalState::Approved)
}

pub(super) fn path_of(question: &Approval) -> String {
    format!("/questions/{}", question.id())
}

fn assets() -> Markup {
    html! {
        link rel="stylesheet" href="/assets/inbox.css";
        script type="module" src="/assets/inbox.js" {}
    }
}

/// As "5 minutes ago" or "in 2 days", which is right in every time zone.
fn when(time: SystemTime) -> Markup {
    let (distance, is_past) = match time.elapsed() {
        Ok(since) => (since, true),
        Err(until) => (until.duration(), false),
    };
    let amount = match distance.as_secs() / 60 {
        0 => None,
        minutes @ ..120 => Some(counted(minutes, "minute")),
        minutes @ ..2880 => Some(counted((minutes + 30) / 60, "hour")),
        minutes => Some(counted((minutes + 720) / 1440, "day")),
    };
    let exact = jiff::Timestamp::try_from(time).map(|time| format!("{time:.0}")).ok();
    html! {
        time datetime=[&exact] title=[&exact] {
            @match (amount, is_past) {
                (None, _) => "just now",
                (Some(amount), true) => { (amount) " ago" },
                (Some(amount), false) => { "in " (amount) },
            }
        }
    }
}

fn counted(number: u64, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}
