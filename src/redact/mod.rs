//! Finding secrets, and replacing them with a marker.
//!
//! A [`Redactor`] knows the usual forms of keys, tokens and passwords, and the values that you add.
//! Every event passes through one. [`RedactLayer`](crate::layer::RedactLayer) applies one to what
//! the model reads. What a tool receives is never redacted.
//!
//! ```
//! use tower_tool::redact::Redactor;
//!
//! let redactor = Redactor::new();
//! redactor.add_secret("correct horse");
//! assert_eq!(redactor.redact("login: correct horse"), "login: [REDACTED]");
//! ```
//!
//! A secret that is encoded or split is not found. `docs/redaction.md` lists the forms that are.

#[cfg(feature = "store")]
pub(crate) use tower_tool_redact::hides_personal_data;
pub use tower_tool_redact::{
    Alteration, Alterations, Detail, InvalidPattern, MARKER, RedactWriter, Redactor,
};
pub(crate) use tower_tool_redact::{
    Excerpt, Pieces, STRING_BYTES, Twin, add_secrets_of, keeping_personal_data,
    view_with_alterations, widen_gap,
};
#[cfg(feature = "rules")]
pub(crate) use tower_tool_redact::{Secret, add_secrets, dotenv_secrets};
