use std::collections::{HashMap, VecDeque};
use std::future::{Ready, ready};
use std::path::Path;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::{fmt, iter};

use parking_lot::Mutex;
use serde_json::Value;
use tower::{Layer, Service};

use super::calls::{OpenCalls, Part, lost_events, parse};
use super::error::{Fault, JournalError};
use super::{JournalReader, Outcome, RecordedCall};
use crate::event::payload::OutputCopy;
use crate::redact::Detail;
use crate::util::text::quoted;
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
/// transforms and redaction. An error keeps its kind and its message.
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
        let recording = Recording::load(path.as_ref())?;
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
    fn load(path: &Path) -> Result<Self, JournalError> {
        let mut journal = JournalReader::open([path])?;
        let (mut open, mut calls, mut has_gaps) = (OpenCalls::default(), Vec::new(), false);
        // All calls are kept anyway, so none is given up as in `Calls`.
        while journal.step(|line| {
            has_gaps |= lost_events(line)?.is_some();
            calls.extend(Part::of(line)?.and_then(|part| open.add(line, part)));
            Ok(())
        })? {}
        calls.extend(iter::from_fn(|| open.pop_oldest()));

        let is_whole = |call: &RecordedCall| {
            call.notes.is_requested && call.notes.detail == Some(Detail::Whole)
        };
        let is_summary = |call: &RecordedCall| call.notes.is_requested && !is_whole(call);
        let has_summaries = calls.iter().any(|call| is_summary(call));
        if has_summaries && !calls.iter().any(|call| is_whole(call)) {
            return Err(Fault::NotReplayable.at(Some(path)));
        }
        calls.retain(|call| !is_summary(call) && call.input_json().is_some());
        // Not by their first lines, since an audit record can be ahead of an earlier call's request.
        calls.sort_by_key(|call| (call.time(), call.id(), call.notes.number));

        has_gaps |= journal.into_damage().count > 0 || has_summaries;
        let mut recording = Self { has_gaps, ..Self::default() };
        calls.into_iter().for_each(|call| recording.add(&call));
        Ok(recording)
    }

    /// Files the call as the model sent it, and as each of its attempts went on to a tool.
    fn add(&mut self, call: &RecordedCall) {
        let index = self.endings.len();
        self.endings.push(Ending::of(call));
        let earlier = call.notes.earlier_attempts.iter();
        let earlier = earlier.map(|(tool, input)| (tool.as_deref(), input.as_deref().map(parse)));
        for (tool, input) in earlier.chain([(None, None), (call.final_tool(), call.final_input())])
        {
            let question = Question {
                tool: tool.unwrap_or(call.tool()).into(),
                input: input.unwrap_or_else(|| call.input()),
                nested: call.parent_id().is_some(),
            };
            let waiting = &mut self.questions.entry(question).or_default().waiting;
            if waiting.back() != Some(&index) {
                waiting.push_back(index);
            }
        }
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

impl Ending {
    fn of(call: &RecordedCall) -> Self {
        let started = call.notes.error_started;
        // Without its request, nothing says that the result was recorded whole.
        match (call.outcome(), call.result().filter(|_| call.notes.is_requested)) {
            (Outcome::Failed(ErrorKind::Denied | ErrorKind::Declined), _) if !started => {
                Self::Refused
            }
            // Only an `audit.refused` tells of it.
            (Outcome::Failed(_), None) if call.duration().is_none() => Self::Refused,
            (Outcome::Failed(kind), Some(message)) => {
                let mut error = ToolError::new(kind, "").with_started(started);
                *error.output_mut() = restore(&message);
                Self::Answer(Err(if call.notes.error_fatal { error.fatal() } else { error }))
            }
            (Outcome::Succeeded, Some(output)) => Self::Answer(Ok(restore(&output))),
            _ => Self::Missing,
        }
    }
}

fn restore(copy: &OutputCopy) -> ToolOutput {
    let mut output = ToolOutput::new(copy.content().to_vec());
    output.set_structured(copy.structured().cloned());
    copy.context().iter().fold(output, ToolOutput::with_context)
}
