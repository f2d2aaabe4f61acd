//! The tokens of laptops and CI machines: getting, using, listing and revoking them.

mod code;
mod device;
mod laptop;
mod pages;
mod table;

use axum::Router;
use axum::routing::{get, post};

pub use self::laptop::{CI_PREFIX, Laptop};
use super::App;
use crate::team::device::{OWN_TOKEN, POLL, START};

pub fn routes() -> Router<App> {
    Router::new()
        .route(START, post(device::start))
        .route(POLL, post(device::poll))
        .route("/device", get(device::ask_for_code).post(device::show_machine))
        .route("/device/confirm", post(device::answer))
        .route(OWN_TOKEN, get(laptop::describe).delete(laptop::revoke))
        .route("/tokens", get(pages::own).post(pages::make_for_ci))
        .route("/tokens/revoke", post(pages::revoke))
        .route("/tokens/people", get(pages::people))
        .route("/tokens/person", get(pages::of_person).post(pages::revoke_all))
}
