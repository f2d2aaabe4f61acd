//! The parser: one pass from left to right, with one token of lookahead.
//!
//! `scanner`, `expansion` and `heredoc` read words from characters. `tokens` tells words from
//! operators, `grammar` descends through the commands, and `simple` adds each to the [`Line`]. A
//! substitution is a script within a word, so the scanner calls the grammar in turn.
//!
//! No syntax tree is built, since any command of a line may run. How they are joined matters only for
//! what a pipe carries, and for which `assignments` surely hold.

mod assignments;
mod expansion;
mod grammar;
mod heredoc;
mod scanner;
mod simple;
#[cfg(test)]
mod tests;
mod tokens;

use self::grammar::Parser;
use self::scanner::Scanner;
use crate::line::{Context, Doubt, Line};

const SYNTAX_ERROR: Doubt = "the command line does not parse";

/// Adds the commands of `script` to `line`, up to the first line that cannot be read.
pub(crate) fn parse(script: &str, line: &mut Line, context: Context) -> Result<(), Doubt> {
    Parser::new(&mut Scanner::new(script, line, context)).script()
}
