//! The files that a line names, and what may happen to each.

mod arguments;
mod lists;
mod packing;
mod searches;
mod setup;

use indexmap::IndexSet;

pub use self::setup::Setup;
use crate::command::Command;
use crate::effects::{Effect, Role};
use crate::folders::WorkingFolder;
use crate::line::Line;
use crate::programs::is_listed;
use crate::values::Value;
use crate::word::{UNKNOWN, Word};

/// The files that a line names. Nothing is resolved or looked up.
#[derive(Debug, Default)]
pub struct Mentions {
    files: IndexSet<Mention>,
    /// Each name in the paths that are written so far, any of which may have become a folder.
    written_names: IndexSet<String>,
    /// The folders that the line changes to, in order.
    pub folders: Vec<String>,
    /// Where the command runs whose files are being added.
    current_folder: Option<WorkingFolder>,
    /// That of the argument that is being read.
    current_setup: Option<Setup>,
    /// Whether a wildcard may match a name that begins with a dot.
    pub globs_hidden_files: bool,
    /// Why the line may do anything to files that it does not name, as a clause for a message.
    pub doubt: Option<&'static str>,
}

/// A word that may name a file. A file that is used in two ways is mentioned twice.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Mention {
    /// The path or the glob.
    pub text: String,
    /// How to read `text`.
    pub form: Form,
    /// What may happen to the file.
    pub access: Access,
    /// Whether that also happens to all that is in it, as when a folder is copied or removed.
    pub with_contents: bool,
    /// Whether it is what a copy or a move goes to.
    pub is_destination: bool,
    /// False if the access is only possible, as for a string in a script.
    pub is_sure: bool,
    /// Where a relative path counts from. If `None`, from any of [`Mentions::folders`] or from none.
    pub folder: Option<WorkingFolder>,
    /// Set if the command only sets a project up with the file.
    pub setup: Option<Setup>,
}

/// How a [`Mention`] names its files.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    /// A path, with `*` for each part that is only known when the line runs.
    Path,
    /// A path that is only used if the folder above it exists, as `b/a` is by `cp a b`.
    InFolder,
    /// A glob that the shell expands, with `\` before a character that is meant as it is.
    Glob,
    /// A glob by which a program selects files at any depth, hidden ones too, as in `rg -g`.
    Filter {
        /// The folder that is searched.
        folder: String,
    },
    /// A glob for folders whose files are packed, copied or sent, as by `tar c` and `rsync -a`.
    Packed {
        /// Globs for what is left out. Each begins with as many names as the text does, not
        /// counting `.`, and `**` spans folders.
        except: Vec<String>,
        /// Whether a link in the folder gives its target's content.
        follows_links: bool,
    },
    /// A file that is surely opened, and whose name is only known when the line runs. The text is
    /// as for a path.
    Unknown,
}

/// What may happen to a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Access {
    /// Only its name or its metadata is used, as by `test -f` and `ls`.
    Name,
    /// Its content is read.
    Read,
    /// It is made or changed.
    Write,
    /// It is deleted or moved away.
    Delete,
    /// Any of these, since the program or one of its options is unknown.
    Any,
}

impl Access {
    /// Whether the file may change.
    pub fn may_write(self) -> bool {
        matches!(self, Self::Write | Self::Delete | Self::Any)
    }
}

/// What a command does with a word.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Use {
    pub(crate) role: Role,
    pub(crate) is_sure: bool,
    /// It is surely opened as a file, so a name that is not known matters.
    pub(crate) is_opened: bool,
}

impl Use {
    pub(crate) fn sure(role: Role) -> Self {
        Self { role, is_sure: true, is_opened: false }
    }

    pub(crate) fn possible(role: Role) -> Self {
        Self { is_sure: false, ..Self::sure(role) }
    }

    fn opened(role: Role) -> Self {
        Self { is_opened: true, ..Self::sure(role) }
    }

    fn accesses(self) -> &'static [Access] {
        match self.role {
            Role::Text | Role::Message | Role::Pattern | Role::Print => &[],
            Role::Change | Role::Filter | Role::Sed | Role::Awk => &[],
            Role::Name | Role::List | Role::Folder => &[Access::Name],
            Role::Read | Role::Peek | Role::Revision | Role::Data | Role::Copy => &[Access::Read],
            Role::Names | Role::Credential => &[Access::Read],
            Role::Write | Role::Create | Role::Into => &[Access::Write],
            Role::Replace | Role::Unpack | Role::Download => &[Access::Write],
            Role::Edit => &[Access::Read, Access::Write],
            Role::Delete => &[Access::Delete],
            Role::Move => &[Access::Read, Access::Delete],
            Role::Link | Role::Command | Role::Any => &[Access::Any],
        }
    }
}

