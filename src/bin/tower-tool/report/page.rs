//! The files of the page, which `report --html` and a team's server share.

pub const HEAD: &str = include_str!("page/head.html");
pub const BODY: &str = include_str!("page/page.html");
pub const STYLE: &str = concat!(include_str!("page/colours.css"), include_str!("page/page.css"));

/// The modules of the script by their names, each after those that it imports.
pub const MODULES: [(&str, &str); 13] = [
    ("text.js", include_str!("page/text.js")),
    ("dom.js", include_str!("page/dom.js")),
    ("format.js", include_str!("page/format.js")),
    ("facets.js", include_str!("page/facets.js")),
    ("address.js", include_str!("page/address.js")),
    ("search.js", include_str!("page/search.js")),
    ("source.js", include_str!("page/source.js")),
    ("save.js", include_str!("page/save.js")),
    ("detail.js", include_str!("page/detail.js")),
    ("rows.js", include_str!("page/rows.js")),
    ("summary.js", include_str!("page/summary.js")),
    ("controls.js", include_str!("page/controls.js")),
    ("draw.js", include_str!("page/draw.js")),
];
/// The module that starts the page with the calls that it holds, and the one that asks a server.
pub const MAIN: &str = include_str!("page/main.js");
pub const SERVER_MAIN: &str = include_str!("page/server.js");
