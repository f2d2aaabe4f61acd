//! Signed addresses. Whoever has one can fetch its file, so it is kept out of records. But a tool
//! gives it to the model in order that it be used, and it is useless with any part missing.

use memchr::memchr_iter;

use super::random::looks_random;
use super::{Span, is_among, is_word_byte, leading, tail, trailing};

/// The parameters that sign an address, beside those that end in `signature`. A key's id and a
/// session's token can sign nothing else without the secret key.
const PARAMETERS: &str = "x-amz-credential x-amz-security-token awsaccesskeyid x-goog-credential \
    x-oss-credential x-oss-security-token ossaccesskeyid x-cos-security-token temp_url_sig sig \
    sign s hm hmac verify hdnts hdnea __token__ __cld_token__";
/// What stands before a parameter, also in HTML, in Go's JSON and inside Akamai's tokens.
const SEPARATORS: [&str; 5] = ["?", "&", "&amp;", "\\u0026", "~"];
const SHORTEST: usize = 16;

/// Adds the values that sign the addresses in the text.
pub(super) fn find(text: &str, spans: &mut Vec<Span>) {
    // A person approves a parked call by its record, so nothing that a shell would run is hidden.
    let is_encoded = |byte: u8| is_word_byte(byte) || b"%+/=~".contains(&byte);
    let mut done = 0;
    for start in memchr_iter(b'=', text.as_bytes()).map(|sign| sign + 1) {
        if start > done && is_parameter(text, start) {
            done = start + leading(&text[start..], is_encoded);
            let value = &text[start..done];
            if value.len() >= SHORTEST && (value.contains(char::is_numeric) || looks_random(value))
            {
                spans.push(start..done);
            }
        }
    }
}

/// Whether the value at `start` is that of a parameter which signs an address.
pub(super) fn is_parameter(text: &str, start: usize) -> bool {
    let Some(before) = tail(&text[..start], 40).strip_suffix('=') else { return false };
    let word = tail(before, trailing(before, is_word_byte));
    let name = word.strip_prefix("u0026").unwrap_or(word);
    SEPARATORS.iter().any(|separator| before[..before.len() - name.len()].ends_with(separator))
        && (tail(name, 9).eq_ignore_ascii_case("signature") || is_among(name, PARAMETERS))
}

/// Whether the token at `start` is the id of the AWS key that signed an address.
pub(super) fn is_key_id(text: &str, start: usize) -> bool {
    ["AKIA", "ASIA"].iter().any(|prefix| text[start..].starts_with(prefix))
        && is_parameter(text, start)
}

/// Whether the Azure signature at `start` opens one blob. Others open a container or an account.
pub(super) fn is_for_one_blob(text: &str, start: usize) -> bool {
    let before = tail(&text[..start], 512);
    let query = before.rsplit(['?', ' ', '\n', '"']).next().unwrap_or(before);
    query.split('&').any(|parameter| parameter == "sr=b")
}
