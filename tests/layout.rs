//! The modules of `src` import in one direction only.
//!
//! A module may import from the rows above its own. It may also import from its own row, as long as
//! no circle results. Nothing can import the command in `bin`, which comes last, so it is not read.
//! Nor are the leaves in `crates`, whose manifests keep them from importing the library.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use proc_macro2::{Delimiter, TokenStream, TokenTree};

const ROWS: [&[&str]; 12] = [
    &["util"],
    &["redact"],
    &["event"],
    &["call"],
    &["service"],
    &["policy", "hook"],
    &["tool"],
    &["layer"],
    &["runtime"],
    &["plugins", "journal", "store", "wire", "agents", "mcp", "testing"],
    &["config"],
    &["manual"],
];

/// The text of each file, by its path from `src`.
type Sources = BTreeMap<String, String>;

/// The segments of a Rust path.
type Segments = Vec<String>;

/// A path that is written in a file.
struct Mention {
    /// From the crate's root, if it leads into the crate.
    target: Segments,
    /// Where `use` makes it known, also from the crate's root.
    known_as: Segments,
}

fn row(module: &str) -> Option<usize> {
    ROWS.iter().position(|row| row.contains(&module))
}

fn is(token: &TokenTree, text: &str) -> bool {
    !matches!(token, TokenTree::Group(_)) && token.to_string() == text
}

/// The tokens after a leading `::`.
fn after_separator(tokens: &[TokenTree]) -> Option<&[TokenTree]> {
    let (separator, rest) = tokens.split_at_checked(2)?;
    separator.iter().all(|token| is(token, ":")).then_some(rest)
}

/// Finds the paths in the code of `module`. To the lexer, doc comments are strings like any other.
fn scan(code: TokenStream, module: &[String], found: &mut Vec<Mention>) {
    let tokens: Vec<_> = code.into_iter().collect();
    let mut rest = &tokens[..];
    while let [first, after @ ..] = rest {
        let starts_path = ["crate", "super", "self"].iter().any(|word| is(first, word));
        rest = match after {
            // `pub(in crate::a)` is no import.
            [TokenTree::Group(_), after @ ..] if is(first, "pub") => after,
            [name, TokenTree::Group(body), after @ ..] if is(first, "mod") => {
                scan(body.stream(), &[module, &[name.to_string()]].concat(), found);
                after
            }
            _ if is(first, "use") => read_path(after, module.to_vec(), module, found),
            _ if starts_path && after_separator(after).is_some() => {
                read_path(rest, module.to_vec(), module, found)
            }
            _ => {
                if let TokenTree::Group(group) = first {
                    scan(group.stream(), module, found);
                }
                after
            }
        };
    }
}

/// Reads one path or tree of paths that goes on from `target`, and gives the tokens after it.
fn read_path<'a>(
    tokens: &'a [TokenTree],
    mut target: Segments,
    module: &[String],
    found: &mut Vec<Mention>,
) -> &'a [TokenTree] {
    let mut rest = tokens;
    match tokens {
        [TokenTree::Group(group), after @ ..] if group.delimiter() == Delimiter::Brace => {
            let branches: Vec<_> = group.stream().into_iter().collect();
            for branch in branches.split(|token| is(token, ",")).filter(|branch| !branch.is_empty())
            {
                read_path(branch, target.clone(), module, found);
            }
            return after;
        }
        [TokenTree::Ident(segment), after @ ..] => {
            match segment.to_string().as_str() {
                "crate" => target.clear(),
                "super" => drop(target.pop()),
                "self" => {}
                name => target.push(name.into()),
            }
            if let Some(after) = after_separator(after) {
                return read_path(after, target, module, found);
            }
            rest = after;
        }
        _ => {}
    }
    let name = match rest {
        [word, alias, ..] if is(word, "as") => Some(alias.to_string()),
        _ => target.last().cloned(),
    };
    found.push(Mention { target, known_as: [module, name.as_slice()].concat() });
    rest
}

fn mentions(file: &str, text: &str) -> Vec<Mention> {
    let path = file.trim_end_matches(".rs").trim_end_matches("/mod");
    let module: Segments = path.split('/').filter(|_| file != "lib.rs").map(Into::into).collect();
    let mut found = Vec::new();
    scan(text.parse().expect(file), &module, &mut found);
    found
}

/// The top modules that `target` leads to. A module of re-exports, taken whole, leads to them all.
fn modules_of<'a>(target: &'a [String], exports: &'a [Mention]) -> BTreeSet<&'a str> {
    let exported = exports.iter().filter(|export| {
        target.starts_with(&export.known_as) || export.known_as.starts_with(target)
    });
    let modules: BTreeSet<_> = exported.map(|export| export.target[0].as_str()).collect();
    if modules.is_empty() { [target[0].as_str()].into() } else { modules }
}

