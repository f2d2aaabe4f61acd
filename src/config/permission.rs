//! The rules of `[permission]`.

use std::path::Path;

use toml::Spanned;

use super::format::{self, Permission, Texts};
use super::source::{ConfigError, Source};
use crate::policy::Effect;
use crate::policy::rules::{Rule, Rules};

pub(super) fn rules(
    section: &Permission,
    source: &Source<'_>,
    root: &Path,
) -> Result<Rules, ConfigError> {
    let lists = [
        (Effect::Deny, &section.deny),
        (Effect::Ask, &section.ask),
        (Effect::Allow, &section.allow),
    ];
    let written: Vec<_> = lists
        .into_iter()
        .flat_map(|(effect, list)| list.iter().map(move |rule| (effect, rule)))
        .collect();
    let rules = written.iter().map(|(effect, written)| rule(*effect, written, source));
    Rules::builder(section.default).root(root).rules(rules).build().map_err(|error| {
        let Some((number, pattern)) = &error.culprit else { return ConfigError::new(error) };
        let (_, rule) = written[*number];
        match (pattern, rule.get_ref().path.as_ref().or(rule.get_ref().command.as_ref())) {
            (Some(pattern), Some(list)) => source.error_at(Texts::offset_of(list, pattern), error),
            _ => source.error(rule, error),
        }
    })
}

fn rule(effect: Effect, written: &Spanned<format::Rule>, source: &Source<'_>) -> Rule {
    let format::Rule { tool, read_only, path, command, arg, reason, name } = written.get_ref();
    let mut rule = Rule::new(effect);
    rule.place = Some(source.place(written));
    rule = tool.iter().fold(rule, |rule, tools| rule.tools(tools.get_ref().0.clone()));
    rule = read_only.iter().copied().fold(rule, Rule::read_only);
    rule = path.iter().map(|list| &*list.get_ref().items).fold(rule, Rule::paths);
    rule = command.iter().map(|list| &*list.get_ref().items).fold(rule, Rule::commands);
    rule.args = arg.as_ref().map(|list| list.items.clone());
    rule = reason.iter().fold(rule, Rule::reason);
    name.iter().fold(rule, Rule::name)
}
