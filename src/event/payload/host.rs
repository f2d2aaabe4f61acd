//! The events that the host's agent loop, model client, scheduler and store publish.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::define::micros;
use crate::event::id::StepId;

payloads! {
    /// the agent took up a task.
    AgentStarted = "agent.started" content ["text"] {
        /// The task.
        [default] text: String => &str,
    }

    /// the agent is done.
    AgentFinished = "agent.finished" content ["text"] {
        /// Its last message.
        [default] text: String => &str,
        /// Why it stopped.
        finish_reason: String => &str,
    }

    /// the agent gave up.
    AgentFailed = "agent.failed" {
        /// What went wrong.
        error: String => &str,
    }

    /// the agent was stopped.
    AgentCancelled = "agent.cancelled" {}

    /// a piece of the agent's message. A secret split over two pieces is not recognized.
    AssistantStream = "agent.assistant-stream" content ["text"] {
        /// The piece.
        [default] text: String => &str,
    }

    /// a step began.
    StepStart = "agent.step.start" {
        /// The step.
        step_id: StepId => &StepId,
    }

    /// a step ended.
    StepEnd = "agent.step.end" {
        /// The step.
        step_id: StepId => &StepId,
    }

    /// old parts of the context were left out.
    ContextTrimmed = "agent.context.trimmed" {
        /// How many turns were dropped.
        dropped_turns: u64 => u64,
        /// How many tool results were elided.
        elided_tool_results: u64 => u64,
        /// How many characters were removed.
        chars: u64 => u64,
    }

    /// old turns were replaced by a summary.
    ContextCompacted = "agent.context.compacted" {
        /// How many turns.
        turns: u64 => u64,
        /// How many characters they had.
        chars: u64 => u64,
        /// Whether the host did it unasked.
        auto: bool => bool,
    }

    /// compaction failed or was blocked.
    CompactFailed = "agent.context.compact-failed" {
        /// What went wrong.
        error: String => &str,
    }

    /// a request went to the model.
    LlmRequest = "llm.request" {
        /// The host's id for the request.
        request_id: String => &str,
        /// The model.
        model: String => &str,
        /// How many messages were sent.
        message_count: u64 => u64,
    }

    /// the model answered.
    LlmResponse = "llm.response" {
        /// The host's id for the request.
        request_id: String => &str,
        /// The model.
        model: String => &str,
        /// Why it stopped.
        finish_reason: String => &str,
        /// The tokens that it took.
        [default] usage: Usage => Usage,
    }

    /// a request to the model failed.
    LlmError = "llm.error" {
        /// The host's id for the request.
        request_id: String => &str,
        /// What went wrong.
        error: String => &str,
    }

    /// a piece of the model's answer. A secret split over two pieces is not recognized.
    LlmStream = "llm.stream" content ["text"] {
        /// The host's id for the request.
        request_id: String => &str,
        /// The piece.
        [default] text: String => &str,
    }

    /// a request to the model will be tried again.
    LlmRetry = "llm.retry" {
        /// Which attempt comes next.
        attempt: u32 => u32,
        /// The wait before it.
        [rename = "delay_us", with = "micros"] delay: Duration => Duration,
        /// Why.
        reason: String => &str,
    }

    /// the host saved its state.
    StorageCheckpoint = "storage.checkpoint" {
        /// The host's id for the checkpoint.
        checkpoint_id: String => &str,
        /// The step that it follows.
        step_id: StepId => &StepId,
        /// The host's word for that kind of step.
        step_type: String => &str,
    }

    /// the host stored messages.
    StorageAppended = "storage.appended" {
        /// How many.
        count: u64 => u64,
    }

    /// a scheduled job began.
    JobStart = "scheduler.job.start" {
        /// The host's id for the job.
        job_id: String => &str,
    }

    /// a scheduled job ended.
    JobEnd = "scheduler.job.end" {
        /// The host's id for the job.
        job_id: String => &str,
        /// The host's word for how it ended.
        status: String => &str,
    }
}

constructors! {
    AgentStarted(text: impl Into<String>);
    AgentFinished(text: impl Into<String>, finish_reason: impl Into<String>);
    AgentFailed(error: impl Into<String>);
    AgentCancelled();
    AssistantStream(text: impl Into<String>);
    StepStart(step_id: impl Into<StepId>);
    StepEnd(step_id: impl Into<StepId>);
    ContextTrimmed(dropped_turns: u64, elided_tool_results: u64, chars: u64);
    ContextCompacted(turns: u64, chars: u64, auto: bool);
    CompactFailed(error: impl Into<String>);
    LlmRequest(request_id: impl Into<String>, model: impl Into<String>, message_count: u64);
    LlmResponse(request_id: impl Into<String>, model: impl Into<String>, finish_reason: impl Into<String>, usage: Usage);
    LlmError(request_id: impl Into<String>, error: impl Into<String>);
    LlmStream(request_id: impl Into<String>, text: impl Into<String>);
    LlmRetry(attempt: u32, delay: Duration, reason: impl Into<String>);
    StorageCheckpoint(checkpoint_id: impl Into<String>, step_id: impl Into<StepId>, step_type: impl Into<String>);
    StorageAppended(count: u64);
    JobStart(job_id: impl Into<String>);
    JobEnd(job_id: impl Into<String>, status: impl Into<String>);
}

/// The tokens of one request to a model.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Usage {
    input_tokens: u64,
    output_tokens: u64,
}

impl Usage {
    /// The tokens that went in and came out.
    pub fn new(input_tokens: u64, output_tokens: u64) -> Self {
        Self { input_tokens, output_tokens }
    }

    /// The tokens that the model read.
    pub fn input_tokens(&self) -> u64 {
        self.input_tokens
    }

    /// The tokens that the model wrote.
    pub fn output_tokens(&self) -> u64 {
        self.output_tokens
    }
}
