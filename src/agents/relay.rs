//! A call that one runtime admits and a second one runs, as a hook and a proxy do.

use super::protocol::ScriptReply;
use super::{Script, ScriptView};
use crate::{Ticket, ToolCall, ToolError};

/// An extension for a call [with a ticket](ToolCall::with_ticket): the call as it came to the runtime
/// that admitted it, with its [`ScriptView`]. Both runtimes must have the same scripts.
///
/// A script's rewrite is then not applied again if the scripts make the present input from that
/// call's, so the ticket need not be [trusted](Ticket::trusted). The `PostToolUse` scripts of the first
/// runtime run in this one, and get the event that they would get there.
#[derive(Clone, Debug)]
pub struct AdmittedAs(pub ToolCall);

/// The scripts whose rewrite `call` is known to have already.
pub(super) async fn applied<'a>(
    scripts: &'a [Script],
    call: &ToolCall,
) -> Result<Vec<&'a Script>, ToolError> {
    let listed = scripts.iter().filter(|script| !script.is_after && has_changed(script, call));
    let listed = Vec::from_iter(listed);
    if call.earlier_ticket_has(|ticket| ticket.is_trusted) {
        return Ok(listed);
    }
    let rewritten = call.extension().filter(|AdmittedAs(first)| first.input() != call.input());
    let Some(AdmittedAs(first)) = rewritten else { return Ok(Vec::new()) };
    // Whoever has made that call up could as well have sent it, to the same effect.
    let (mut first, mut applied) = (first.clone(), Vec::new());
    for script in listed {
        if let Some(rewrite) = script.consult(&first, None).await?.input {
            first = rewrite.apply(first, String::new());
            applied.push(script);
        }
    }
    Ok(if first.input() == call.input() { applied } else { Vec::new() })
}

/// A second rewrite would be applied to the result of the first, and a second note says nothing new.
pub(super) fn change_once(
    script: &Script,
    call: &ToolCall,
    applied: &[&Script],
    reply: &mut ScriptReply,
) {
    if applied.iter().any(|one| std::ptr::eq(*one, script)) {
        reply.input = None;
    }
    if has_changed(script, call) {
        reply.context = None;
    } else if let Some(step) = call.external_step()
        && (reply.input.is_some() || reply.context.is_some())
    {
        step.with_ticket(|ticket| ticket.scripts.push(script.label().into()));
    }
}

fn has_changed(script: &Script, call: &ToolCall) -> bool {
    call.earlier_ticket_has(|ticket| ticket.scripts.iter().any(|label| label == script.label()))
}

/// Lists on the ticket of a call that is being admitted which scripts want its result.
pub(super) fn note_reviewers(scripts: &[Script], call: &ToolCall) {
    let Some(step) = call.external_step().filter(|_| !call.has_run()) else { return };
    let own = scripts.iter().filter(|script| script.is_after && script.applies_to(call));
    step.with_ticket(|ticket| ticket.reviewers = own.map(|script| script.label().into()).collect());
}

/// `call` as a `PostToolUse` script is to see it. `None` if the script does not run for it here.
pub(super) fn for_review(script: &Script, call: &ToolCall) -> Option<ToolCall> {
    if call.external_step().is_some_and(|step| step.with_ticket(|ticket| ticket.is_trusted)) {
        return None;
    }
    let is_listed = |ticket: &mut Ticket| ticket.reviewers.iter().any(|one| one == script.label());
    if let Some(AdmittedAs(first)) = call.extension()
        && let Some(view) = first.extension::<ScriptView>()
        && call.earlier_ticket_has(is_listed)
    {
        let mut shown = call.clone().with_extension(view.clone());
        if let Some(id) = first.session_id() {
            shown = shown.with_session_id(id.clone());
        }
        return Some(first.model_call_id().into_iter().fold(shown, ToolCall::with_model_call_id));
    }
    script.applies_to(call).then(|| call.clone())
}
