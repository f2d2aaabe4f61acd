//! Telling which call a piece belongs to.
//!
//! OpenAI gives each call an index, and sends its id and name once. Compatible servers leave the
//! index out or give all calls the same, and leave out, repeat or renew the id and the name.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::merge::{append, field, take, update};
use crate::wire::chat::keys;

#[derive(Default)]
pub(super) struct Calls {
    calls: Vec<Call>,
    /// Where the last piece went, by its index and id. With no id, by its index alone.
    places: HashMap<(Option<u64>, Option<String>), usize>,
}

#[derive(Default)]
struct Call {
    index: Option<u64>,
    id: Option<String>,
    name: String,
    arguments: Value,
    nesting: Nesting,
    /// The name came again after the arguments had closed, so another call of the tool may follow.
    is_named_again: bool,
    /// Its other fields, such as a signature.
    rest: Value,
}

struct Piece {
    index: Option<u64>,
    id: Option<String>,
    name: Option<String>,
    arguments: Value,
    rest: Value,
}

impl Piece {
    fn new(mut rest: Value) -> Self {
        let text = |value: Value| match value {
            Value::String(text) => Some(text).filter(|text| !text.is_empty()),
            Value::Number(number) => Some(number.to_string()),
            _ => None,
        };
        let (kind, arguments) = keys(&rest);
        let index = rest.as_object_mut().and_then(|fields| fields.remove("index")?.as_u64());
        let id = text(take(&mut rest, "id"));
        let inner = field(&mut rest, kind);
        let (name, arguments) = (text(take(inner, "name")), take(inner, arguments));
        Self { index, id, name, arguments, rest }
    }

    fn opens_arguments(&self) -> bool {
        self.arguments.is_object()
            || self.arguments.as_str().is_some_and(|text| text.trim_start().starts_with('{'))
    }
}

impl Calls {
    pub(super) fn push(&mut self, piece: Value) {
        let mut piece = Piece::new(piece);
        let by_id =
            piece.id.as_ref().and_then(|id| self.places.get(&(piece.index, Some(id.clone()))));
        let found = by_id.or_else(|| self.places.get(&(piece.index, None))).copied();
        let place = match found.map(|place| (place, &mut self.calls[place])) {
            Some((_, call)) if call.is_sent_again_in(&piece) => return,
            Some((place, call)) if call.goes_on_in(&piece) => place,
            earlier => {
                if let Some((_, call)) = earlier.filter(|(_, call)| call.is_named_again) {
                    piece.name.get_or_insert_with(|| call.name.clone());
                    piece.id = piece.id.or_else(|| call.id.clone());
                }
                self.calls.push(Call { index: piece.index, ..Call::default() });
                self.calls.len() - 1
            }
        };
        // A later piece may leave out the index, the id or both.
        for index in [piece.index, None] {
            self.places.extend([((index, piece.id.clone()), place), ((index, None), place)]);
        }
        self.calls[place].add(piece);
    }

    pub(super) fn are_closed(&self) -> bool {
        self.calls.iter().all(Call::is_closed)
    }

    pub(super) fn into_list(mut self) -> Vec<Value> {
        // Some servers put a piece with nothing in it into an answer of text.
        self.calls
            .retain(|call| call.id.is_some() || !call.name.is_empty() || call.has_arguments());
        let mut indexes: Vec<_> = self.calls.iter().filter_map(|call| call.index).collect();
        indexes.sort_unstable();
        indexes.dedup();
        if indexes.len() == self.calls.len() {
            self.calls.sort_by_key(|call| call.index);
        }
        self.calls.into_iter().map(Call::into_value).collect()
    }
}

impl Call {
    fn has_arguments(&self) -> bool {
        !self.arguments.is_null() && self.arguments != ""
    }

    fn is_closed(&self) -> bool {
        self.nesting.has_closed || self.arguments.is_object()
    }

    /// Whether the piece repeats the whole call, as some servers do at the end.
    fn is_sent_again_in(&self, piece: &Piece) -> bool {
        self.is_closed()
            && piece.id.is_some()
            && piece.id == self.id
            && piece.name.as_ref().is_none_or(|name| *name == self.name)
            && piece.arguments == self.arguments
    }

    fn goes_on_in(&self, piece: &Piece) -> bool {
        let is_named = piece.name.is_some() && !self.name.is_empty();
        if piece.id.is_some() && self.id.is_some() && piece.id != self.id {
            // Some servers make up a new id for each piece.
            !is_named && !self.is_closed()
        } else if is_named && piece.name.as_ref() != Some(&self.name) {
            // A name, too, can come in pieces.
            piece.index.is_some()
                && piece.id.is_none()
                && !self.has_arguments()
                && !piece.opens_arguments()
        } else {
            !(self.is_closed() && piece.opens_arguments() && (is_named || self.is_named_again))
        }
    }

    fn add(&mut self, piece: Piece) {
        // Some servers begin with `{}`, and then send the real arguments.
        if self.arguments == "{}" && piece.opens_arguments() {
            (self.arguments, self.nesting) = Default::default();
        }
        match piece.name {
            Some(name) if name != self.name => self.name.push_str(&name),
            Some(_) => self.is_named_again = self.is_closed(),
            None => {}
        }
        self.id = self.id.take().or(piece.id);
        self.nesting.read(piece.arguments.as_str().unwrap_or_default());
        if piece.arguments != "" {
            append(&mut self.arguments, piece.arguments);
        }
        update(&mut self.rest, piece.rest);
    }

    fn into_value(self) -> Value {
        let (mut call, (kind, arguments)) = (json!({}), keys(&self.rest));
        update(&mut call, self.rest);
        call["id"] = self.id.into();
        call["type"] = kind.into();
        let inner = field(&mut call, kind);
        *field(inner, "name") = self.name.into();
        inner[arguments] = if self.arguments.is_null() { "".into() } else { self.arguments };
        call
    }
}

/// Follows the braces of JSON text, so that no piece makes us read the earlier ones again.
#[derive(Default)]
struct Nesting {
    depth: usize,
    in_string: bool,
    after_backslash: bool,
    has_closed: bool,
}

impl Nesting {
    fn read(&mut self, text: &str) {
        for byte in text.bytes() {
            match byte {
                _ if self.after_backslash => self.after_backslash = false,
                b'\\' => self.after_backslash = true,
                b'"' => self.in_string = !self.in_string,
                b'{' if !self.in_string => self.depth += 1,
                b'}' if !self.in_string => {
                    self.depth = self.depth.saturating_sub(1);
                    self.has_closed = self.depth == 0;
                }
                _ => {}
            }
        }
    }
}
