//! The top level of a message that cannot be parsed.

use super::{Envelope, Message};

const MAX_KEPT: usize = 64 << 10;

/// A message with all that is nested in it left out. It gives the id of one that is too long or
/// too broken to parse, which may well stand at its end.
#[derive(Default)]
pub struct Outline {
    kept: Vec<u8>,
    depth: usize,
    in_string: bool,
    escaped: bool,
}

impl Outline {
    /// The outline of a whole line.
    pub fn of(bytes: &[u8]) -> Self {
        let mut outline = Self::default();
        outline.feed(bytes);
        outline
    }

    /// Takes the next piece of the line.
    pub fn feed(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            let outer = self.depth;
            match byte {
                _ if self.escaped => self.escaped = false,
                b'\\' if self.in_string => self.escaped = true,
                b'"' => self.in_string = !self.in_string,
                b'{' | b'[' if !self.in_string => self.depth += 1,
                b'}' | b']' if !self.in_string => self.depth = self.depth.saturating_sub(1),
                _ => {}
            }
            if outer.min(self.depth) <= 1 && self.kept.len() < MAX_KEPT {
                self.kept.push(byte);
            }
        }
    }

    /// The message as far as it was kept, if that can be read.
    pub fn message(&self) -> Option<Message> {
        Message::parse(&String::from_utf8_lossy(&self.kept)).ok()
    }

    /// `None` for what nobody waits on, such as a notification or a log line in JSON.
    pub fn envelope(&self) -> Option<Envelope> {
        self.message().filter(Message::is_protocol)?.envelope()
    }
}

opaque_debug!(Outline);
