//! The tools and guards of a toolbox at one moment.

use std::sync::Arc;

use futures_util::future::BoxFuture;
use indexmap::IndexMap;

use super::Tool;
use crate::call::error::{ErrorKind, ToolError, ToolResult};
use crate::call::spec::ToolSpec;
use crate::call::{Parts, ToolCall};
use crate::policy::{Policy, enforce};
use crate::util::text::quoted;
use crate::util::unwind;

/// Why a tool or a plugin could not be added.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SetupError {
    /// A tool's name is empty.
    #[error("a tool needs a name")]
    UnnamedTool,
    /// Two tools have one name.
    #[error("there is already a tool named {}", quoted(tool))]
    #[non_exhaustive]
    DuplicateTool {
        /// The name.
        tool: String,
    },
    /// A tool's input schema is not a valid JSON Schema of an object.
    #[error("the input schema of {} is invalid: {reason}", quoted(tool))]
    #[non_exhaustive]
    InvalidSchema {
        /// The tool.
        tool: String,
        /// What is wrong.
        reason: String,
    },
    /// A plugin's setup failed or panicked, and was rolled back.
    #[error("the setup of plugin {} failed: {reason}", quoted(plugin))]
    #[non_exhaustive]
    Plugin {
        /// The plugin.
        plugin: String,
        /// What went wrong.
        reason: String,
    },
    /// The runtime has shut down, or the plugin's scope has ended.
    #[error("nothing can be added: the runtime has shut down, or the plugin was disposed")]
    Ended,
}

/// A tool with its schema compiled.
pub(crate) struct Stocked {
    tool: Tool,
    #[cfg(feature = "schema")]
    validator: Option<super::validator::Validator>,
}

impl Stocked {
    pub(crate) fn new(tool: Tool) -> Result<Arc<Self>, SetupError> {
        let tool = tool.with_layers_applied();
        if tool.spec.name().is_empty() {
            return Err(SetupError::UnnamedTool);
        }
        Ok(Arc::new(Self {
            #[cfg(feature = "schema")]
            validator: tool
                .spec
                .input_schema()
                .map(|schema| super::validator::Validator::compile(tool.spec.name(), schema))
                .transpose()?,
            tool,
        }))
    }

    pub(crate) fn name(&self) -> &str {
        self.tool.spec.name()
    }
}

#[derive(Clone)]
struct Slot {
    stocked: Arc<Stocked>,
    /// A plugin's tools wait for the end of its setup, so they never run without its guards.
    visible: bool,
}

/// The specs of the visible tools, by name.
pub(crate) type Catalog = Arc<foldhash::HashMap<String, ToolSpec>>;

#[derive(Clone, Default)]
pub(crate) struct Shelf {
    pub(crate) catalog: Catalog,
    /// In the order added, so that the definitions in a prompt stay the same.
    tools: IndexMap<String, Slot, foldhash::fast::RandomState>,
    guards: Vec<(u64, Arc<dyn Policy>)>,
    pub(crate) fallback: Option<Arc<Stocked>>,
}

impl Shelf {
    pub(crate) fn add(&mut self, stocked: &Arc<Stocked>, visible: bool) -> Result<(), SetupError> {
        if self.tools.contains_key(stocked.name()) {
            return Err(SetupError::DuplicateTool { tool: stocked.name().to_owned() });
        }
        self.tools
            .insert(stocked.name().to_owned(), Slot { stocked: stocked.clone(), visible: false });
        if visible {
            self.reveal(stocked.name());
        }
        Ok(())
    }

    pub(crate) fn reveal(&mut self, name: &str) {
        if let Some(slot) = self.tools.get_mut(name) {
            slot.visible = true;
            Arc::make_mut(&mut self.catalog).insert(name.into(), slot.stocked.tool.spec.clone());
        }
    }

    pub(crate) fn remove(&mut self, name: &str) -> Option<Arc<Stocked>> {
        Arc::make_mut(&mut self.catalog).remove(name);
        self.tools.shift_remove(name).map(|slot| slot.stocked)
    }

