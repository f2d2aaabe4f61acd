use std::collections::{HashMap, VecDeque};
use std::fmt;
use std::fs::File;
use std::future::{Ready, ready};
use std::path::Path;
use std::sync::Arc;
use std::task::{Context, Poll};

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::Value;
use tower::{Layer, Service};

use super::error::{Fault, JournalError};
use super::line::{AUDIT_RECORD, AUDIT_REFUSAL, Incomplete, Line};
use super::reader;
use crate::event::payload::{
    EventsDropped, OutputCopy, Payload, ToolFailed, ToolFinished, ToolRequested, ToolStarted,
};
use crate::id::CallId;
use crate::redact::Detail;
use crate::util::text::{Printable, quoted};
use crate::{ErrorKind, ToolCall, ToolError, ToolOutput, ToolResult};

/// Answers calls from a recorded journal, without running the inner service.
///
/// ```
/// use tower_tool::journal::{Journal, ReplayLayer};
/// use tower_tool::redact::{Detail, Redactor};
/// use tower_tool::{Runtime, Tool, ToolCall, testing::MockTool};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), tower::BoxError> {
/// let folder = tempfile::tempdir()?;
/// let path = folder.path().join("run.jsonl");
/// let recording = Runtime::builder()
///     .redactor(Redactor::new().with_detail(Detail::Whole))
///     .journal(Journal::open(&path)?)
///     .tool(Tool::new("search", MockTool::new()))
///     .start()
///     .await?;
/// let recorded = recording.execute(ToolCall::from_json("search", "{}")).await?;
/// recording.shutdown().await;
///
/// // This runtime has no tools.
/// let replay = Runtime::builder().layer(ReplayLayer::open(&path)?).start().await?;
/// assert_eq!(replay.execute(ToolCall::from_json("search", "{}")).await?, recorded);
/// # Ok(()) }
/// ```
///
/// The journal must have been recorded with [`Detail::Whole`]. To test a policy, put its layer
/// above this one.
///
/// A call matches a recorded one that has the same tool and input, either as the model sent them or
/// as the tool got them. Equal calls get their answers in the recorded order. Each answer is given
/// once, and clones of the layer share that progress. The answers are the final results, after all
/// transforms and redaction.
///
/// Any other call fails with a message that says why. So does a call that was refused in the
/// recording, because repeating the refusal would make a new policy look stricter than it is.
///
/// The service is always ready.
#[derive(Clone, Debug)]
pub struct ReplayLayer(Replay);

impl ReplayLayer {
    /// Loads all the calls of a journal. Damaged lines are skipped, each with a `tracing` warning.
    ///
    /// # Errors
    ///
    /// If it cannot be read, is no journal, or was recorded without whole payloads.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, JournalError> {
        let path = path.as_ref();
        let recording = Recording::load(path).map_err(|fault| fault.at(Some(path)))?;
        Ok(Self(Replay(Arc::new(Mutex::new(recording)))))
    }

    /// The service alone. As a runtime's [`fallback`](crate::RuntimeBuilder::fallback) it stands
    /// behind the guards, which a layer answers ahead of.
    pub fn into_service(self) -> Replay {
        self.0
    }
}

impl<S> Layer<S> for ReplayLayer {
    type Service = Replay;

    fn layer(&self, _: S) -> Replay {
        self.0.clone()
    }
}

/// The service of [`ReplayLayer`].
#[derive(Clone)]
pub struct Replay(Arc<Mutex<Recording>>);

impl Service<ToolCall> for Replay {
    type Response = ToolOutput;
    type Error = ToolError;
    type Future = Ready<ToolResult>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), ToolError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, call: ToolCall) -> Self::Future {
        let question = Question::of(&call);
        let answer = self.0.lock().answer(&question);
        ready(match answer {
            Ok(result) => {
                call.explain_result("replayed from a journal");
                result
            }
            Err(why) => Err(ToolError::failed(format!(
                "Cannot replay this call of {}: {why}.",
                quoted(&question.tool)
            ))
            .with_started(false)),
        })
    }
}

impl fmt::Debug for Replay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Replay")
            .field("calls", &self.0.lock().endings.len())
            .finish_non_exhaustive()
    }
}

#[derive(PartialEq, Eq, Hash)]
struct Question {
    tool: String,
    input: Value,
    /// A replayed parent makes no calls, so its children's answers must not go to the model's.
    nested: bool,
}

impl Question {
    /// The call as a journal would give it back: redacted, and with floats rounded by the parser.
    fn of(call: &ToolCall) -> Self {
        let redactor = call.redactor().with_detail(Detail::Whole);
        let input = redactor.view(call.input());
        let input = serde_json::from_str(&input.to_string()).unwrap_or(input);
        Self { tool: redactor.view_text(call.name()), input, nested: call.parent_id().is_some() }
    }
}

enum Ending {
    Missing,
    Refused,
    Answer(ToolResult),
    Given,
}

#[derive(Default)]
struct Recording {
    /// In the order in which the calls came in.
    endings: Vec<Ending>,
    questions: HashMap<Question, Candidates>,
    /// Lines or events are missing from the file.
    has_gaps: bool,
}

