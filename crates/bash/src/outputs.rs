//! What a command prints, where its words tell.

use std::sync::Arc;

use crate::line::Line;
use crate::programs::is_listed;
use crate::substitute::TEMPORARY_FOLDER;
use crate::word::{Derived, Expansion, Operation, UNKNOWN, Word};

/// They print what they fetch from the network.
const DOWNLOADERS: &str = "curl wget wget2 fetch http https xh curlie aria2c lynx nc ncat";

/// They print the code that puts a language's tools on the path.
const ENVIRONMENT_TOOLS: &str = "pyenv rbenv nodenv goenv jenv fnm mise rtx direnv conda mamba \
    micromamba brew opam ssh-agent minikube docker-machine luarocks zoxide starship";

fn sets_up(tool: &str, arguments: &[Word]) -> bool {
    const VERBS: &str = "init virtualenv-init env activate hook export shellenv shell.bash \
        shell.zsh shell.posix shell docker-env path";
    match tool {
        "ssh-agent" => arguments.iter().all(|word| word.text.starts_with('-')),
        _ => arguments.first().is_some_and(|verb| is_listed(VERBS, &verb.text)),
    }
}

/// Whether the command downloads, perhaps behind a wrapper such as `sudo`.
pub(crate) fn downloads(words: &[Word]) -> bool {
    let is_wrapper =
        |word: &Word| is_listed("sudo doas env timeout command nice", &word.program_name());
    let candidates = if words.first().is_some_and(is_wrapper) { words.len() } else { 1 };
    words.iter().take(candidates).any(|word| is_listed(DOWNLOADERS, &word.program_name()))
}

/// What `echo` or `printf` prints. Escapes are taken as zsh and `echo -e` take them.
pub(crate) fn printed_text(words: &[Word]) -> Option<Word> {
    let (program, arguments) = words.split_first()?;
    let separator = match &*program.program_name() {
        "echo" => ' ',
        "printf" => '\n',
        _ => return None,
    };
    let is_no_text = |word: &&Word| is_listed(r"-n -e -E -ne -en -- %s %s\n %b %b\n", &word.text);
    let mut printed = Word::default();
    for word in arguments.iter().skip_while(is_no_text) {
        if !printed.text.is_empty() {
            printed.text.push(separator);
        }
        printed.append(word.clone());
    }
    printed.text = printed.text.replace("\\n", "\n").replace("\\t", "\t");
    Some(printed)
}

impl Line {
    /// What a substitution with this one command becomes.
    pub(crate) fn output(&self, words: &[Word]) -> Option<Word> {
        let (program, arguments) = words.split_first()?;
        if self.scope.has_function(&program.text) {
            return None;
        }
        let derived = |subject: &Word, operation| {
            let derived = Derived { subject: subject.clone(), operation };
            let is_one_path = !subject.may_repeat && !subject.text.starts_with('-');
            is_one_path.then(|| Word::unknown(Expansion::Derived(Arc::new(derived))))
        };
        let texts: Vec<_> = words.iter().take(5).map(|word| &*word.text).collect();
        match texts[..] {
            ["nproc"] | ["id", "-u" | "-g"] | ["date", "+%s" | "+%s%N"] => {
                Some(Word::unknown(Expansion::Number))
            }
            // The shell would split the name at any letter in `IFS`.
            ["mktemp", ..] if self.scope.inherits("IFS") => self.temporary_name(arguments),
            ["dirname", _] => derived(&arguments[0], Operation::Dirname),
            ["basename", _] => derived(&arguments[0], Operation::Basename(String::new())),
            ["basename", _, suffix] if !suffix.contains(UNKNOWN) => {
                derived(&arguments[0], Operation::Basename(suffix.into()))
            }
            ["which", name] | ["command", "-v", name] if !name.contains([UNKNOWN, '/', ' ']) => {
                Some(Word { text: format!("{UNKNOWN}/{name}"), ..Word::unknown(Expansion::Folder) })
            }
            ["npm" | "pnpm" | "yarn", "bin" | "root" | "prefix", ..]
            | ["go", "env", "GOPATH" | "GOROOT" | "GOBIN"]
            | ["brew", "--prefix", ..]
            | ["rustc", "--print", "sysroot"]
            | ["poetry", "env", "info", "-p" | "--path"]
            | ["pyenv" | "rbenv", "root" | "prefix"]
            | ["conda", "info", "--base"] => Some(Word::unknown(Expansion::Folder)),
            _ if is_listed(ENVIRONMENT_TOOLS, &program.program_name())
                && sets_up(&program.program_name(), arguments) =>
            {
                Some(Word::unknown(Expansion::Setup))
            }
            _ => None,
        }
    }

    /// The name that `mktemp` makes. Its template's `X`s stand for the random letters.
    fn temporary_name(&self, arguments: &[Word]) -> Option<Word> {
        let in_temporary_folder = || Word::unknown(Expansion::Variable("TMPDIR".into()));
        let (mut folder, mut template, mut suffix) = (None, None, "");
        let mut words = arguments.iter();
        while let Some(word) = words.next() {
            match word.text.split_once('=').unwrap_or((&word.text, "")) {
                ("-d" | "-q" | "-u" | "--directory" | "--quiet" | "--dry-run", _) => {}
                ("-t" | "-dt" | "--tmpdir", "") => folder = Some(in_temporary_folder()),
                ("-p" | "-dp", _) => folder = Some(words.next()?.clone()),
                ("--tmpdir", given) if word.is_literal() => folder = Some(Word::literal(given)),
                ("--suffix", "") => suffix = &words.next()?.text,
                ("--suffix", given) => suffix = given,
                _ if word.text.starts_with('-') || template.is_some() => return None,
                _ => template = Some(word.clone()),
            }
        }
        let mut name = folder.or(template.is_none().then(in_temporary_folder)).unwrap_or_default();
        if name == in_temporary_folder() && self.scope.inherits("TMPDIR") {
            name = Word::literal(TEMPORARY_FOLDER);
        }
        if !name.text.is_empty() {
            name.text.push('/');
        }
        name.append(template.unwrap_or_else(|| Word::literal("tmp.XXXXXXXXXX")));
        name.text.push_str(suffix);
        (!name.text.contains([' ', '\t', '\n', '*', '?', '[']) && !suffix.contains(UNKNOWN))
            .then_some(name)
    }
}
