//! Each TOML block is loaded by the program that a reader would give it to.
//!
//! A block with `[package]` or a table of dependencies is a Cargo manifest. Any other block is a
//! configuration file, unless it is named as one of [`OTHER_PROGRAMS_FILES`].
//!
//! A first line such as `# shop/tower-tool.toml` names a block's file. The files of one page can
//! include each other, and blocks with the same name are parts of one file.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::Command;

use pulldown_cmark::{CodeBlockKind, Event, Tag, TagEnd};
use toml::Table;

use crate::docs::page::{self, Page};

/// The tests of the server start one with `serve.toml`.
const OTHER_PROGRAMS_FILES: [&str; 4] =
    ["pyproject.toml", ".codex/config.toml", "taplo.toml", "serve.toml"];
const DEPENDENCY_TABLES: [&str; 2] = ["dependencies", "dev-dependencies"];

struct Block {
    place: String,
    text: String,
}

impl Block {
    fn file_name(&self) -> Option<&str> {
        let name = self.text.lines().next()?.strip_prefix("# ")?;
        (name.ends_with(".toml") && !name.contains(' ')).then_some(name)
    }

    fn is_for_another_program(&self) -> bool {
        self.file_name()
            .is_some_and(|name| OTHER_PROGRAMS_FILES.iter().any(|file| name.ends_with(file)))
    }
}

fn blocks(page: &Page) -> Vec<Block> {
    let (mut blocks, mut open) = (Vec::new(), None);
    for (event, offset) in page.events() {
        match event {
            Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(info)))
                if info.split([',', ' ']).next() == Some("toml") =>
            {
                open = Some(Block { place: page.place(offset), text: String::new() });
            }
            Event::Text(text) => open.iter_mut().for_each(|block| block.text.push_str(&text)),
            Event::End(TagEnd::CodeBlock) => blocks.extend(open.take()),
            _ => {}
        }
    }
    blocks
}

/// The doc comments of a Rust file. All other lines become blank, so that line numbers still fit.
fn doc_comments(source: Page) -> Page {
    let lines = source.text.lines().map(|line| {
        let line = line.trim_start();
        let comment = line.strip_prefix("///").or(line.strip_prefix("//!")).unwrap_or_default();
        comment.strip_prefix(' ').unwrap_or(comment)
    });
    Page::new(&source.path, lines.collect::<Vec<_>>().join("\n"))
}

fn is_manifest(table: &Table) -> bool {
    table.contains_key("package") || DEPENDENCY_TABLES.iter().any(|key| table.contains_key(*key))
}

/// The features that `manifest` asks of this crate, and that it does not have.
fn unknown_features(manifest: &Table) -> Vec<&str> {
    let ours: Table = include_str!("../../Cargo.toml").parse().unwrap();
    let lists = DEPENDENCY_TABLES
        .iter()
        .filter_map(|key| manifest.get(*key)?.get("tower-tool")?.get("features")?.as_array());
    let names = lists.flatten().map(|name| name.as_str().unwrap());
    names.filter(|name| ours["features"].get(name).is_none()).collect()
}

/// Loads `file` and runs its `[[test]]` entries. Gives what the command said, if that fails.
fn test_configuration(folder: &Path, file: &str) -> Option<String> {
    // A block may be a fragment with no `default`. This one yields to any that the block has.
    let whole = folder.join("with-default.toml");
    fs::write(&whole, format!("include = '{file}'\npermission.default = 'allow'")).unwrap();
    let output = Command::new(env!("CARGO_BIN_EXE_tower-tool"))
        .args(["test", "--config"])
        .arg(whole)
        .current_dir(folder.join(file).parent().unwrap())
        .env("XDG_STATE_HOME", folder)
        .output()
        .unwrap();
    let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    (!output.status.success()).then_some(said)
}

fn faults(page: &Page) -> Vec<String> {
    let (mut faults, mut files) = (Vec::new(), BTreeMap::<String, Block>::new());
    for (number, block) in blocks(page).into_iter().enumerate() {
        match block.text.parse::<Table>() {
            Err(error) => faults.push(format!("{}: {error}", block.place)),
            Ok(table) if is_manifest(&table) => {
                let fault = |name| format!("{}: there is no feature `{name}`", block.place);
                faults.extend(unknown_features(&table).into_iter().map(fault));
            }
            Ok(_) if block.is_for_another_program() => {}
            Ok(_) => {
                let name = block.file_name().map_or(format!("block-{number}.toml"), Into::into);
                let is_inside = Path::new(&name).is_relative() && !name.contains("..");
                assert!(is_inside, "{}: name the file by a path inside one folder", block.place);
                files.entry(name).and_modify(|file| file.text += &block.text).or_insert(block);
            }
        }
    }

    let folder = tempfile::tempdir().unwrap();
    for (name, block) in &files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, &block.text).unwrap();
    }
    for (name, block) in &files {
        let said = test_configuration(folder.path(), name);
        faults.extend(said.map(|said| format!("{}: {said}", block.place)));
    }
    faults
}

#[test]
fn every_toml_block_loads_and_passes_its_tests() {
    let sources = page::files(Path::new("src"), "rs").into_iter().map(Page::read);
    let pages = page::manual().into_iter().chain(sources.map(doc_comments));
    let faults: Vec<_> = pages.flat_map(|page| faults(&page)).collect();
    assert!(faults.is_empty(), "{}", faults.join("\n"));
}

#[test]
fn each_kind_of_fault_is_reported_with_its_place() {
    for (block, cause) in [
        ("[timeout]\ndefualt = '1s'", "defualt"),
        ("include = 'missing.toml'", "missing.toml"),
        ("[[test]]\ntool = 'bash'\nexpect = 'deny'", "expected deny, got allow"),
        ("[dependencies]\ntower-tool = { features = ['store', 'sql'] }", "no feature `sql`"),
        ("# pyproject.toml\n[project", "unclosed table"),
    ] {
        let comment = format!("```toml\n{block}\n```").replace('\n', "\n    /// ");
        let source = Page::new("a.rs", format!("struct A {{\n    /// {comment}\n    a: u8,\n}}"));
        let faults = faults(&doc_comments(source));
        let [fault] = &faults[..] else { panic!("{block}: {faults:?}") };
        assert!(fault.starts_with("a.rs:2: ") && fault.contains(cause), "{fault}");
    }
}
