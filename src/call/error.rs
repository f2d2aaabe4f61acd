use std::any::Any;
use std::convert::Infallible;
use std::error::Error;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io, iter};

use tower::BoxError;

use crate::call::output::ToolOutput;
use crate::call::trail::Trail;
pub use crate::event::outcome::ErrorKind;
use crate::redact::{Detail, Redactor};
use crate::util::text::describe;
use crate::util::unwind::Panic;

/// How a call ends.
pub type ToolResult = Result<ToolOutput, ToolError>;

/// Every ending of a call but success.
///
/// `Display` is the text for the model. If the call was cut short after its tool had started, the
/// text says that the effect may have happened.
///
/// The text is all that travels: [`Error::source`] is always `None`, so that an error report
/// cannot print what a layer redacted. The host finds the original in [`cause`](Self::cause).
#[derive(Clone)]
pub struct ToolError(Box<Inner>);

#[derive(Clone)]
struct Inner {
    kind: ErrorKind,
    output: ToolOutput,
    started: bool,
    /// The tool returned this itself, so the text already says what happened.
    from_tool: bool,
    /// The tool succeeded or was dropped, so a layer made this error.
    hides_outcome: bool,
    fatal: bool,
    permanent: bool,
    approval_id: Option<String>,
    retry_after: Option<Duration>,
    expired_approval_id: Option<String>,
    /// The redactor of the call that it ended, for `Debug`.
    redactor: Option<Redactor>,
    cause: Option<Arc<dyn Error + Send + Sync>>,
}

const MAY_HAVE_HAPPENED: &str = "\nThe tool had started, so its effect may have happened.";

