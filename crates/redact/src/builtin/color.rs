//! Terminal colour codes, which can stand anywhere: `grep --color` puts them inside a name.

use memchr::{memchr, memchr_iter};

use super::{Span, head, leading};

/// Whether the text has the character with which a code begins, unless that is spelled out.
pub(super) fn has_escape(text: &str) -> bool {
    memchr(0x1b, text.as_bytes()).is_some()
}

pub(crate) fn is_in(text: &str) -> bool {
    codes(text).next().is_some()
}

/// Runs `find` on each coloured line without its codes.
pub(crate) fn find_in_lines(
    text: &str,
    spans: &mut Vec<Span>,
    find: impl Fn(&str, &mut Vec<Span>),
) {
    let mut plain = String::new();
    // Where each stretch between two codes starts, in `plain` and in `text`.
    let mut stretches: Vec<(usize, usize)> = Vec::new();
    let mut next_line = 0;
    for line in text.split_inclusive('\n') {
        let line_start = next_line;
        next_line += line.len();
        plain.clear();
        stretches.clear();
        let mut done = 0;
        for code in codes(line) {
            stretches.push((plain.len(), line_start + done));
            plain.push_str(&line[done..code.start]);
            done = code.end;
        }
        if stretches.is_empty() {
            continue;
        }
        stretches.push((plain.len(), line_start + done));
        plain.push_str(&line[done..]);

        let before = spans.len();
        find(&plain, spans);
        let in_text = |at: usize| {
            let (in_plain, in_text) =
                stretches[stretches.partition_point(|stretch| stretch.0 <= at) - 1];
            in_text + at - in_plain
        };
        for span in &mut spans[before..] {
            *span = in_text(span.start)..in_text(span.end - 1) + 1;
        }
    }
}

fn codes(line: &str) -> impl Iterator<Item = Span> {
    memchr_iter(b'[', line.as_bytes()).filter_map(|bracket| {
        let escapes = ["\x1b", "\\u001b", "\\u001B", "\\x1b", "\\x1B", "\\033"];
        let escape = escapes.iter().find(|escape| line[..bracket].ends_with(**escape))?;
        let rest = head(&line[bracket + 1..], 32);
        let numbers = leading(rest, |byte| matches!(byte, b'0'..=b'9' | b';' | b':'));
        let is_code = rest[numbers..].starts_with(['m', 'K']);
        is_code.then_some(bracket - escape.len()..bracket + numbers + 2)
    })
}