/// All that breaks the layout.
fn faults(sources: &Sources) -> BTreeSet<String> {
    let exports = mentions("lib.rs", &sources["lib.rs"]);
    let exported = |name: &str| exports.iter().any(|export| export.target[0] == name);
    let mut faults = BTreeSet::new();
    let mut within_rows = BTreeSet::new();
    for (file, text) in sources.iter().filter(|(file, _)| *file != "lib.rs") {
        let Some((from, _)) = file.split_once('/') else {
            faults.insert(format!("{file} lies loose in src"));
            continue;
        };
        let Some(own_row) = row(from) else {
            faults.insert(format!("{from} has no row in the layout"));
            continue;
        };
        for Mention { target, .. } in mentions(file, text) {
            if target.is_empty() {
                faults.insert(format!("{file} imports the whole crate"));
                continue;
            }
            let path = target.join("::");
            for to in modules_of(&target, &exports).into_iter().filter(|to| *to != from) {
                faults.extend(match row(to) {
                    Some(row) if row > own_row => Some(format!("{file} imports {path} from {to}")),
                    Some(row) if row == own_row => {
                        within_rows.insert((from.to_owned(), to.to_owned()));
                        None
                    }
                    // A name that lib.rs takes from another crate has no row.
                    None if !exported(to) => Some(format!("{file} imports {path}, of no module")),
                    _ => None,
                });
            }
        }
    }
    faults
        .extend(circles(within_rows).map(|(from, to)| format!("{from} imports {to} in a circle")));
    faults
}

/// What is left when imports are dropped for as long as some lead nowhere, or come from nowhere.
fn circles(mut imports: BTreeSet<(String, String)>) -> impl Iterator<Item = (String, String)> {
    loop {
        let before = imports.clone();
        imports.retain(|(from, to)| {
            before.iter().any(|next| next.0 == *to) && before.iter().any(|last| last.1 == *from)
        });
        if imports == before {
            return imports.into_iter();
        }
    }
}

fn read(folder: &Path, prefix: &str, sources: &mut Sources) {
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let (path, name) = (entry.path(), format!("{prefix}{}", entry.file_name().display()));
        if path.is_dir() && name != "bin" {
            read(&path, &format!("{name}/"), sources);
        } else if name.ends_with(".rs") {
            sources.insert(name, fs::read_to_string(path).unwrap());
        }
    }
}

#[test]
fn the_source_keeps_to_the_layout() {
    let mut sources = Sources::new();
    read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), "", &mut sources);
    let faults = Vec::from_iter(faults(&sources));
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}

/// Cargo refuses a circle of dependencies, but not one through a dependency of tests.
#[test]
fn no_leaf_depends_on_the_library() {
    let leaves = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("crates")).unwrap();
    for leaf in leaves.map(|entry| entry.unwrap().path()) {
        let manifest = fs::read_to_string(leaf.join("Cargo.toml")).unwrap();
        assert!(!manifest.contains(r#"path = "../..""#), "{}", leaf.display());
    }
}

/// The faults of a small crate that has these files beside its lib.rs.
fn faults_of(files: &[(&str, &str)]) -> Vec<String> {
    const LIB: &str = "
        pub use crate::{call::ToolCall, runtime::{Runtime, Scope as Owner}};
        pub use tokio_util::sync::CancellationToken;
        pub mod id { pub use crate::{event::CallId, runtime::TurnId}; }";
    let files = files.iter().chain(&[("lib.rs", LIB)]);
    Vec::from_iter(faults(&files.map(|&(file, text)| (file.into(), text.into())).collect()))
}

#[test]
fn a_wrong_import_is_caught_however_it_is_written() {
    for code in [
        "use crate::runtime::Runtime;",
        "pub(crate) use crate::runtime::*;",
        "use crate::Runtime as Host;",
        "use crate::Owner;",
        "use crate::id::TurnId;",
        "use crate::id;",
        "use crate::{ToolCall, util::{json, text}, runtime::{self},};",
        "use {std::fmt, crate::Runtime};",
        "use super::super::runtime::Scope;",
        "mod tests { use super::super::super::Runtime; }",
        "fn f() { let _ = Vec::<crate::Runtime>::new(); }",
        "struct S { field: super::super::Runtime }",
        "macro_rules! m { () => { $crate::Runtime::builder() } }",
    ] {
        let faults = faults_of(&[("tool/a.rs", code)]);
        assert!(
            matches!(&faults[..], [one] if one.ends_with("from runtime")),
            "{code}: {faults:?}"
        );
    }
    for (file, code, fault) in [
        ("tool/mod.rs", "use super::Runtime;", "tool/mod.rs imports Runtime from runtime"),
        ("tool/a.rs", "use crate::*;", "tool/a.rs imports the whole crate"),
        ("tool/a.rs", "use crate as root;", "tool/a.rs imports the whole crate"),
        ("tool/a.rs", "use crate::Hidden;", "tool/a.rs imports Hidden, of no module"),
        ("loose.rs", "", "loose.rs lies loose in src"),
        ("extra/mod.rs", "", "extra has no row in the layout"),
    ] {
        assert_eq!(faults_of(&[(file, code)]), [fault]);
    }
}

#[test]
fn comments_strings_and_imports_from_above_are_no_faults() {
    let code = r#"
        //! See [`Runtime`](crate::Runtime).
        use crate::{CancellationToken, ToolCall, id::CallId};
        use super::runtime::Local; // not crate::runtime
        /// use crate::Runtime;
        pub(in crate::tool) const TEXT: &str = "crate::Runtime";
        mod tests { use super::super::*; }"#;
    assert_eq!(faults_of(&[("tool/a.rs", code)]), [""; 0]);
}

#[test]
fn modules_of_one_row_may_import_each_other_but_not_in_a_circle() {
    let files = [
        ("agents/mod.rs", "use crate::mcp;"),
        ("mcp/mod.rs", "use crate::journal;"),
        ("journal/mod.rs", "use crate::wire;"),
        ("wire/mod.rs", "use crate::mcp;"),
    ];
    assert_eq!(faults_of(&files[..3]), [""; 0]);
    let circle = ["journal imports wire", "mcp imports journal", "wire imports mcp"];
    assert_eq!(faults_of(&files), circle.map(|import| format!("{import} in a circle")));
}
