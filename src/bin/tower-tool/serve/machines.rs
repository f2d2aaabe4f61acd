//! The list of machines that send records.

mod download;
mod rows;

use axum::Router;
use axum::extract::{Query, State};
use axum::routing::get;
use maud::{Markup, html};
use serde::Deserialize;
use url::form_urlencoded;

use self::rows::{Machine, PAGE};
use super::{App, Error, Reader, Text, asset, page};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Choice {
    /// A part of the user's id or of the machine's name.
    search: String,
    /// Only machines with a finding.
    findings: bool,
    /// Counts from 0.
    page: u32,
}

pub fn routes() -> Router<App> {
    Router::new()
        .route("/machines", get(list))
        .route("/machines/{id}/journal.jsonl.gz", get(download::journal))
        .route("/assets/machines.css", asset::style(include_str!("machines/machines.css")))
}

async fn list(
    State(app): State<App>,
    Reader(person): Reader,
    Query(choice): Query<Choice>,
) -> Result<Markup, Error> {
    let mut machines = rows::page(&app, &choice).await?;
    let has_more = machines.len() > PAGE;
    machines.truncate(PAGE);
    let content = html! {
        link rel="stylesheet" href="/assets/machines.css";
        form.machine-search method="get" action="/machines" {
            label { "User or machine" input type="search" name="search" value=(choice.search); }
            label.tick {
                input type="checkbox" name="findings" value="true" checked[choice.findings];
                "Only with a gap or a rewrite"
            }
            button { "Search" }
        }
        @if machines.is_empty() {
            p.faint { "No such machine has sent a record." }
        } @else {
            div.scroll.wide {
                table.machines {
                    thead { tr {
                        @for name in ["User", "Machine", "Version", "Policy", "Last contact (UTC)", "Record"] {
                            th scope="col" { (name) }
                        }
                    } }
                    tbody { @for machine in &machines { (row(machine)) } }
                }
            }
        }
        nav.actions aria-label="Pages" {
            @if let Some(newer) = choice.page.checked_sub(1) {
                a href=(choice.link_to(newer)) rel="prev" { "Newer" }
            }
            @if has_more { a href=(choice.link_to(choice.page.saturating_add(1))) rel="next" { "Older" } }
        }
    };
    Ok(page(&app, &person, "Machines", content))
}

fn row(machine: &Machine) -> Markup {
    let Machine { id, user, name, host, version, policy, findings, .. } = machine;
    html! {
        tr {
            td { (Text(user)) }
            td {
                (Text(name))
                @if !host.is_empty() && host != name { div.faint { "calls itself " (Text(host)) } }
            }
            td { (Text(version)) }
            td { code { (Text(policy)) } }
            td { (time(machine.last_contact)) }
            td {
                @if findings.is_empty() { div.good { "No gap or rewrite found" } }
                @for finding in findings {
                    p.finding {
                        strong.bad { (finding.kind) } " " (time(finding.found_at)) br;
                        (Text(&finding.message))
                    }
                }
                @if machine.more_findings > 0 { p.bad { "and " (machine.more_findings) " more" } }
                details {
                    summary { "Heads" }
                    dl {
                        dt { "What the server has: " a href={ "/machines/" (id) "/journal.jsonl.gz" } { "download" } }
                        dd { code { (machine.head) } }
                        @for kept in &machine.journals {
                            dt { (Text(&kept.journal)) }
                            @if let Some(head) = kept.heads.last() { dd { code { (head) } } }
                        }
                    }
                }
            }
        }
    }
}

fn time(millis: i64) -> Markup {
    let time = jiff::Timestamp::from_millisecond(millis).unwrap_or_default();
    html! { time datetime=(time) { (time.strftime("%F %T")) } }
}

impl Choice {
    fn link_to(&self, page: u32) -> String {
        let mut query = form_urlencoded::Serializer::new(String::new());
        query.append_pair("search", &self.search);
        format!("/machines?{}&findings={}&page={page}", query.finish(), self.findings)
    }
}
