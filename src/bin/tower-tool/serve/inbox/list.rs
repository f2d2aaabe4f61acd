//! The lists of waiting and of answered questions.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::Extension;
use axum::extract::{Query, State};
use maud::{Markup, html};
use serde::Deserialize;
use tokio::sync::Mutex;
use tower_tool::store::{Approval, ApprovalState, Approvals};

use super::{assets, find, input, objection, path_of, status, visible_to, when};
use crate::serve::{App, Error, Person, Text, page};

const ROWS: usize = 25;

/// How many answers are shown below the waiting questions.
const LATEST_ANSWERS: usize = 5;

/// Less than the time between a page's requests, so that no page goes back to an older list.
const SHARED_FOR: Duration = Duration::from_secs(1);

#[derive(Deserialize)]
pub struct Place {
    /// The question that ended the page before.
    after: Option<String>,
}

/// The list that a replica has last read for those who may answer. They all see the same one, so
/// it is read once however many pages are open.
#[derive(Default)]
pub struct FirstPage(Mutex<Option<(Instant, Arc<Inbox>)>>);

/// Each list has one question more than is shown, if there are more.
struct Inbox {
    waiting: Vec<Approval>,
    answered: Vec<Approval>,
}

pub async fn waiting(
    State(app): State<App>,
    person: Person,
    Query(place): Query<Place>,
) -> Result<Markup, Error> {
    let inbox = Inbox::read(&app, &person, &place).await?;
    let title = if person.may_answer { "Inbox" } else { "Your questions" };
    let source = match &place.after {
        // `Inbox::read` has found it, so it is an id.
        Some(id) => format!("/waiting?after={id}"),
        None => "/waiting".into(),
    };
    let body = html! {
        (assets())
        p #offline .notice.bad role="alert" hidden {}
        div data-live=(source) { (inbox.show(&person, &place)) }
    };
    Ok(page(&app, &person, title, body))
}

/// The part of [`waiting`] that an open page asks for again and again.
pub async fn waiting_now(
    State(app): State<App>,
    person: Person,
    Extension(shared): Extension<Arc<FirstPage>>,
    Query(place): Query<Place>,
) -> Result<Markup, Error> {
    if !person.may_answer || place.after.is_some() {
        return Ok(Inbox::read(&app, &person, &place).await?.show(&person, &place));
    }
    let mut latest = shared.0.lock().await;
    let inbox = match &*latest {
        Some((read_at, inbox)) if read_at.elapsed() < SHARED_FOR => inbox.clone(),
        _ => {
            let inbox = Arc::new(Inbox::read(&app, &person, &place).await?);
            latest.insert((Instant::now(), inbox)).1.clone()
        }
    };
    drop(latest);
    Ok(inbox.show(&person, &place))
}

pub async fn answers(
    State(app): State<App>,
    person: Person,
    Query(place): Query<Place>,
) -> Result<Markup, Error> {
    let answered = place.page(&app, &person).await?.latest_answers().await?;
    let body = html! {
        (assets())
        @if answered.is_empty() { p.empty { "There are no more answers." } }
        (rows(&person, &answered, ROWS))
        @if answered.len() > ROWS {
            p { a rel="next" href={ "/answers?after=" (answered[ROWS - 1].id()) } { "Earlier answers" } }
        }
    };
    Ok(page(&app, &person, "Answers", body))
}

impl Place {
    async fn page(&self, app: &App, person: &Person) -> Result<Approvals, Error> {
        let page = visible_to(app, person).limit(ROWS as u32 + 1);
        Ok(match &self.after {
            Some(id) => page.after(&find(app, person, id).await?),
            None => page,
        })
    }
}

impl Inbox {
    async fn read(app: &App, person: &Person, place: &Place) -> Result<Self, Error> {
        let page = place.page(app, person).await?;
        let waiting = page.latest_pending().await?;
        let answered = match place.after {
            Some(_) => Vec::new(),
            None => page.limit(LATEST_ANSWERS as u32 + 1).latest_answers().await?,
        };
        Ok(Self { waiting, answered })
    }

    fn show(&self, person: &Person, place: &Place) -> Markup {
        let Self { waiting, answered } = self;
        let count = match waiting.len() {
            count @ ..=ROWS => count.to_string(),
            _ => format!("{ROWS}+"),
        };
        html! {
            section #waiting {
                h2 {
                    @if place.after.is_some() { "Waiting for longer" } @else { "Waiting" }
                    @if !waiting.is_empty() { " " span #count { (count) } }
                }
                @if waiting.is_empty() { p.empty { "Nothing waits for an answer." } }
                (rows(person, waiting, ROWS))
                @if waiting.len() > ROWS {
                    p { a rel="next" href={ "/?after=" (waiting[ROWS - 1].id()) } { "Older questions" } }
                }
            }
            @if !answered.is_empty() {
                section #answered {
                    h2 { "Answered" }
                    (rows(person, answered, LATEST_ANSWERS))
                    @if answered.len() > LATEST_ANSWERS { p { a href="/answers" { "All answers" } } }
                }
            }
        }
    }
}

/// A row has no button, since nobody should approve what they have seen only the start of.
fn rows(person: &Person, questions: &[Approval], limit: usize) -> Markup {
    html! {
        ul.questions {
            @for question in questions.iter().take(limit) {
                li { a href=(path_of(question)) { (row(person, question)) } }
            }
        }
    }
}

fn row(person: &Person, question: &Approval) -> Markup {
    let brief = |text: &str| html! { (Text(&input::start_of(text, 60))) };
    let place =
        question.attribute("repository").or(question.attribute("folder")).or(question.scope());
    html! {
        span.head {
            strong { (brief(question.user().unwrap_or("Somebody"))) }
            (when(question.answered_at().unwrap_or(question.asked_at())))
        }
        code { (Text(&input::summary(question.input()))) }
        small {
            (brief(question.tool()))
            @if let Some(place) = place { " in " (brief(place)) }
            @if let Some(machine) = question.attribute("machine") { " on " (brief(machine)) }
        }
        @if question.state() != ApprovalState::Pending {
            small.(status::tone(question)) { (status::verdict(question)) }
        } @else if objection(person, question).is_some() {
            small.wait { "Waits for another person" }
        }
    }
}
