//! One entry of the table. `programs/README.md` describes the format.

use super::role::{Effect, Role};
use super::table;

/// Where an option's value stands.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Takes {
    Nothing,
    /// In the same word, or else in the next.
    Value,
    /// In the same word, if it has one.
    Attached,
    /// A name in the next word, and the value in the one after.
    Pair,
    /// In the words up to `;`, or to `{} +`.
    Words,
}

/// An option that the table knows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct KnownOption {
    /// Its spellings, separated by commas.
    spellings: &'static str,
    pub(crate) takes: Takes,
    pub(crate) role: Role,
    /// What it makes its program do.
    pub(crate) effect: Effect,
    /// Whether a rule that allows the command without it may allow the command with it.
    pub(crate) is_harmless: bool,
}

impl KnownOption {
    fn new(text: &'static str, role: Option<Role>) -> Self {
        let marks = [("?", Takes::Attached), ("+", Takes::Pair), ("...", Takes::Words)];
        let marked = |(mark, takes)| Some((text.strip_suffix(mark)?, takes));
        let (spellings, takes) = match role {
            Some(_) => marks.into_iter().find_map(marked).unwrap_or((text, Takes::Value)),
            None => (text, Takes::Nothing),
        };
        let role = role.unwrap_or(Role::Text);
        Self { spellings, takes, role, effect: role.effect(), is_harmless: false }
    }

    /// Each way to write it, such as `-f` and `--force`.
    pub(crate) fn spellings(&self) -> impl Iterator<Item = &'static str> + Clone + use<> {
        self.spellings.split(',')
    }

    /// Its canonical name: the first long spelling, or else the first.
    pub(crate) fn name(&self) -> &'static str {
        let long = self.spellings().find(|name| name.starts_with("--"));
        long.or(self.spellings().next()).unwrap_or_default()
    }

    pub(crate) fn is(&self, spelling: &str) -> bool {
        self.spellings().any(|known| known == spelling)
    }
}

/// The roles of the operands, by position.
#[derive(Clone, Debug)]
pub(super) struct Operands {
    first: Vec<Role>,
    pub(super) repeated: Role,
    pub(super) last: Option<Role>,
    /// Options whose value has another role in this form.
    pub(super) options: Vec<(&'static str, Role)>,
    /// What the command does in this form, whatever its operands are.
    pub(super) effect: Effect,
}

impl Default for Operands {
    fn default() -> Self {
        Self {
            first: Vec::new(),
            repeated: Role::Any,
            last: None,
            options: Vec::new(),
            effect: Effect::Reads,
        }
    }
}

impl Operands {
    fn parse(text: &'static str) -> Result<Self, String> {
        let mut clauses = text.split("; ");
        let text = clauses.next().unwrap_or_default();
        let (before, after) = text.split_once("...").ok_or("one role must end in `...`")?;
        let mut first: Vec<_> =
            before.split_whitespace().map(Role::named).collect::<Result<_, _>>()?;
        let repeated = first.pop().ok_or("`...` must follow a role")?;
        let last = Some(after.trim()).filter(|last| !last.is_empty()).map(Role::named);
        let mut operands = Self { first, repeated, last: last.transpose()?, ..Self::default() };
        for clause in clauses {
            match clause.split_once(' ') {
                Some((option, role)) => operands.options.push((option, Role::named(role)?)),
                None if clause == "writes" => operands.effect = Effect::Writes,
                None => return Err(format!("`{clause}` is no option with a role")),
            }
        }
        Ok(operands)
    }

    pub(super) fn role(&self, position: usize, count: usize) -> Role {
        let last = self.last.filter(|_| position + 1 == count && count > 1);
        self.first.get(position).copied().or(last).unwrap_or(self.repeated)
    }
}

/// How a program departs from the syntax of GNU's `getopt_long`.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Syntax {
    /// Every word is an operand.
    pub(super) no_options: bool,
    /// An option is a whole word after one dash, and letters are not grouped.
    pub(super) words: bool,
    /// Its options end at the first operand or subcommand.
    pub(super) options_first: bool,
    /// A long option cannot be cut short.
    pub(super) exact: bool,
    /// The first word is a group of letters even with no dash.
    pub(super) bare_letters: bool,
    /// Its operands are a command that it starts. Its options end there.
    pub(super) wraps: bool,
}

