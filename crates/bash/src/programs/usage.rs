//! Where the command of a wrapper begins, by the wrapper's entry in the table of programs.

use crate::effects::{Argument, Invocation, Kind, Role};
use crate::word::{UNKNOWN, Word};

pub(super) struct WrapperArguments<'a> {
    words: &'a [Word],
    options: Vec<Argument>,
    pub(super) command: &'a [Word],
    /// The command may begin elsewhere, since an option is unknown or a word may become several.
    pub(super) is_unclear: bool,
}

impl<'a> WrapperArguments<'a> {
    /// `words` begins with the program. `None` if that is no wrapper.
    pub(super) fn of(invocation: &Invocation, words: &'a [Word]) -> Option<Self> {
        let first = invocation.wraps.then(|| invocation.operands().next())?;
        let end = first.map_or(words.len(), |operand| operand.at);
        // An operand of its own, such as the duration of `timeout`, comes before the command.
        let own_operand = first.filter(|operand| operand.role != Role::Any);
        let start = end + usize::from(own_operand.is_some());
        let options: Vec<_> =
            invocation.arguments.iter().take_while(|one| one.at < end).copied().collect();
        let may_take_next = |option: &Argument| match (option.kind, option.text(words)) {
            (Kind::UnknownOption, Some(text)) => text
                .split_once('=')
                .is_none_or(|(name, _)| !name.starts_with("--") || name.contains(UNKNOWN)),
            // An attached value may turn out to be empty.
            (_, Some(value)) => {
                option.value.is_some_and(|(at, _)| at == option.at)
                    && !words[option.at].text.starts_with("--")
                    && value.chars().all(|c| c == UNKNOWN)
            }
            _ => false,
        };
        let is_unclear = options.iter().any(may_take_next)
            || own_operand.is_some_and(|operand| {
                words[operand.at].may_be("-\0") && !words[operand.at].is_number()
            })
            || words[..start].iter().any(|word| word.may_repeat);
        Some(Self { words, options, command: &words[start..], is_unclear })
    }

    /// The value of the last option with one of these spellings, or `""` if it has none.
    pub(super) fn option(&self, spellings: &[&str]) -> Option<&'a str> {
        let is_wanted = |option: &&Argument| {
            spellings
                .iter()
                .any(|name| option.is_option(name) || self.words[option.at].text == *name)
        };
        Some(self.options.iter().rfind(is_wanted)?.text(self.words).unwrap_or_default())
    }
}
