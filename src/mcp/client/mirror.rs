//! Keeping a runtime's tools the same as a server's.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::time::timeout;

use super::connection::Connection;
use crate::event::payload::PluginFailed;
use crate::{Registration, Scope, SetupError, Tool, ToolSpec, tool_fn};

#[derive(Debug)]
pub(super) struct Options {
    pub(super) prefix: String,
    pub(super) trust_hints: bool,
    pub(super) patience: Duration,
}

pub(super) struct Mirror {
    scope: Scope,
    connection: Arc<Connection>,
    options: Options,
    added: HashMap<String, (ToolSpec, Registration)>,
}

impl Mirror {
    pub(super) fn new(scope: Scope, connection: Arc<Connection>, options: Options) -> Self {
        Self { scope, connection, options, added: HashMap::new() }
    }

    /// Takes the first list. A name that is taken is the host's to fix, with a prefix, while one
    /// bad tool of the server's should not cost it all the others.
    pub(super) fn fill(&mut self, listed: Vec<rmcp::model::Tool>) -> Result<(), String> {
        for error in self.replace(listed) {
            match error {
                SetupError::DuplicateTool { .. } => {
                    return Err(format!("{error}; give this server's tools a prefix"));
                }
                _ => self.report(format!("a tool was left out: {error}")),
            }
        }
        Ok(())
    }

    /// Lists the tools again. If that fails, they stay as they were.
    pub(super) async fn refresh(&mut self) {
        match timeout(self.options.patience, self.connection.tools()).await {
            Ok(Ok(listed)) => {
                for error in self.replace(listed) {
                    self.report(format!("a tool was left out: {error}"));
                }
            }
            Ok(Err(error)) => self.report(error.to_string()),
            Err(_) => self.report(format!(
                "the MCP server did not list its tools within {:?}",
                self.options.patience
            )),
        }
    }

    /// Tools that did not change keep their place, so that a prompt stays the same.
    fn replace(&mut self, listed: Vec<rmcp::model::Tool>) -> Vec<SetupError> {
        let mut earlier = std::mem::take(&mut self.added);
        let mut errors = Vec::new();
        for listed in listed {
            let tool = self.tool(listed);
            let spec = tool.spec().clone();
            let added = match earlier.remove(spec.name()) {
                _ if self.added.contains_key(spec.name()) => continue,
                Some((same, registration)) if same == spec => Ok(registration),
                outdated => {
                    outdated.inspect(|(_, registration)| registration.dispose());
                    self.scope.add_tool(tool)
                }
            };
            match added {
                Ok(registration) => {
                    drop(self.added.insert(spec.name().to_owned(), (spec, registration)))
                }
                Err(SetupError::Ended) => {}
                Err(error) => errors.push(error),
            }
        }
        earlier.values().for_each(|(_, registration)| registration.dispose());
        errors
    }

    fn tool(&self, listed: rmcp::model::Tool) -> Tool {
        let (connection, name) = (self.connection.clone(), listed.name.to_string());
        let service = tool_fn(move |call| async move { connection.call(name, call).await });
        let schema = |fields| Value::Object(Arc::unwrap_or_clone(fields));
        let mut tool = Tool::new(format!("{}{}", self.options.prefix, listed.name), service)
            .description(listed.description.unwrap_or_default())
            .input_schema(schema(listed.input_schema));
        if let Some(fields) = listed.output_schema {
            tool = tool.output_schema(schema(fields));
        }
        let hints = listed.annotations.filter(|_| self.options.trust_hints).unwrap_or_default();
        if hints.read_only_hint == Some(true) {
            tool = tool.read_only();
        }
        if hints.idempotent_hint == Some(true) {
            tool = tool.idempotent();
        }
        tool
    }

    fn report(&self, problem: String) {
        let events = self.scope.events();
        let problem = events.redactor().redact(&problem).into_owned();
        tracing::warn!(plugin = self.scope.name(), ?problem);
        events.announce(|| PluginFailed { name: self.scope.name().into(), error: problem.clone() });
    }
}
