//! Keys and tokens that their issuer marks with a prefix.

use std::iter;
use std::sync::LazyLock;

use super::random::{is_filler, looks_random};
use super::{Span, head, is_word_byte, leading, tail, trailing};

/// The length of the shortest token, with its prefix.
const SHORTEST: usize = 20;
/// How much of a token is read to judge it.
const SAMPLE: usize = 128;

/// What follows a prefix.
#[derive(Clone, Copy, PartialEq)]
enum Body {
    /// Letters and digits.
    Plain,
    /// The same, and they must look random, since the prefix is a common one.
    Random,
    /// Exactly so many capitals and digits.
    Capitals,
    /// Also `-` and `_`, as names have, so it must look random or have a long plain stretch.
    Dashed,
    /// Also `.` and `~`.
    Dotted,
    /// The same, where a few characters of the token stand before its mark.
    Infix,
    /// The second part of a JSON web token.
    WebToken,
    /// Also `+` and `/`.
    Base64,
    /// The path of a web address, whose start is no secret.
    Webhook,
}

/// The body, its least length, and the prefixes.
const FORMATS: &[(Body, usize, &[&str])] = &[
    (Body::WebToken, 0, &[".eyJ"]),
    // GitHub and GitLab
    (Body::Plain, 30, &["ghp_", "gho_", "ghu_", "ghr_"]),
    (Body::Dotted, 30, &["ghs_", "github_pat_"]),
    (Body::Dotted, 20, &["glpat-", "gldt-", "glrt-", "glcbt-", "glptt-", "glft-", "gloas-"]),
    (Body::Dashed, 20, &["glsoat-", "glimt-", "glagent-", "glffct-", "GR1348941"]),
    // Providers of models
    (Body::Plain, 20, &["sk-"]),
    (Body::Dashed, 20, &["sk-ant-", "sk-proj-", "sk-svcacct-", "sk-admin-", "sk-or-v1-", "sk-lf-"]),
    (Body::Plain, 30, &["hf_", "api_org_", "gsk_", "xai-", "pplx-", "r8_", "csk-"]),
    (Body::Dashed, 30, &["nvapi-", "lsv2_", "pcsk_", "tvly-", "wandb_v1_"]),
    // Google, Amazon and other clouds
    (Body::Dashed, 35, &["AIza"]),
    (Body::Dashed, 24, &["GOCSPX-"]),
    (Body::Dotted, 20, &["ya29."]),
    (Body::Dashed, 40, &["AQ.", "1//0"]),
    (Body::Capitals, 16, &["AKIA", "ASIA", "ABIA", "ACCA"]),
    (Body::Base64, 60, &["ABSK", "bedrock-api-key-", "fm2_", "ops_eyJ", "sntrys_"]),
    (Body::Infix, 31, &["7Q~", "8Q~"]),
    (Body::Random, 20, &["LTAI"]),
    (Body::Plain, 40, &["dop_v1_", "doo_v1_", "dor_v1_", "sntryu_", "sbp_"]),
    (Body::Dashed, 30, &["HRKU-", "fo1_", "tskey-", "sha256~", "sb_secret_", "vcp_", "vck_"]),
    (Body::Dotted, 30, &["pscale_tkn_", "pscale_pw_", "pscale_oauth_"]),
    (Body::Random, 32, &["dapi", "pul-", "napi_", "nfp_", "sk_"]),
    // Our own, for a team's server
    (Body::Plain, 32, &["ttteam_"]),
    // Stores of secrets
    (Body::Dotted, 24, &["hvs.", "hvb.", "hvr.", "dp.pt.", "dp.st.", "dp.sa.", "dp.ct."]),
    (Body::Infix, 60, &[".atlasv1."]),
    (Body::Plain, 58, &["AGE-SECRET-KEY-1"]),
    // Package registries
    (Body::Plain, 34, &["npm_", "rubygems_", "CLOJARS_", "AKCp", "cmVmd"]),
    (Body::Random, 32, &["cio"]),
    (Body::Dashed, 50, &["pypi-AgE"]),
    (Body::Dashed, 24, &["dckr_pat_", "dckr_oat_"]),
    // Payments and shops
    (Body::Plain, 16, &["sk_live_", "sk_test_", "sk_prod_", "rk_live_", "rk_test_", "rk_prod_"]),
    (Body::Base64, 24, &["whsec_"]),
    (Body::Plain, 32, &["shpat_", "shpca_", "shppa_", "shpss_"]),
    (Body::Dashed, 22, &["sq0atp-", "sq0csp-"]),
    // Messages and work
    (Body::Dashed, 33, &["re_"]),
    (Body::Random, 100, &["EAAC", "EAAM"]),
    (Body::Dotted, 60, &["sk.eyJ", "eyJrIjoi"]),
    (Body::Plain, 27, &["NRAK-"]),
    (Body::Dashed, 10, &["xoxa-", "xoxb-", "xoxe-", "xoxo-", "xoxp-", "xoxr-", "xoxs-", "xoxc-"]),
    (Body::Dashed, 20, &["xapp-"]),
    (Body::Dotted, 60, &["SG."]),
    (Body::Plain, 32, &["xkeysib-", "lin_api_", "ntn_", "glsa_", "bkua_", "pnu_", "phx_"]),
    (Body::Base64, 32, &["glc_", "ATATT3"]),
    (Body::Dashed, 40, &["PMAK-", "figd_", "sgp_"]),
    (Body::Dotted, 60, &["dt0c01."]),
    (Body::Webhook, 30, &["hooks.slack.com/services/", "hooks.slack.com/workflows/"]),
    (Body::Webhook, 30, &["hooks.slack.com/triggers/", "discord.com/api/webhooks/"]),
];

