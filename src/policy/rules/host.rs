//! The hosts of a call's web addresses, and patterns over them.

use serde_json::Value;
use tower_tool_bash::{Address, Line};
use url::{Host, Url};

use super::Fit;
use super::arguments::{Kind, Names};
use super::names::{self, Holds};

/// How many addresses of one call are read.
const MAX_HOSTS: usize = 1000;
const UNCLEAR: &str = "it is unclear which host an address names";

/// Hosts are in the form of [`canonical`].
#[derive(Debug)]
pub(super) enum HostPattern {
    Any,
    Exact(String),
    /// `*.example.org`, as `.example.org`.
    Beneath(String),
}

/// The hosts in some arguments.
#[derive(Default)]
pub(super) struct Hosts<'a> {
    /// Each with its argument, if that is one for addresses. Others cannot get a call allowed.
    pub(super) found: Vec<(Option<&'a str>, String)>,
    /// Why there may be more.
    pub(super) doubt: Option<&'static str>,
    /// Why no allow rule covers them, though nothing is hidden from a deny rule.
    pub(super) unplaced: Option<&'static str>,
}

impl HostPattern {
    pub(super) fn new(text: &str) -> Result<Self, String> {
        let (beneath, name) = text.strip_prefix("*.").map_or((false, text), |name| (true, name));
        let host = match name.parse() {
            Ok(address) => Ok(Host::Ipv6(address)),
            Err(_) => Host::parse(name),
        };
        let is_name = |name: &str| {
            !name.starts_with('.')
                && name.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c))
        };
        match host {
            _ if text == "*" => Ok(Self::Any),
            Ok(Host::Domain(name)) if !is_name(&name) => {
                Err("give one name, with `*.` before it for all names beneath it".into())
            }
            Ok(host @ Host::Domain(_)) if beneath => Ok(Self::Beneath(format!(".{}", canonical(host)))),
            Ok(host) if !beneath => Ok(Self::Exact(canonical(host))),
            _ => Err("give a bare host such as `docs.rs` or `*.example.org`, with no scheme, port, path or range".into()),
        }
    }

    pub(super) fn matches(&self, host: &str) -> bool {
        match self {
            Self::Any => true,
            Self::Exact(wanted) => wanted == host,
            Self::Beneath(suffix) => host.ends_with(suffix),
        }
    }

    pub(super) fn matches_except(&self, host: &str, except: &[Self]) -> bool {
        self.matches(host) && !except.iter().any(|exception| exception.matches(host))
    }
}

/// One spelling for each host: no final dot, and an IPv4 address not dressed as IPv6.
fn canonical(host: Host) -> String {
    match host {
        Host::Domain(name) => name.trim_end_matches('.').into(),
        Host::Ipv4(address) => address.to_string(),
        Host::Ipv6(address) => address.to_canonical().to_string(),
    }
}

impl<'a> Hosts<'a> {
    pub(super) fn of(tool: &str, input: &'a Value, names: &Names) -> Self {
        let mut hosts = Self::default();
        for argument in names.find(Kind::Host, input) {
            hosts.add_argument(argument.name, argument.value, argument.holds);
        }
        if names.has_usual() {
            // Gemini's `web_fetch` takes its addresses inside a sentence.
            if let Some(Value::String(prompt)) = input.get("prompt")
                && hosts.found.is_empty()
                && names::is_fetching_tool(tool)
            {
                hosts.add_text(Some("prompt"), prompt);
            }
            hosts.add_unnamed(input);
        }
        hosts
    }

    pub(super) fn add_line(&mut self, line: &Line) {
        let addresses = line.addresses();
        for Address { text, may_lack_scheme } in addresses.words {
            if !self.add_text(None, &text) && may_lack_scheme && !text.starts_with('-') {
                self.add_without_scheme(None, &text);
            }
        }
        let unknown =
            addresses.has_unknown_host.then_some("a host is only known when the command runs");
        self.doubt = self.doubt.or(line.doubt()).or(unknown);
    }