/// What is known of a program, or of one of its subcommands.
#[derive(Debug, Default)]
pub(super) struct Entry {
    pub(super) effect: Effect,
    pub(super) syntax: Syntax,
    pub(super) options: Vec<KnownOption>,
    pub(super) operands: Operands,
    /// The operands when certain options are given. The first that applies counts.
    pub(super) forms: Vec<Form>,
}

/// A `with` line.
#[derive(Debug)]
pub(super) struct Form {
    /// Each condition is separated by a space, and its choices by `|`.
    pub(super) conditions: &'static str,
    pub(super) operands: Operands,
}

impl Entry {
    pub(super) fn parse(body: &'static str) -> Result<Self, String> {
        let mut lines = body.lines();
        let effect = match lines.next() {
            Some("reads") => Effect::Reads,
            Some("writes") => Effect::Writes,
            Some("runs") => Effect::Runs,
            _ => return Err("`reads`, `writes` or `runs` must follow the heading".into()),
        };
        let mut entry = Self { effect, ..Self::default() };
        for line in lines.filter(|line| !line.is_empty() && !line.starts_with(['#', '$'])) {
            let (key, value) =
                line.split_once(": ").ok_or_else(|| format!("`{line}` has no key"))?;
            entry.add(key, value)?;
        }
        Ok(entry)
    }

    fn add(&mut self, key: &'static str, value: &'static str) -> Result<(), String> {
        let mut items = value.split_ascii_whitespace();
        match key {
            "operands" => self.operands = Operands::parse(value)?,
            "flags" => self.options.extend(items.map(|text| KnownOption::new(text, None))),
            "letters" => {
                let letters = value.as_bytes().iter().filter_map(|letter| short_option(*letter));
                self.options.extend(letters.map(|text| KnownOption::new(text, None)));
            }
            "like" => {
                let program = items.next().unwrap_or_default();
                let other = table::find(program, &items.collect::<Vec<_>>());
                self.options
                    .extend(&other.ok_or_else(|| format!("`{value}` has no entry"))?.options);
            }
            "syntax" => {
                for item in items {
                    *match item {
                        "no-options" => &mut self.syntax.no_options,
                        "words" => &mut self.syntax.words,
                        "options-first" => &mut self.syntax.options_first,
                        "exact" => &mut self.syntax.exact,
                        "wraps" => {
                            self.syntax.options_first = true;
                            &mut self.syntax.wraps
                        }
                        "bare-letters" => &mut self.syntax.bare_letters,
                        _ => return Err(format!("`{item}` is no syntax")),
                    } = true;
                }
            }
            "writes" | "runs" | "harmless" => {
                for item in items {
                    let option = self.options.iter_mut().find(|option| option.is(item));
                    let option = option.ok_or_else(|| format!("`{item}` is not declared above"))?;
                    match key {
                        "writes" => option.effect = Effect::Writes,
                        "runs" => option.effect = Effect::Runs,
                        _ => option.is_harmless = true,
                    }
                }
            }
            _ if let Some(conditions) = key.strip_prefix("with ") => {
                self.forms.push(Form { conditions, operands: Operands::parse(value)? });
            }
            _ => {
                let role = Role::named(key)?;
                self.options.extend(items.map(|text| KnownOption::new(text, Some(role))));
            }
        }
        Ok(())
    }
}

/// The text `-a` for the letter `a`.
fn short_option(letter: u8) -> Option<&'static str> {
    const ALL: &str = "-a-b-c-d-e-f-g-h-i-j-k-l-m-n-o-p-q-r-s-t-u-v-w-x-y-z\
        -A-B-C-D-E-F-G-H-I-J-K-L-M-N-O-P-Q-R-S-T-U-V-W-X-Y-Z-0-1-2-3-4-5-6-7-8-9-@-%-#";
    ALL.find(char::from(letter)).filter(|at| *at > 0).map(|at| &ALL[at - 1..=at])
}
