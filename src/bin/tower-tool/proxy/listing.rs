//! Asking the server for its tools when a call needs a list that we lack.

use std::time::Duration;

use serde_json::Value;
use tokio::time::timeout;
use tower_tool_mcp_transport::peer::{Cause, Decline, Failure};

use super::session::Session;

/// How long a call waits for the server's list of tools.
pub(super) const LIST_WITHIN: Duration = Duration::from_secs(10);

/// How often the list is fetched for one call, if it changes each time while it is read.
const MAX_FETCHES: usize = 3;

/// How our own request for the list ended. The error says why a call under pins is not sent.
pub(super) type Listed = Result<(), Decline>;

impl Session {
    /// `meta` is what a request must say of its client, if anything.
    pub(super) async fn fetch_list(&self, meta: Option<Value>) -> Listed {
        for _ in 0..MAX_FETCHES {
            let changes = self.catalog.lock().changes();
            let list = self.server.list("tools", meta.clone()).await.map_err(|failure| {
                self.note(format_args!("cannot list the server's tools: {failure}"));
                self.unchecked(failure)
            })?;
            let is_overtaken = self.learn_list(list, changes);
            if !is_overtaken {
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

    fn unchecked(&self, failure: Failure) -> Decline {
        self.catalog.lock().has_failed = true;
        if let Failure::Declined(decline) = failure {
            return decline;
        }
        let why = format!("its pin cannot be checked, since the tools were not listed: {failure}");
        Decline { why: self.redactor.redact(&why).into(), cause: Cause::Undeliverable }
    }

    pub(super) async fn list_again(&self, meta: Option<Value>) -> Listed {
        let fetched = timeout(LIST_WITHIN, self.fetch_list(meta)).await;
        fetched.unwrap_or_else(|_| self.give_up_on_list())
    }

    /// The last check before a call is sent. The guard has judged it by the list of that moment,
    /// which can be outdated after a question, a retry or a restart of the server.
    ///
    /// `listed` is given if the list was fetched for this very moment. That counts even where the
    /// server lets a list live for no time at all. Gives the reason if the tool is not as pinned.
    pub(super) async fn check_pin(
        &self,
        tool: &str,
        listed: Option<Listed>,
        meta: impl FnOnce() -> Option<Value>,
    ) -> Result<Option<String>, Decline> {
        if !self.catalog.lock().is_pinned(tool) {
            return Ok(None);
        }
        let is_current = self.catalog.lock().is_current();
        match listed {
            Some(listed) => listed?,
            None if is_current => {}
            None => self.list_again(meta()).await?,
        }
        Ok(self.catalog.lock().refusal(tool))
    }
}
