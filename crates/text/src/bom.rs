//! Some programs begin UTF-8 with a byte-order mark, which JSON's parsers refuse.

const BOM: &str = "\u{feff}";

/// `text` without the byte-order marks at its start.
pub fn strip_bom(text: &str) -> &str {
    text.trim_start_matches(BOM)
}

/// As [`strip_bom`], for bytes that may not be UTF-8.
pub fn strip_bom_bytes(mut bytes: &[u8]) -> &[u8] {
    while let Some(rest) = bytes.strip_prefix(BOM.as_bytes()) {
        bytes = rest;
    }
    bytes
}
