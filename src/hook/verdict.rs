/// What a [`before`](crate::layer::before) or [`after`](crate::layer::after) layer, or a serial hook,
/// says about a value of type `T`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
#[non_exhaustive]
pub enum Verdict<T> {
    /// Go on with the value as it is.
    Pass,
    /// Go on with another value.
    Modify {
        /// The reason for the change, which the trail records.
        reason: String,
        /// The other value.
        value: T,
    },
    /// Stop here.
    Block {
        /// The reason for stopping.
        reason: String,
    },
}

impl<T> Verdict<T> {
    /// Goes on with the value as it is.
    pub fn pass() -> Self {
        Self::Pass
    }

    /// Goes on with another value.
    pub fn modify(reason: impl Into<String>, value: T) -> Self {
        Self::Modify { reason: reason.into(), value }
    }

    /// Stops here. For a tool call, the model reads the reason.
    pub fn block(reason: impl Into<String>) -> Self {
        Self::Block { reason: reason.into() }
    }
}
