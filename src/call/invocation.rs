//! A tool's name with an input, tidied and checked once.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use serde_json::{Map, Value};

use crate::event::Request;
use crate::event::id::CallId;
use crate::util::json::{self, Size};
use crate::util::json_text::{MAX_VALUES, has_more_values};

pub(crate) const MAX_INPUT_BYTES: usize = 32 << 20;
pub(crate) const MAX_INPUT_DEPTH: usize = 64;

/// Never changes, so calls, grants, trails and events can all share one.
pub(crate) struct Invocation {
    pub(crate) tool: String,
    pub(crate) input: Value,
    pub(crate) size: Size,
    /// Why no tool may run on this input.
    pub(crate) fault: Option<Box<str>>,
    /// Tells the revisions of one call apart. Zero as the model sent it.
    pub(crate) revision: u64,
    /// The id for the first run of a call that is sent like this.
    pub(crate) call_id: CallId,
    /// Whether a run has used the call's id already.
    pub(crate) executed: AtomicBool,
}

impl Invocation {
    /// Forgives the ways in which models commonly misspell an object.
    #[inline]
    pub(crate) fn from_model(tool: String, input: Value) -> Arc<Self> {
        if input.is_object() { Self::new(tool, input, 0) } else { Self::from_other(tool, input) }
    }

    #[cold]
    fn from_other(tool: String, input: Value) -> Arc<Self> {
        let input = match input {
            Value::String(text) => match parse(&text) {
                Ok(inner @ (Value::Object(_) | Value::Null)) => inner,
                Err(fault) if text.trim_start().starts_with('{') => {
                    return Self::unreadable(tool, &text, fault);
                }
                _ => Value::String(text),
            },
            other => other,
        };
        let input = if input.is_null() { Map::new().into() } else { input };
        Self::new(tool, input, 0)
    }

    pub(crate) fn from_json(tool: String, text: &str) -> Arc<Self> {
        match parse(text) {
            Ok(input) => Self::from_model(tool, input),
            Err(fault) => Self::unreadable(tool, text, fault),
        }
    }

    #[inline]
    pub(crate) fn new(tool: String, input: Value, revision: u64) -> Arc<Self> {
        match json::size_within(&input, MAX_INPUT_DEPTH) {
            Some(size) if size.content <= MAX_INPUT_BYTES => {
                let fault = not_an_object(&input).map(String::into_boxed_str);
                let (call_id, executed) = (CallId::next(), AtomicBool::new(false));
                Arc::new(Self { tool, input, size, fault, revision, call_id, executed })
            }
            size => Self::past_limit(tool, input, revision, size.is_none()),
        }
    }

    #[cold]
    fn past_limit(tool: String, input: Value, revision: u64, is_deep: bool) -> Arc<Self> {
        json::dismantle(input);
        let fault = if is_deep { too_deep() } else { too_large() };
        Self::new(tool, Value::Null, revision).with_fault(fault)
    }

    /// Keeps the text, so that events show what the model wrote.
    fn unreadable(tool: String, text: &str, fault: String) -> Arc<Self> {
        let kept = if text.len() > MAX_INPUT_BYTES { Value::Null } else { text.into() };
        Self::new(tool, kept, 0).with_fault(fault)
    }

    pub(super) fn with_fault(mut self: Arc<Self>, fault: String) -> Arc<Self> {
        Arc::get_mut(&mut self).expect("it is not shared yet").fault = Some(fault.into());
        self
    }

    pub(crate) fn same_as(&self, other: &Self) -> bool {
        std::ptr::eq(self, other) || (self.tool == other.tool && self.input == other.input)
    }
}

impl Request for Invocation {
    fn tool(&self) -> &str {
        &self.tool
    }

    fn input(&self) -> &Value {
        &self.input
    }

    fn heap(&self) -> usize {
        let fault = self.fault.as_deref().map_or(0, str::len);
        size_of::<Self>() + json::text_heap(&self.tool) + self.size.heap + fault
    }
}

fn parse(text: &str) -> Result<Value, String> {
    if text.len() > MAX_INPUT_BYTES {
        return Err(too_large());
    }
    if has_more_values(text, MAX_VALUES) {
        return Err(too_many());
    }
    if text.trim().is_empty() {
        return Ok(Value::Null);
    }
    serde_json::from_str(text).map_err(|error| broken(text, &error))
}

/// Reads the text again, slowly, to learn in which field it breaks.
fn broken(text: &str, error: &serde_json::Error) -> String {
    let mut track = serde_path_to_error::Track::new();
    let mut reader = serde_json::Deserializer::from_str(text);
    let tracked = serde_path_to_error::Deserializer::new(&mut reader, &mut track);
    let _ = <Value as serde::Deserialize>::deserialize(tracked);
    let path = track.path();
    if path.iter().len() > MAX_INPUT_DEPTH {
        return too_deep();
    }
    let path = path.to_string();
    let place = match path.trim_end_matches(['.', '?']) {
        "" => String::new(),
        field => format!(" in field {}", crate::util::text::quoted(field)),
    };
    format!("The arguments are not valid JSON{place}: {error}. Send one complete JSON object.")
}

#[inline]
fn not_an_object(input: &Value) -> Option<String> {
    let found = match input {
        Value::Object(_) => return None,
        Value::Null => "null",
        Value::Bool(_) => "a boolean",
        Value::Number(_) => "a number",
        Value::String(_) => "a string",
        Value::Array(_) => "an array",
    };
    Some(format!("The arguments must be a JSON object, not {found}."))
}

fn too_large() -> String {
    format!(
        "The arguments are larger than the limit of {} MiB. Send less in one call.",
        MAX_INPUT_BYTES >> 20
    )
}

fn too_many() -> String {
    format!("The arguments hold more than the limit of {MAX_VALUES} values. Send less in one call.")
}

fn too_deep() -> String {
    format!("The arguments nest deeper than the limit of {MAX_INPUT_DEPTH} levels.")
}
