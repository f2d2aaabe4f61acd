//! Where each interpreter takes its script from.

use crate::programs::is_listed;
use crate::word::Word;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Language {
    Python,
    JavaScript,
    Perl,
    Ruby,
    Php,
    Lua,
    AppleScript,
    Awk,
}

pub(super) enum Source<'a> {
    Text(&'a str),
    Input,
    File(&'a Word),
}

struct Interpreter {
    /// Separated by spaces and without a version, as are the options.
    programs: &'static str,
    language: Language,
    /// The options whose value is a script.
    script: &'static str,
    /// Other options that take the next word.
    valued: &'static str,
    /// The letters that may stand before a script's option in a group.
    flags: &'static str,
}

const INTERPRETERS: &[Interpreter] = &[
    Interpreter {
        programs: "python pypy py ipython",
        language: Language::Python,
        script: "-c",
        valued: "-W -X",
        flags: "bBdEiIOPqsSuvx",
    },
    Interpreter {
        programs: "node nodejs bun deno tsx ts-node zx",
        language: Language::JavaScript,
        script: "-e --eval -p --print -pe eval",
        valued: "-r --require --import --loader --input-type --env-file -C --conditions",
        flags: "",
    },
    Interpreter {
        programs: "perl",
        language: Language::Perl,
        script: "-e -E",
        valued: "-I",
        flags: "0123456789acilnpstTuUwWX",
    },
    Interpreter {
        programs: "ruby jruby",
        language: Language::Ruby,
        script: "-e",
        valued: "-I -r -C -E",
        flags: "0123456789acdlnpsvwW",
    },
    Interpreter {
        programs: "php",
        language: Language::Php,
        script: "-r -B -R -E --run",
        valued: "-d -c",
        flags: "nq",
    },
    Interpreter {
        programs: "lua luajit",
        language: Language::Lua,
        script: "-e",
        valued: "-l",
        flags: "",
    },
    Interpreter {
        programs: "osascript",
        language: Language::AppleScript,
        script: "-e",
        valued: "-l -s",
        flags: "",
    },
    // Their strings, comments and calls look like Python's.
    Interpreter {
        programs: "rscript r julia",
        language: Language::Python,
        script: "-e -E --eval",
        valued: "",
        flags: "",
    },
];

/// The scripts of a command, or `None` if its program is no interpreter.
pub(super) fn sources<'a>(
    name: &str,
    arguments: &'a [Word],
) -> Option<(Language, Vec<Source<'a>>)> {
    if is_listed("awk gawk mawk nawk", name) {
        let may_run = |word: &&Word| word.text.contains("system") || word.text.contains('|');
        let programs = arguments.iter().filter(may_run).map(|word| Source::Text(&word.text));
        return Some((Language::Awk, programs.collect()));
    }
    if name == "uv" && matches!(arguments, [run, .., last] if run.text == "run" && last.text == "-")
    {
        return Some((Language::Python, vec![Source::Input]));
    }
    let name = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
    let interpreter = INTERPRETERS.iter().find(|known| is_listed(known.programs, name))?;
    Some((interpreter.language, interpreter.sources(arguments)))
}

impl Interpreter {
    fn sources<'a>(&self, arguments: &'a [Word]) -> Vec<Source<'a>> {
        let (mut scripts, mut words) = (Vec::new(), arguments.iter());
        while let Some(word) = words.next() {
            match &*word.text {
                text if let Some(attached) = self.script_in(text) => {
                    let is_option = |word: &&Word| word.text.starts_with('-');
                    let next = || Some(&*words.find(|word| !is_option(word))?.text);
                    scripts.extend(
                        Some(attached)
                            .filter(|text| !text.is_empty())
                            .or_else(next)
                            .map(Source::Text),
                    );
                }
                "-" | "/dev/stdin" => break,
                "--version" | "--help" | "-V" => return scripts,
                text if self.language == Language::Python && text.starts_with("-m") => {
                    return scripts;
                }
                text if is_listed(self.valued, text) => _ = words.next(),
                "run" if self.language == Language::JavaScript => {}
                text if text.starts_with('-') => {}
                _ if scripts.is_empty() => return vec![Source::File(word)],
                _ => break,
            }
        }
        if scripts.is_empty() { vec![Source::Input] } else { scripts }
    }

    /// If `word` is a script's option, the text that is attached to it.
    fn script_in<'a>(&self, word: &'a str) -> Option<&'a str> {
        let (name, value) = word.split_once('=').unwrap_or((word, ""));
        if name.len() > 2 && is_listed(self.script, name) {
            return Some(value);
        }
        let group = word.strip_prefix('-')?.trim_start_matches(|c| self.flags.contains(c));
        let mut letters = self.script.split(' ').filter(|option| option.len() == 2);
        letters.find_map(|option| group.strip_prefix(&option[1..]))
    }
}
