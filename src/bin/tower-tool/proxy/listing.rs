//! Asking the server for its tools when a call needs a list that we lack.

use std::time::Duration;

use serde_json::Value;
use tokio::time::timeout;
use tower_tool::{ErrorKind, ToolError};
use tower_tool_mcp_transport::peer::Failure;

use super::session::Session;
use super::upstream;

/// How long a call waits for the server's list of tools.
pub(super) const LIST_WITHIN: Duration = Duration::from_secs(10);

/// How often the list is fetched for one call, if it changes each time while it is read.
const MAX_FETCHES: usize = 3;

/// How our own request for the list ended. The error is that of a call under pins.
pub(super) type Listed = Result<(), ToolError>;

impl Session {
    /// `meta` is what a request must say of its client, if anything.
    pub(super) async fn fetch_list(&self, meta: Option<Value>) -> Listed {
        for _ in 0..MAX_FETCHES {
            let changes = self.catalog.lock().changes();
            let list = self.server.list_tools(meta.clone()).await.map_err(|failure| {
                self.note(format_args!("cannot list the server's tools: {failure}"));
                self.unchecked(failure)
            })?;
            if self.learn_list(list, changes) || !self.catalog.lock().has_pins() {
                return Ok(());
            }
        }
        Err(self.unchecked(Failure::Unusable("the list keeps changing".into())))
    }

    /// Not every later call should wait as long. With pins they must, or all would be refused.
    pub(super) fn give_up_on_list(&self) -> Listed {
        self.note("the server did not list its tools in time");
        self.catalog.lock().do_without_list();
        Err(self.unchecked(Failure::Unusable("it took too long".into())))
    }

    fn unchecked(&self, failure: Failure) -> ToolError {
        let why = format!("the server did not list its tools: {failure}");
        let why = self.redactor.redact(&why).into_owned();
        let text = format!("The call was not sent, since its pin cannot be checked: {why}.");
        self.catalog.lock().problem = Some(why);
        match failure {
            Failure::Declined(_) => upstream::error_of(failure),
            _ => ToolError::failed(text),
        }
    }

    pub(super) async fn list_again(&self, meta: Option<Value>) -> Listed {
        let fetched = timeout(LIST_WITHIN, self.fetch_list(meta)).await;
        fetched.unwrap_or_else(|_| self.give_up_on_list())
    }

    /// The last check before a call is sent. The guard has judged it by the list of that moment,
    /// which can be outdated after a question, a retry or a restart of the server.
    ///
    /// `listed` is given if the list was fetched for this very moment. That counts even where the
    /// server lets a list live for no time at all.
    pub(super) async fn check_pin(
        &self,
        tool: &str,
        listed: Option<Listed>,
        meta: impl FnOnce() -> Option<Value>,
    ) -> Result<(), ToolError> {
        if !self.catalog.lock().is_pinned(tool) {
            return Ok(());
        }
        let is_current = self.catalog.lock().is_current();
        match listed {
            Some(listed) => listed?,
            None if is_current => {}
            None => self.list_again(meta()).await?,
        }
        let Some(reason) = self.catalog.lock().refusal(tool) else { return Ok(()) };
        Err(ToolError::new(ErrorKind::Denied, format!("Permission denied: {reason}")))
    }
}
