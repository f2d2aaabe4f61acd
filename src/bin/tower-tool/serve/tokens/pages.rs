//! The pages on which people list, make and revoke tokens.

use axum::Form;
use axum::extract::{Query, State};
use axum::response::Redirect;
use jiff::Timestamp;
use maud::{Markup, html};
use serde::{Deserialize, Deserializer};
use url::form_urlencoded;

use super::laptop::CI_PREFIX;
use super::table::{self, Listed, NewToken};
use crate::serve::{App, Error, Person, Text, page, sessions};
use crate::team::token;

const CI_DAYS: [u32; 3] = [30, 90, 365];
const USUAL_CI_DAYS: u32 = 90;
const MAX_NAME_BYTES: usize = 64;

pub async fn own(State(app): State<App>, person: Person) -> Result<Markup, Error> {
    let tokens = table::of_person(&app, &person.id).await?;
    let content = html! {
        p {
            "A token lets a machine ask questions and add records. A laptop gets one with "
            code { "tower-tool login --team" } "."
        }
        (list(&person.id, &tokens))
        @if person.may_administer { p { a href="/tokens/people" { "Everybody's tokens" } } }
        h2 { "A token for CI" }
        form .card method="post" action="/tokens" {
            label {
                "Name, such as deploy"
                input name="name" required maxlength=(MAX_NAME_BYTES) pattern=r"[A-Za-z0-9._\-]+"
                    title="Letters, digits, dots, dashes and underscores" autocomplete="off"
                    autocapitalize="none";
            }
            label {
                "Expires after"
                select name="days" {
                    @for days in CI_DAYS {
                        option value=(days) selected[days == USUAL_CI_DAYS] { (days) " days" }
                    }
                }
            }
            p .faint { "You count as the one who asks its questions." }
            .actions { button .primary { "Make the token" } }
        }
    };
    Ok(page(&app, &person, "Tokens", content))
}

fn list(owner: &str, tokens: &[Listed]) -> Markup {
    html! {
        @if tokens.is_empty() { p .faint { "There are no tokens." } }
        @for token in tokens {
            form .card method="post" action="/tokens/revoke" {
                dl .facts {
                    dt { (if token.is_for_ci { "For CI" } else { "Machine" }) }
                    dd { strong { (Text(&token.machine)) } }
                    dt { "Made" } dd { (when(Some(token.created_at))) }
                    dt { "Last used" } dd { (when(token.used_at)) }
                    dt { "Expires" } dd { (when(Some(token.expires_at))) }
                }
                input type="hidden" name="id" value=(token.id);
                input type="hidden" name="person" value=(owner);
                .actions {
                    button .danger { "Revoke" span .visually-hidden { " " (Text(&token.machine)) } }
                }
            }
        }
    }
}

fn when(time: Option<Timestamp>) -> String {
    time.map_or("never".into(), |time| time.strftime("%F %R UTC").to_string())
}

#[derive(Deserialize)]
pub struct ForCi {
    name: String,
    days: u32,
}

