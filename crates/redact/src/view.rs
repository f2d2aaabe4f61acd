//! The short copies that events carry. Each string is redacted whole before it is cut.

pub mod altered;
mod bulk;

use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::HashMap;
use std::mem;

use serde_json::{Map, Value};

use self::altered::{Alteration, AlterationList, Alterations, Place};
use self::bulk::Role;
use super::MARKER;
use super::scan::Scanner;
use super::value::{Fields, name_of};

/// How much of a bulky text a summary shows.
pub const STRING_BYTES: usize = 512;
/// What each value counts for beside its text.
const NODE_BYTES: usize = 16;
/// A smaller share would say nothing, so entries are left out before their shares fall below this.
const SMALLEST_SHARE: usize = 256;
/// The share of an entry that is known to fit.
const ENOUGH: usize = usize::MAX;

#[derive(Clone, Copy)]
pub(super) struct Limits {
    total_bytes: usize,
    /// A longer text is bulk, unless its name says that it is a command.
    text_bytes: usize,
    levels: usize,
}

impl Limits {
    /// An input says what was done, so a text is kept unless it is surely bulk.
    pub(super) const INPUT: Self = Self { total_bytes: 1 << 20, text_bytes: 32 << 10, levels: 64 };
    pub(super) const RESULT: Self =
        Self { total_bytes: 4 << 10, text_bytes: STRING_BYTES, levels: 16 };
    /// For a copy that is only redacted.
    pub(super) const NONE: Self = Self { total_bytes: ENOUGH, text_bytes: ENOUGH, levels: ENOUGH };
}

pub(super) fn shorten(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        return text.to_owned();
    }
    let head = &text[..text.floor_char_boundary(bytes)];
    format!("{head}… [{} more bytes]", text.len() - head.len())
}

pub(super) fn summary(
    scanner: &Scanner<'_>,
    value: &Value,
    limits: Limits,
) -> (Value, Alterations) {
    let summary =
        Summary { scanner, limits, measured: RefCell::default(), altered: RefCell::default() };
    let copy = summary.copy(&Place::Root, "", value, limits.total_bytes, limits.levels);
    (copy, summary.altered.into_inner().finish())
}

/// A copy, and what was done to the value itself, apart from the values inside it.
type Copied = (Value, Option<Alteration>);

struct Summary<'a> {
    scanner: &'a Scanner<'a>,
    limits: Limits,
    /// The needs of long texts, by their addresses. Each level above a text may ask for its need.
    measured: RefCell<HashMap<*const u8, usize>>,
    altered: RefCell<AlterationList>,
}

