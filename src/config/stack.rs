//! The layers of the sections other than `[permission]`.

use std::path::Path;
use std::time::Duration;

use super::files::{Files, from_folder};
use super::format::{Repeat, Retry, Route, Texts, Timeout, Tools};
use super::limit::Limit;
use super::source::{ConfigError, Source, Spanned};
use crate::layer::{
    BoxLayer, PermissionLayer, RedactLayer, RepeatLayer, RetryLayer, RouteLayer, TimeoutLayer,
    TruncateLayer,
};
use crate::policy::rules::{Aliases, Rules, check_tool_pattern};
use crate::redact::{MARKER, Redactor};
use crate::util::variables;
use crate::{Patterns, ToolCall, ToolSpec};

/// In their order, outermost first.
#[derive(Clone, Debug, Default)]
pub(super) struct Layers {
    pub(super) truncate: Option<BoxLayer>,
    redact: RedactLayer,
    /// Above all that asks or counts, since a replay is no new call.
    pub(super) idempotency: Vec<BoxLayer>,
    pub(super) repeat: Option<RepeatLayer>,
    #[cfg(feature = "agents")]
    pub(super) scripts: super::hooks::Scripts,
    pub(super) above_permission: Vec<BoxLayer>,
    pub(super) below_permission: Vec<BoxLayer>,
    pub(super) limits: Vec<Limit>,
    pub(super) audit: Option<BoxLayer>,
    stand_ins: Vec<(Patterns, String)>,
    /// The tools that settings name, and where.
    named: Vec<(Patterns, String)>,
}

impl Layers {
    pub(super) fn new(files: &Files, root: &Path, rules: &Rules) -> Result<Self, ConfigError> {
        let mut reader = Reader { source: files.top().1, named: Vec::new() };
        let mut layers = Self::default();
        let lists = files.each(|file| &file.redact.allow_markers_in);
        let exempt: Vec<_> = lists.map(|(tools, source)| reader.at(source).tools(tools)).collect();
        if let Some((section, source)) = files.first(|file| file.truncate.as_ref()) {
            let mut layer = TruncateLayer::new(section.max_bytes.get()).finding_files_by(rules);
            if let Some(bytes) = section.spill_max_bytes {
                layer = layer.spill_max_bytes(bytes);
            }
            if let Some(age) = section.spill_max_age {
                layer = layer.spill_max_age(age.0);
            }
            if let Some(folder) = &section.spill_to {
                layer = layer.spill_to(from_folder(source.root_or(root), folder));
            }
            let layer = exempt.iter().cloned().fold(layer, TruncateLayer::allow_markers_in);
            layers.truncate = Some(BoxLayer::new(layer));
        }
        layers.redact = exempt
            .into_iter()
            .fold(RedactLayer::new().finding_files_by(rules), RedactLayer::allow_markers_in);
        #[cfg(feature = "store")]
        for (section, source) in files.each(|file| &file.idempotency) {
            reader.at(source).tools(&section.get_ref().tool);
        }
        if let Some((section, source)) = files.first(|file| file.repeat.as_ref()) {
            let layer = reader.at(source).repeat(section);
            // A hook that names the project's file may count the same calls in the same store.
            let is_of_levels = files.combined.is_some();
            layers.repeat =
                Some(if is_of_levels { layer.named("tower_tool.levels.repeat") } else { layer });
        }
        #[cfg(feature = "agents")]
        for (section, source) in super::hooks::in_order(files) {
            if let Some(tools) = &section.get_ref().tool {
                reader.at(source).tools(tools);
            }
            layers
                .scripts
                .add(section.get_ref(), source.root_or(root))
                .map_err(|why| source.error(section, why))?;
        }
        #[cfg(not(feature = "agents"))]
        if let Some((section, source)) = files.each(|file| &file.hooks).next() {
            return Err(source.error(section, "`[[hooks]]` needs tower-tool's feature `agents`"));
        }
        #[cfg(feature = "flow")]
        for (section, source) in files.each(|file| &file.flow) {
            reader.named.extend(section.watched_tools(source));
        }
        let mut routes = None;
        for (section, source) in files.each(|file| &file.routes) {
            routes =
                Some(reader.at(source).route(routes.unwrap_or_else(RouteLayer::new), section)?);
        }
        if let Some((section, _)) = files.first(|file| file.retry.as_ref())
            && let Some(tools) = &section.assume_idempotent
        {
            routes = routes.map(|routes| routes.assume_idempotent(tools.get_ref().0.clone()));
        }
        layers.above_permission.extend(routes.map(BoxLayer::new));
        if let Some((section, source)) = files.first(|file| file.retry.as_ref()) {
            layers.below_permission.push(reader.at(source).retry(section));
        }
        for (section, source) in files.first_of_each_level(|file| file.timeout.as_ref()) {
            layers.below_permission.push(reader.at(source).timeout(section)?);
        }
        for (section, source) in files.each(|file| &file.limits) {
            if let Some(tools) = &section.get_ref().tool {
                reader.at(source).tools(tools);
            }
            Limit::add(&mut layers.limits, section.get_ref(), source)
                .map_err(|why| source.error(section, why))?;
        }
        let routes = files.each(|file| &file.routes).map(|(route, _)| route.get_ref());
        let always =
            |route: &Route| Some((route.tool.get_ref().0.clone(), route.to.clone()?.into_inner()));
        Ok(Self { stand_ins: routes.filter_map(always).collect(), named: reader.named, ..layers })
    }

    /// The tool that always runs in place of that of `call`. A route for its own name comes first.
    pub(super) fn stand_in(&self, call: &ToolCall) -> Option<&str> {
        let aliases = || call.extension::<Aliases>().into_iter().flat_map(Aliases::tools);
        let routes = || self.stand_ins.iter();
        let by_name = routes().find(|(tools, _)| tools.matches(call.name()));
        let by_alias = || routes().find(|(tools, _)| aliases().any(|alias| tools.matches(alias)));
        by_name.or_else(by_alias).map(|(_, stand_in)| &**stand_in)
    }