impl Line {
    /// The words that may name a file. Printed text, search patterns and commit messages name none.
    pub fn mentions(&self) -> Mentions {
        let sets_options = |command: &Command| matches!(&*command.name, "shopt" | "setopt");
        let mut found = Mentions {
            globs_hidden_files: self.variables.contains_key("GLOBIGNORE")
                || self.commands.iter().any(sets_options),
            doubt: self.doubt(),
            ..Mentions::default()
        };
        found.add_commands(self);
        // The targets that are written are among all targets, in the same order.
        let mut written = self.write_targets.iter().peekable();
        for word in &self.redirect_targets {
            let role = written.next_if_eq(&word).map_or(Role::Read, |_| Role::Write);
            found.add_word(self, word, Use::opened(role));
        }
        let reuses_output = self.reuses_output();
        found.add_lists(self, reuses_output);
        found.add_variables(self, reuses_output);
        for (path, access) in &self.script_files {
            found.add_possible(&path.replace(UNKNOWN, "*"), *access);
        }
        if let Some(possible) = self.possible().map(Self::mentions) {
            let named = possible.files.into_iter().filter(|mention| mention.form != Form::Unknown);
            found.files.extend(named.map(|mention| Mention { is_sure: false, ..mention }));
        }
        found
    }
}

impl Mentions {
    /// The files, each once, in the order in which they were found.
    pub fn files(&self) -> impl Iterator<Item = &Mention> {
        self.files.iter()
    }

    pub(crate) fn retain(&mut self, keep: impl FnMut(&Mention) -> bool) {
        self.files.retain(keep);
    }

    /// A value only names a file, unless a program that may do anything finds it in its environment,
    /// or the line uses it in a way that is not followed.
    fn add_variables(&mut self, line: &Line, reuses_output: bool) {
        let (mut exported, mut exports_all) = (IndexSet::new(), false);
        for command in line.commands.iter().filter(|command| !command.words.is_empty()) {
            exported.extend(command.assigned_names());
            exports_all |= command.name == "set" && command.words.iter().any(allows_export);
            if matches!(&*command.name, "export" | "declare" | "typeset" | "local") {
                let words = command.words.iter();
                exported.extend(words.map(|word| word.assigned_name().unwrap_or(&word.text)));
            }
        }
        let has_reader = !line.variables.is_empty() && line.effect() > Effect::Reads;
        for (name, values) in &line.variables {
            let is_passed = has_reader && (exports_all || exported.contains(&**name));
            let role = if is_passed || reuses_output { Role::Any } else { Role::Name };
            for value in values.iter().flat_map(|word| line.values(word)) {
                self.add_text(&value.shape, Use::sure(role));
            }
        }
    }

    /// Any string in a script may name a file. Line by line, so that a stray quote hides little.
    pub(crate) fn add_quoted_paths(&mut self, script: &str, how: Use) {
        for line in script.lines() {
            let quoted = line.split(['"', '\'']).skip(1).step_by(2);
            quoted.for_each(|text| self.add_path(text, how));
        }
    }

    /// Adds a path that a script or a patch may use.
    pub fn add_possible(&mut self, path: &str, access: Access) {
        let role = match access {
            Access::Name => Role::Name,
            Access::Read => Role::Read,
            Access::Write => Role::Write,
            Access::Delete => Role::Delete,
            Access::Any => Role::Any,
        };
        self.add_path(path, Use::possible(role));
    }

    fn add_word(&mut self, line: &Line, word: &Word, how: Use) {
        if how.accesses().is_empty() {
            return;
        }
        for Value { shape, glob, has_wildcard, has_unknown, .. } in line.values(word) {
            let is_only_named = how.accesses() == [Access::Name];
            if has_wildcard
                && !is_only_named
                && !matches!(how.role, Role::Peek | Role::Data | Role::Download)
                && !glob.contains(UNKNOWN)
            {
                self.insert(&glob, &Form::Glob, how);
                // In zsh, `**/` goes to any depth.
                if let Some((folder, rest)) = glob.split_once("**/") {
                    let folder = if folder.is_empty() { "." } else { folder.trim_end_matches('/') };
                    self.insert(rest, &Form::Filter { folder: folder.into() }, how);
                }
            }
            let name = glob.rsplit('/').next().unwrap_or_default();
            if how.is_opened && !is_only_named && has_unknown && name.contains(UNKNOWN) {
                self.insert(&shape.replace(UNKNOWN, "*"), &Form::Unknown, how);
            }
            self.add_text(&shape, how);
        }
    }

