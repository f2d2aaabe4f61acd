/// What an interceptor or a serial hook says about a value of type `T`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Verdict<T>(pub(crate) Said<T>);

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Said<T> {
    Pass,
    Modify { reason: String, value: T },
    Block { reason: String },
}

impl<T> Verdict<T> {
    /// Goes on with the value as it is.
    pub fn pass() -> Self {
        Self(Said::Pass)
    }

    /// Goes on with another value.
    pub fn modify(reason: impl Into<String>, value: T) -> Self {
        Self(Said::Modify { reason: reason.into(), value })
    }

    /// Stops here. For a tool call, the model reads the reason.
    pub fn block(reason: impl Into<String>) -> Self {
        Self(Said::Block { reason: reason.into() })
    }
}