    pub(crate) fn add_guard(&mut self, guard: Arc<dyn Policy>) -> u64 {
        let id = crate::util::unique();
        self.guards.push((id, guard));
        id
    }

    pub(crate) fn remove_guard(&mut self, id: u64) -> Option<Arc<dyn Policy>> {
        let index = self.guards.iter().position(|(other, _)| *other == id)?;
        Some(self.guards.remove(index).1)
    }

    fn get(&self, name: &str) -> Option<&Arc<Stocked>> {
        self.tools.get(name).filter(|slot| slot.visible).map(|slot| &slot.stocked)
    }

    pub(crate) fn specs(&self) -> impl Iterator<Item = &ToolSpec> {
        self.tools.values().filter(|slot| slot.visible).map(|slot| &slot.stocked.tool.spec)
    }

    /// The tools that no guard denies outright.
    pub(crate) fn offered(&self) -> impl Iterator<Item = &ToolSpec> {
        self.specs().filter(|spec| !self.guards.iter().any(|(_, guard)| guard.always_denies(spec)))
    }

    /// Checks the call, and only then gives the future that runs its tool.
    pub(super) fn run(&self, call: ToolCall) -> Result<BoxFuture<'static, ToolResult>, ToolError> {
        let checked = unwind::catch(|| self.check(&call)).unwrap_or_else(|panic| Err(panic.into()));
        let stocked = checked.map_err(|error| call.stamp(error))?;
        Ok(unwind::catch(|| stocked.tool.service.attempt(call))?)
    }

    /// Checks the name and the input as the call's runtime will, if it has one.
    pub(crate) fn check_ahead(call: &ToolCall) -> Result<(), ToolError> {
        let parts = call.parts();
        let Some(shelf) = parts.as_ref().and_then(Self::of) else { return Ok(()) };
        shelf.find(call).map(drop).map_err(|error| call.stamp(error))
    }

    pub(super) fn of(parts: &Parts) -> Option<&Self> {
        parts.shelf().downcast_ref()
    }

    fn check(&self, call: &ToolCall) -> Result<&Stocked, ToolError> {
        let stocked = self.find(call)?;
        for (_, guard) in &self.guards {
            enforce::without_asking(&**guard, call, None, "nobody has approved it")?;
        }
        call.check_grants()?;
        Ok(stocked)
    }

    /// The call's tool, if the input fits it.
    fn find(&self, call: &ToolCall) -> Result<&Stocked, ToolError> {
        let stocked = self
            .get(call.name())
            .or(self.fallback.as_ref())
            .ok_or_else(|| self.unknown(call.name()))?;
        call.check_input()?;
        #[cfg(feature = "schema")]
        {
            stocked.validator.iter().try_for_each(|validator| validator.check(call))?;
            stocked.tool.fits_type.iter().try_for_each(|fits| fits(call))?;
        }
        Ok(stocked)
    }

    fn unknown(&self, name: &str) -> ToolError {
        // Comparing costs the product of the lengths, and the model chooses one of them.
        let wanted: String = name.chars().take(128).flat_map(char::to_lowercase).collect();
        let likeness = |spec: &&ToolSpec| {
            let known = spec.name().to_lowercase();
            let contained = known.contains(&wanted) || wanted.contains(&known);
            strsim::normalized_damerau_levenshtein(&wanted, &known)
                + if contained { 0.5 } else { 0.0 }
        };
        let nearest = self
            .offered()
            .map(|spec| (likeness(&spec), spec))
            .reduce(|best, next| if next.0 > best.0 { next } else { best });
        let hint = match nearest {
            Some((0.4.., spec)) => format!("Did you mean {}?", quoted(spec.name())),
            Some((_, spec)) => {
                format!("Use one of the listed tools; the nearest name is {}.", quoted(spec.name()))
            }
            None => "No tools are available.".to_owned(),
        };
        ToolError::new(
            ErrorKind::UnknownTool,
            format!("There is no tool named {}. {hint}", quoted(name)),
        )
    }
}
