//! Editing an input in a form, which has a field for each text and number in it.
//!
//! A browser changes the line breaks of a text field, and shows nothing for some characters. So a
//! field holds those as `⟦U+000D⟧`, and whatever the person leaves alone comes back as it was.

use std::collections::HashMap;
use std::sync::LazyLock;

use maud::{Markup, html};
use regex::{Captures, Regex};
use serde_json::Value;
use tower_tool::Printable;
use tower_tool::policy::Answer;

use super::input::{in_order, start_of};
use crate::serve::Text;

/// An input with more values than this is edited as JSON.
const MAX_FIELDS: usize = 100;

struct Field<'a> {
    label: String,
    /// Where the value is in the input, as a JSON pointer.
    pointer: String,
    value: &'a Value,
}

/// The form's fields, with what the person has `typed` if they have sent it before.
pub fn fields(input: &Value, typed: Option<&HashMap<String, String>>) -> Markup {
    html! {
        @for (at, field) in fields_of(input).iter().enumerate() {
            @let text = typed.and_then(|typed| typed.get(&name(at))).cloned().unwrap_or_else(|| field.text());
            @let rows = text.split('\n').map(|line| line.len() / 40 + 1).sum::<usize>().min(20);
            label {
                (Text(&field.label))
                textarea name=(name(at)) rows=(rows) dir="ltr" spellcheck="false" autocapitalize="off" autocorrect="off" autocomplete="off" {
                    // HTML drops one line break at the start.
                    "\n" (text)
                }
            }
        }
    }
}

/// The answer that the form gives, or what is wrong with it. With no change it is a plain yes.
pub fn answer(input: &Value, typed: &HashMap<String, String>) -> Result<Answer, String> {
    let mut edited = input.clone();
    for (at, field) in fields_of(input).iter().enumerate() {
        let text = typed.get(&name(at)).ok_or_else(|| format!("the form lacks {}", field.label))?;
        let place = edited.pointer_mut(&field.pointer).expect("the field is from this input");
        *place = field.read(&text.replace("\r\n", "\n"))?;
    }
    Ok(if edited == *input { Answer::Once } else { Answer::Edit(edited) })
}

/// A key of the input may hold what a form's names cannot.
fn name(at: usize) -> String {
    format!("field-{at}")
}

fn fields_of(input: &Value) -> Vec<Field<'_>> {
    let whole =
        || Field { label: "The input, as JSON".into(), pointer: String::new(), value: input };
    let mut fields = Vec::new();
    whole().split_into(&mut fields);
    if fields.len() > MAX_FIELDS { vec![whole()] } else { fields }
}

impl<'a> Field<'a> {
    fn split_into(self, fields: &mut Vec<Self>) {
        let parts: Vec<(String, String, &Value)> = match self.value {
            Value::Object(map) if !map.is_empty() => in_order(map)
                .into_iter()
                .map(|(key, value)| {
                    (start_of(key, 60), key.replace('~', "~0").replace('/', "~1"), value)
                })
                .collect(),
            Value::Array(items) if !items.is_empty() => items
                .iter()
                .enumerate()
                .map(|(at, item)| ((at + 1).to_string(), at.to_string(), item))
                .collect(),
            _ => return fields.push(self),
        };
        for (label, step, value) in parts {
            if fields.len() > MAX_FIELDS {
                return;
            }
            let label =
                if self.pointer.is_empty() { label } else { format!("{} › {label}", self.label) };
            Self { label, pointer: format!("{}/{step}", self.pointer), value }.split_into(fields);
        }
    }

    fn text(&self) -> String {
        match self.value {
            Value::String(text) if is_crlf(text) => spelled(&text.replace("\r\n", "\n")),
            Value::String(text) => spelled(text),
            other => Printable(&format!("{other:#}")).as_json().into(),
        }
    }

    fn read(&self, typed: &str) -> Result<Value, String> {
        match self.value {
            Value::String(text) if is_crlf(text) => {
                Ok(unspelled(&typed.replace('\n', "\r\n")).into())
            }
            Value::String(_) => Ok(unspelled(typed).into()),
            Value::Number(_) => serde_json::from_str(typed)
                .map(Value::Number)
                .map_err(|_| format!("{} must be a number, such as 1250 or 12.5", self.label)),
            Value::Bool(_) => serde_json::from_str(typed)
                .map(Value::Bool)
                .map_err(|_| format!("{} must be true or false", self.label)),
            _ => serde_json::from_str(typed)
                .map_err(|error| format!("{} is not valid JSON: {error}", self.label)),
        }
    }
}

/// Whether each line break is a CRLF, as a line that the person adds should then be.
fn is_crlf(text: &str) -> bool {
    text.contains('\n') && text.matches('\n').count() == text.matches("\r\n").count()
}

fn spelled(text: &str) -> String {
    let spell = |hidden: char| match hidden {
        '\n' | '\t' => hidden.into(),
        _ => format!("⟦U+{:04X}⟧", u32::from(hidden)),
    };
    Printable(&text.replace('⟦', &spell('⟦'))).spell_with(spell).into()
}

fn unspelled(text: &str) -> String {
    static SPELLED: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"⟦U\+([0-9A-F]{4,6})⟧").expect("the pattern is valid"));
    let character = |found: &Captures<'_>| {
        let character = u32::from_str_radix(&found[1], 16).ok().and_then(char::from_u32);
        character.map_or_else(|| found[0].to_owned(), String::from)
    };
    SPELLED.replace_all(text, character).into()
}