    pub(super) fn output(&self) -> BoxLayer {
        self.truncate.iter().cloned().chain([BoxLayer::new(self.redact.clone())]).collect()
    }

    pub(super) fn all(&self, permission: PermissionLayer) -> BoxLayer {
        let mut all = vec![self.output()];
        all.extend_from_slice(&self.idempotency);
        all.extend(self.repeat.clone().map(BoxLayer::new));
        #[cfg(feature = "agents")]
        all.extend(self.scripts.layer(&permission));
        all.extend_from_slice(&self.above_permission);
        all.push(BoxLayer::new(permission));
        all.extend_from_slice(&self.below_permission);
        all.extend(self.limits.iter().map(Limit::layer));
        all.extend(self.audit.clone());
        all.into_iter().collect()
    }

    pub(super) fn warnings(&self, tools: &[ToolSpec]) -> impl Iterator<Item = String> {
        let unknown = self
            .named
            .iter()
            .filter(|(named, _)| !tools.iter().any(|tool| named.matches(tool.name())));
        unknown.map(|(named, place)| format!("`{named}` ({place}) fits no tool"))
    }
}

pub(super) fn redactor(files: &Files) -> Result<Redactor, ConfigError> {
    let detail = files.first(|file| file.redact.detail).map(|(detail, _)| detail);
    let mut redactor = Redactor::new().with_detail(detail.unwrap_or_default());
    if files.first(|file| file.redact.personal_data.then_some(())).is_some() {
        redactor = redactor.with_personal_data();
    }
    for (list, source) in files.each(|file| &file.redact.patterns) {
        for pattern in &list.get_ref().items {
            let locate = |error| source.error_at(Texts::offset_of(list, pattern), error);
            redactor = redactor.with_pattern(pattern).map_err(locate)?;
        }
    }
    let names = files.each(|file| &file.redact.env).flat_map(|(list, _)| &list.items);
    names.filter_map(|name| variables::text(name)).for_each(|value| redactor.add_secret(value));
    secrets_in_environment().for_each(|value| redactor.add_secret(value));
    Ok(redactor)
}

/// The values that only their variable's name gives away, which `echo $NAME` does not print.
fn secrets_in_environment() -> impl Iterator<Item = String> {
    let plain = Redactor::new();
    variables::all().filter_map(move |(name, value)| {
        let line = format!("{name}={value}");
        let is_secret = plain.redact(&line) == format!("{name}={MARKER}")
            && plain.redact(&value) == value
            && !Path::new(&value).exists();
        is_secret.then_some(value)
    })
}

struct Reader<'a> {
    /// The file of the section that is being read.
    source: &'a Source,
    named: Vec<(Patterns, String)>,
}

impl<'a> Reader<'a> {
    fn at(&mut self, source: &'a Source) -> &mut Self {
        self.source = source;
        self
    }

    fn note<T>(&mut self, tools: Patterns, at: &Spanned<T>) -> Patterns {
        self.named.push((tools.clone(), self.source.place(at)));
        tools
    }

    fn tools(&mut self, tools: &Spanned<Tools>) -> Patterns {
        self.note(tools.get_ref().0.clone(), tools)
    }

    fn repeat(&mut self, section: &Repeat) -> RepeatLayer {
        let mut layer = RepeatLayer::new();
        if let Some(count) = section.warn_at {
            layer = layer.warn_at(count.get());
        }
        if let Some(count) = section.refuse_at {
            layer = layer.refuse_at(count.get());
        }
        if let Some(tools) = &section.except {
            layer = layer.except(self.tools(tools));
        }
        layer
    }

    fn route(
        &mut self,
        layer: RouteLayer,
        section: &Spanned<Route>,
    ) -> Result<RouteLayer, ConfigError> {
        let Route { tool, to, on_failure } = section.get_ref();
        let ((Some(stand_in), None) | (None, Some(stand_in))) = (to, on_failure) else {
            return Err(self.source.error(section, "a route needs either `to` or `on_failure`"));
        };
        let tools = self.tools(tool);
        self.note(stand_in.get_ref().into(), stand_in);
        Ok(match to {
            Some(_) => layer.always(tools, stand_in.get_ref()),
            None => layer.on_failure(tools, stand_in.get_ref()),
        })
    }

    fn retry(&mut self, section: &Retry) -> BoxLayer {
        let longest = section.max_backoff.map(|time| time.0);
        let first = section.backoff.map_or(Duration::from_millis(200), |time| time.0);
        let longest = longest.unwrap_or(first.max(Duration::from_secs(10)));
        let mut layer = RetryLayer::new(section.attempts.get()).backoff(first, longest);
        if let Some(tools) = &section.assume_idempotent {
            layer = layer.assume_idempotent(self.tools(tools));
        }
        BoxLayer::new(layer)
    }

    fn timeout(&mut self, section: &Timeout) -> Result<BoxLayer, ConfigError> {
        let mut layer = TimeoutLayer::new(section.default.map_or(Duration::MAX, |time| time.0))
            .grace(section.grace.map_or(Duration::ZERO, |time| time.0));
        let mut in_file_order: Vec<_> = section.tools.iter().collect();
        in_file_order.sort_by_key(|(_, limit)| limit.span().start);
        for (pattern, limit) in in_file_order {
            check_tool_pattern(pattern).map_err(|why| self.source.error(limit, why))?;
            layer = layer.tool(self.note(pattern.into(), limit), limit.get_ref().0);
        }
        Ok(BoxLayer::new(layer))
    }
}
