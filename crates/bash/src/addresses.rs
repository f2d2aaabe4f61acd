//! The words of a line that may name a host.

use crate::line::Line;
use crate::programs::is_listed;
use crate::word::UNKNOWN;

/// These programs take a host with no scheme before it.
const CLIENTS: &str = "curl wget http https xh ssh scp sftp rsync nc ncat telnet ftp ping dig";

/// The value of these options of a client is no address.
const DATA_OPTIONS: &str = "-H --header -d --data -u --user -o --output";

/// The words of a line that may hold a web address or a host. None of them is parsed.
#[derive(Debug, Default)]
pub struct Addresses {
    /// The arguments of commands, and the values of variables.
    pub words: Vec<Address>,
    /// Whether a client such as `curl` is given a host that is only known when it runs.
    pub has_unknown_host: bool,
}

/// A word that may hold an address.
#[derive(Debug)]
pub struct Address {
    /// The word without its quotes, or the value of an `--option=value`.
    pub text: String,
    /// Whether its program would take it for a host even if it has no scheme.
    pub may_lack_scheme: bool,
}

impl Line {
    /// The words that may hold a web address or a host.
    pub fn addresses(&self) -> Addresses {
        let mut found = Addresses::default();
        for command in &self.commands {
            let is_client = is_listed(CLIENTS, &command.name);
            for (at, word) in command.words.iter().enumerate().skip(1) {
                if word.is_split_tail || command.is_message(at) {
                    continue;
                }
                let may_be_host =
                    is_client && !is_listed(DATA_OPTIONS, &command.words[at - 1].text);
                for value in self.values(word) {
                    found.has_unknown_host |=
                        may_be_host && !value.has_wildcard && has_unknown_host(&value.shape);
                    let text = match value.shape.split_once('=') {
                        Some((option, attached)) if option.starts_with('-') => attached,
                        _ => &value.shape,
                    };
                    let may_lack_scheme =
                        may_be_host || (command.name == "git" && text.contains('@'));
                    found.words.push(Address { text: text.replace(UNKNOWN, "?"), may_lack_scheme });
                }
            }
        }
        for value in self.variables.values().flatten() {
            found.words.push(Address { text: value.text.clone(), may_lack_scheme: false });
        }
        found
    }
}

fn has_unknown_host(shape: &str) -> bool {
    let after_scheme = shape.split_once("://").map_or(shape, |(_, rest)| rest);
    after_scheme.split('/').next().is_some_and(|host| host.contains(UNKNOWN))
}