impl Summary<'_> {
    /// Copies the value that stands under `name` into about `room` bytes.
    fn copy(
        &self,
        place: &Place<'_>,
        name: &str,
        value: &Value,
        room: usize,
        levels: usize,
    ) -> Value {
        let (copy, alteration) = match value {
            Value::String(text) => self.copy_text(name, text, room),
            Value::Array(items) => self.copy_items(place, name, items, room, levels),
            Value::Object(fields) => self.copy_fields(place, name, fields, room, levels),
            _ => match self.scanner.changed(name, value) {
                Some(redacted) => (redacted, Some(Alteration::Redacted)),
                None => (value.clone(), None),
            },
        };
        if let Some(alteration) = alteration {
            self.altered.borrow_mut().add(place, alteration);
        }
        copy
    }

    fn copy_text(&self, name: &str, text: &str, room: usize) -> Copied {
        let redacted = self.scanner.redact_field(name, text);
        let is_redacted = matches!(&redacted, Cow::Owned(changed) if changed != text);
        match self.shortened(name, &redacted, room).filter(|(short, _)| *short != redacted) {
            // The secret may have been the name of a file.
            Some((short, _)) if is_redacted && short.contains(MARKER) => {
                (short.into(), Some(Alteration::Shortened))
            }
            Some((short, alteration)) => (short.into(), Some(alteration)),
            None => (redacted.into(), is_redacted.then_some(Alteration::Redacted)),
        }
    }

    fn copy_items(
        &self,
        place: &Place<'_>,
        name: &str,
        items: &[Value],
        room: usize,
        levels: usize,
    ) -> Copied {
        let shares = match (levels, room) {
            (0, _) => Vec::new(),
            (_, ENOUGH) => vec![Some(ENOUGH); items.len()],
            _ => {
                let first = items.iter().take(room / NODE_BYTES);
                let needs: Vec<_> =
                    first.map(|item| self.need(name, item, room, levels - 1)).collect();
                share(room, &needs, 0..needs.len())
            }
        };
        let copy_item = |(index, (item, share)): (_, (_, Option<_>))| {
            Some(self.copy(&Place::Item(place, index), name, item, share?, levels - 1))
        };
        let mut copy: Vec<_> = items.iter().zip(shares).enumerate().map_while(copy_item).collect();
        let left_out = items.len() - copy.len();
        if left_out > 0 {
            copy.push(format!("… [{left_out} more items]").into());
        }
        (copy.into(), (left_out > 0).then_some(Alteration::Incomplete))
    }

    fn copy_fields(
        &self,
        place: &Place<'_>,
        name: &str,
        fields: &Map<String, Value>,
        room: usize,
        levels: usize,
    ) -> Copied {
        let shares = match (levels, room) {
            (0, _) => Vec::new(),
            (_, ENOUGH) => vec![Some(ENOUGH); fields.len()],
            _ => share_among_fields(
                room,
                self.field_needs(name, fields, room, levels).collect(),
                fields,
            ),
        };
        let (mut copy, mut alteration) = (Fields::default(), None);
        for ((sent_key, item), share) in fields.iter().zip(shares) {
            let Some(share) = share else { continue };
            let key = self.scanner.redact(sent_key);
            let shown = shorten(&key, self.limits.text_bytes.min(share / 2));
            let room = if share == ENOUGH { ENOUGH } else { share.saturating_sub(shown.len()) };
            let shown = copy.free_key(shown);
            if shown != *sent_key {
                alteration = Some(Alteration::Keys);
            }
            let item = self.copy(
                &Place::Field(place, &shown),
                name_of(name, &key, fields),
                item,
                room,
                levels - 1,
            );
            copy.map.insert(shown, item);
        }
        if copy.map.len() < fields.len() {
            let note = format!("[{} more fields]", fields.len() - copy.map.len());
            copy.insert("…".to_owned(), note.into());
            alteration = Some(Alteration::Incomplete);
        }
        (copy.map.into(), alteration)
    }

    /// `None` if the text stays whole.
    fn shortened(&self, name: &str, text: &str, room: usize) -> Option<(String, Alteration)> {
        let room = room.min(self.limits.total_bytes);
        if text.len() <= STRING_BYTES.min(room) || self.limits.text_bytes == ENOUGH {
            return None;
        }
        let whole_bytes = match Role::of(name) {
            Role::Address if text.starts_with("data:") => STRING_BYTES,
            // Codex sends a patch as a command. Its two ends would lack the files in between.
            Role::Command if text.starts_with(bulk::BEGIN_PATCH) => room,
            Role::Command | Role::Address => {
                return (text.len() > room)
                    .then(|| (bulk::ends(text, room), Alteration::Shortened));
            }
            Role::Content => STRING_BYTES,
            Role::Unknown => self.limits.text_bytes,
        };
        (text.len() > whole_bytes.min(room)).then(|| {
            match bulk::patch_outline(text).filter(|outline| outline.len() <= room) {
                Some(outline) => (outline, Alteration::Outlined),
                None => (bulk::ends(text, STRING_BYTES.min(room)), Alteration::Shortened),
            }
        })
    }

    /// The size of a copy that has all the room it wants. Counting stops once it is past `room`.
    fn need(&self, name: &str, value: &Value, room: usize, levels: usize) -> usize {
        let content = match value {
            Value::String(text) if text.len() <= STRING_BYTES => text.len(),
            Value::String(text) => {
                let measure = || {
                    self.shortened(name, text, ENOUGH).map_or(text.len(), |(short, _)| short.len())
                };
                *self.measured.borrow_mut().entry(text.as_ptr()).or_insert_with(measure)
            }
            Value::Array(items) if levels > 0 => {
                sum_past(room, items.iter().map(|item| self.need(name, item, room, levels - 1)))
            }
            Value::Object(fields) if levels > 0 => {
                sum_past(room, self.field_needs(name, fields, room, levels))
            }
            _ => 0,
        };
        NODE_BYTES + content
    }

    fn field_needs(
        &self,
        name: &str,
        fields: &Map<String, Value>,
        room: usize,
        levels: usize,
    ) -> impl Iterator<Item = usize> {
        fields.iter().map(move |(key, item)| {
            key.len().min(self.limits.text_bytes)
                + self.need(name_of(name, key, fields), item, room, levels - 1)
        })
    }
}

fn sum_past(limit: usize, mut sizes: impl Iterator<Item = usize>) -> usize {
    let mut sum = 0;
    while sum <= limit
        && let Some(size) = sizes.next()
    {
        sum += size;
    }
    sum
}

/// Commands and addresses are served first, from half of the room. Then the shortest fields come.
fn share_among_fields(
    mut room: usize,
    mut needs: Vec<usize>,
    fields: &Map<String, Value>,
) -> Vec<Option<usize>> {
    if needs.iter().sum::<usize>() <= room {
        return vec![Some(ENOUGH); needs.len()];
    }
    let (commands, mut others): (Vec<_>, Vec<_>) = fields
        .keys()
        .enumerate()
        .partition(|(_, key)| matches!(Role::of(key), Role::Command | Role::Address));
    let part = equal_part(room / 2, &Vec::from_iter(commands.iter().map(|(at, _)| needs[*at])));
    for (at, _) in &commands {
        if needs[*at] <= part {
            room -= mem::take(&mut needs[*at]);
        }
    }
    others.sort_by_key(|(at, _)| needs[*at]);
    share(room, &needs, commands.iter().chain(&others).map(|(at, _)| *at))
}

/// Gives the small entries all that they need, and the large ones equal parts of the rest. If there
/// are too many for that, those that come late in `order` get `None`.
fn share(room: usize, needs: &[usize], order: impl Iterator<Item = usize>) -> Vec<Option<usize>> {
    let largest = equal_part(room, needs).max(SMALLEST_SHARE.min(room / 2)).max(NODE_BYTES);
    let (mut shares, mut left) = (vec![None; needs.len()], room);
    for at in order {
        if let Some(rest) = left.checked_sub(needs[at].min(largest)) {
            left = rest;
            let fits = needs[at] <= largest;
            shares[at] = Some(if fits { ENOUGH } else { largest.saturating_sub(NODE_BYTES) });
        }
    }
    shares
}

/// The most that an entry may take, if all of them are to fit.
fn equal_part(mut room: usize, needs: &[usize]) -> usize {
    let mut needs = needs.to_vec();
    needs.sort_unstable();
    for (served, need) in needs.iter().enumerate() {
        let part = room / (needs.len() - served);
        if *need > part {
            return part;
        }
        room -= need;
    }
    ENOUGH
}
