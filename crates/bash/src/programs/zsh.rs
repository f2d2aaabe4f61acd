//! The builtins, keywords and variables of zsh that run or evaluate what bash would not.

use super::builtins::without_dashes;
use super::is_listed;
use crate::line::{Context, Line};
use crate::word::{UNKNOWN, Word};

/// Assigning to one of these tables defines a function, an alias or a program's path, or sets options.
const TABLES: &str = "functions dis_functions aliases dis_aliases galiases dis_galiases saliases \
    dis_saliases commands options nameddirs mapfile";

/// These are tied to a variable of the environment, or change how the shell works.
const SETTINGS: &str = "path cdpath fpath manpath mailpath module_path fignore psvar histchars \
    prompt watch argv dirstack zsh_eval_context";

/// They hold numbers, so what is assigned to them is evaluated.
const NUMBERS: &str = "SECONDS HISTSIZE SAVEHIST COLUMNS LINES SHLVL FUNCNEST KEYTIMEOUT LISTMAX \
    MAILCHECK LOGCHECK ERRNO UID EUID GID EGID TRY_BLOCK_ERROR TRY_BLOCK_INTERRUPT ZLE_RPROMPT_INDENT";

/// Options that change neither how a line is parsed nor what is run, without `no` and underscores.
const PLAIN_OPTIONS: &str = "errexit errreturn pipefail unset xtrace verbose nullglob match glob \
    globdots dotglob clobber allexport monitor notify hup errtrace functrace posix history \
    histexpand banghist braceexpand hashall physical exec ignoreeof vi emacs shwordsplit \
    localoptions interactivecomments";

pub(super) fn is_setting(name: &str) -> bool {
    is_listed(SETTINGS, name) || name.ends_with("_functions")
}

pub(super) fn is_evaluated(name: &str) -> bool {
    is_listed(NUMBERS, name) || is_listed("PROMPT4 PS1 PS2 PS3 PROMPT", name)
}

impl Line {
    /// Notes that `name` is given a value, which may be a list.
    pub(super) fn note_zsh_assignment(&mut self, name: &str, may_be_list: bool) {
        if (may_be_list && is_listed(TABLES, name))
            || is_listed("NULLCMD READNULLCMD STTY ARGV0", name)
        {
            self.note_doubt("in zsh, the command line changes what a command's name means");
        }
    }

    /// Notes that a shell's option is set by its name.
    pub(super) fn note_shell_option(&mut self, option: &Word) {
        let name = option.text.to_ascii_lowercase().replace(['_', '-'], "");
        let stem = name.trim_start_matches("no");
        if !is_listed(PLAIN_OPTIONS, &name) && !is_listed(PLAIN_OPTIONS, stem) {
            self.note_doubt("the command line changes how the shell reads it");
        }
    }

