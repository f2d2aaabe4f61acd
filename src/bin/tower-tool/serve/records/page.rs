//! The page of `report --html`, with the server's navigation and a source that asks the server.

use axum::Router;
use axum::routing::get;
use maud::{DOCTYPE, Markup, PreEscaped, html};

use crate::report::page::{BODY, HEAD, MODULES, SERVER_MAIN, STYLE};
use crate::serve::page::navigation;
use crate::serve::{App, Reader, asset};

pub fn routes() -> Router<App> {
    let mut routes = Router::new()
        .route("/records", get(page))
        .route("/assets/records/page.css", asset::style(STYLE))
        .route("/assets/records/navigation.css", asset::style(include_str!("navigation.css")))
        .route("/assets/records/server.js", asset::script(SERVER_MAIN));
    for (name, module) in MODULES {
        routes = routes.route(&format!("/assets/records/{name}"), asset::script(module));
    }
    routes
}

async fn page(Reader(person): Reader) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                (PreEscaped(HEAD))
                link rel="icon" href="data:,";
                link rel="stylesheet" href="/assets/records/page.css";
                link rel="stylesheet" href="/assets/records/navigation.css";
                script type="module" src="/assets/records/server.js" {}
            }
            body {
                div #navigation { (navigation(&person)) }
                (PreEscaped(BODY))
            }
        }
    }
}
