//! What a response says about itself: its model, its cost, and why it stopped.

use serde_json::Value;

use super::{Format, entries};
use crate::event::payload::Usage;

#[derive(Clone, Debug)]
pub(super) struct Metadata {
    pub(super) model: Option<String>,
    pub(super) finish_reason: Option<String>,
    pub(super) usage: Option<Usage>,
    pub(super) is_cut_off: bool,
}

/// The reasons for stopping early. Compatible servers borrow each other's words, so one list serves.
const CUT_OFF: [&str; 18] = [
    "cancelled",
    "content_filter",
    "content_filtered",
    "error",
    "guardrail_intervened",
    "incomplete",
    "insufficient_system_resource",
    "length",
    "malformed_model_output",
    "malformed_tool_use",
    "max_output_tokens",
    "max_tokens",
    "model_context_window_exceeded",
    "model_length",
    "refusal",
    "schema_enforcement_failed",
    "sensitive",
    "server_timeout",
];

/// The states of a response in the OpenAI Responses format whose output may stop anywhere.
const UNFINISHED: [&str; 4] = ["failed", "in_progress", "incomplete", "queued"];

impl Metadata {
    pub(super) fn of(format: Format, body: &Value) -> Self {
        let text = |places: &[&str]| {
            let mut texts = places.iter().filter_map(|place| body.pointer(place)?.as_str());
            texts.find(|text| !text.is_empty()).map(str::to_owned)
        };
        let finish_reason = text(match format {
            Format::OpenAiChat => &["/choices/0/finish_reason", "/finish_reason"],
            Format::OpenAiResponses => &["/incomplete_details/reason", "/status"],
            Format::Anthropic => &["/stop_reason"],
            Format::Gemini => &["/candidates/0/finishReason", "/finishReason"],
            Format::Bedrock => &["/stopReason"],
        });
        let is_cut_off = finish_reason.as_deref().is_some_and(|reason| match format {
            // Its list of filters grows often, and all else has these two words.
            Format::Gemini => !matches!(reason, "STOP" | "FINISH_REASON_UNSPECIFIED"),
            // A response that runs in the background can be fetched before it has ended.
            Format::OpenAiResponses
                if UNFINISHED.iter().any(|status| body["status"] == *status) =>
            {
                true
            }
            _ => CUT_OFF.iter().any(|known| known.eq_ignore_ascii_case(reason)),
        });
        let model = text(&["/model", "/modelVersion"]);
        Self { model, finish_reason, usage: usage(format, body), is_cut_off }
    }
}

/// Some providers count cached input and reasoning apart, so those are added.
fn usage(format: Format, body: &Value) -> Option<Usage> {
    let (key, input, output): (_, &[&str], &[&str]) = match format {
        Format::OpenAiChat => ("usage", &["prompt_tokens"], &["completion_tokens"]),
        Format::OpenAiResponses => ("usage", &["input_tokens"], &["output_tokens"]),
        Format::Anthropic => (
            "usage",
            &["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"],
            &["output_tokens"],
        ),
        Format::Gemini => (
            "usageMetadata",
            &["promptTokenCount", "toolUsePromptTokenCount"],
            &["candidatesTokenCount", "thoughtsTokenCount"],
        ),
        Format::Bedrock => (
            "usage",
            &["inputTokens", "cacheReadInputTokens", "cacheWriteInputTokens"],
            &["outputTokens"],
        ),
    };
    let total = body.get(key).filter(|counts| counts.is_object())?;
    // Anthropic leaves these out of the total.
    let compactions =
        entries(&total["iterations"]).iter().filter(|step| step["type"] == "compaction");
    let sum = |keys: &[&str]| {
        let all = [total].into_iter().chain(compactions.clone());
        all.flat_map(|counts| keys.iter().filter_map(|key| counts[*key].as_u64()))
            .fold(0, u64::saturating_add)
    };
    Some(Usage::new(sum(input), sum(output)))
}
