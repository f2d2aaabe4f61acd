//! The file of reviewed tools and skills. It is stored, so format version 1 must stay readable.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, bail};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tower_tool_text::{Printable, quoted};

use super::skills::SkillPins;
use crate::files::parse_json;

const VERSION: u64 = 1;

/// The name under which a server with no `--name` is kept.
const UNNAMED: &str = "default";

/// These say nothing to a model or a person about what a tool does, and may change with each start.
const NOT_PINNED: [&str; 3] = ["name", "_meta", "icons"];

/// How many differences of one tool are shown, and how many characters of each side.
const DIFFERENCES_SHOWN: usize = 5;
const EXCERPT: usize = 200;

/// The pins of all servers that share a configuration.
#[derive(Debug, Serialize, Deserialize)]
pub struct PinFile {
    version: u64,
    servers: BTreeMap<String, Pins>,
}

/// One server's tools and skills, as they were when they were reviewed.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Pins {
    tools: BTreeMap<String, Value>,
    /// `None` in a record that nobody has reviewed for skills, which then pass as they are.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) skills: Option<SkillPins>,
}

impl PinFile {
    /// Reads the file. One that does not exist has no pins.
    ///
    /// # Errors
    ///
    /// If it cannot be read, is damaged or has a newer format.
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let parse = |text: &str| {
            let file: Value = parse_json(text).context("it is not valid JSON")?;
            if let Some(version) = file["version"].as_u64().filter(|version| *version != VERSION) {
                bail!("this release reads format version {VERSION}, not {version}");
            }
            Ok(Self::deserialize(file)?)
        };
        match std::fs::read_to_string(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                Ok(Self { version: VERSION, servers: BTreeMap::new() })
            }
            text => text.map_err(Into::into).and_then(|text| parse(&text)),
        }
        .with_context(|| format!("cannot read the pinned tools in {}", path.display()))
    }

    /// Removes and gives the pins of the server with this `--name`.
    pub fn take(&mut self, server: Option<&str>) -> Option<Pins> {
        self.servers.remove(server.unwrap_or(UNNAMED))
    }

    /// The text of the file, with `pins` as those of `server`.
    pub fn text_with(mut self, server: Option<&str>, pins: Pins) -> String {
        self.servers.insert(server.unwrap_or(UNNAMED).into(), pins);
        serde_json::to_string_pretty(&self).expect("its keys are strings") + "\n"
    }
}

impl Pins {
    pub fn of(tools: &[Value], skills: &[Value]) -> Self {
        let named = |tool: &Value| Some((tool["name"].as_str()?.to_owned(), pinned_part(tool)));
        Self {
            tools: tools.iter().filter_map(named).collect(),
            skills: Some(SkillPins::of(skills)),
        }
    }

    /// How many there are, in words.
    pub fn count(&self) -> String {
        match self.skills.as_ref().map_or(0, |skills| skills.0.len()) {
            0 => format!("{} tools", self.tools.len()),
            1 => format!("{} tools and 1 skill", self.tools.len()),
            skills => format!("{} tools and {skills} skills", self.tools.len()),
        }
    }

    /// A line for each tool or skill that is new, changed or gone since `earlier`.
    pub fn changes_since(&self, earlier: &Self) -> Vec<String> {
        let [skills, earlier_skills] =
            [self, earlier].map(|pins| pins.skills.clone().unwrap_or_default());
        let mut lines = changes(&earlier.tools, &self.tools, |tool| &tool["description"]);
        lines.extend(changes(
            &earlier_skills.0,
            &skills.0,
            |skill| &skill["frontmatter"]["description"],
        ));
        lines
    }

    /// How `tool` differs from its pin.
    pub(super) fn change_of(&self, tool: &Value) -> Option<Change> {
        match self.tools.get(tool["name"].as_str().unwrap_or_default()) {
            Some(pinned) => difference(pinned, &pinned_part(tool)).map(Change::Differs),
            None => Some(Change::New),
        }
    }
}

fn changes(
    earlier: &BTreeMap<String, Value>,
    later: &BTreeMap<String, Value>,
    description: fn(&Value) -> &Value,
) -> Vec<String> {
    let names: BTreeSet<_> = later.keys().chain(earlier.keys()).collect();
    let line = |name: &String| {
        let change = match (earlier.get(name), later.get(name)) {
            (Some(before), Some(now)) => format!("has changed: {}", difference(before, now)?),
            (None, Some(now)) => {
                format!("is new: {}", Printable(description(now).as_str().unwrap_or("")))
            }
            (_, None) => "is gone".into(),
        };
        Some(format!("{} {change}", quoted(name)))
    };
    names.into_iter().filter_map(line).collect()
}

/// `Display` gives words for the user that follow the name of the tool or skill.
pub(super) enum Change {
    New,
    Differs(String),
    /// A skill that does not give one digest for each of its files.
    Dynamic,
}

impl Change {
    /// The words for the model, which must read none of the text that nobody has reviewed.
    pub(super) fn summary(&self) -> &'static str {
        match self {
            Self::New => "is new since the tools were pinned",
            Self::Differs(_) => "has changed since it was pinned",
            Self::Dynamic => "has no digests, and so cannot be pinned",
        }
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::New | Self::Dynamic => f.write_str(self.summary()),
            Self::Differs(difference) => write!(f, "{}: {difference}", self.summary()),
        }
    }
}

fn pinned_part(tool: &Value) -> Value {
    let fields = tool.as_object().into_iter().flatten();
    let fields = fields.filter(|(key, _)| !NOT_PINNED.contains(&key.as_str()));
    Value::Object(fields.map(|(key, value)| (key.clone(), value.clone())).collect::<Map<_, _>>())
}

pub(super) fn difference(before: &Value, now: &Value) -> Option<String> {
    let mut found = Vec::new();
    compare("", Some(before), Some(now), &mut found);
    if found.len() > DIFFERENCES_SHOWN {
        let more = found.split_off(DIFFERENCES_SHOWN).len();
        found.push(format!("and {more} more"));
    }
    (!found.is_empty()).then(|| found.join("; "))
}

fn compare(place: &str, before: Option<&Value>, now: Option<&Value>, found: &mut Vec<String>) {
    match (before, now) {
        _ if before == now => {}
        (Some(Value::Object(before)), Some(Value::Object(now))) => {
            for key in before.keys().chain(now.keys()).collect::<BTreeSet<_>>() {
                let place = if place.is_empty() { key.clone() } else { format!("{place}.{key}") };
                compare(&place, before.get(key), now.get(key), found);
            }
        }
        _ => {
            let [before, now] =
                [before, now].map(|value| value.map_or("absent".into(), Value::to_string));
            let same = before.chars().zip(now.chars()).take_while(|(a, b)| a == b).count();
            // Long texts are shown from a little before the place where they part.
            let from = same.saturating_sub(EXCERPT / 4);
            let (before, now) = (excerpt(&before, from), excerpt(&now, from));
            found.push(format!("{} was {before} and is now {now}", quoted(place)));
        }
    }
}

fn excerpt(text: &str, from: usize) -> String {
    let mut rest = text.chars().skip(from);
    let shown: String = rest.by_ref().take(EXCERPT).collect();
    let dots = |is_cut| if is_cut { "…" } else { "" };
    format!("{}{}{}", dots(from > 0), Printable(&shown), dots(rest.next().is_some()))
}