/// The prefixes, arranged for a look-up at each byte of a long run. They are too many for the vector
/// code of `aho-corasick`, and its automaton takes either longer to build or longer to run.
struct Prefixes {
    /// Whether any prefix begins with three bytes that have this hash.
    may_begin: [bool; 1 << 14],
    /// In the order of their bytes.
    formats: Vec<(&'static [u8], Body, usize)>,
}

static PREFIXES: LazyLock<Prefixes> = LazyLock::new(|| {
    let mut all = Prefixes { may_begin: [false; _], formats: Vec::new() };
    for &(body, least, prefixes) in FORMATS {
        for prefix in prefixes.iter().map(|prefix| prefix.as_bytes()) {
            all.may_begin[Prefixes::hash([prefix[0], prefix[1], prefix[2]])] = true;
            all.formats.push((prefix, body, least));
        }
    }
    all.formats.sort_unstable_by_key(|format| format.0);
    all
});

impl Prefixes {
    fn hash([a, b, c]: [u8; 3]) -> usize {
        (u32::from_le_bytes([a, b, c, 0]).wrapping_mul(0x9E37_79B1) >> 18) as usize
    }

    /// The longest prefix that `text` starts with.
    fn longest(&self, text: &[u8]) -> Option<(&'static [u8], Body, usize)> {
        let up_to = &self.formats[..self.formats.partition_point(|format| format.0 <= text)];
        let mut near = up_to.iter().rev().take_while(|format| format.0[..3] == text[..3]);
        near.find(|format| text.starts_with(format.0)).copied()
    }
}

pub(super) fn find(text: &str, spans: &mut Vec<Span>) {
    for run in long_runs(text) {
        let (before, run_text) = (&text[..run.start], &text[run.clone()]);
        let known = spans.len();
        prefixed(before, run_text, spans);
        spans.extend(telegram(before, run_text));
        for span in &mut spans[known..] {
            let end = run.start + span.end;
            *span = run.start + span.start..end + padding(&text[end..]);
        }
    }
}

/// Whether a word has a token's prefix at its start, or is the start of such a prefix.
pub(crate) fn may_begin_token(word: &str) -> bool {
    let mut prefixes = FORMATS.iter().flat_map(|(_, _, prefixes)| *prefixes);
    word.len() > 1 && prefixes.any(|prefix| word.starts_with(prefix) || prefix.starts_with(word))
}

/// The `=` at the end of base64, with the checksum that Atlassian puts after it.
fn padding(rest: &str) -> usize {
    let signs = leading(head(rest, 2), |byte| byte == b'=');
    let after = &rest[signs..];
    match leading(head(after, 9), is_word_byte) {
        0 => signs,
        8 if signs == 1 && !after[..8].contains(char::is_lowercase) => 9,
        _ => 0,
    }
}

/// The stretches that are long enough to hold a token. Most of a text is never read, since a byte
/// that fits no token rules out every start just before it.
fn long_runs(text: &str) -> impl Iterator<Item = Span> {
    static FITS: [bool; 256] = {
        let mut fits = [false; 256];
        let mut byte = 0_u8;
        while byte < 128 {
            fits[byte as usize] = byte.is_ascii_alphanumeric()
                || matches!(byte, b'_' | b'-' | b'.' | b'+' | b'/' | b'~');
            byte += 1;
        }
        fits
    };
    let is_gap = |byte: &u8| !FITS[usize::from(*byte)];
    let bytes = text.as_bytes();
    let mut start = 0;
    iter::from_fn(move || {
        while let Some(gap) = bytes.get(start..start + SHORTEST)?.iter().rposition(is_gap) {
            start += gap + 1;
        }
        let rest = &bytes[start + SHORTEST..];
        let run = start..start + SHORTEST + rest.iter().position(is_gap).unwrap_or(rest.len());
        start = run.end;
        Some(run)
    })
}

/// Adds spans that count from the start of the run.
fn prefixed(before: &str, run: &str, spans: &mut Vec<Span>) {
    let prefixes = &*PREFIXES;
    let mut done = 0;
    for (at, &bytes) in run.as_bytes().array_windows().enumerate() {
        if !prefixes.may_begin[Prefixes::hash(bytes)] {
            continue;
        }
        let Some((prefix, body, least)) = prefixes.longest(&run.as_bytes()[at..]) else { continue };
        let end = at + prefix.len();
        // A short prefix can also end a word, as `sk-` ends `task-`.
        let is_distinct = prefix.len() > 5
            || matches!(prefix, [b'g', b'h', ..] | [b'x', b'o', b'x', ..])
            || matches!(body, Body::Infix | Body::WebToken);
        if end <= done || !(is_distinct || begins_word(before, &run[..at])) {
            continue;
        }
        let span = match body {
            Body::WebToken => web_token(run, at),
            _ => body.len(&run[end..], least).map(|len| match body {
                Body::Webhook => end..end + len,
                Body::Infix => at - trailing(tail(&run[..at], 14), is_dotted)..end + len,
                _ => at..end + len,
            }),
        };
        done = span.as_ref().map_or(done, |span| span.end);
        spans.extend(span);
    }
}

fn is_dotted(byte: u8) -> bool {
    is_word_byte(byte) || byte == b'.' || byte == b'~'
}

/// An escape such as `\n` or `%20` is no part of the word after it.
fn begins_word(before_run: &str, in_run: &str) -> bool {
    match (before_run.bytes().next_back(), in_run.as_bytes()) {
        (Some(b'\\'), [b'n' | b'r' | b't']) | (Some(b'%'), [b'0'..=b'9', _]) => true,
        (_, bytes) => {
            bytes.last().is_none_or(|&last| !last.is_ascii_alphanumeric() && last != b'_')
        }
    }
}

impl Body {
    /// The length of the body at the start of `rest`. It takes the rest of its word, which may be a
    /// second token.
    fn len(self, rest: &str, least: usize) -> Option<usize> {
        let fits = |byte: u8| match self {
            Self::Dotted | Self::Infix => is_dotted(byte),
            Self::Base64 | Self::Webhook => is_word_byte(byte) || byte == b'+' || byte == b'/',
            _ => is_word_byte(byte),
        };
        let sample = head(rest, SAMPLE);
        let sample = &sample[..leading(sample, fits)];
        let plain = &sample[..leading(sample, |byte| byte.is_ascii_alphanumeric())];
        let is_token = match self {
            Self::Plain => plain.len() >= least,
            Self::Random => plain.len() >= least && looks_random(plain),
            Self::Capitals => plain.len() == least && !plain.contains(char::is_lowercase),
            _ => {
                let mut parts = sample.split(['-', '_', '.', '/']);
                sample.len() >= least
                    && (parts.any(|part| part.len() >= 20) || looks_random(sample))
            }
        };
        match self {
            _ if !is_token || is_filler(sample) => None,
            Self::Capitals => Some(least),
            _ => Some(rest[..leading(rest, fits)].trim_end_matches('.').len()),
        }
    }
}

/// The JSON web token with its first dot at `dot`. Its first two parts are objects in base64.
fn web_token(run: &str, dot: usize) -> Option<Span> {
    let word = dot - trailing(&run[..dot], is_word_byte);
    let start = word + run[word..dot].find("eyJ")?;
    let claims = leading(&run[dot + 1..], is_word_byte);
    let signature = run[dot + 1 + claims..].strip_prefix('.')?;
    let end = run.len() - signature.len() + leading(signature, is_word_byte);
    (dot - start >= 11 && claims >= 7).then_some(start..end)
}

/// The token of a Telegram bot, which follows the bot's number and a colon.
fn telegram(before: &str, run: &str) -> Option<Span> {
    let digits = trailing(before.strip_suffix(':')?, |byte| byte.is_ascii_digit());
    let len = leading(run, is_word_byte);
    (digits >= 8 && len == 35 && run.starts_with('A') && looks_random(&run[..len]))
        .then_some(0..len)
}
