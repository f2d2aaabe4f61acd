//! Redaction, truncation, retry, limits, routes and batches, through the public API.

mod batch;
mod batch_approval;
mod budget;
mod budget_charges;
mod redact_layer;
mod repeat;
mod retry;
mod retry_people;
mod route;
pub mod session_state;
mod spill;
mod support;
mod truncate;
mod write_back;