    /// Adds the paths in one value of a word.
    fn add_text(&mut self, shape: &str, how: Use) {
        // An unknown part is taken for some name, so that `$DIR/.env` and `~/keys/$A` are seen.
        let text = shape.replace(UNKNOWN, "*");
        if let Some((_, path)) = text.split_once("file://").or(text.split_once("fileb://")) {
            let role = if how.role == Role::Download { Role::Read } else { how.role };
            self.add_path(path, Use { role, ..how });
        }
        if let Some(path) = without_pathspec_magic(&text) {
            self.add_path(path, how);
        }
        match how.role {
            Role::Data => {
                if let Some((_, file)) = text.split_once(['@', '<']).or(text.split_once("-file=")) {
                    self.add_path(file.split(';').next().unwrap_or(file), how);
                }
                // A field of a form may have several, as in `a=@b,c;headers=@d`.
                for files in text.split("=@").skip(1) {
                    let files = files.split(';').next().unwrap_or(files);
                    files.split(',').for_each(|file| self.add_path(file, how));
                }
            }
            Role::Download => {
                let address = text.split(['?', '#']).next().unwrap_or_default();
                let path = address.split_once("://").map_or(address, |(_, rest)| rest);
                if let Some((_, name)) = path.rsplit_once('/') {
                    self.add_path(name, how);
                }
            }
            // git leaves these paths out.
            Role::Revision
                if [":!", ":^", ":(exclude"].iter().any(|magic| text.starts_with(magic)) => {}
            Role::Any | Role::Command | Role::Revision | Role::Copy | Role::Into => {
                self.add_path(&text, how);
                // As in `--file=a`, `if=a`, `-fa`, `@a`, `HEAD:a` and `a:/mount`.
                let is_local = matches!(how.role, Role::Copy | Role::Into) && !text.contains(':');
                if !is_local && !text.contains(char::is_whitespace) && !text.contains("://") {
                    text.split(['=', ':', '@', ',']).for_each(|part| self.add_path(part, how));
                }
                if let Some(attached) =
                    text.get(2..).filter(|_| text.starts_with('-') && !text.starts_with("--"))
                {
                    self.add_path(attached, how);
                }
            }
            _ => self.add_path(&text, how),
        }
    }

    fn add_path(&mut self, text: &str, how: Use) {
        let is_address = text.contains("://") && !text.starts_with("file:");
        let is_too_long = text.split('/').any(|name| name.len() > 255);
        let is_stream = is_listed("/dev/null /dev/stdin /dev/stdout /dev/stderr /dev/tty", text);
        if !(text.is_empty()
            || is_stream
            || text.starts_with('-')
            || text.contains(UNKNOWN)
            || is_address
            || is_too_long)
        {
            self.insert(text, &Form::Path, how);
        }
    }

    fn insert(&mut self, text: &str, form: &Form, how: Use) {
        if *form == Form::Path && how.role.effect() > Effect::Reads {
            self.written_names.extend(text.split('/').map(str::to_owned));
        }
        self.files.extend(how.accesses().iter().map(|access| Mention {
            text: text.into(),
            form: form.clone(),
            access: *access,
            with_contents: matches!(
                how.role,
                Role::Copy | Role::Move | Role::Delete | Role::Replace
            ),
            is_destination: how.role == Role::Into,
            is_sure: how.is_sure,
            folder: self.current_folder.clone(),
            setup: self.current_setup,
        }));
    }
}

/// The path in git's `:(top)a` or `:/a`, unless git leaves it out.
fn without_pathspec_magic(text: &str) -> Option<&str> {
    match text.strip_prefix(":(") {
        Some(rest) => {
            let (magic, path) = rest.split_once(')')?;
            (!magic.contains("exclude")).then_some(path)
        }
        None => text.strip_prefix(":/"),
    }
}

/// Whether it is the `-a` or `allexport` of `set`.
fn allows_export(word: &Word) -> bool {
    word.text == "allexport" || (word.text.starts_with('-') && word.text.contains('a'))
}
