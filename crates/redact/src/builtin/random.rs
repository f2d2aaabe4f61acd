//! Telling random text from names.

/// For each letter, the letters that often follow it in English and in identifiers. These two
/// fifths of all pairs make up 97% of the pairs in such words.
const FOLLOWERS: [&str; 26] = [
    "bcdfgiklmnprstuvwxy",
    "aeijlorsuy",
    "acehiklorstu",
    "adeilorsuy",
    "abcdefgilmnpqrstvwxy",
    "aefilortuy",
    "aehilnorsu",
    "aeiortu",
    "abcdefglmnoprstvxz",
    "eos",
    "eis",
    "adefilostuy",
    "abeimopsuy",
    "acdefgiklnostuvy",
    "abcdfgiklmnoprstuvw",
    "aehiloprstuy",
    "u",
    "acdefgiklmnorstuvy",
    "acehiklmopstuwy",
    "acdehiloprstuy",
    "abcdefgilmnprst",
    "aeio",
    "aehinors",
    "aceipt",
    "inopst",
    "ae",
];

/// Signs that passwords have and names do not.
pub(super) fn is_symbol(byte: u8) -> bool {
    matches!(byte, b'!' | b'@' | b'#' | b'$' | b'%' | b'^' | b'&' | b'*' | b'+' | b'?' | b'~')
}

/// Whether a name would seldom have these two side by side. `None` if the pair says nothing.
fn is_unusual(first: u8, second: u8) -> Option<bool> {
    match (first.is_ascii_alphabetic(), second.is_ascii_alphabetic()) {
        (true, true) if first.is_ascii_lowercase() && second.is_ascii_uppercase() => Some(true),
        (true, true) => {
            let followers = FOLLOWERS[usize::from(first.to_ascii_lowercase() - b'a')];
            Some(!followers.as_bytes().contains(&second.to_ascii_lowercase()))
        }
        (true, false) => (second.is_ascii_digit() || is_symbol(second)).then_some(true),
        (false, true) => first.is_ascii_digit().then_some(true),
        (false, false) => None,
    }
}

/// Whether at least `least` pairs of neighbours are unusual, and over two fifths of all. In random
/// text about three quarters are, and in a name with acronyms and numbers about a quarter.
pub(super) fn has_unusual_pairs(text: &str, least: usize) -> bool {
    let pairs = text.as_bytes().array_windows().filter_map(|&[a, b]| is_unusual(a, b));
    let (all, unusual) =
        pairs.fold((0, 0), |(all, count), is_unusual| (all + 1, count + usize::from(is_unusual)));
    unusual >= least && unusual * 5 > all * 2 && !is_filler(text)
}

/// Whether the text, or a long part of it after a readable prefix, is random.
pub(super) fn looks_random(text: &str) -> bool {
    let mut parts = text.split(['-', '_', '.']).filter(|part| part.len() >= 16);
    text.len() >= 12 && (has_unusual_pairs(text, 6) || parts.any(|part| has_unusual_pairs(part, 8)))
}

/// Whether three quarters of the letters are in capitalised words that one could pronounce.
pub(super) fn is_made_of_words(name: &str) -> bool {
    let words = name.as_bytes().chunk_by(|a, b| a.is_ascii_alphabetic() && b.is_ascii_lowercase());
    let is_word = |word: &&[u8]| {
        let unusual = word.array_windows().filter(|&&[a, b]| is_unusual(a, b) == Some(true));
        word.len() >= 3 && word[0].is_ascii_uppercase() && unusual.count() * 4 < word.len()
    };
    let in_words: usize = words.filter(is_word).map(<[u8]>::len).sum();
    in_words * 4 >= name.bytes().filter(u8::is_ascii_alphabetic).count() * 3
}

/// `xxxxxxxx`, which stands where a secret would.
pub(super) fn is_filler(text: &str) -> bool {
    text.bytes().filter(|byte| byte.eq_ignore_ascii_case(&b'x')).count() * 2 > text.len()
}