    fn add_argument(&mut self, name: &'a str, value: &Value, holds: Holds) {
        match value {
            Value::Array(items) => {
                items.iter().for_each(|item| self.add_argument(name, item, holds))
            }
            Value::String(text) => {
                let text = text.trim();
                if self.add_text(Some(name), text) {
                    return;
                }
                let is_local =
                    |scheme| text.get(..5).is_some_and(|start| start.eq_ignore_ascii_case(scheme));
                let has_no_host = text.is_empty()
                    || (text.starts_with('/') && !text[1..].starts_with(['/', '\\']))
                    || ["file:", "data:", "about"].into_iter().any(is_local) && text.contains(':');
                let is_bare_host = names::is_bare_host(name) && !text.contains(['/', '@', ',']);
                if !is_bare_host {
                    self.unplaced = Some("an address is not a whole web address");
                }
                if !has_no_host && !self.add_without_scheme(Some(name), text) {
                    self.unplaced = Some(UNCLEAR);
                    self.doubt = self.doubt.or((holds == Holds::Surely).then_some(UNCLEAR));
                }
            }
            // An object's own fields are found by their names.
            Value::Null | Value::Object(_) => {}
            _ if holds == Holds::Surely => self.doubt = Some("an address is not text"),
            _ => {}
        }
    }

    /// Any argument that is an address as a whole counts, whatever its name.
    fn add_unnamed(&mut self, value: &Value) {
        match value {
            Value::Array(items) => items.iter().for_each(|item| self.add_unnamed(item)),
            Value::Object(fields) => {
                let others = fields.iter().filter(|(name, value)| {
                    !value.is_string() || names::usual(Kind::Host, name).is_none()
                });
                others.for_each(|(_, value)| self.add_unnamed(value));
            }
            Value::String(text) if !text.trim().contains([' ', '\n']) => {
                self.add_address(None, text.trim());
            }
            _ => {}
        }
    }

    /// Adds the text as an address, and each address in it. False if there is none.
    fn add_text(&mut self, argument: Option<&'a str>, text: &str) -> bool {
        let mut found = self.add_address(argument, text);
        let pieces = text.split(|c: char| c.is_whitespace() || "\"',<>()".contains(c));
        for piece in pieces.filter(|piece| piece.len() < text.len() && piece.contains("://")) {
            if self.add_address(argument, piece) {
                found = true;
            } else if argument.is_some() {
                self.unplaced = Some(UNCLEAR);
            }
        }
        found
    }

    fn add_address(&mut self, argument: Option<&'a str>, text: &str) -> bool {
        let Ok(url) = Url::parse(text) else { return false };
        if argument.is_some() && !matches!(url.scheme(), "http" | "https" | "ws" | "wss") {
            self.unplaced = Some("an address is not a web address");
        }
        // As in `view-source:https://…`, where the host is that of the inner address.
        let inner = || Url::parse(url.path()).ok().filter(|_| url.cannot_be_a_base());
        let found = self.add_host(argument, &url)
            || inner().is_some_and(|inner| self.add_host(argument, &inner));
        // Browsers end the host at a backslash, where curl and Python read on to an `@`.
        if found && let Some((_, rest)) = text.split_once("//") {
            let authority = rest.split(['/', '?', '#']).next().unwrap_or(rest);
            if authority.contains('\\') {
                self.doubt = Some(UNCLEAR);
                self.add_without_scheme(argument, &authority.replace('\\', "%5C"));
            }
        }
        found
    }

    /// Reads `example.org/a`, `example.org:80`, `::1` and `git@example.org:a`.
    fn add_without_scheme(&mut self, argument: Option<&'a str>, text: &str) -> bool {
        let before_path = text.rsplit_once(':').map_or(text, |(host, _)| host);
        let readings =
            [format!("http://{text}"), format!("http://[{text}]"), format!("http://{before_path}")];
        let url = readings.iter().find_map(|reading| Url::parse(reading).ok());
        !text.contains("://") && url.is_some_and(|url| self.add_host(argument, &url))
    }

    fn add_host(&mut self, argument: Option<&'a str>, url: &Url) -> bool {
        // Only web schemes have their hosts normalised by the first parse.
        let Some(Ok(host)) = url.host_str().map(Host::parse) else { return false };
        let entry = (argument, canonical(host));
        if self.found.len() == MAX_HOSTS {
            self.doubt = Some("the call has more than 1000 hosts");
        } else if !self.found.contains(&entry) {
            self.found.push(entry);
        }
        true
    }

    /// Whether any host matches the pattern of a deny or ask rule.
    pub(super) fn find(&self, pattern: &HostPattern, except: &[HostPattern]) -> Fit {
        if self.found.iter().any(|(_, host)| pattern.matches_except(host, except)) {
            return Fit::Yes;
        }
        self.doubt.map_or(Fit::No, Fit::Unknown)
    }
}
