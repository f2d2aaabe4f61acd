//! Policies that hold whatever the layers do.

use std::sync::Arc;

use super::permission::Settings;
use super::{Decision, Effect, Policy, enforce};
use crate::call::{Awaited, Judge, Principal, ToolCall, ToolError, ToolSpec};

#[derive(Clone)]
pub(crate) enum Guard {
    Policy(Arc<dyn Policy>),
    /// The denials of a permission layer, for the calls that it has not judged itself.
    Layer(Arc<Settings>),
}

/// When a guard is asked.
#[derive(Clone, Copy)]
pub(crate) enum Checkpoint<'a> {
    /// This permission layer is about to ask a person.
    Question(&'a dyn Judge),
    /// A tool is about to start.
    Tool,
    /// A layer has answered, and no tool has started.
    Answer,
}

impl Guard {
    pub(crate) fn check(
        &self,
        call: &ToolCall,
        checkpoint: Checkpoint<'_>,
        awaited: &mut Awaited,
    ) -> Result<(), ToolError> {
        match (self, checkpoint) {
            (Self::Policy(policy), Checkpoint::Question(_)) => {
                refuse_denied(call, &enforce::consult(&**policy, call)?)
            }
            (Self::Policy(policy), _) => {
                refuse_unapproved(call, &enforce::consult(&**policy, call)?)
            }
            // The layer's own grant covers a call that passed it, and no tool is reached another way.
            (Self::Layer(_), Checkpoint::Tool) => Ok(()),
            (Self::Layer(layer), Checkpoint::Answer) if call.has_grant(&**layer) => Ok(()),
            (Self::Layer(layer), Checkpoint::Question(asker))
                if std::ptr::addr_eq(&**layer, asker) || call.is_granted_by(&**layer) =>
            {
                Ok(())
            }
            (Self::Layer(layer), Checkpoint::Question(_)) => {
                layer.judge(call, awaited, refuse_denied)
            }
            (Self::Layer(layer), Checkpoint::Answer) => {
                layer.judge(call, awaited, |call, decision| {
                    // A policy that cannot tell whether a deny applies asks for a person.
                    let check =
                        if decision.needs_person() { refuse_unapproved } else { refuse_denied };
                    check(call, decision)
                })
            }
        }
    }

    /// Whether it has anything to say at [`Checkpoint::Tool`].
    #[inline]
    pub(crate) fn checks_tools(&self) -> bool {
        matches!(self, Self::Policy(_))
    }

    pub(crate) fn always_denies(&self, tool: &ToolSpec, principal: Option<&Principal>) -> bool {
        let policy = match self {
            Self::Policy(policy) => policy,
            Self::Layer(layer) => &layer.policy,
        };
        match principal {
            Some(principal) => policy.always_denies_for(tool, principal),
            None => policy.always_denies(tool),
        }
    }
}

fn refuse_denied(call: &ToolCall, decision: &Decision) -> Result<(), ToolError> {
    if decision.effect() == Effect::Deny { Err(enforce::deny(call, decision)) } else { Ok(()) }
}

fn refuse_unapproved(call: &ToolCall, decision: &Decision) -> Result<(), ToolError> {
    enforce::without_asking(call, decision, None, "nobody has approved it")
}
