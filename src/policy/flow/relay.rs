//! A call that one runtime has admitted and a second one runs, as a hook and a proxy do.
//!
//! Only the first hears the user's words, so the second leaves the call to it. But the second may
//! have run calls that the first never saw, such as the read of a resource. So the ticket lists the
//! marks under which the call was judged, and the second judges it itself if it knows of another.

use tower::BoxError;

use super::ledger::Ledger;
use super::state::Head;
use crate::ToolCall;

/// Whether another runtime has seen `call` as it is now.
pub(super) fn is_relayed(call: &ToolCall) -> bool {
    call.earlier_ticket_has(|_| true)
        && (call.name(), call.input()) == (call.original_name(), call.original_input())
}

impl Ledger<'_> {
    /// Whether the same flow has passed `call`, and knew all that this session is marked with.
    pub(super) async fn was_judged_earlier(self, call: &ToolCall) -> Result<bool, BoxError> {
        if !(call.earlier_ticket_has(|ticket| ticket.is_trusted) && is_relayed(call)) {
            return Ok(false);
        }
        let Head { met, relayed, .. } = self.head().await?;
        let mut own = met.keys().filter(|id| !relayed.contains(id));
        Ok(call
            .earlier_ticket_has(|ticket| own.all(|id| ticket.flow_marks.contains(&id.to_string()))))
    }
}
