/// What an interceptor or a serial hook says about a value of type `T`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Verdict<T>(Action<T>);

/// What a [`Verdict`] says to do, for a layer that acts on one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action<T> {
    /// Go on with the value as it is.
    Pass,
    /// Go on with another value.
    Modify {
        /// Why, for the trail.
        reason: String,
        /// The other value.
        value: T,
    },
    /// Stop here.
    Block {
        /// Why.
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

    /// What it says to do.
    pub fn into_action(self) -> Action<T> {
        self.0
    }
}
