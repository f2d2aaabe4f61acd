//! The server's own tables, which stand beside the store's and have a version of their own.

use tower_tool_database::{Schema, Sql, schema};

macro_rules! version_1 {
    ($dialect:literal) => {
        concat!(
            include_str!("sessions.sql"),
            // Laptops.
            include_str!("tokens.sql"),
            // Who withdrew them.
            include_str!("inbox.sql"),
            // What the chat was told.
            include_str!("webhook.sql"),
            // Uploaded journals.
            include_str!("ingest.sql"),
            // The calls in them.
            include_str!(concat!("records/", $dialect, ".sql")),
        )
    };
}

pub static SCHEMA: Schema = schema!(
    "tower_tool_team_schema",
    &[Sql { sqlite: version_1!("sqlite"), postgres: version_1!("postgres") }]
);
