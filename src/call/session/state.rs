//! What a layer remembers of each session.

use std::fmt;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tower::BoxError;

use super::memory::{Memory, Owner};
use super::store::{StateKey, StateStore};
use crate::call::{CallState, ErrorKind, ToolCall, ToolError};

/// A value that a layer keeps for each session and principal. Clones share the values.
///
/// ```
/// use tower_tool::{SessionState, ToolCall};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower::BoxError> {
/// let edits = SessionState::<u32>::new("edits");
/// let call = ToolCall::from_json("edit", "{}").with_session_id("chat-1");
///
/// edits.update(&call, |count| *count += 1).await?;
/// assert_eq!(edits.read(&call, |count| *count).await?, 1);
/// # Ok(()) }
/// ```
///
/// A value begins as `T::default()`. A [fork](crate::Session::fork) gets a copy of it, and a session
/// that is opened again under its id finds it. The values are in memory, unless the call's
/// [runtime](crate::RuntimeBuilder::state_store) or [the call](ToolCall::with_state_store) has a
/// store. A principal is identified by its id and its attributes, and calls with no session count as one.
///
/// A value that is forgotten begins again as the default, so let the default be the safe one.
///
/// | Kept | Forgotten |
/// |---|---|
/// | in memory | when its session has closed, and 4,096 later ones that used this state have too |
/// | in a store | after 30 days without use |
///
/// A store keeps a value as plain JSON, so put hashes in it and no secrets.
pub struct SessionState<T> {
    name: Arc<str>,
    is_expendable: bool,
    memory: Memory<T>,
    /// Takes the place of the call's store.
    store: Option<Arc<dyn StateStore>>,
}

impl<T: Clone + Default + Serialize + DeserializeOwned + Send + 'static> SessionState<T> {
    /// A store finds the values by `name`, so give each state its own, and keep it from one release
    /// of your program to the next. Names that begin with `tower_tool.` are this crate's.
    pub fn new(name: impl Into<String>) -> Self {
        Self::owned_by(Owner::Caller, name)
    }

    /// `owner` counts in memory. A store always keeps the principals of calls apart.
    pub(crate) fn owned_by(owner: Owner, name: impl Into<String>) -> Self {
        let (name, memory) = (name.into().into(), Memory::lasting(owner));
        Self { name, is_expendable: false, memory, store: None }
    }

    /// Says that losing a value is harmless. One that does not parse is then taken as the default,
    /// and a store keeps it for a day without use, and does not wait for the disk.
    #[must_use]
    pub fn expendable(mut self) -> Self {
        self.is_expendable = true;
        self
    }

    /// Gives `look` the value of the call's session and principal. It may run under a lock, so keep
    /// it short.
    ///
    /// # Errors
    ///
    /// As [`update`](Self::update).
    pub async fn read<R>(
        &self,
        call: &ToolCall,
        look: impl FnOnce(&T) -> R,
    ) -> Result<R, ToolError> {
        let Some(store) = self.store_of(call) else { return Ok(self.memory.read(call, look)) };
        let json = store.load(self.key(call)).await;
        let value = json.and_then(|json| self.parse(json.as_deref()));
        value.map(|value| look(&value)).map_err(|cause| failure(call, cause))
    }

    /// Changes the value in one atomic step, and returns when it is saved. `change` runs under a
    /// lock, so keep it short.
    ///
    /// # Errors
    ///
    /// [`InterceptorFailed`](ErrorKind::InterceptorFailed), if the store fails or its value is not
    /// a `T`. Pass it on with `?`: before the tool it refuses the call, and after the tool it
    /// withholds the result.
    pub async fn update<R: Send>(
        &self,
        call: &ToolCall,
        change: impl FnOnce(&mut T) -> R + Send,
    ) -> Result<R, ToolError> {
        let Some(store) = self.store_of(call) else { return Ok(self.memory.update(call, change)) };
        let mut output = None;
        let change_json = Box::new(|json: Option<&str>| {
            let mut value = self.parse(json)?;
            output = Some(change(&mut value));
            Ok(serde_json::to_string(&value)?)
        });
        store.update(self.key(call), change_json).await.map_err(|cause| failure(call, cause))?;
        output.ok_or_else(|| failure(call, "the store did not apply the change".into()))
    }

    /// Only for a state that no fork needs, since a runtime copies nothing in this store.
    pub(crate) fn in_store(mut self, store: impl StateStore) -> Self {
        self.store = Some(Arc::new(store));
        self
    }

    pub(crate) fn is_stored(&self, call: &ToolCall) -> bool {
        self.store_of(call).is_some()
    }

    /// The values that are used without a store, for a layer that cannot await.
    pub(crate) fn memory(&self) -> &Memory<T> {
        &self.memory
    }

    fn store_of<'a>(&'a self, call: &'a ToolCall) -> Option<&'a dyn StateStore> {
        self.store.as_deref().or_else(|| call.state_store())
    }

    fn key<'a>(&'a self, call: &'a ToolCall) -> StateKey<'a> {
        StateKey {
            name: &self.name,
            session: call.session_id(),
            principal: call.principal(),
            is_expendable: self.is_expendable,
        }
    }

    fn parse(&self, json: Option<&str>) -> Result<T, BoxError> {
        match json.map(serde_json::from_str) {
            Some(Ok(value)) => Ok(value),
            // The parser's message is left out, since it can quote the value.
            Some(Err(_)) if !self.is_expendable => {
                Err(format!("the stored value of the state `{}` does not parse", self.name).into())
            }
            _ => Ok(T::default()),
        }
    }
}

pub(crate) fn failure(call: &ToolCall, cause: BoxError) -> ToolError {
    let message = match call.state().is_some_and(CallState::has_tool_started) {
        true => "The result was withheld because the session's state could not be read or saved.",
        false => "The call was stopped because the session's state could not be read or saved.",
    };
    call.complete_error(ToolError::new(ErrorKind::InterceptorFailed, message).with_cause(cause))
}

impl<T> Clone for SessionState<T> {
    fn clone(&self) -> Self {
        let (name, memory, store) = (self.name.clone(), self.memory.clone(), self.store.clone());
        Self { name, is_expendable: self.is_expendable, memory, store }
    }
}

impl<T> fmt::Debug for SessionState<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SessionState")
            .field("name", &self.name)
            .field("memory", &self.memory)
            .finish_non_exhaustive()
    }
}
