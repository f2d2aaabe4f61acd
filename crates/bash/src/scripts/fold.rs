//! Joins the strings that a script joins, so that `Path.home() / ".ssh"` is `~/.ssh`, and
//! `base + "/etc"` is not taken for `/etc`.

use std::collections::HashMap;

use super::interpreters::Language;
use super::tokens::Token::{self, Close, Comma, End, Name, Open, Operator, Text};
use crate::programs::is_listed;
use crate::word::UNKNOWN;

/// A longer string is no path, and is not copied.
const MAX_PATH_BYTES: usize = 512;

/// They make a path of their arguments.
const PATH_MAKERS: &str = "Path PurePath PosixPath Pathname join resolve expanduser expand_path abspath realpath normpath";

struct Folder<'a> {
    language: Language,
    folded: Vec<Token<'a>>,
    /// The indices in `folded` of the brackets that are open.
    open: Vec<usize>,
    /// The string that each variable was last given.
    constants: HashMap<&'a str, String>,
    in_paths: Vec<&'a str>,
}

/// Also gives the variables of unknown value that became a name in a path.
pub(super) fn fold(tokens: Vec<Token<'_>>, language: Language) -> (Vec<Token<'_>>, Vec<&str>) {
    let mut folder = Folder {
        language,
        folded: Vec::new(),
        open: Vec::new(),
        constants: HashMap::new(),
        in_paths: Vec::new(),
    };
    for token in tokens {
        // A call or a subscript binds tighter than the operator before it.
        if !matches!(token, Open(_)) && token != Operator(".") || folder.joins_with_dot() {
            folder.fold_operator();
        }
        match token {
            Open(_) => folder.open.push(folder.folded.len()),
            End => folder.note_constant(),
            _ => {}
        }
        let closes = token == Close;
        folder.folded.push(token);
        if closes && let Some(open) = folder.open.pop() {
            folder.fold_call(open);
        }
        folder.fold_home();
    }
    (folder.folded, folder.in_paths)
}

impl Folder<'_> {
    fn joins_with_dot(&self) -> bool {
        matches!(self.language, Language::Perl | Language::Php)
    }

    fn note_constant(&mut self) {
        if let [.., Name(name), Operator("="), value] = &self.folded[..] {
            match value {
                Text(text) if text.len() <= MAX_PATH_BYTES => {
                    self.constants.insert(name, text.clone())
                }
                _ => self.constants.remove(name),
            };
        }
    }

    fn constant(&self, name: &str) -> String {
        self.constants.get(name).cloned().unwrap_or_else(|| UNKNOWN.into())
    }

    /// Replaces the tokens from `start` on, and the names that qualify them, by one string.
    fn replace(&mut self, mut start: usize, text: String) {
        while let [.., Name(_), Operator("." | "::")] = self.folded[..start] {
            start -= 2;
        }
        self.folded.truncate(start);
        self.folded.push(Text(text));
    }

    fn fold_home(&mut self) {
        let length = match &self.folded[..] {
            [.., Name("env"), Operator("."), Name("HOME")]
            | [.., Name("Dir"), Operator("."), Name("home")] => 3,
            _ => return,
        };
        self.replace(self.folded.len() - length, "~".into());
    }

    /// `a + b` or `a / b` at the end, of which one side is a string.
    fn fold_operator(&mut self) {
        let end = self.folded.len();
        let (left, operator, right) = match &self.folded[..] {
            [.., Text(_), Text(_)] if self.language == Language::Python => (end - 2, "", end - 1),
            [.., _, Operator(operator @ ("+" | "/" | "..")), Text(_) | Name(_)] => {
                (end - 3, *operator, end - 1)
            }
            [.., _, Operator("."), Text(_) | Name(_)] if self.joins_with_dot() => {
                (end - 3, ".", end - 1)
            }
            _ => return,
        };
        if !matches!(self.folded[left], Text(_)) && !matches!(self.folded[right], Text(_)) {
            return;
        }
        let second = match &self.folded[right] {
            Text(text) => text.clone(),
            Name(name) => self.constant(name),
            _ => return,
        };
        if let Name(name) = self.folded[right]
            && second == "\0"
            && (operator == "/" || matches!(&self.folded[left], Text(text) if text.ends_with('/')))
        {
            self.in_paths.push(name);
        }
        let (start, mut text) = match &mut self.folded[left] {
            Text(text) => (left, std::mem::take(text)),
            &mut Name(name) => (left, self.constant(name)),
            _ => (right, UNKNOWN.into()),
        };
        if operator == "/" {
            text.push('/');
        }
        text.push_str(&second);
        self.replace(start, text);
    }

    /// The call whose brackets begin at `open` and have just closed, if it makes a path.
    fn fold_call(&mut self, open: usize) {
        let Some(&Name(callee)) = self.folded[..open].last() else { return };
        let arguments = &self.folded[open + 1..self.folded.len() - 1];
        let text = match (callee, arguments) {
            ("home" | "homedir", []) => "~".into(),
            ("cwd" | "getcwd", []) => ".".into(),
            ("environ" | "getenv" | "ENV", [Name("HOME")]) => "~".into(),
            ("environ" | "getenv" | "ENV", [Text(name)]) if name == "HOME" => "~".into(),
            // `", ".join(a)` joins no paths.
            _ if matches!(self.folded[..open], [.., Text(_) | Close, Operator("."), _]) => return,
            _ if is_listed(PATH_MAKERS, callee) && arguments.len() < 32 => {
                let part = |argument: &[Token<'_>]| match argument {
                    [Text(text)] if text.len() <= MAX_PATH_BYTES => Some(text.clone()),
                    [Name(name)] => Some(self.constant(name)),
                    _ if has_string(argument) => None,
                    _ => Some(UNKNOWN.into()),
                };
                let parts: Option<Vec<_>> =
                    arguments.split(|token| *token == Comma).map(part).collect();
                match parts.filter(|_| has_string(arguments)) {
                    Some(parts) => parts.join("/"),
                    None => return,
                }
            }
            _ => return,
        };
        self.replace(open - 1, text);
    }
}

fn has_string(tokens: &[Token<'_>]) -> bool {
    tokens.iter().any(|token| matches!(token, Text(_) | Token::Command(_)))
}
