//! What a name says about its value.

use smallvec::SmallVec;

use super::is_among;

/// What stands under a name.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// A key or a token, which is random.
    Token,
    /// A token, or the name under which a cluster keeps one.
    TokenOrName,
    /// The token after `Bearer`, which is a secret even if a person made it up.
    Bearer,
    /// A password, which a person may have chosen.
    Password,
    /// Credentials, perhaps after the name of their scheme.
    Authorization,
    /// Pairs of names and values.
    Cookies,
    /// A key of something unknown, so perhaps a hash or an id.
    AnyKey,
}

/// After the word for a secret, these make it the name of something else, as in `token_id`.
const ABOUT: &str = "id ids uuid guid name names url uri path file dir folder type kind hash digest \
    sha md checksum fingerprint thumbprint address addr arn version ref count size len length \
    endpoint mint account program contract etag prefix suffix hint alias salt nonce iv tag pub \
    public publishable pem der cert domain host user username email provider method algorithm alg \
    tenant";
/// The model needs these tokens, mostly to ask for the next page.
const CURSORS: &str = "page next continuation continue pagination paging sync forward backward prev \
    previous cursor resume resumption scroll delta skip start starting sequence change lock \
    idempotency request cancel cancellation version task progress after before";
/// These tokens are the ids of things. In the name of an environment variable they may be more.
const THINGS: &str = "file folder doc docx document wiki sheet spreadsheet obj object parent node \
    image media block creation dedup deduplication correlation trace concurrency consistency fencing";
/// Keys that are secrets.
const SECRET_KEYS: &str = "api access secret private priv account sign signing encryption encrypt \
    master license licence app application auth client subscription service admin shared \
    role hmac jwt consumer deploy write server webhook functions storage unseal preshared";
/// Keys that are not.
const OTHER_KEYS: &str = "public pub publishable site anon cache idempotency primary foreign \
    partition sort range row object s file gpg pgp host routing dedup dedupe lookup map index \
    unique project issue item entry next last start evaluated socket translation message hash \
    kms";

/// The kind of value under `name`. `word_before` is for names with a space, such as `API key`.
pub(super) fn kind(name: &str, word_before: &str) -> Option<Kind> {
    let mut all: SmallVec<[&str; 8]> = words(word_before).last().into_iter().collect();
    let first = all.len();
    all.extend(words(name));
    let (at, kind) = (first..all.len()).rev().find_map(|at| Some((at, of_word(all[at])?)))?;
    let (word, before, after) = (all[at], all[..at].last().copied().unwrap_or(""), &all[at + 1..]);
    let is_reference = |&[first, second]: &[&str; 2]| {
        is_among(first, "existing pull") && is_among(second, "secret secrets")
    };
    if after.iter().any(|word| is_among(word, ABOUT)) || all.array_windows().any(is_reference) {
        return None;
    }
    let is_variable = !name.contains(char::is_lowercase);
    match kind {
        Kind::Token if ends_with(word, "token") => {
            let stem = if word.len() > "token".len() { &word[..word.len() - 5] } else { before };
            // AWS tells a repeated request by this. Vault's `client_token` is a secret.
            let is_request_id = matches!(name, "ClientToken" | "clientToken" | "--client-token");
            let is_id = is_request_id || (!is_variable && at > first && is_among(stem, THINGS));
            (!is_id && !is_among(stem, CURSORS) && !is_among(stem, "key")).then_some(kind)
        }
        Kind::Token
            if is_among(word, "secret secrets")
                && !is_variable
                && !is_among(before, SECRET_KEYS) =>
        {
            Some(Kind::TokenOrName)
        }
        Kind::AnyKey if is_among(before, SECRET_KEYS) => {
            (!all.iter().any(|word| is_among(word, "public publishable"))).then_some(Kind::Token)
        }
        Kind::AnyKey if all.iter().any(|word| is_among(word, OTHER_KEYS)) => None,
        Kind::AnyKey if is_variable && after.is_empty() && at > first => Some(Kind::Token),
        Kind::AnyKey => after.is_empty().then_some(kind),
        Kind::Password | Kind::Cookies
            if after.iter().any(|word| !is_among(word, "prod dev value")) =>
        {
            Some(Kind::Token)
        }
        _ => Some(kind),
    }
}

