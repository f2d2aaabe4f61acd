//! Commands that store a secret, such as `gh secret set NAME --body …`.

use super::name::{self, Kind};
use super::value::{Place, secret};
use super::{Span, command, head, is_among, is_word_byte, leading, tail, trailing};

/// How much of a command is read on each side of the word that gives it away.
const COMMAND_BYTES: usize = 512;
const VERBS: &str = "set put create add update versions generic";
const VALUE_FLAGS: &str = "--value -v --body -b -w --secret-string --data --plaintext";

/// Adds the secrets of the command in which `keyword` stands, if that stores any.
pub(super) fn find(text: &str, keyword: Span, spans: &mut Vec<Span>) {
    let is_name = |byte: u8| is_word_byte(byte) || byte == b'/';
    let end = keyword.end + leading(head(&text[keyword.end..], 48), is_name);
    let Some(after) =
        head(&text[end..], 24).trim_start_matches(['"', '\'']).strip_prefix([' ', ':'])
    else {
        return;
    };
    let start = keyword.start - trailing(tail(&text[..keyword.start], 96), is_name);
    let (word, before) =
        (&text[start..end], tail(&text[..start], 24).trim_end_matches(['"', '\'']));
    let next = &after[..leading(head(after, 16), is_word_byte)];
    let follows = |words: &[&str]| words.iter().any(|word| before.ends_with(word));

    if (matches!(word, "secret" | "secrets" | "user-secrets") && is_among(next, VERBS))
        || matches!(word, "add-generic-password" | "add-internet-password")
        || (word == "--secret" && follows(&["config set "]))
        || follows(&["kv put ", "kv patch ", "vault write "])
    {
        stored_values(text, end, spans);
        spans.extend(piped_value(text, start));
    } else if follows(&["--name ", "--name=", "--key ", " set ", " add ", " create "])
        && let Some(kind) = name::kind(word, "")
    {
        spans.extend(flag_value(text, end, kind));
        spans.extend(piped_value(text, start).filter(|_| follows(&["env add "])));
    }
}

/// The value of `aws ssm put-parameter`, on either side of the `SecureString` at `at`.
pub(super) fn secure_parameter(text: &str, at: usize) -> Option<Span> {
    let before = tail(&text[..at], COMMAND_BYTES);
    flag_value(text, at - before.len() + before.rfind("put-parameter")?, Kind::Password)
}

fn flag_value(text: &str, from: usize, kind: Kind) -> Option<Span> {
    let value = arguments(text, from).find(|argument| is_among(argument.flag, VALUE_FLAGS))?;
    let (place, start) = Place::Argument.after_quote(text, value.start);
    secret(text, start, kind, place)
}

fn stored_values(text: &str, from: usize, spans: &mut Vec<Span>) {
    for Argument { flag, start: at } in arguments(text, from) {
        let (place, start) = Place::Argument.after_quote(text, at);
        let is_key = |byte: u8| is_word_byte(byte) || byte == b'.';
        let sign = start + leading(head(&text[start..], 64), is_key);
        let is_pair = text[sign..].starts_with('=')
            && text[sign + 1..].starts_with(|next: char| next != '=' && !next.is_whitespace());
        spans.extend(match flag {
            _ if is_among(flag, VALUE_FLAGS) || flag == "<<<" => command::argument(text, at),
            "" | "--from-literal" if is_pair => {
                let (place, start) = place.after_quote(text, sign + 1);
                secret(text, start, Kind::Password, place)
            }
            // The name of the secret is an operand too.
            "" => secret(text, start, Kind::AnyKey, place),
            _ => None,
        });
    }
}

/// What `echo` or `printf` pipes into the command that goes on at `at`.
fn piped_value(text: &str, at: usize) -> Option<Span> {
    let before = tail(&text[..at], COMMAND_BYTES);
    let (source, program) = before.rsplit_once('|')?;
    let printer = source.rfind("echo ").max(source.rfind("printf "))?;
    if program.contains(['\n', ';', '&']) || source[printer..].contains(['\n', '|']) {
        return None;
    }
    let last_word = source.trim_end().rfind(' ')? + 1;
    let offset = at - before.len();
    command::argument(&text[..offset + source.len()], offset + last_word)
}

/// A word that is no flag, and the flag just before it, if there is one.
struct Argument<'a> {
    flag: &'a str,
    start: usize,
}

/// The arguments from `from` to the end of the command.
fn arguments(text: &str, from: usize) -> impl Iterator<Item = Argument<'_>> {
    let window = head(&text[from..], COMMAND_BYTES);
    let (mut rest, mut flag) = (window, "");
    std::iter::from_fn(move || {
        loop {
            rest = rest.trim_start_matches([' ', '\t']);
            if let Some(next) = rest.strip_prefix("\\\n").or_else(|| rest.strip_prefix("\\\r\n")) {
                rest = next;
                continue;
            }
            let start = from + window.len() - rest.len();
            let word = &rest[..leading(rest, |byte| !byte.is_ascii_whitespace())];
            if word.is_empty() || word.starts_with(['|', ';', '&']) {
                return None;
            }
            rest = if word.ends_with(';') { "" } else { &rest[word.len()..] };
            if !word.starts_with('-') && word != "<<<" {
                return Some(Argument { flag: std::mem::take(&mut flag), start });
            } else if let Some((own, _)) = word.split_once('=') {
                flag = "";
                return Some(Argument { flag: own, start: start + own.len() + 1 });
            }
            flag = word;
        }
    })
}
