//! Rules, the configuration file, `tower-tool check` and the sandbox.

#![cfg(all(feature = "rules", unix))]

mod access;
mod arguments;
#[cfg(feature = "cli")]
mod check;
mod command_patterns;
mod commands;
#[cfg(feature = "cel")]
mod conditions;
#[cfg(feature = "config")]
mod config;
mod differential;
mod dotenv;
mod effects;
#[cfg(feature = "config")]
mod everyday;
mod generate;
mod hidden_paths;
#[cfg(feature = "hosts")]
mod hosts;
#[cfg(feature = "config")]
mod include;
mod launchers;
mod mutation;
#[cfg(feature = "cli")]
mod origins;
mod other_shells;
#[cfg(feature = "packs")]
mod pack_reasons;
#[cfg(feature = "packs")]
mod packs;
mod paths;
mod patterns;
mod policy;
mod project;
mod properties;
mod readings;
#[cfg(all(target_os = "linux", feature = "sandbox"))]
mod sandbox;
#[cfg(all(target_os = "linux", feature = "sandbox"))]
mod sandbox_of_rules;
#[cfg(feature = "packs")]
mod scans;
mod scripts;
mod servers;
#[cfg(feature = "config")]
mod starter;
#[cfg(feature = "cli")]
mod untrusted_input;
mod zsh;
