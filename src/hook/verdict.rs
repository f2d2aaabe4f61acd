/// What an interceptor or a serial hook says about a value of type `T`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Verdict<T>(Action<T>);

/// What a [`Verdict`] says to do, for a layer that acts on one.
///
/// A later release may add actions. Treat one that you do not know as a block.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Action<T> {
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
        Self(Action::Pass)
    }

    /// Goes on with another value.
    pub fn modify(reason: impl Into<String>, value: T) -> Self {
        Self(Action::Modify { reason: reason.into(), value })
    }

    /// Stops here. For a tool call, the model reads the reason.
    pub fn block(reason: impl Into<String>) -> Self {
        Self(Action::Block { reason: reason.into() })
    }

    /// Turns the verdict into a value that you can match on.
    pub fn into_action(self) -> Action<T> {
        self.0
    }
}
