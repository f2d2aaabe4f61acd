//! Checks the table, and runs the examples in it.

use std::collections::BTreeSet;

use super::entry::Entry;
use super::table::{self, SECTIONS};
use crate::{Form, Line, Mention};

#[test]
fn every_entry_parses_and_can_be_reached() {
    let mut headings = BTreeSet::new();
    for section in SECTIONS.iter() {
        let heading = format!("[{} {}]", section.programs, section.subcommands);
        let entry = Entry::parse(section.body).unwrap_or_else(|why| panic!("{heading}: {why}"));
        let conditions = entry.forms.iter().flat_map(|form| form.conditions.split([' ', '|']));
        let forms = entry.forms.iter().map(|form| &form.operands);
        let changed = forms.flat_map(|operands| &operands.options).map(|(name, _)| *name);
        for name in conditions.chain(changed).filter(|name| name.starts_with('-') && *name != "--")
        {
            assert!(entry.options.iter().any(|option| option.is(name)), "{heading} lacks {name}");
        }
        let (parents, last) =
            section.subcommands.rsplit_once(' ').unwrap_or(("", section.subcommands));
        for program in section.programs.split('|') {
            let path: Vec<_> =
                parents.split_whitespace().filter_map(|names| names.split('|').next()).collect();
            assert!(table::find(program, &path).is_some(), "{heading} has no parent");
            for name in last.split('|') {
                assert!(headings.insert((program, parents, name)), "{heading} repeats {name}");
            }
        }
    }
}

fn describe(mention: &Mention) -> String {
    let access = format!("{:?}", mention.access).to_lowercase();
    let (maybe, text) = (if mention.is_sure { "" } else { "maybe " }, &mention.text);
    match &mention.form {
        Form::Filter { folder } => format!("{maybe}{access} {text} in {folder}"),
        Form::Unknown => format!("{access} ?"),
        Form::Path | Form::InFolder | Form::Glob | Form::Packed { .. } => {
            format!("{maybe}{access} {text}")
        }
    }
}

#[test]
fn every_example_holds() {
    let lines = SECTIONS.iter().flat_map(|section| section.body.lines());
    let mut wrong = Vec::new();
    for example in lines.filter_map(|line| line.strip_prefix("$ ")) {
        let (script, expected) = example.rsplit_once(" => ").expect(example);
        let line = Line::parse(script);
        let effect = line.effect();
        let mut found: BTreeSet<_> = line.mentions().files().map(describe).collect();
        let (wanted_effect, files) = expected.split_once(": ").unwrap_or((expected, ""));
        let mut wanted: BTreeSet<_> = files.split_terminator(", ").map(str::to_owned).collect();
        found.insert(format!("{effect:?}").to_lowercase());
        wanted.insert(wanted_effect.into());
        if found != wanted {
            wrong.push(format!("{example}\n    found {found:?}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}
