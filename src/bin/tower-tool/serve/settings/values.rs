//! The values of the server's file. Each is checked as it is read, so that a fault has its line.

use std::time::Duration;

use openidconnect::IssuerUrl;
use serde::{Deserialize, Deserializer, de};
use url::{Position, Url};

use crate::login::is_protected;

const NEEDS_TLS: &str =
    "expected an address that begins with https://, or with http:// on this machine";

/// A secret, which the file gives as the name of an environment variable.
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Variable(String);

impl Variable {
    pub fn value(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for Variable {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        // A value that came from a file often ends with a line break.
        let value = std::env::var(&name).unwrap_or_default().trim().to_owned();
        if !value.is_empty() {
            return Ok(Self(value));
        }
        // Anything else may be the secret itself.
        let is_usual =
            |byte: u8| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b'_';
        Err(if !name.is_empty() && name.bytes().all(is_usual) {
            format!("the environment variable {name} is not set")
        } else {
            "expected the name of an environment variable that is set, and not its value".into()
        })
    }
}

/// An address that is itself a secret.
#[derive(Deserialize)]
#[serde(try_from = "Variable")]
pub struct SecretUrl(pub Url);

impl TryFrom<Variable> for SecretUrl {
    type Error = &'static str;

    fn try_from(variable: Variable) -> Result<Self, Self::Error> {
        Url::parse(variable.value()).ok().filter(is_protected).map(Self).ok_or(NEEDS_TLS)
    }
}

/// A scheme, a host and a port.
#[derive(Deserialize)]
#[serde(try_from = "String")]
pub struct PublicUrl(pub Url);

impl TryFrom<String> for PublicUrl {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let url = Url::parse(&text).ok().filter(is_protected).ok_or(NEEDS_TLS)?;
        if &url[Position::BeforePath..] != "/" || url.authority().contains('@') {
            return Err(
                "the server needs a host of its own, so `url` can have no path, query or user",
            );
        }
        Ok(Self(url))
    }
}

#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Issuer(pub IssuerUrl);

impl TryFrom<String> for Issuer {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let issuer = IssuerUrl::new(text.trim().into()).ok();
        let issuer = issuer.filter(|issuer| is_protected(issuer.url())).ok_or(NEEDS_TLS)?;
        if issuer.ends_with("/.well-known/openid-configuration") {
            return Err("give the issuer without /.well-known/openid-configuration");
        }
        Ok(Self(issuer))
    }
}

/// A length of time with its unit.
pub struct Time(pub Duration);

impl<'de> Deserialize<'de> for Time {
    fn deserialize<D: Deserializer<'de>>(reader: D) -> Result<Self, D::Error> {
        const EXPECTED: &str =
            r#"expected a second or more with its unit, such as "30m", "12h" or "90d""#;
        let parse = |text: String| {
            let span: jiff::Span = text.trim().parse().ok()?;
            let time = span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok()?;
            (time.as_secs() > 0).then(|| Self(time.unsigned_abs()))
        };
        String::deserialize(reader).ok().and_then(parse).ok_or_else(|| de::Error::custom(EXPECTED))
    }
}

pub fn one_or_more<'de, D: Deserializer<'de>>(reader: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a string or a list of strings")]
    enum Texts {
        One(String),
        More(Vec<String>),
    }
    Ok(match Texts::deserialize(reader)? {
        Texts::One(text) => vec![text],
        Texts::More(texts) => texts,
    })
}
