//! Seeded damage to lines of JSON, shared by the fuzz tests.
//!
//! For a longer run, set `FUZZ_SEED` and `FUZZ_ROUNDS`, and run `cargo test --all-features fuzz`.

use std::env;
use std::ops::Range;

use fastrand::Rng;
use serde_json::Value;

/// Bytes that matter to a reader of lines, of UTF-8 or of JSON.
const PIECES: [&[u8]; 16] = [
    b"\"",
    b"\\",
    b"{",
    b"}",
    b"[",
    b"]",
    b",",
    b":",
    b"\n",
    b"\r",
    b"\0",
    b"-",
    b"\xc3",
    b"\xef\xbb\xbf",
    b"\\ud800",
    b"\\u001b",
];

/// JSON that is well formed, and seldom expected. Each word is one value.
const VALUES: &str = r#"null true 0 -0 -1 1.0 0.5 1e308 1e999 18446744073709551615
    18446744073709551616 -9223372036854775808 "" "\ud800" "\u001b[2J漢" [] {} [{}] [null] {"":{}}
    "9999-12-30T00:00:00Z" "-009999-01-03T00:00:00Z""#;

fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |number| number.parse().expect(name))
}

/// The seed of each round. A round depends on nothing else, so `FUZZ_SEED` can repeat it.
pub fn seeds(rounds: u64) -> Range<u64> {
    let first = setting("FUZZ_SEED", 1);
    first..first + setting("FUZZ_ROUNDS", rounds)
}

/// `line` with one of its values replaced, or with its bytes damaged. Parts of `other` may get in.
pub fn mutate(random: &mut Rng, line: &Value, other: &Value) -> Vec<u8> {
    if random.bool() {
        return replace_value(random, line, other).into_bytes();
    }
    let (mut bytes, other) = (line.to_string().into_bytes(), other.to_string().into_bytes());
    for _ in 0..random.usize(1..4) {
        let at = random.usize(..=bytes.len());
        let (removed, inserted) = match random.u8(..6) {
            0 => (bytes.len(), Vec::new()),
            1 => (1, vec![random.u8(..)]),
            2 => (random.usize(..20), Vec::new()),
            3 => (random.usize(..20), other[random.usize(..other.len())..].to_vec()),
            _ => (random.usize(..2), random.choice(PIECES).unwrap().to_vec()),
        };
        bytes.splice(at..bytes.len().min(at + removed), inserted);
    }
    bytes
}

/// Goes by way of text, since `Value` cannot hold all the replacements.
fn replace_value(random: &mut Rng, line: &Value, other: &Value) -> String {
    let replacement = match random.u8(..40) {
        0 => format!("\"{}\"", "é".repeat(40_000)),
        1..4 => {
            let levels = random.choice([63, 126, 127, 128, 5000]).unwrap();
            "[".repeat(levels) + &"]".repeat(levels)
        }
        4..14 => some_part(random, &mut other.clone()).to_string(),
        _ => random.choice(VALUES.split_whitespace().collect::<Vec<_>>()).unwrap().to_owned(),
    };
    let mut line = line.clone();
    *some_part(random, &mut line) = "HERE".into();
    line.to_string().replace("\"HERE\"", &replacement)
}

fn some_part<'a>(random: &mut Rng, value: &'a mut Value) -> &'a mut Value {
    let parts = value.as_object().map(|fields| fields.len()).or(value.as_array().map(Vec::len));
    let Some(parts @ 1..) = parts.filter(|_| random.u8(..8) > 0) else { return value };
    let chosen = random.usize(..parts);
    let part = match value {
        Value::Object(fields) => fields.values_mut().nth(chosen).unwrap(),
        items => &mut items[chosen],
    };
    some_part(random, part)
}
