//! GNU parallel, which has a shell run its command once for each item.

use super::is_listed;
use super::usage::WrapperArguments;
use crate::line::{Context, Line};
use crate::scope::Known;
use crate::word::{Expansion, UNKNOWN, Word};

impl Line {
    pub(super) fn follow_parallel(
        &mut self,
        arguments: &WrapperArguments<'_>,
        input: Option<&Word>,
        inner: Context,
    ) {
        let mut groups = arguments.command.split_inclusive(is_separator);
        let first = groups.next().unwrap_or_default();
        let template = first
            .strip_suffix(
                first
                    .last()
                    .filter(|last| is_separator(last))
                    .map_or(&[][..], std::slice::from_ref),
            )
            .unwrap_or(first);
        let (mut separator, mut sources) = (first.last(), Vec::new());
        for group in groups {
            let items = group.iter().filter(|word| !is_separator(word));
            sources.push(match separator {
                Some(separator) if separator.text.starts_with("::::") => {
                    vec![Word::unknown(Expansion::ListItem)]
                }
                _ => items.map(|item| Word { may_repeat: false, ..item.clone() }).collect(),
            });
            separator = group.last();
        }
        if sources.is_empty() {
            sources.push(vec![Word::unknown(Expansion::ListItem)]);
        }
        let mut known = Known::default();
        let mut all_items = Vec::new();
        for (number, items) in (1..).zip(&sources) {
            known.set(&format!("item{number}"), items.clone());
            all_items.push(item(number));
        }
        let is_quoted = arguments.option(&["-q", "--quote"]).is_some();
        let spell = |word: &Word| match is_quoted {
            true if !word.text.contains('{') => format!("'{}'", word.text.replace('\'', r"'\''")),
            _ => word.whole_text().into_owned(),
        };
        let mut script = template.iter().map(spell).collect::<Vec<_>>().join(" ");
        if let Some(mark) = arguments.option(&["-I"]).filter(|mark| !mark.is_empty()) {
            script = script.replace(mark, "{}");
        }
        let all_items = all_items.join(" ");
        let mut filled = fill_in(&script, &all_items);
        if template.is_empty() {
            filled = format!("eval {all_items}");
        } else if filled == script {
            filled = format!("{script} {all_items}");
        }
        // These give one command several items, or pieces of one.
        if arguments
            .option(&["-n", "-N", "--max-args", "-m", "-X", "--xargs", "-C", "--colsep"])
            .is_some()
        {
            let items = sources.concat();
            self.add_possible_command([template, &items].concat(), inner);
            self.note_side_effect("a command that is put together from several items");
        }
        for item in sources[0].iter().filter(|item| item.is_literal()) {
            let fill =
                |word: &Word| Word { text: word.text.replace("{}", &item.text), ..word.clone() };
            if self.spend_on_guess(template) {
                self.add_unjoined(template.iter().map(fill).collect(), inner);
            }
        }
        if script.contains("{=") {
            self.note_doubt("`parallel` runs an expression in Perl");
        }
        if let Some(input) = input {
            self.add_possible_items(
                template,
                Some("{}").filter(|mark| script.contains(mark)),
                input,
                inner,
            );
        }
        self.read_script_with(known, &filled, inner);
    }

    /// Adds `command` with the items that `input` lists, in place of `mark` or else at its end.
    pub(super) fn add_possible_items(
        &mut self,
        command: &[Word],
        mark: Option<&str>,
        input: &Word,
        inner: Context,
    ) {
        for line in input.text.lines().filter(|line| !line.contains(UNKNOWN)) {
            let words = match mark {
                Some(mark) => command
                    .iter()
                    .map(|word| Word { text: word.text.replace(mark, line), ..word.clone() })
                    .collect(),
                None => {
                    let items = shlex::split(line).unwrap_or_default();
                    command
                        .iter()
                        .cloned()
                        .chain(items.iter().map(|item| Word::literal(item)))
                        .collect()
                }
            };
            self.add_possible_command(words, inner);
        }
    }
}

fn is_separator(word: &Word) -> bool {
    is_listed("::: :::+ :::: ::::+", &word.text)
}

/// How the script refers to the item from the source with this number.
fn item(number: usize) -> String {
    format!("\"${{item{number}}}\"")
}

/// The script with a variable in place of each placeholder, such as `{}`, `{2}` and `{/.}`.
fn fill_in(script: &str, all_items: &str) -> String {
    let mut pieces = script.split('{');
    let mut filled = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (inside, rest) = piece.split_once('}').unwrap_or(("none", piece));
        let edit = inside.trim_start_matches(|c: char| c.is_ascii_digit());
        let number = inside[..inside.len() - edit.len()].parse().unwrap_or(1);
        let value = match edit {
            _ if filled.ends_with('$') => None,
            "" if inside.is_empty() => Some(all_items.to_owned()),
            "" => Some(item(number)),
            "." | "/." => Some(format!("\"${{item{number}%.*}}\"")),
            "/" => Some(format!("\"${{item{number}##*/}}\"")),
            "//" => Some(format!("\"${{item{number}%/*}}\"")),
            "#" | "%" => Some("1".into()),
            _ => None,
        };
        match value {
            Some(value) => filled.extend([&value, rest]),
            None => filled.extend(["{", piece]),
        }
    }
    filled
}