/// The kind of a variable in a dotenv file, if its name ends in a word for a secret. The name of a
/// stage may follow that word.
pub(super) fn kind_in_dotenv(name: &str) -> Option<Kind> {
    const STAGES: &str = "prod production dev development test staging local live old new value v";
    let last = words(name).filter(|word| !is_among(word, STAGES)).last()?;
    if is_among(last, "pin salt pepper mnemonic") {
        return Some(Kind::Password);
    }
    // Only a key can be something else here: no dotenv file holds a cursor, as `SYNC_TOKEN` may be.
    of_word(last).filter(|own| *own != Kind::AnyKey || kind(name, "").is_some())
}

pub(super) fn mentions_password(name: &str) -> bool {
    words(name).any(|word| of_word(word) == Some(Kind::Password) || ends_with(word, "secret"))
}

/// Whether a variable is an id, a limit, a switch or public, whatever other words its name has.
pub(super) fn is_setting(name: &str) -> bool {
    const FIRST: &str = "use enable disable require allow skip";
    const ANYWHERE: &str = "public publishable max min num";
    const LAST: &str = "policy hasher encoder region expires expiry expiration in ttl timeout \
        lifetime rounds enabled required strategy mode backend driver manager store header field";
    let is_last = |word: &str| word != "salt" && (is_among(word, ABOUT) || is_among(word, LAST));
    words(name).next().is_some_and(|first| is_among(first, FIRST))
        || words(name).any(|word| is_among(word, ANYWHERE))
        || words(name).last().is_some_and(|last| is_last(&last.to_ascii_lowercase()))
}

/// `jwt_secret` or `masterKey`, which code is full of.
pub(super) fn is_identifier_for_secret(text: &str) -> bool {
    text.chars().all(|c| c.is_ascii_alphabetic() || c == '_')
        && matches!(Vec::from_iter(words(text))[..], [_, last] if of_word(last).is_some())
}

fn of_word(word: &str) -> Option<Kind> {
    // Git's `signingkey` is the id of a key.
    if word == "signingkey" {
        return None;
    }
    let is_joined_key = || ends_with(word, "key") && is_among(&word[..word.len() - 3], SECRET_KEYS);
    if ["password", "passwd", "passphrase"].iter().any(|end| ends_with(word, end))
        || is_among(word, "pass pwd pw requirepass masterauth dbpass pgpass sshpass storepass")
    {
        Some(Kind::Password)
    } else if ends_with(word, "token")
        || ends_with(word, "secret")
        || is_among(word, "tokens secrets credential credentials creds pat apikeys")
        || is_joined_key()
    {
        Some(Kind::Token)
    } else if is_among(word, "authorization auth") {
        Some(Kind::Authorization)
    } else if is_among(word, "bearer") {
        Some(Kind::Bearer)
    } else if is_among(word, "cookie") {
        Some(Kind::Cookies)
    } else {
        is_among(word, "key keys").then_some(Kind::AnyKey)
    }
}

fn ends_with(word: &str, end: &str) -> bool {
    word.len().checked_sub(end.len()).is_some_and(|at| word[at..].eq_ignore_ascii_case(end))
}

/// The words of `snake_case`, `camelCase` and `APIKey`, without digits.
fn words(name: &str) -> impl Iterator<Item = &str> {
    name.split(|c: char| !c.is_ascii_alphabetic()).flat_map(|mut rest| {
        std::iter::from_fn(move || {
            let bytes = rest.as_bytes();
            let is_small = |at: usize| bytes.get(at).is_some_and(u8::is_ascii_lowercase);
            let begins_word = |&at: &usize| !is_small(at) && (is_small(at - 1) || is_small(at + 1));
            let word;
            (word, rest) = rest.split_at((1..bytes.len()).find(begins_word).unwrap_or(bytes.len()));
            (!word.is_empty()).then_some(word)
        })
    })
}
