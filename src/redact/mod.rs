//! Finding secrets and removing them from text and JSON.

#[cfg(feature = "store")]
pub(crate) use tower_tool_redact::hides_personal_data;
pub use tower_tool_redact::{
    Alteration, Alterations, Detail, InvalidPattern, MARKER, RedactWriter, Redactor,
};
pub(crate) use tower_tool_redact::{
    Excerpt, Pieces, STRING_BYTES, Twin, add_secrets_of, keeping_personal_data, widen_gap,
};
#[cfg(feature = "rules")]
pub(crate) use tower_tool_redact::{Secret, add_secrets, dotenv_secrets};
