//! `tower-tool serve`, and the laptops that use it. tests/browser has a real provider.

#![cfg(all(unix, feature = "cli"))]

mod ask;
mod client;
mod inbox;
mod login;
mod operating;
mod owner;
mod provider;
mod records;
mod rig;
mod routes;
mod settings;
mod ship;
mod tokens;
