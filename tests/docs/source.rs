//! Where the manual and the library's source name each other.

use std::fs;
use std::path::Path;

use regex::Regex;

use crate::docs::page;

#[test]
fn each_page_with_rust_is_among_the_doctests() {
    let listed = fs::read_to_string("src/manual/mod.rs").unwrap();
    for page in page::manual() {
        let is_listed = listed.contains(&format!("{:?}", page.path));
        assert_eq!(is_listed, page.text.contains("```rust"), "{:?}", page.path);
    }
}

#[test]
fn each_page_that_a_doc_comment_names_exists() {
    let name = Regex::new(r"`(docs/[a-z/-]+\.md)`").unwrap();
    let mut count = 0;
    for source in page::files(Path::new("src"), "rs") {
        for found in name.captures_iter(&fs::read_to_string(&source).unwrap()) {
            assert!(Path::new(&found[1]).is_file(), "{source:?} names {}", &found[1]);
            count += 1;
        }
    }
    assert!(count > 0);
}
