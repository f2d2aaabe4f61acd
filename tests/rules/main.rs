//! Rules, the configuration file, `tower-tool check` and the sandbox.

#![cfg(all(feature = "rules", unix))]

#[cfg(feature = "cli")]
mod check;
mod commands;
#[cfg(feature = "config")]
mod config;
mod differential;
mod generate;
mod paths;
mod policy;
mod project;
mod properties;
mod sandbox;
