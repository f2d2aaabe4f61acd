//! What the names of arguments and tools suggest.

use std::borrow::Cow;

use smallvec::SmallVec;

use super::arguments::Kind;

/// Each call has its names split many times, so a usual name is split without an allocation.
pub(super) type Words<T> = SmallVec<[T; 4]>;

/// How much a name tells about its value.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Holds {
    /// Anything but text is a fault.
    Surely,
    /// As `Surely`, but it may also hold objects with such arguments: `files: [{path, content}]`.
    OrDescribes,
    /// As `Surely`, but it may also be a switch: `full_path: true`.
    OrSwitch,
    /// Only if it is text: `to`, `max_files`.
    IfText,
}

/// A name that is given to paths and to other things.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Vague {
    /// `source`, `to`: any text counts.
    End,
    /// `output`, `new_name`: text counts if it looks like a path.
    Loose,
    /// `url`: only a `file:` address counts.
    Address,
}

pub(super) fn usual(kind: Kind, name: &str) -> Option<Holds> {
    let words = words(name);
    let words = singular(&words);
    match (kind, &*words) {
        (
            Kind::Command,
            [.., "command" | "cmd" | "cmdline" | "commandline" | "argv"]
            | [.., "command" | "cmd", "line"],
        ) => Some(if words.len() == 1 { Holds::Surely } else { Holds::IfText }),
        (Kind::Command, _) => None,
        #[cfg(feature = "hosts")]
        (Kind::Host, words) => match words {
            ["url" | "uri" | "host" | "hostname"] => Some(Holds::Surely),
            [.., "url" | "uri" | "href" | "link" | "endpoint" | "webhook" | "website"]
            | [.., "host" | "hostname"]
            | ["domain"] => Some(Holds::IfText),
            _ => None,
        },
        (
            _,
            ["path" | "filepath" | "dirpath" | "pathname" | "filename"] | ["file", "name" | "path"],
        ) => Some(Holds::Surely),
        (_, [.., "path" | "filepath" | "pathname" | "filename"]) => Some(Holds::OrSwitch),
        (
            _,
            ["file" | "dir" | "directory" | "directorie" | "folder" | "cwd" | "workdir"]
            | ["source" | "src" | "destination" | "dest" | "dst"],
        ) => Some(Holds::OrDescribes),
        (
            _,
            [.., "file" | "dir" | "directory" | "directorie" | "folder"]
            | [.., "file" | "dir" | "directory" | "folder", "name" | "list"]
            | ["file" | "dir" | "directory" | "folder", "to", _]
            | ["infile" | "outfile" | "outdir" | "dirname" | "fname" | "filelist"]
            | ["path", ..],
        ) => Some(Holds::IfText),
        _ => vagueness_of(&words).map(|_| Holds::IfText),
    }
}

pub(super) fn vagueness(argument: &str) -> Option<Vague> {
    vagueness_of(&singular(&words(argument)))
}

fn vagueness_of(words: &[&str]) -> Option<Vague> {
    Some(match words {
        ["source" | "src" | "from" | "to" | "target" | "destination" | "dest" | "dst"] => {
            Vague::End
        }
        ["output" | "out" | "root"] | ["new" | "old", "name"] => Vague::Loose,
        [.., "uri" | "url"] => Vague::Address,
        _ => return None,
    })
}

/// Whether an argument holds a host with no scheme before it.
#[cfg(feature = "hosts")]
pub(super) fn is_bare_host(argument: &str) -> bool {
    matches!(&*singular(&words(argument)), [.., "host" | "hostname" | "domain"])
}

#[cfg(feature = "hosts")]
pub(super) fn is_fetching_tool(name: &str) -> bool {
    words(name).iter().any(|word| word == "fetch")
}

/// Whether a tool's commands go to a shell whose syntax is not that of bash.
pub(super) fn is_other_shell(tool: &str) -> bool {
    let words = words(tool);
    words.iter().any(|word| matches!(&**word, "powershell" | "pwsh" | "nushell"))
        || words
            .array_windows()
            .any(|[a, b]| matches!((&**a, &**b), ("power", "shell") | ("cmd", "exe")))
}

