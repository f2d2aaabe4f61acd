//! Giving a tool a stand-in for its command, which has the real one started in a sandbox.

use std::sync::Arc;
use std::task::{Context, Poll};

use parking_lot::Mutex;
use serde_json::Value;
use tower::Service;
use tower_tool_sandbox::{Command, Relay};

use super::{SandboxLayer, lack_of};
use crate::event::payload::ConnectionRefused;
use crate::service::{ResponseFuture, output_of_mut, poll_ready, ready_then_call};
use crate::{ErrorKind, ToolCall, ToolError, ToolOutput, ToolService, ToolSpec};

/// How many refused hosts one result names.
const MAX_NOTES: usize = 10;

/// What the model is told of the connections that were refused.
type Notes = Arc<Mutex<Vec<String>>>;

/// The service of [`SandboxLayer`].
#[derive(Clone, Debug)]
pub struct Sandbox<S> {
    pub(super) inner: S,
    pub(super) layer: Arc<SandboxLayer>,
}

impl SandboxLayer {
    /// Rewrites the call's command. The new one works for as long as the relay lives.
    fn confine(&self, call: &mut ToolCall, notes: Notes) -> Result<Relay, ToolError> {
        let (arg, profile) = (&self.arg, self.profile(call)?);
        let argv = self.argv(&call.input()[arg]).ok_or_else(|| {
            let message = format!("The argument `{arg}` must hold a command, with no zero byte.");
            ToolError::new(ErrorKind::InvalidInput, message).with_started(false)
        })?;
        let (mut command, subfolder) = (Command::new(argv), call.subfolder());
        let declared = call.spec().and_then(ToolSpec::working_folder);
        command.folder = subfolder.as_deref().or(declared).map(Into::into);
        let events = call.events();
        command.on_refusal = Some(Arc::new(move |refusal| {
            let refused = ConnectionRefused::from(refusal);
            let (note, mut notes) = (refused.to_string(), notes.lock());
            if notes.len() < MAX_NOTES && !notes.contains(&note) {
                notes.push(note);
            }
            events.publish(refused);
        }));
        let relay = Relay::new(profile, command).map_err(|why| lack_of("a sandbox", why))?;
        let words = relay.words().iter().map(String::as_str);
        let stand_in: Value = if call.input()[arg].is_string() {
            shlex::try_join(words).map_err(|why| lack_of("a sandbox", why))?.into()
        } else {
            words.collect()
        };
        call.rewrite("run in a sandbox", |input| input[arg] = stand_in);
        if let Some(subfolder) = subfolder {
            *call = call.clone().confine_to(subfolder);
        }
        Ok(relay)
    }

    fn argv<'a>(&'a self, command: &'a Value) -> Option<Vec<&'a str>> {
        let argv = match command {
            Value::String(line) => vec![&*self.shell, "-c", "--", line],
            list => list.as_array()?.iter().map(Value::as_str).collect::<Option<_>>()?,
        };
        (!argv.is_empty() && !argv.iter().any(|word| word.contains('\0'))).then_some(argv)
    }
}

impl<S: ToolService> Service<ToolCall> for Sandbox<S> {
    type Response = ToolOutput;
    type Error = ToolError;
    type Future = ResponseFuture<S::Future>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), ToolError>> {
        poll_ready(&mut self.inner, cx)
    }

    fn call(&mut self, mut call: ToolCall) -> Self::Future {
        if call.has_run() {
            return ResponseFuture::forward(&mut self.inner, call);
        }
        let clone = self.inner.clone();
        let (readied, layer) = (std::mem::replace(&mut self.inner, clone), self.layer.clone());
        ResponseFuture::deferred(async move {
            let notes = Notes::default();
            let relay = layer.confine(&mut call, notes.clone());
            let relay = relay.map_err(|error| call.complete_error(error))?;
            let mut result = ready_then_call(readied, call.clone()).await;
            if let Some(why) = relay.take_failure() {
                return Err(call.complete_error(lack_of("a sandbox", why)));
            }
            output_of_mut(&mut result).context_mut().append(&mut notes.lock());
            result
        })
    }
}
