//! What a script may do with a string, as far as the code around it tells.
//!
//! A string is followed outwards through lists and conversions, and on through the variables that it
//! is given to. A function that is not known here may do anything with it.

use std::collections::HashMap;

use super::tokens::Token::{self, Close, Comma, End, Name, Open, Operator, Text};
use super::word_of;
use crate::mentions::Access;
use crate::programs::is_listed;
use crate::word::{Expansion, Word};

/// Through how many brackets and variables a string is followed.
const MAX_STEPS: usize = 12;
/// How many tokens of a call are searched for its other arguments.
const MAX_CALL_TOKENS: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Use {
    File(Access),
    /// It is a folder that is deleted with all that is in it.
    DeleteTree,
    Run,
}

const ANY: Use = Use::File(Access::Any);
const READ: Use = Use::File(Access::Read);
const WRITE: Use = Use::File(Access::Write);
const DELETE: Use = Use::File(Access::Delete);

/// With none of these names, and no such module, a script starts no program.
const STARTERS: &str = "system popen Popen subprocess pexpect pty sh plumbum getoutput exec execSync \
    execFile execFileSync execa spawn spawnSync execl execlp execv execvp spawnlp spawnvp Open3 \
    create_subprocess_shell create_subprocess_exec shell_exec passthru proc_open Command shell \
    doShellScript __import__ getline";
const RUNNERS: &str = "system popen Popen run call check_call check_output getoutput getstatusoutput \
    exec execSync execFile execFileSync spawn spawnSync shell_exec passthru execute script";

/// Their result stands for their argument, or for the value that they are called on.
const CONVERSIONS: &str = "Path PurePath Pathname str String URL resolve absolute expanduser abspath \
    realpath normpath as_posix toString strip trim format encode sorted list tuple set enumerate \
    dedent glob rglob iglob globSync iterdir joinpath with_suffix with_name parent items values";

/// They print, compare or search their arguments, or store them as content.
const TEXT_FUNCTIONS: &str = "print println pprint printf puts p say echo die warn log error info \
    debug warning exit write writelines write_text write_bytes replace replaceAll sub subn gsub search \
    match fullmatch findall finditer compile test startswith endswith startsWith endsWith includes \
    include contains count find rfind index indexOf split rsplit splitlines partition strip lstrip \
    rstrip len repr get getenv has hasattr getattr isinstance dumps stringify loads assertEqual \
    assertIn equal strictEqual Error Exception ValueError RuntimeError SystemExit assert lower upper \
    length toBe toEqual dialog notification";

const NAMERS: &str = "exists existsSync exist isfile isdir is_file is_dir islink stat statSync lstat \
    getsize getmtime access accessSync listdir scandir walk readdir readdirSync basename dirname \
    splitext relpath relative_to name stem suffix file_exists chdir";
const READERS: &str = "require import file file_get_contents createReadStream foreach lines dofile";
const WRITERS: &str = "writeFile writeFileSync appendFile appendFileSync createWriteStream \
    writeTextFile writeTextFileSync file_put_contents truncate truncateSync chmod chmodSync chown \
    touch mkdir mkdirSync makedirs";
const DELETERS: &str = "remove unlink unlinkSync rmdir removedirs delete rm_f";
const TREE_DELETERS: &str = "rmtree remove_tree rm_rf rm_r remove_dir remove_entry rimraf rimrafSync removeSync emptyDirSync";
const COPIERS: &str = "copy copy2 copyfile copytree copyFile copyFileSync cp cpSync cp_r";
const MOVERS: &str = "move rename renames renameSync mv";

pub(super) struct ArgumentList {
    pub(super) words: Vec<Word>,
    /// The index of the token after its last word.
    pub(super) end: usize,
    /// Whether the script does nothing else with its strings.
    pub(super) is_only_run: bool,
}

pub(super) struct Script<'t, 'a> {
    tokens: &'t [Token<'a>],
    /// For each token, the index of the bracket that is open around it.
    enclosing: Vec<Option<usize>>,
    /// For each opening bracket, the index of the closing one.
    closing: HashMap<usize, usize>,
    /// Where each name stands, other than as a member.
    places: HashMap<&'a str, Vec<usize>>,
    uses_of_variables: HashMap<&'a str, Vec<Use>>,
    pub(super) starts_programs: bool,
}

