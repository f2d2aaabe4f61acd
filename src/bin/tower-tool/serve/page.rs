//! The frame of every page, and how other people's text is shown in it.

use maud::{DOCTYPE, Markup, Render, html};
use tower_tool::Printable;

use super::{App, Person, login};

pub const STYLE: &str =
    concat!(include_str!("../report/page/colours.css"), include_str!("page.css"));

/// Text on one line, which can neither hide a part of itself nor reorder what is around it.
pub struct Text<'a>(pub &'a str);

impl Render for Text<'_> {
    fn render(&self) -> Markup {
        html! { bdi { (Printable(self.0)) } }
    }
}

pub fn page(app: &App, person: &Person, title: &str, body: Markup) -> Markup {
    let body = html! { (body) @if app.login.is_owner() { (login::owner_script()) } };
    frame(title, navigation(person), body)
}

/// A page for somebody who may not be logged in.
pub fn bare_page(title: &str, body: Markup) -> Markup {
    frame(title, html! { b { "tower-tool" } }, body)
}

/// Links to the pages that `person` may see, and the way out.
pub fn navigation(person: &Person) -> Markup {
    html! {
        nav aria-label="Pages" {
            a href="/" { "Inbox" }
            @if person.may_read {
                a href="/records" { "Record" }
                a href="/machines" { "Machines" }
            }
            a href="/tokens" { "Tokens" }
        }
        form #logout method="post" action="/logout" {
            span #person { (Text(&person.id)) }
            button { "Log out" }
        }
    }
}

fn frame(title: &str, header: Markup, body: Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta name="color-scheme" content="light dark";
                title { (Printable(title)) " · tower-tool" }
                link rel="icon" href="data:,";
                link rel="stylesheet" href="/assets/page.css";
            }
            body {
                a.skip href="#main" { "Skip to the content" }
                header { (header) }
                main #main { h1 { (Printable(title)) } (body) }
            }
        }
    }
}