#[derive(Default)]
struct Candidates {
    waiting: VecDeque<usize>,
    /// Why the last one was passed over or used up.
    excuse: &'static str,
}

impl Recording {
    fn load(path: &Path) -> Result<Self, Fault> {
        let mut loader = Loader::default();
        let damage = reader::read(File::open(path)?, |line| loader.take(line))?;
        for damaged in &damage.first {
            tracing::warn!(journal = %Printable(&path.to_string_lossy()), "{damaged}");
        }
        let Loader { mut recording, has_summaries, audited, .. } = loader;
        if has_summaries && recording.endings.is_empty() {
            return Err(Fault::NotReplayable);
        }
        for (question, ending) in audited.into_values() {
            let index = recording.endings.len();
            recording.endings.push(ending);
            recording.questions.entry(question).or_default().waiting.push_back(index);
        }
        recording.has_gaps |= damage.count > 0 || has_summaries;
        Ok(recording)
    }

    fn answer(&mut self, question: &Question) -> Result<ToolResult, String> {
        let mut why = "the journal has no call of it with this input";
        if let Some(candidates) = self.questions.get_mut(question) {
            while let Some(index) = candidates.waiting.pop_front() {
                let ending = &mut self.endings[index];
                candidates.excuse = match ending {
                    Ending::Missing => "it has no ending in the journal",
                    Ending::Refused => {
                        "it was refused when it was recorded, so the journal has no result for it"
                    }
                    Ending::Answer(_) | Ending::Given => {
                        "it has now been made more often than the journal has answers for it"
                    }
                };
                if let Ending::Answer(result) = ending {
                    let result = result.clone();
                    *ending = Ending::Given;
                    return Ok(result);
                }
            }
            why = candidates.excuse;
        }
        let gaps = if self.has_gaps {
            " (parts of the journal are lost, damaged or only summaries)"
        } else {
            ""
        };
        Err(format!("{why}{gaps}"))
    }
}

#[derive(Default)]
struct Loader {
    recording: Recording,
    /// The calls that have not ended yet, by runtime and id.
    open: HashMap<(String, CallId), usize>,
    /// The calls of which there is only an audit record so far.
    audited: HashMap<(String, CallId), (Question, Ending)>,
    has_summaries: bool,
}

#[derive(Deserialize)]
struct AuditRecord {
    tool: String,
    input: Value,
}

impl Loader {
    fn take(&mut self, line: &Line<'_>) -> Result<(), Incomplete> {
        let key = || line.call().map(|call| (line.runtime.to_string(), call));
        match &*line.event {
            ToolRequested::NAME => {
                let requested: ToolRequested = line.data()?;
                self.audited.remove(&key()?);
                if requested.detail() == Detail::Whole {
                    let index = self.recording.endings.len();
                    self.open.insert(key()?, index);
                    self.recording.endings.push(Ending::Missing);
                    self.file_under(line, requested.tool(), requested.input(), index);
                } else {
                    self.has_summaries = true;
                }
            }
            ToolStarted::NAME => {
                let started: ToolStarted = line.data()?;
                if let Some(&index) = self.open.get(&key()?) {
                    self.file_under(line, started.tool(), started.input(), index);
                }
            }
            ToolFinished::NAME => {
                let finished: ToolFinished = line.data()?;
                self.end(&key()?, Ending::Answer(Ok(restore(finished.output()))));
            }
            ToolFailed::NAME => self.end(&key()?, failure(&line.data()?)),
            name @ (AUDIT_RECORD | AUDIT_REFUSAL) if !self.open.contains_key(&key()?) => {
                let AuditRecord { tool, input } = line.data()?;
                let question = Question { tool, input, nested: line.parent_id.is_some() };
                let ending = if name == AUDIT_RECORD { Ending::Missing } else { Ending::Refused };
                self.audited.insert(key()?, (question, ending));
            }
            EventsDropped::NAME => self.recording.has_gaps = true,
            _ => {}
        }
        Ok(())
    }

    fn file_under(&mut self, line: &Line<'_>, tool: &str, input: &Value, index: usize) {
        let question =
            Question { tool: tool.into(), input: input.clone(), nested: line.parent_id.is_some() };
        let waiting = &mut self.recording.questions.entry(question).or_default().waiting;
        if let Err(place) = waiting.binary_search(&index) {
            waiting.insert(place, index);
        }
    }

    fn end(&mut self, key: &(String, CallId), ending: Ending) {
        self.audited.remove(key);
        if let Some(index) = self.open.remove(key) {
            self.recording.endings[index] = ending;
        }
    }
}

fn failure(failed: &ToolFailed) -> Ending {
    if matches!(failed.kind(), ErrorKind::Denied | ErrorKind::Declined) && !failed.started() {
        return Ending::Refused;
    }
    let mut error = ToolError::new(failed.kind(), "").with_started(failed.started());
    *error.output_mut() = restore(failed.error());
    Ending::Answer(Err(if failed.fatal() { error.fatal() } else { error }))
}

fn restore(copy: &OutputCopy) -> ToolOutput {
    let mut output = ToolOutput::new(copy.content().to_vec());
    output.set_structured(copy.structured().cloned());
    copy.context().iter().fold(output, ToolOutput::with_context)
}