/// Anybody may make one, since it can do no more than the token of their laptop.
pub async fn make_for_ci(
    State(app): State<App>,
    person: Person,
    Form(ForCi { name, days }): Form<ForCi>,
) -> Result<Markup, Error> {
    let name = name.trim();
    let fits = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    if !(1..=MAX_NAME_BYTES).contains(&name.len()) || !name.bytes().all(fits) {
        return Err(Error::bad_request(format!(
            "A name has 1 to {MAX_NAME_BYTES} letters, digits, dots, dashes and underscores."
        )));
    } else if !CI_DAYS.contains(&days) {
        return Err(Error::bad_request("A token expires after 30, 90 or 365 days."));
    }
    let server = app.link("");
    let token = token::marked_for(&server, &token::generate().map_err(Error::internal)?);
    let (user, groups) = (format!("{CI_PREFIX}{name}:{}", person.id), table::groups_of(&person));
    let new = NewToken { token: &token, user: &user, groups: &groups, machine: name, days };
    let work = async { new.insert(&mut *app.database.connection().await?).await };
    let expires_at = app.database.run(work).await?.ok_or_else(table::too_many)?;
    let content = html! {
        p .notice.good role="status" { "Copy the token now. It is not shown again." }
        .card {
            pre { code #token { (token) } }
            dl .facts {
                dt { "Variable" } dd { code { (token::VARIABLE) } }
                dt { "Server" } dd { (server) }
                dt { "Acts as" } dd { (Text(&user)) }
                dt { "Expires" } dd { (when(Some(expires_at))) }
            }
        }
        p { a href="/tokens" { "Back to your tokens" } }
    };
    Ok(page(&app, &person, "A token for CI", content))
}

#[derive(Deserialize)]
pub struct OneToken {
    #[serde(deserialize_with = "without_nul")]
    id: String,
    #[serde(deserialize_with = "without_nul")]
    person: String,
}

pub async fn revoke(
    State(app): State<App>,
    person: Person,
    Form(token): Form<OneToken>,
) -> Result<Redirect, Error> {
    let is_own = token.person == person.id;
    if !is_own {
        administrator(&person)?;
    }
    if !table::revoke(&app, &token.id, &token.person).await? {
        return Err(Error::not_found());
    }
    Ok(if is_own { Redirect::to("/tokens") } else { Redirect::to(&page_of(&token.person)) })
}

pub async fn people(State(app): State<App>, person: Person) -> Result<Markup, Error> {
    administrator(&person)?;
    let people = table::people(&app).await?;
    let content = html! {
        .scroll {
            table {
                thead { tr { th { "Person" } th { "Tokens" } th { "Last used" } } }
                tbody {
                    @for (id, count, used_at) in &people {
                        tr {
                            td { a href=(page_of(id)) { (Text(id)) } }
                            td { (count) }
                            td { (when(*used_at)) }
                        }
                    }
                }
            }
        }
        form .card action="/tokens/person" {
            label { "Someone who has no token" input name="person" required autocapitalize="none"; }
            .actions { button { "Show" } }
        }
    };
    Ok(page(&app, &person, "Everybody's tokens", content))
}

#[derive(Deserialize)]
pub struct OnePerson {
    #[serde(deserialize_with = "without_nul")]
    person: String,
}

pub async fn of_person(
    State(app): State<App>,
    person: Person,
    Query(OnePerson { person: owner }): Query<OnePerson>,
) -> Result<Markup, Error> {
    administrator(&person)?;
    let content = html! {
        h2 { (Text(&owner)) }
        (list(&owner, &table::of_person(&app, &owner).await?))
        form .card method="post" action="/tokens/person" {
            p {
                "For someone who has left: this also ends their sessions in the browser. Close their "
                "account at the identity provider first, or they can log in again."
            }
            input type="hidden" name="person" value=(owner);
            .actions { button .danger { "Revoke all" } }
        }
    };
    Ok(page(&app, &person, "A person's tokens", content))
}

pub async fn revoke_all(
    State(app): State<App>,
    person: Person,
    Form(OnePerson { person: owner }): Form<OnePerson>,
) -> Result<Markup, Error> {
    administrator(&person)?;
    // First, since a session could make a new token.
    sessions::end_all_of(&app, &owner).await?;
    table::revoke_all(&app, &owner).await?;
    let content = html! {
        p .notice.good role="status" { (Text(&owner)) " has no token and no session now." }
        p { a href="/tokens/people" { "Everybody's tokens" } }
    };
    Ok(page(&app, &person, "A person's tokens", content))
}

fn administrator(person: &Person) -> Result<(), Error> {
    let refusal = || Error::forbidden("Only an administrator may see or revoke another's tokens.");
    person.may_administer.then_some(()).ok_or_else(refusal)
}

fn page_of(person: &str) -> String {
    let person = String::from_iter(form_urlencoded::byte_serialize(person.as_bytes()));
    format!("/tokens/person?person={person}")
}

/// PostgreSQL takes none, and its refusal would read as if it were away.
fn without_nul<'de, D: Deserializer<'de>>(reader: D) -> Result<String, D::Error> {
    let text = String::deserialize(reader)?;
    if text.contains('\0') { Err(serde::de::Error::custom("it holds a NUL")) } else { Ok(text) }
}
