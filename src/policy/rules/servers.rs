//! The MCP servers that a rule is for.

use crate::Patterns;
use crate::policy::Effect;

#[derive(Debug)]
pub(super) struct Servers {
    listed: Patterns,
    except: Option<Patterns>,
    effect: Effect,
}

impl Servers {
    /// Takes the servers out of `except`, and leaves what may be a tool.
    ///
    /// Files of format 1 may list tools there. An entry that can be none of the rule's servers is
    /// one. Any other is also kept as a tool in an allow rule, so that it never allows more.
    pub(super) fn new(
        listed: Patterns,
        effect: Effect,
        tools: Option<&Patterns>,
        except: &mut Vec<String>,
    ) -> Self {
        let is_server = |entry: &String| {
            let takes_all = listed.texts().all(|server| Patterns::from(&**entry).matches(server));
            let mut tools = tools.into_iter().flat_map(Patterns::texts);
            listed.texts().any(|server| overlap(server, entry))
                && !takes_all
                && !tools.any(|tool| tool != "*" && Patterns::from(tool).matches(entry))
        };
        let (servers, others): (Vec<_>, _) = except.iter().cloned().partition(is_server);
        if effect != Effect::Allow {
            *except = others;
        }
        Self { except: (!servers.is_empty()).then(|| servers[..].into()), listed, effect }
    }

    /// `names` are all that one call's server may be called.
    pub(super) fn fit<'n>(&self, names: impl Iterator<Item = &'n str> + Clone) -> bool {
        let is_excepted = |name: &str| {
            // One name may be read as several servers, and a deny rule holds if it does for any.
            let counts = |other: &&str| self.effect == Effect::Allow || is_respelled(name, other);
            let mut spellings = names.clone().filter(counts);
            self.except.as_ref().is_some_and(|except| spellings.any(|name| except.matches(name)))
        };
        names.clone().any(|name| self.listed.matches(name) && !is_excepted(name))
    }

    /// The exception that is read as a server, though it is the name of this tool.
    pub(super) fn mistakes(&self, tool: &str) -> bool {
        self.effect != Effect::Allow && self.except.as_ref().is_some_and(|all| all.matches(tool))
    }
}

/// Agents write a server's punctuation as `_`.
fn is_respelled(a: &str, b: &str) -> bool {
    let plain = |c: char| if c.is_alphanumeric() { c } else { '_' };
    a.chars().map(plain).eq(b.chars().map(plain))
}

/// Whether some name may fit both patterns.
fn overlap(a: &str, b: &str) -> bool {
    fn ends(pattern: &str) -> Option<(&str, &str)> {
        Some((pattern.split_once(['*', '?'])?.0, pattern.rsplit_once(['*', '?'])?.1))
    }
    match (ends(a), ends(b)) {
        (Some((a_start, a_end)), Some((b_start, b_end))) => {
            (a_start.starts_with(b_start) || b_start.starts_with(a_start))
                && (a_end.ends_with(b_end) || b_end.ends_with(a_end))
        }
        (_, None) => Patterns::from(a).matches(b),
        (None, _) => Patterns::from(b).matches(a),
    }
}
