//! The parts of a tool's result, as text.

use serde_json::Value;
use tower_tool_text::json::{self as json_text, MAX_VALUES};

use crate::jsonrpc::raw::Object;

/// The fields of a result or of a block, if every parser reads the same ones.
pub fn unambiguous(json: &str) -> Result<Object<'_>, String> {
    let fields = Object::split(json).ok_or("it holds no object")?;
    if fields.has_repeats() { Err("it repeats a key".into()) } else { Ok(fields) }
}

/// The text of each content block of a result. Some servers send one block with no list.
pub fn blocks<'a>(fields: &'a Object<'_>) -> impl Iterator<Item = &'a str> {
    let content = fields.present("content");
    let list = content.and_then(json_text::items);
    let lone = content.filter(|_| list.is_none());
    list.into_iter().flatten().chain(lone)
}

/// How many more values may be built for the blocks of one result. Resources and links are
/// given to layers as a `Value`, so those cannot stay text.
#[derive(Debug)]
pub struct ValueBudget(usize);

impl Default for ValueBudget {
    fn default() -> Self {
        Self(MAX_VALUES)
    }
}

impl ValueBudget {
    /// The value of `json`, unless that would overdraw the budget.
    pub fn build(&mut self, json: &str) -> Result<Value, String> {
        let values = json_text::values(json).take(self.0 + 1).count();
        self.0 = self.0.checked_sub(values).ok_or_else(|| {
            format!("its resources and links hold more than the limit of {MAX_VALUES} values")
        })?;
        Ok(json_text::to_value(json))
    }
}