impl<'t, 'a> Script<'t, 'a> {
    /// `in_paths` are the variables that were folded into a path.
    pub(super) fn new(tokens: &'t [Token<'a>], in_paths: Vec<&'a str>) -> Self {
        let (mut enclosing, mut closing, mut places) =
            (Vec::new(), HashMap::new(), HashMap::<_, Vec<_>>::new());
        let (mut open, mut starts_programs) = (Vec::new(), false);
        for (at, token) in tokens.iter().enumerate() {
            if *token == Close
                && let Some(opening) = open.pop()
            {
                closing.insert(opening, at);
            }
            enclosing.push(open.last().copied());
            match token {
                Open(_) => open.push(at),
                Name(name) if at == 0 || tokens[at - 1] != Operator(".") => {
                    places.entry(*name).or_default().push(at)
                }
                _ => {}
            }
            starts_programs |= match &tokens[..=at] {
                [.., Name("os"), Operator("."), Name("execute")] => true,
                [.., Name("print" | "printf"), _, Operator("|")] | [.., Operator("|"), Text(_)] => {
                    true
                }
                [.., Name(name)] => is_listed(STARTERS, name),
                [.., Text(module)] => module.ends_with("child_process"),
                _ => false,
            };
        }
        Self {
            tokens,
            enclosing,
            closing,
            places,
            uses_of_variables: in_paths.into_iter().map(|name| (name, vec![ANY])).collect(),
            starts_programs,
        }
    }

    /// What may happen to the string at `at`. Empty if it is only text.
    pub(super) fn uses(&mut self, at: usize) -> Vec<Use> {
        self.follow(at, at, MAX_STEPS)
    }

    /// The list, or the arguments of the call, that begin after `open`, if a program may be given them.
    pub(super) fn argument_list(&mut self, open: usize) -> Option<ArgumentList> {
        let [Text(program), Comma, ..] = &self.tokens[open + 1..] else { return None };
        let mut close = match self.tokens[open] {
            Open(_) => *self.closing.get(&open)?,
            // A call with no brackets.
            Name(_) => {
                open + self.tokens[open..]
                    .iter()
                    .take(MAX_CALL_TOKENS)
                    .position(|token| *token == End)?
            }
            _ => return None,
        };
        let is_call = self.callee(open).is_some() || matches!(self.tokens[open], Name(_));
        let (first, last) = if is_call { (open + 1, open + 1) } else { (open, close) };
        let uses = self.follow(first, last, MAX_STEPS);
        if program.contains(' ') || !uses.iter().any(|how| matches!(*how, Use::Run | ANY)) {
            return None;
        }
        if let [Operator("+"), Open('['), ..] = self.tokens[close + 1..] {
            close = *self.closing.get(&(close + 2))?;
        }
        let mut words = Vec::new();
        for three in self.tokens[open..=close].windows(3).take(MAX_CALL_TOKENS) {
            match three {
                [Comma, Name(_), Operator("=")] => break,
                [Operator(":"), Text(_), _] => {}
                [_, Text(text), _] => words.push(word_of(text)),
                [Comma, Name(_), Comma | Close] => words.push(Word::unknown(Expansion::Other)),
                _ => {}
            }
        }
        let end = close.min(open + MAX_CALL_TOKENS);
        Some(ArgumentList { words, end, is_only_run: uses == [Use::Run] })
    }

    /// The function that the bracket at `open` calls.
    fn callee(&self, open: usize) -> Option<&'a str> {
        match self.tokens[..=open] {
            [.., Name(name), Open('(')] if !is_listed("in of if and or not return", name) => {
                Some(name)
            }
            _ => None,
        }
    }

    /// The uses of the value that the tokens from `first` to `last` make.
    fn follow(&mut self, first: usize, last: usize, steps: usize) -> Vec<Use> {
        let Some(steps) = steps.checked_sub(1) else { return vec![ANY] };
        let (before, after) = (&self.tokens[..first], &self.tokens[last + 1..]);
        if let [Operator("." | "->"), Name(method), rest @ ..] = after {
            let call = rest.first().and(self.closing.get(&(last + 3)).copied());
            let arguments = call.map_or(&[][..], |close| &self.tokens[last + 4..close]);
            return match *method {
                "split" if self.starts_programs => {
                    self.follow(first, call.unwrap_or(last + 2), steps)
                }
                _ if is_listed(CONVERSIONS, method) => {
                    self.follow(first, call.unwrap_or(last + 2), steps)
                }
                _ => method_uses(method, arguments),
            };
        }
        match (before, after) {
            ([.., Name("for" | "const" | "let" | "var"), Name(name), Name("in" | "of")], _) => {
                return self.follow_variable(name, steps);
            }
            ([.., Comma, Name(name), Name("in")], [Operator(":"), ..]) => {
                return self.follow_variable(name, steps);
            }
            ([.., token], _) if compares(token) => return Vec::new(),
            (_, [token, ..]) if compares(token) => return Vec::new(),
            // In awk, the text goes to a command, or is one.
            (_, [Operator("|"), Text(_) | Name("getline"), ..]) => return vec![Use::Run],
            // A key, a docstring, or a variable that is given another value.
            ([.., Open('{') | Comma | End], [Operator(":" | "=>"), ..])
            | ([] | [.., End], [End, ..]) => {
                return Vec::new();
            }
            (_, [Operator("=" | "+="), ..])
            | ([.., Name("if" | "not" | "while" | "as" | "from")], _) => return Vec::new(),
            _ => {}
        }
        let open = self.enclosing[first];
        let is_in_call = open.is_some_and(|open| self.tokens[open] == Open('('));
        match before {
            [.., Name(name), Operator("=" | "+=")] if !is_in_call => {
                return self.follow_variable(name, steps);
            }
            [.., Name(name), Operator("=")] if is_listed("encoding mode sep end help", name) => {
                return Vec::new();
            }
            [.., Name("cwd"), Operator("=" | ":")] => return vec![Use::File(Access::Name)],
            // A call with no brackets.
            [.., Name(function)] => return self.call_uses(function, first - 1, first, last),
            _ => {}
        }
        let Some((open, &close)) = open.and_then(|open| Some((open, self.closing.get(&open)?)))
        else {
            return vec![ANY];
        };
        match (self.callee(open), &self.tokens[..=open]) {
            (Some(function), _) => {
                let splits_command =
                    matches!(self.tokens[..open], [.., Name("shlex"), _, Name("split")]);
                if !is_listed(CONVERSIONS, function) && !splits_command {
                    return self.call_uses(function, open - 1, first, last);
                }
                let mut start = open - 1;
                while let [.., Name(_), Operator(".")] = self.tokens[..start] {
                    start -= 2;
                }
                self.follow(start, close, steps)
            }
            (None, [.., Name(name), Open('[')])
                if close == last + 1 && first == open + 1 && !is_listed("in of return", name) =>
            {
                Vec::new()
            }
            (None, [.., Close, Open('[')]) => Vec::new(),
            (None, [.., Close | Name(_) | Operator("=>"), Open('{')]) => vec![ANY],
            (None, _) => self.follow(open, close, steps),
        }
    }

    fn follow_variable(&mut self, name: &'a str, steps: usize) -> Vec<Use> {
        if let Some(uses) = self.uses_of_variables.get(name) {
            return uses.clone();
        }
        self.uses_of_variables.insert(name, Vec::new());
        let mut uses = Vec::new();
        for at in self.places.remove(name).unwrap_or_default() {
            for how in self.follow(at, at, steps) {
                if !uses.contains(&how) {
                    uses.push(how);
                }
            }
        }
        self.uses_of_variables.insert(name, uses.clone());
        uses
    }

    /// What `function`, whose name is at `at`, does with the argument from `first` to `last`.
    fn call_uses(&self, function: &str, at: usize, first: usize, last: usize) -> Vec<Use> {
        let is_first = first <= at + 2;
        let end = self.closing.get(&(at + 1)).copied().unwrap_or(last + 1).max(last + 1);
        let arguments = &self.tokens[at + 1..end.min(at + MAX_CALL_TOKENS)];
        let module = match self.tokens[..at] {
            [.., Name(module), Operator("." | "::")] => module,
            _ => "",
        };
        let is = |names| is_listed(names, function);
        let is_recursive = arguments.contains(&Name("recursive"));
        vec![match function {
            "open" | "fopen" | "openSync" => {
                // The first argument is no mode, even if the file's name is `a`.
                let is_named_like_mode = matches!(arguments, [Open(_), Text(_), ..]);
                open_use(&arguments[if is_named_like_mode { 2 } else { 0 }..])
            }
            "require" | "import" | "__import__"
                if !arguments
                    .iter()
                    .any(|token| matches!(token, Text(text) if text.contains('.'))) =>
            {
                return Vec::new();
            }
            "write" if is_first && is_listed("File IO Bun", module) => WRITE,
            "replace" if module == "os" => {
                if is_first {
                    DELETE
                } else {
                    WRITE
                }
            }
            "rm" | "rmSync" | "rmdir" | "rmdirSync" | "remove" if is_recursive => Use::DeleteTree,
            "rm" | "rmSync" | "rmdirSync" => DELETE,
            // Lists and maps have these too.
            "remove" | "delete"
                if !module.is_empty() && !is_listed("os Deno File FileUtils fs", module) =>
            {
                return Vec::new();
            }
            _ if is(TREE_DELETERS) => Use::DeleteTree,
            _ if is(DELETERS) => DELETE,
            _ if is(WRITERS) && is_first => WRITE,
            _ if is(WRITERS) || is(TEXT_FUNCTIONS) => return Vec::new(),
            _ if is(COPIERS) && is_first => READ,
            _ if is(MOVERS) && is_first => return vec![READ, DELETE],
            _ if is(COPIERS) || is(MOVERS) => WRITE,
            _ if is(NAMERS) => Use::File(Access::Name),
            _ if is(RUNNERS) && is_first => Use::Run,
            _ if is(READERS) || reads(function) => READ,
            _ => ANY,
        }]
    }
}