impl ToolError {
    /// An error of any kind, with the text for the model.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self::of(kind, ToolOutput::text(message))
    }

    /// The tool's own failure, from any error or message. The text includes the error's sources.
    ///
    /// If it or a source is a `ToolError`, as from a nested call, that one's kind, marks and time
    /// to wait hold. An `anyhow::Error` hides what it holds from this, so convert that with `?`.
    pub fn failed(error: impl Into<BoxError>) -> Self {
        let error = error.into();
        let nested = chain(&*error).find_map(|error| error.downcast_ref::<Self>());
        let (kind, fatal) =
            nested.map_or((ErrorKind::Failed, false), |nested| (nested.kind(), nested.is_fatal()));
        let retry_after = nested.and_then(Self::retry_after);
        let permanent = nested.is_some_and(Self::is_permanent);
        let mut failure = Self::new(kind, describe(&*error)).with_cause(error);
        failure.0.fatal = fatal;
        failure.0.permanent = permanent;
        failure.0.retry_after = retry_after;
        failure
    }

    /// The tool's own failure, with more content than a text.
    pub fn from_output(output: ToolOutput) -> Self {
        Self::of(ErrorKind::Failed, output)
    }

    fn of(kind: ErrorKind, output: ToolOutput) -> Self {
        use ErrorKind::{Declined, Denied, InvalidInput, Overloaded, Pending, UnknownTool};
        let started =
            !matches!(kind, Denied | Declined | Pending | UnknownTool | InvalidInput | Overloaded);
        Self(Box::new(Inner {
            kind,
            output,
            started,
            from_tool: false,
            hides_outcome: false,
            fatal: false,
            permanent: false,
            approval_id: None,
            retry_after: None,
            expired_approval_id: None,
            redactor: None,
            cause: None,
        }))
    }

    /// The error of a call that was cancelled.
    pub fn cancelled() -> Self {
        Self::new(ErrorKind::Cancelled, "The call was cancelled.")
    }

    pub(crate) fn dropped() -> Self {
        Self::new(ErrorKind::Cancelled, "The call was dropped before it ended.")
    }

    pub(crate) fn too_deep(what: &str, limit: u8) -> Self {
        let message = format!("The call was refused: {what} more than {limit} times in a row.");
        Self::new(ErrorKind::Denied, message)
    }

    /// Removes the secrets from the message of one of our own refusals, which is a single text.
    pub(crate) fn redacted(mut self, redactor: &Redactor) -> Self {
        self.0.output = ToolOutput::text(redactor.redact(&self.output().to_text()));
        self
    }

    /// For a call whose question is kept under `approval_id` and has no answer yet.
    pub(crate) fn pending(approval_id: String, expired: Option<String>, message: String) -> Self {
        let mut error = Self::new(ErrorKind::Pending, message);
        error.0.approval_id = Some(approval_id);
        error.0.expired_approval_id = expired;
        error
    }

    /// For a call that a layer made up, and so has passed none of the layers above.
    pub(crate) fn stray() -> Self {
        Self::new(
            ErrorKind::Denied,
            "The call did not come through the runtime. A layer must pass on the call that it was \
             given, changed by `rewrite` or `redirect`.",
        )
    }

    /// Marks the error as one after which the host should stop the run.
    #[must_use]
    pub fn fatal(mut self) -> Self {
        self.0.fatal = true;
        self
    }

    /// Marks a failure that another attempt cannot mend, such as a wrong password.
    /// [`RetryLayer`](crate::layer::RetryLayer) does not repeat it, but a fallback may stand in.
    #[must_use]
    pub fn permanent(mut self) -> Self {
        self.0.permanent = true;
        self
    }

    pub(crate) fn is_permanent(&self) -> bool {
        self.0.permanent
    }

    /// Keeps the underlying error for the host. The model does not see it.
    #[must_use]
    pub fn with_cause(mut self, cause: impl Into<BoxError>) -> Self {
        self.0.cause = Some(cause.into().into());
        self
    }

    /// Says that the same call cannot succeed before `wait` is over, as HTTP's `Retry-After` does.
    /// The model reads only the text, so say it there too.
    #[must_use]
    pub fn with_retry_after(mut self, wait: Duration) -> Self {
        self.0.retry_after = Some(wait);
        self
    }

    /// How long to wait before the call is sent again, if that is known, as it is for a
    /// [rate](crate::layer::BudgetLayer::rate).
    pub fn retry_after(&self) -> Option<Duration> {
        self.0.retry_after
    }

    /// Why the call did not succeed.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// Whether the tool started. A runtime knows; a bare stack assumes so, except for refusals.
    pub fn started(&self) -> bool {
        self.0.started
    }

    /// Whether the host should stop the run.
    pub fn is_fatal(&self) -> bool {
        self.0.fatal
    }

    /// The id of the approval that a [`Pending`](ErrorKind::Pending) call waits for.
    pub fn approval_id(&self) -> Option<&str> {
        self.0.approval_id.as_deref()
    }

    /// The earlier question about a [`Pending`](ErrorKind::Pending) call, if it waits for a new one
    /// because that has expired.
    pub fn expired_approval_id(&self) -> Option<&str> {
        self.0.expired_approval_id.as_deref()
    }

    /// The underlying error or panic message, which is never redacted.
    pub fn cause(&self) -> Option<&(dyn Error + Send + Sync + 'static)> {
        self.0.cause.as_deref()
    }

    /// The message, with any other content and context.
    pub fn output(&self) -> &ToolOutput {
        &self.0.output
    }

    /// The message, for a layer to change.
    pub fn output_mut(&mut self) -> &mut ToolOutput {
        &mut self.0.output
    }

    /// What happened to the call on its way. Present on results that a runtime returns.
    pub fn trail(&self) -> Option<&Trail> {
        self.0.output.trail()
    }

    /// Says whether the tool started, for a layer that knows. A runtime or a toolbox corrects it
    /// from the call's state, so it cannot be forged there.
    #[must_use]
    pub(crate) fn with_started(mut self, started: bool) -> Self {
        self.0.started = started;
        self
    }

    /// Lets `Debug` hide the secrets that `redactor` knows. The first one stays, since the text
    /// arose nearest to it.
    pub(crate) fn with_redactor(mut self, redactor: impl FnOnce() -> Redactor) -> Self {
        self.0.redactor.get_or_insert_with(redactor);
        self
    }

    pub(super) fn hiding_outcome(mut self, hides: bool) -> Self {
        self.0.hides_outcome |= hides;
        self
    }

    /// Marks the error as what a tool returned.
    pub(crate) fn returned_by_tool(mut self) -> Self {
        self.0.from_tool = true;
        self.0.output.remove_trail();
        self.with_started(true)
    }

    pub(super) fn with_trail(mut self, trail: Trail) -> Self {
        self.0.output = self.0.output.with_trail(trail);
        self
    }

    /// The line which says that the effect may have happened, if the call was cut short after its
    /// tool had started. Otherwise it is empty. `Display` adds it to the text of
    /// [`output`](Self::output).
    pub fn effect_warning(&self) -> &'static str {
        use ErrorKind::{Cancelled, Failed, InterceptorFailed, Panicked, TimedOut};
        let cut_short = match self.kind() {
            TimedOut | Cancelled | Panicked | InterceptorFailed => true,
            Failed => self.0.hides_outcome,
            _ => !self.0.from_tool,
        };
        if self.started() && cut_short { MAY_HAVE_HAPPENED } else { "" }
    }
}

impl fmt::Display for ToolError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.output().to_text(), self.effect_warning())
    }
}

