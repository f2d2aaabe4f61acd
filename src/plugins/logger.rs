use std::fmt;
use std::io::{self, Write};

use tower::BoxError;

use crate::event::Event;
use crate::event::payload::ObserverFailed;
use crate::{Plugin, Scope};

const NAME: &str = "call-logger";

/// Writes a line when a call comes in, when its tool starts and when it ends, refused calls included.
///
/// It is an observer: the lines are redacted, and a slow or failing writer affects no call. A
/// failed write is published as `observer.failed`, once until a write succeeds again.
///
/// ```
/// use tower_tool::{Runtime, plugins::CallLogger};
///
/// let builder = Runtime::builder().plugin(CallLogger::new(std::io::stderr()));
/// ```
pub struct CallLogger {
    output: Box<dyn Write + Send>,
}

impl CallLogger {
    /// Logs to `output`, which is flushed after each line.
    pub fn new(output: impl Write + Send + 'static) -> Self {
        Self { output: Box::new(output) }
    }

    fn log(&mut self, event: &Event) -> io::Result<()> {
        let time = jiff::Timestamp::try_from(event.time()).map_err(io::Error::other)?;
        let session = event
            .ids()
            .session_id()
            .map(|id| format!(" session=\"{}\"", crate::Printable(id.as_str())));
        // In one write, so that other output cannot land in the middle of the line.
        let line = format!("{time:.3} {event}{}\n", session.unwrap_or_default());
        self.output.write_all(line.as_bytes())?;
        self.output.flush()
    }
}

impl Plugin for CallLogger {
    fn name(&self) -> &str {
        NAME
    }

    async fn setup(mut self, scope: Scope) -> Result<(), BoxError> {
        let events = scope.events().clone();
        let mut failing = false;
        scope.events().on("tool.*", move |event| {
            let written = self.log(&event);
            let was_failing = std::mem::replace(&mut failing, written.is_err());
            if let (Err(error), false) = (written, was_failing) {
                events.publish(ObserverFailed::new(NAME, error.to_string()));
            }
        });
        Ok(())
    }
}

impl fmt::Debug for CallLogger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CallLogger").finish_non_exhaustive()
    }
}
