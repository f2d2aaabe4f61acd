//! Each relative link leads to a file, and each anchor to a heading.

use std::collections::HashSet;

use pulldown_cmark::{Event, LinkType, Tag, TagEnd};

use crate::docs::page::{self, Page};

/// The anchors that GitHub gives to the page's headings.
fn anchors(page: &Page) -> HashSet<String> {
    let (mut anchors, mut text) = (HashSet::new(), String::new());
    for (event, _) in page.events() {
        match event {
            Event::Start(Tag::Heading { .. }) => text.clear(),
            Event::Text(part) | Event::Code(part) => text.push_str(&part),
            Event::End(TagEnd::Heading(_)) => {
                let mut name = text.to_lowercase().replace(' ', "-");
                name.retain(|c| c.is_alphanumeric() || matches!(c, '-' | '_'));
                // A heading that is repeated gets a number.
                let (mut anchor, mut number) = (name.clone(), 0);
                while !anchors.insert(anchor) {
                    number += 1;
                    anchor = format!("{name}-{number}");
                }
            }
            _ => {}
        }
    }
    anchors
}

fn resolves(page: &Page, link: &str) -> bool {
    let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
    if file.is_empty() {
        return anchors(page).contains(anchor);
    }
    let target = page.path.parent().unwrap().join(file);
    match anchor {
        "" => target.exists(),
        _ => target.is_file() && anchors(&Page::read(target)).contains(anchor),
    }
}

fn broken_links(page: &Page) -> Vec<String> {
    let links = page.events().filter_map(|(event, offset)| match event {
        Event::Start(Tag::Link { link_type: LinkType::Email, .. }) => None,
        Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
            Some((dest_url, offset))
        }
        _ => None,
    });
    // A link with a colon is a web address, or the path of an item, which rustdoc checks.
    let broken = links.filter(|(link, _)| !link.contains(':') && !resolves(page, link));
    broken.map(|(link, offset)| format!("{}: {link}", page.place(offset))).collect()
}

#[test]
fn every_link_in_the_manual_resolves() {
    let others = ["CHANGELOG.md", "CONTRIBUTING.md", "examples/adapters/README.md"];
    let pages = page::manual().into_iter().chain(others.map(|path| Page::read(path.into())));
    let broken: Vec<_> = pages.flat_map(|page| broken_links(&page)).collect();
    assert!(broken.is_empty(), "these links lead nowhere:\n{}", broken.join("\n"));
}

#[test]
fn a_missing_file_or_heading_is_reported_with_its_line() {
    let text = "# The `cli` feature, again\n\
        # The `cli` feature, again\n\
        [a](#the-cli-feature-again-1) [b](store.md#budgets) [c](../src) [d](https://example.org)\n\
        [e](#the-cli-feature-again-2) ![f](missing.png)\n\
        \n\
        | [g][reference] |\n\
        |---|\n\
        \n\
        [reference]: store.md#missing\n";
    let expected = [
        "docs/a.md:4: #the-cli-feature-again-2",
        "docs/a.md:4: missing.png",
        "docs/a.md:6: store.md#missing",
    ];
    assert_eq!(broken_links(&Page::new("docs/a.md", text)), expected);
}
