//! Admitting and completing a call that another program runs.

use tokio::sync::mpsc;

use super::{Execution, Runtime, Session};
use crate::call::{ExternalStep, HandedOff, Ticket, ToolCall, ToolResult};
use crate::policy::{Decision, Passed};

/// What [`Runtime::admit`] made of a call.
#[derive(Debug)]
#[must_use]
pub enum Admission {
    /// The call has passed every check, and its [external](crate::Tool::external) tool may run.
    HandedOff(Box<HandOff>),
    /// The call is over. It was refused, a layer answered it, or its tool is one that runs here.
    Ended(ToolResult),
}

/// A call that another program may now run.
pub struct HandOff {
    handed_off: HandedOff,
    passed: Passed,
}

impl HandOff {
    /// The call to run, after any rewrite or redirect. Nothing in it is redacted.
    pub fn call(&self) -> &ToolCall {
        &self.handed_off.call
    }

    /// What [`Runtime::complete`] needs.
    pub fn ticket(&self) -> &Ticket {
        &self.handed_off.ticket
    }

    /// The question that an approver [deferred](crate::policy::Answer::Deferred). The other program
    /// must ask its user, and run the call only after a yes.
    pub fn question(&self) -> Option<&Decision> {
        self.passed.deferred.as_ref()
    }

    /// The decision of each permission layer that the call has passed, outermost first.
    pub fn decisions(&self) -> &[Decision] {
        &self.passed.decisions
    }

    /// Redacted notes for the model, such as that a person edited the call.
    pub fn context(&self) -> &[String] {
        &self.handed_off.notes
    }
}

opaque_debug!(HandOff);

impl Runtime {
    /// Takes a call through every check, and hands it off if its tool is
    /// [external](crate::Tool::external). Any other call ends as it does in [`execute`](Self::execute).
    ///
    /// The layers see no result of a call that is handed off: their futures are dropped. Its last
    /// event here is `tool.handed_off`, and the runtime keeps nothing of it.
    ///
    /// ```
    /// use tower_tool::layer::RedactLayer;
    /// use tower_tool::{Admission, Runtime, Tool, ToolCall, ToolOutput};
    ///
    /// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower::BoxError> {
    /// let builder = Runtime::builder().layer(RedactLayer::new());
    /// let runtime = builder.tool(Tool::external("read_clipboard")).start().await?;
    ///
    /// let result = match runtime.admit(ToolCall::from_json("read_clipboard", "{}")).await {
    ///     Admission::Ended(result) => result,
    ///     Admission::HandedOff(admitted) => {
    ///         let from_browser = Ok(ToolOutput::text(format!("DB_PASSWORD={}", "x7Kq92mfLp04")));
    ///         runtime.complete(admitted.call().clone(), admitted.ticket().clone(), from_browser).await
    ///     }
    /// };
    /// assert_eq!(result?.to_text(), "DB_PASSWORD=[REDACTED]");
    /// # Ok(()) }
    /// ```
    pub async fn admit(&self, call: ToolCall) -> Admission {
        admit(call, |call| self.execute(call)).await
    }

    /// Takes the result of a call that was [handed off](Self::admit) up through the layers, and ends
    /// the call. Any runtime with the same layers can do so, in any process.
    ///
    /// `call` is the [admitted call](HandOff::call), or one with the same tool, input, principal and
    /// session. If the tool never ran, give a [`Declined`](crate::ErrorKind::Declined) or
    /// [`Denied`](crate::ErrorKind::Denied) error, and budgets give its cost back.
    ///
    /// No tool runs. The call passes the layers a second time, and ours then decide nothing. A layer
    /// of your own tells the two passes apart by [`ToolCall::has_run`].
    ///
    /// Its events have the call's id from `admit`, and the id of the runtime that completes it. A
    /// call whose session has closed can still be completed here.
    pub fn complete(&self, call: ToolCall, ticket: Ticket, result: ToolResult) -> Execution {
        self.execute(ExternalStep::complete(call, ticket, result))
    }
}

impl Session {
    /// As [`Runtime::admit`], with what [`execute`](Self::execute) adds to a call.
    pub async fn admit(&self, call: ToolCall) -> Admission {
        admit(call, |call| self.execute(call)).await
    }

    /// As [`Runtime::complete`], with what [`execute`](Self::execute) adds to a call.
    pub fn complete(&self, call: ToolCall, ticket: Ticket, result: ToolResult) -> Execution {
        self.execute(ExternalStep::complete(call, ticket, result))
    }
}

async fn admit(call: ToolCall, execute: impl FnOnce(ToolCall) -> Execution) -> Admission {
    let (sender, mut arrivals) = mpsc::unbounded_channel();
    // A child call has its parent's extensions.
    let call = call.with_extension(Passed::default());
    let mut execution = execute(ExternalStep::admit(call, sender));
    loop {
        let arrived: ToolCall = tokio::select! {
            biased;
            Some(arrived) = arrivals.recv() => arrived,
            result = &mut execution => return Admission::Ended(result),
        };
        let passed = arrived.extension::<Passed>().cloned().unwrap_or_default();
        let will_ask = passed.deferred.is_some();
        // A layer may have given this attempt up, and go on to another.
        if let Some(handed_off) = arrived.state().and_then(|state| state.hand_off(will_ask)) {
            return Admission::HandedOff(Box::new(HandOff { handed_off, passed }));
        }
    }
}
