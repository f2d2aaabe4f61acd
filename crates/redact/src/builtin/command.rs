//! Passwords that a command takes without a name that says so.

use super::name::Kind;
use super::value::{Place, secret};
use super::{Span, head, is_word_byte, leading, tail};

/// How far after its program a flag is looked for.
const COMMAND_BYTES: usize = 160;

/// The password in `-u user:password`, whose flag ends at `start`.
pub(super) fn user_password(text: &str, start: usize) -> Option<Span> {
    let (place, start) = Place::Argument.after_quote(text, start);
    let is_user = |byte| is_word_byte(byte) || matches!(byte, b'.' | b'@' | b'$' | b'{' | b'}');
    let colon = start + leading(head(&text[start..], 80), is_user);
    if !text[colon..].starts_with(':') {
        return None;
    }
    // Some services take the key as the user, with no password.
    let key = secret(&text[..colon], start, Kind::Token, place);
    let has_password = text[colon + 1..].starts_with(|next: char| !" \n\"'".contains(next));
    if has_password { secret(text, colon + 1, Kind::Password, place) } else { key }
}

/// The password of `mysql -p…`, `docker login -p …`, `vault login …` and their like. Most programs
/// mean something else by these flags.
pub(super) fn password_flag(text: &str, program: Span) -> Option<Span> {
    let name = &text[program.clone()];
    if name == "login "
        && let Some(token) = secret(text, program.end, Kind::AnyKey, Place::Bare)
    {
        return Some(token);
    }
    let flag = if name == "redis-cli" { " -a" } else { " -p" };
    // The space after a subcommand may be the one before the flag.
    let from = program.start + name.trim_end().len();
    let command = head(&text[from..], COMMAND_BYTES);
    let command = &command[..leading(command, |byte| !matches!(byte, b'\n' | b'|' | b';'))];
    let start = from + command.find(flag)? + flag.len();
    // After a space, MySQL takes the name of a database.
    let takes_space = !matches!(name, "mysql" | "mariadb");
    argument(text, start + usize::from(takes_space && text[start..].starts_with(' ')))
}

/// The quoted password after `IDENTIFIED BY`, of which `keyword` is the end.
pub(super) fn sql_password(text: &str, keyword: Span) -> Option<Span> {
    let is_whole = tail(&text[..keyword.start], 5).eq_ignore_ascii_case("ident");
    argument(text, keyword.end).filter(|span| is_whole && span.start > keyword.end)
}

/// The password that is the argument at `start`, quoted or not.
pub(super) fn argument(text: &str, start: usize) -> Option<Span> {
    let (place, start) = Place::Argument.after_quote(text, start);
    secret(text, start, Kind::Password, place)
}
