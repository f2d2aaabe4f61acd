//! Rules, the configuration file, `tower-tool check` and the sandbox.

#![cfg(all(feature = "rules", unix))]

mod arguments;
#[cfg(feature = "cli")]
mod check;
mod commands;
#[cfg(feature = "config")]
mod config;
mod differential;
mod generate;
#[cfg(feature = "config")]
mod include;
mod paths;
mod patterns;
mod policy;
mod project;
mod properties;
mod sandbox;
#[cfg(feature = "config")]
mod starter;