    /// Adds what zsh would run or evaluate for the command `name`.
    pub(crate) fn follow_zsh(
        &mut self,
        name: &str,
        arguments: &[Word],
        input: &Option<Word>,
        inner: Context,
    ) {
        let options = || arguments.iter().take_while(|word| word.text.starts_with(['-', '+']));
        let has_option = |letters: &[char]| options().any(|word| word.text.contains(letters));
        match name {
            // `=ls` is the path of `ls`.
            _ if let Some(program) = name.strip_prefix('=').filter(|rest| !rest.is_empty()) => {
                let words = [&[Word::literal(program)], arguments].concat();
                self.add_command(Vec::new(), words, &mut input.clone(), inner);
            }
            // A brace opens a group with no blank after it, and a keyword may follow a redirection.
            _ if name.starts_with('{') || is_listed("! coproc foreach", name) => {
                self.note_doubt("zsh takes the name of a command for a keyword");
            }
            "nocorrect" => self.follow_keyword(arguments, input, inner),
            "repeat" if let Some((count, command)) = arguments.split_first() => {
                self.note_numbers(std::slice::from_ref(count));
                self.follow_keyword(command, input, inner);
            }
            "emulate" if !arguments.is_empty() => {
                if let Some(pair) = arguments.windows(2).find(|pair| pair[0].text == "-c") {
                    self.read_script(&pair[1].text, inner);
                }
                if !arguments.iter().all(|word| is_listed("-L -R -LR zsh", &word.text)) {
                    self.note_doubt("the command line changes how the shell reads it");
                }
            }
            "setopt" | "unsetopt" => {
                arguments.iter().for_each(|option| self.note_shell_option(option))
            }
            "set" => {
                let words = arguments.iter().take_while(|word| word.text != "--");
                for (option, value) in words.zip(&arguments[arguments.len().min(1)..]) {
                    match option.text.strip_prefix(['-', '+']) {
                        Some(letters) if letters.ends_with('o') => self.note_shell_option(value),
                        Some(letters) if letters.ends_with('A') => self.note_variable(&value.text),
                        _ => {}
                    }
                }
                for attached in options()
                    .filter_map(|word| word.text.split_once('o'))
                    .filter(|(_, name)| name.len() > 2)
                {
                    self.note_shell_option(&Word::literal(attached.1));
                }
            }
            "print" if has_option(&['P', 'f', 'v', 'z', UNKNOWN]) => self.note_evaluation(),
            "print" if arguments.first().is_some_and(|first| first.may_be("-P")) => {
                self.note_evaluation()
            }
            "printf" => self.note_printf(arguments),
            "exit" | "return" | "shift" | "break" | "continue" | "logout" | "bye" => {
                self.note_numbers(arguments)
            }
            "integer" | "float" => self.note_evaluation(),
            "test" | "[" | "[[" | "read" => {
                for pair in arguments
                    .windows(2)
                    .filter(|pair| pair[0].may_be("-t") && !pair[0].is_unknown())
                {
                    self.note_numbers(&pair[1..]);
                }
            }
            "hash" if arguments.iter().any(|word| word.may_be("\0=\0")) => {
                self.note_doubt("in zsh, the command line changes what a command's name means");
            }
            "autoload" | "functions" | "disable" | "zmodload" | "zstyle" | "zle" | "sched"
            | "zpty" | "zargs" | "zregexparse" | "zformat" | "zparseopts"
                if !arguments.is_empty() =>
            {
                self.note_doubt("a builtin of zsh may run its argument");
            }
            _ => {}
        }
    }

    /// After a keyword, a command may begin with assignments.
    fn follow_keyword(&mut self, words: &[Word], input: &Option<Word>, inner: Context) {
        let (assignments, command) =
            words.split_at(words.iter().take_while(|word| word.assigned_name().is_some()).count());
        self.add_command(assignments.to_vec(), command.to_vec(), &mut input.clone(), inner);
    }

    fn note_numbers(&mut self, words: &[Word]) {
        if !words.iter().all(Word::is_number) {
            self.note_evaluation();
        }
    }

    /// The argument of each conversion that takes a number is an arithmetic expression.
    fn note_printf(&mut self, arguments: &[Word]) {
        let Some((format, values)) = without_dashes(arguments).split_first() else { return };
        let (mut takes_number, mut is_irregular) = (Vec::new(), !format.is_literal());
        for conversion in format.text.replace("%%", "").split('%').skip(1) {
            let letter =
                conversion.trim_start_matches(|c: char| c.is_ascii_digit() || "-+ #.".contains(c));
            is_irregular |= letter.starts_with(['*', '$', '\\']);
            takes_number.push(!letter.starts_with(['s', 'b', 'q', 'c']));
        }
        // An escape may spell a `%`, and a word that splits moves those after it.
        is_irregular |= ["\\45", "\\045", "\\x25", "\\u", "\\U"]
            .iter()
            .any(|escape| format.text.contains(escape))
            || (takes_number.contains(&true) && values.iter().any(|word| word.may_repeat));
        if is_irregular {
            return self.note_numbers(values);
        }
        for (value, _) in
            values.iter().zip(takes_number.iter().cycle()).filter(|(_, is_numeric)| **is_numeric)
        {
            self.note_numbers(std::slice::from_ref(value));
        }
    }
}
