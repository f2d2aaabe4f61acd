//! Tower middleware for the tool calls of LLM agents.
#![forbid(unsafe_code)]

pub mod policy;
pub mod redact;