pub(super) fn is_command(argument: &str) -> bool {
    usual(Kind::Command, argument).is_some()
}

/// Whether each entry of a list with this name is a command line.
pub(super) fn holds_lines(argument: &str) -> bool {
    let plurals = ["commands", "cmds", "cmdlines", "commandlines", "lines", "scripts", "steps"];
    words(argument).last().is_some_and(|last| plurals.contains(&&**last))
}

/// Whether an argument of a search holds wildcards that select its files.
pub(super) fn is_filter(argument: &str) -> bool {
    matches!(
        &*singular(&words(argument)),
        ["glob" | "include"] | ["glob" | "include" | "file", "pattern" | "glob" | "filter"]
    )
}

/// Whether any text that the tool is given may be a patch, as with `apply_patch`.
pub(super) fn is_patch_tool(name: &str) -> bool {
    words(name).iter().any(|word| matches!(&**word, "patch" | "applypatch" | "diff"))
}

pub(super) fn may_hold_patch(argument: &str) -> bool {
    is_patch_tool(argument)
        || matches!(argument, "patches" | "diffs" | "input")
        || is_command(argument)
}

/// Whether an argument says where the tool works, and not what it works on.
pub(super) fn is_working_folder(argument: &str) -> bool {
    matches!(
        &*singular(&words(argument)),
        ["cwd" | "workdir"] | ["work" | "working", "dir" | "directory" | "folder"]
    )
}

/// Whether a tool may count its other paths from this argument.
pub(super) fn is_base_folder(argument: &str) -> bool {
    is_working_folder(argument)
        || matches!(
            &*singular(&words(argument)),
            ["dir" | "directory" | "folder" | "root"] | ["base" | "root" | "repo", "path" | "dir"]
        )
}

/// Whether a call takes whole folders along, to judge by the name of an argument.
pub(super) fn is_moved_argument(name: &str) -> bool {
    matches!(&*singular(&words(name)), ["source" | "src" | "from" | "old", ..])
}

/// The same, by the name of its tool.
pub(super) fn is_moving_tool(name: &str) -> bool {
    words(name).iter().any(|word| is_moving_verb(word))
}

/// Whether a tool is surely about files, as `move_file` and `fs_copy` are and `delete_user` is not.
pub(super) fn handles_files(tool: &str) -> bool {
    let words = words(tool);
    let is_noun = |word: &&str| matches!(*word, "file" | "dir" | "directory" | "folder" | "path");
    words.last().is_some_and(|last| is_file_verb(last)) || singular(&words).iter().any(is_noun)
}

fn is_moving_verb(word: &str) -> bool {
    const VERBS: [&str; 6] = ["move", "rename", "copy", "delete", "trash", "rmdir"];
    matches!(word, "mv" | "cp" | "rm" | "rmtree" | "remove")
        || VERBS.iter().any(|verb| word.starts_with(verb))
}

fn is_file_verb(word: &str) -> bool {
    is_moving_verb(word)
        || matches!(word, "write" | "save" | "download" | "upload" | "extract" | "symlink")
}

fn singular<'a>(words: &'a [Cow<'_, str>]) -> Words<&'a str> {
    words.iter().map(|word| word.strip_suffix('s').unwrap_or(word)).collect()
}

/// The words of `filePath`, `file_path` or `file-path`, in lower case.
pub(super) fn words(name: &str) -> Words<Cow<'_, str>> {
    if name.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_') {
        return name.split('_').filter(|word| !word.is_empty()).map(Cow::Borrowed).collect();
    }
    let mut spaced = String::with_capacity(name.len() + 2);
    let mut after_lower = false;
    for c in name.chars() {
        if c.is_uppercase() && after_lower {
            spaced.push(' ');
        }
        after_lower = c.is_lowercase();
        spaced.push(c.to_ascii_lowercase());
    }
    spaced
        .split(|c: char| !c.is_alphabetic())
        .filter(|word| !word.is_empty())
        .map(|word| word.to_owned().into())
        .collect()
}
