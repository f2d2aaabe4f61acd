//! Edits of an input of which the person saw only a redacted copy.
//!
//! The store may hold no secret, so an edit can bring none. But a field that the person left as it
//! was shown gets its real value back from the call that claims the approval.

use serde_json::Value;

use super::Approval;
use super::question::WHOLE_BYTES;
use crate::ToolCall;
use crate::policy::edit::can_restore;
pub(super) use crate::policy::edit::restore;
use crate::redact::Redactor;
use crate::util::json;

/// Says why `edit` cannot be kept as the answer to `approval`.
pub(super) fn check(edit: &Value, approval: &Approval, redactor: &Redactor) -> Result<(), String> {
    let why = if !approval.input_is_whole() {
        "only a summary of the input was kept, so it cannot be edited"
    } else if !edit.is_object() {
        "the edited input must be a JSON object"
    } else if let Err(error) = ToolCall::new(approval.tool(), edit.clone()).check_input() {
        return Err(format!("no call could have the edited input. {error}"));
    } else if json::size(edit) > WHOLE_BYTES {
        "the edited input is larger than 256 KiB"
    } else if *redactor.redact_value(edit) != *edit {
        "the edited input holds a secret, which the store will not keep"
    } else if approval.input_is_redacted() && !can_restore(edit, Some(approval.input())) {
        "a value that holds [REDACTED] must stay as it was shown, or be replaced entirely"
    } else {
        return approval.terms.check_edit(approval, edit);
    };
    Err(why.into())
}
