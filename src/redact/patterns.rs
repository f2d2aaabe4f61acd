//! The built-in regular expressions.
//!
//! They are apart, not one alternation, for two reasons: each starts with a few literals, which
//! the engine finds quickly; and one that fails late would be tried again after each match of
//! another, which is quadratic. All are ASCII, since a Unicode `\b` takes the slow engine.

/// Formats whose prefix occurs in no ordinary word. A match takes the rest of its word, which may
/// be a second token whose prefix the first has swallowed.
pub(super) const TOKEN: &str = r"(?x-u) (?:
      gh[pousr]_[A-Za-z0-9]{30,} | github_pat_\w{40,}
    | glpat-[\w-]{20,}(?:\.[0-9a-z]{2}\.[0-9a-z]{9})?
    | sk-ant-[a-z]{3,5}[0-9]{2}-[\w-]{20,}
    | sk-(?:proj|svcacct)-[\w-]{40,}
    | xox[abeprs]-[0-9][A-Za-z0-9-]{9,} | xapp-[0-9]-[A-Za-z0-9-]{20,}
    | hooks\.slack\.com/services/(?<secret>T[A-Z0-9]{8,12}/B[A-Z0-9]{8,12}/[A-Za-z0-9]{20,})
    | GOCSPX-[\w-]{24,} | ya29\.[\w-]{20,}(?:\.[\w-]+)*
    | pypi-AgE[\w-]{50,}
    | dop_v1_[0-9a-f]{64,} | shpat_[0-9a-f]{32,} | whsec_[A-Za-z0-9+/]{24,}=*
    | AGE-SECRET-KEY-1[A-Z0-9]{58,}
    ) [\w-]*";

/// Formats whose prefix could end a word (`task-`), so they must begin one. An escape such as
/// `\n` in quoted text is no part of a word.
pub(super) const WORD_TOKEN: &str = r"(?x-u) (?:\b|\\[nt]) (?<secret>
      (?:AKIA|ASIA)[A-Z0-9]{16}\b
    | AIza[\w-]{35,}
    | sk-(?:(?:ant|proj|admin|or-v1)-[\w-]{20,} | [A-Za-z0-9]{20}[\w-]*)
    | [sr]k_(?:live|test)_[A-Za-z0-9]{16,}
    | (?:hf_|npm_|gsk_|xai-)[A-Za-z0-9]{34,}
    | SG\.[\w-]{22}\.[\w-]{43,}
    )";

pub(super) const JSON_WEB_TOKEN: &str = r"(?-u)eyJ[\w-]{8,}\.eyJ[\w-]{4,}\.[\w-]*";

pub(super) const PRIVATE_KEY_HEADER: &str =
    r"-----BEGIN [A-Z0-9 ]{0,24}PRIVATE KEY(?: BLOCK)?-----";

/// Runs to the last `@`, since people leave those in passwords unescaped.
pub(super) const URL_PASSWORD: &str =
    r#"://[^\x00-\x20/:"'`]*:(?<secret>[^\x00-\x20/"'`]+)@(?<digest>sha256:)?"#;

pub(super) const AUTHORIZATION: &str = r#"(?x-u)
    (?: [Bb]earer | BEARER | (?<basic>[Aa]uthorization["']?[:=,]\ ?["']?Basic) )
    \ + (?<secret>[\w~+/-]{8,}(?:\.[\w~+/-]+)*=*)"#;

/// The ends of names under which a random value is taken for a secret.
macro_rules! secret_name {
    () => {
        r"(?:(?:api|access|secret|private)[_-]?[Kk]ey|(?:Api|Access|Account|Secret|Private)-?Key
            |(?:API|ACCESS|SECRET|PRIVATE)_?KEY
            |[Ss]ecret|SECRET|[Tt]oken|TOKEN|[Pp]assword|PASSWORD)"
    };
}

pub(super) const ASSIGNMENT: &str = concat!(
    "(?x-u)",
    secret_name!(),
    r#"\\?["']?[\ \t]*[:=][\ \t]*\\?["']?(?<secret>[\w+/-]{20,}(?:\.[\w+/-]{6,})*=*)"#
);

/// The two halves of an assignment, for a field of a JSON object.
pub(super) const FIELD_NAME: &str = concat!("(?x-u)", secret_name!(), "$");
pub(super) const FIELD_VALUE: &str = r"(?-u)^[\w+/-]{20,}(?:\.[\w+/-]{6,})*=*";
