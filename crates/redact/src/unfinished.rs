//! Whether the end of a text may be the start of a secret whose rest has not come yet.

use std::ops::Range;
use std::sync::OnceLock;

use regex_automata::hybrid::LazyStateID;
use regex_automata::hybrid::dfa::DFA;
use regex_automata::{Anchored, Input};

use super::pieces::MARGIN;
use super::{Redactor, builtin};

/// How much text the built-in patterns read before the start of a secret.
const CONTEXT: usize = 1 << 10;
/// How far after the last full line of a private key its next line or its footer may end.
const KEY_GAP: usize = 200;
const KEY_HEADER: &str = "-----BEGIN ";
/// Passes for the rest of a token or a password, and for a line of a private key.
const RANDOM: &str = "k7QzX2vJ9qWm4RzT8xKp3VnZ6jQw5HxB7gYc2LzF9wKq4Mv8";
/// What makes a secret of the text before it: a line's end, a closing quote, or an address's host.
const ENDINGS: [&str; 3] = ["\n", "\"'\n", "@tcp(\n"];

/// Where in `text` an unfinished secret may start, or else its length. `secrets` are those that are
/// found as it stands, and what lies before `given` is past holding back.
pub(super) fn start(
    redactor: &Redactor,
    patterns: &Patterns,
    text: &str,
    given: usize,
    secrets: &[Range<usize>],
) -> usize {
    let last = secrets.iter().rfind(|secret| secret.start < text.len());
    // The marker of a secret that is found already will stand for its rest too.
    if text.len() <= given || last.is_some_and(|secret| secret.end >= text.len()) {
        return text.len();
    }
    let starts = [
        last.filter(|secret| may_go_on(&text[(*secret).clone()], &text[secret.end..]))
            .map(|secret| secret.end),
        continued_start(redactor, text),
        word_start(text),
        header_start(text),
        patterns.start(redactor, text.as_bytes(), given),
    ];
    text.floor_char_boundary(starts.into_iter().flatten().min().unwrap_or(text.len()))
}

/// Whether the `rest` of the text may yet turn out to belong to the `secret` before it.
fn may_go_on(secret: &str, rest: &str) -> bool {
    let is_open_key = secret.starts_with(KEY_HEADER) && !secret.ends_with("-----");
    // Some tokens end in `=` and a checksum.
    let is_checksum = rest.bytes().all(|byte| byte == b'=' || byte.is_ascii_alphanumeric());
    rest.len() < KEY_GAP && (is_open_key || is_checksum)
}

/// Where the longest end of `bytes` starts that begins a registered value, or else their length.
pub(super) fn registered_start(redactor: &Redactor, bytes: &[u8]) -> usize {
    let registered = redactor.secrets.read();
    let starts = registered.spellings.iter().filter_map(|(secret, label_len)| {
        let secret = secret.as_bytes();
        let from = bytes.len().saturating_sub(secret.len() - 1);
        let mut starts = memchr::memchr_iter(secret[0], &bytes[from..]).map(|at| from + at);
        starts.find(|&at| secret.starts_with(&bytes[at..])).map(|at| at + label_len)
    });
    starts.fold(bytes.len(), usize::min)
}

/// Lets the text go on at random, and asks the built-in patterns for a secret across the joint.
fn continued_start(redactor: &Redactor, text: &str) -> Option<usize> {
    let from = text.floor_char_boundary(text.len().saturating_sub(CONTEXT));
    let (tail, mut spans) = (&text[from..], Vec::new());
    for ending in ENDINGS {
        redactor.audience.find_built_in(&[tail, RANDOM, ending].concat(), &mut spans);
    }
    let across = spans.iter().filter(|span| span.start < tail.len() && span.end > tail.len());
    across.map(|span| from + span.start).min()
}

/// The last word, if it is like a token. Some formats have a fixed length or several parts, so no
/// random continuation fits them.
fn word_start(text: &str) -> Option<usize> {
    let fits = |c: char| c.is_ascii_alphanumeric() || "_-.+/~".contains(c);
    let start = text.trim_end_matches(fits).len();
    let word = &text[start..];
    let is_mixed = word.contains(char::is_numeric) && word.contains(char::is_uppercase);
    let is_like_token = (is_mixed && word.len() >= 6) || word.contains("eyJ");
    (is_like_token || builtin::may_begin_token(word)).then_some(start)
}

/// The header of a private key, if the text ends within one.
fn header_start(text: &str) -> Option<usize> {
    let from = text.floor_char_boundary(text.len().saturating_sub(64));
    let mut starts = text[from..].match_indices('-').map(|(at, _)| from + at);
    starts.find(|&at| match text[at..].strip_prefix(KEY_HEADER) {
        Some(label) => !label.contains(['\n', '\r']),
        None => text.len() - at > 1 && KEY_HEADER.starts_with(&text[at..]),
    })
}

/// A redactor's own patterns as automata, which can tell a match that has only begun.
#[derive(Default)]
pub(super) struct Patterns(OnceLock<Vec<Option<DFA>>>);

impl Patterns {
    fn start(&self, redactor: &Redactor, bytes: &[u8], given: usize) -> Option<usize> {
        let patterns = redactor.patterns.as_deref()?;
        let automata = self.0.get_or_init(|| {
            let config = DFA::config().unicode_word_boundary(true).skip_cache_capacity_check(true);
            let mut builder = DFA::builder();
            builder.configure(config.minimum_cache_clear_count(Some(0)));
            patterns.iter().map(|pattern| builder.build(pattern.as_str()).ok()).collect()
        });
        let from = given.max(bytes.len().saturating_sub(2 * MARGIN));
        let starts = automata.iter().map(|automaton| {
            // Where the automaton cannot tell, an unfinished line waits for its end.
            let line = || memchr::memrchr2(b'\n', b'\r', bytes).map_or(0, |at| at + 1);
            automaton.as_ref().and_then(|dfa| match_start(dfa, bytes, from)).unwrap_or_else(line)
        });
        starts.min()
    }
}

/// The first place after `from` where a match begins that more bytes could complete, or else the
/// length of `bytes`. `None` if the automaton gives up.
fn match_start(dfa: &DFA, bytes: &[u8], from: usize) -> Option<usize> {
    let mut cache = dfa.create_cache();
    // A try that meets an earlier one's state will fail as that did, which keeps the time linear.
    let mut tried: Vec<Option<LazyStateID>> = vec![None; bytes.len() - from];
    'starts: for start in from..bytes.len() {
        let input = Input::new(bytes).range(start..).anchored(Anchored::Yes);
        let mut state = dfa.start_state_forward(&mut cache, &input).ok()?;
        for (&byte, tried) in bytes[start..].iter().zip(&mut tried[start - from..]) {
            state = dfa.next_state(&mut cache, state, byte).ok().filter(|next| !next.is_quit())?;
            if state.is_dead() || tried.replace(state) == Some(state) {
                continue 'starts;
            }
        }
        // The automaton reports a match one byte late, and is dead only after the next.
        for byte in 0..=u8::MAX {
            let next = dfa.next_state(&mut cache, state, byte).ok()?;
            if !next.is_dead() && !next.is_quit() {
                return Some(start);
            }
        }
    }
    Some(bytes.len())
}