fn compares(token: &Token<'_>) -> bool {
    matches!(
        token,
        Operator("==" | "!=" | "===" | "!==" | "=~" | "!~")
            | Name("in" | "of" | "not" | "eq" | "ne" | "case")
    )
}

fn reads(function: &str) -> bool {
    ["read", "load", "parse"].iter().any(|start| function.starts_with(start))
}

/// What a method does to the path that it is called on.
fn method_uses(method: &str, arguments: &[Token<'_>]) -> Vec<Use> {
    vec![match method {
        "open" => open_use(arguments),
        "write_text" | "write_bytes" | "write" | "symlink_to" => WRITE,
        "rmtree" => Use::DeleteTree,
        "rename" => return vec![READ, DELETE],
        "join" => return Vec::new(),
        _ if reads(method) => READ,
        _ if is_listed(WRITERS, method) => WRITE,
        _ if is_listed(DELETERS, method) => DELETE,
        _ if is_listed(NAMERS, method) => Use::File(Access::Name),
        _ if is_listed(TEXT_FUNCTIONS, method) => return Vec::new(),
        _ => ANY,
    }]
}

/// Whether `open` reads or writes, by its mode.
fn open_use(arguments: &[Token<'_>]) -> Use {
    let is_mode = |text: &str| text.len() <= 3 && text.chars().all(|c| "rwaxbt+".contains(c));
    let has = |is_wanted: &dyn Fn(&str) -> bool| {
        arguments.iter().any(|token| matches!(token, Text(text) if is_wanted(text)))
    };
    let has_unknown_mode = arguments.windows(3).any(|three| {
        matches!(
            three,
            [Name("mode"), Operator("="), Name(_)] | [Comma, Name(_), Comma | Operator(".")]
        )
    }) || matches!(arguments, [.., Comma, Name(_)]);
    if has(&|text| text.starts_with('+') || (is_mode(text) && text.contains('+'))) {
        ANY
    } else if has(&|text| {
        text.starts_with('>') || (is_mode(text) && text.contains(['w', 'a', 'x']))
    }) {
        WRITE
    } else if has_unknown_mode && !has(&|text| text.starts_with('<') || is_mode(text)) {
        ANY
    } else {
        READ
    }
}