/// Shows a short copy of the message, redacted by the redactor of its call.
impl fmt::Debug for ToolError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let redactor = self.0.redactor.clone().unwrap_or_default().with_detail(Detail::Summary);
        f.debug_struct("ToolError")
            .field("kind", &self.kind())
            .field("message", &redactor.view_text(&self.output().to_text()))
            .field("started", &self.started())
            .field("fatal", &self.is_fatal())
            .finish()
    }
}

impl Error for ToolError {}

impl From<io::Error> for ToolError {
    fn from(error: io::Error) -> Self {
        Self::failed(error)
    }
}

impl From<serde_json::Error> for ToolError {
    fn from(error: serde_json::Error) -> Self {
        Self::failed(error)
    }
}

impl From<Panic> for ToolError {
    fn from(panic: Panic) -> Self {
        // A panic message can hold anything, and it may arise above the redacting layer.
        ToolError::new(ErrorKind::Panicked, "The call crashed with an internal error.")
            .with_cause(panic)
    }
}

impl From<Infallible> for ToolError {
    fn from(never: Infallible) -> Self {
        match never {}
    }
}

/// Recovers the kind, as [`IntoToolError`] does.
impl From<BoxError> for ToolError {
    fn from(error: BoxError) -> Self {
        recognize(&*error).unwrap_or_else(|| Self::failed(error))
    }
}

/// Recovers the kind, as [`IntoToolError`] does.
impl From<anyhow::Error> for ToolError {
    fn from(error: anyhow::Error) -> Self {
        error.into_tool_error()
    }
}

/// The errors that a service beneath our layers may have: all that convert into [`BoxError`].
///
/// A [`ToolError`] comes back as it was, also from inside a box or an `anyhow::Error`. Tower's
/// `Elapsed` and `Overloaded` get their kinds, and all else is [`ErrorKind::Failed`].
pub trait IntoToolError: sealed::Sealed + Send + 'static {
    /// Converts the error, keeping its kind.
    fn into_tool_error(self) -> ToolError;
}

mod sealed {
    pub trait Sealed {}
    impl<E: Into<tower::BoxError>> Sealed for E {}
}

impl<E: Into<BoxError> + Send + 'static> IntoToolError for E {
    fn into_tool_error(self) -> ToolError {
        let mut slot = Some(self);
        let any: &mut dyn Any = &mut slot;
        if let Some(ours) = any.downcast_mut::<Option<ToolError>>().and_then(Option::take) {
            return ours;
        }
        // Boxing an `anyhow::Error` hides the type of what it holds, so look inside first.
        if let Some(Some(report)) = any.downcast_ref::<Option<anyhow::Error>>()
            && let Some(known) = recognize(report.as_ref())
        {
            return known;
        }
        let boxed: BoxError = slot.expect("taken only on return").into();
        boxed.into()
    }
}

fn chain<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    iter::successors(Some(error), |&error| error.source())
}

fn recognize(error: &(dyn Error + 'static)) -> Option<ToolError> {
    chain(error).find_map(|error| {
        #[cfg(feature = "mcp")]
        if let Some(consequence) = error.downcast_ref() {
            return Some(from_mcp_server(consequence));
        }
        if error.is::<tower::timeout::error::Elapsed>() || error.is::<tokio::time::error::Elapsed>()
        {
            Some(ToolError::new(ErrorKind::TimedOut, "The call timed out."))
        } else if error.is::<tower::load_shed::error::Overloaded>() {
            Some(ToolError::new(
                ErrorKind::Overloaded,
                "Too many calls are running. Try again shortly.",
            ))
        } else {
            error.downcast_ref::<ToolError>().cloned()
        }
    })
}

/// A retry does not repeat a call that lacks a login, and waits as long as a busy server asks.
#[cfg(feature = "mcp")]
fn from_mcp_server(consequence: &tower_tool_mcp_transport::peer::Consequence) -> ToolError {
    use tower_tool_mcp_transport::peer::Cause;
    let text = consequence.text.clone();
    match consequence.cause {
        Some(Cause::Unauthorized) => ToolError::failed(text).permanent(),
        Some(Cause::Busy(wait)) => {
            let error = ToolError::new(ErrorKind::Overloaded, text);
            wait.into_iter().fold(error, ToolError::with_retry_after)
        }
        _ => ToolError::failed(text),
    }
}

/// What the model reads of a result, whether it succeeded or not.
pub fn output_of(result: &ToolResult) -> &ToolOutput {
    result.as_ref().unwrap_or_else(ToolError::output)
}

/// What the model reads of a result, for a layer to change.
#[inline]
pub fn output_of_mut(result: &mut ToolResult) -> &mut ToolOutput {
    result.as_mut().unwrap_or_else(ToolError::output_mut)
}
