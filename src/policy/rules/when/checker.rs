//! Checking a parsed condition, and changing it so that it fails closed.
//!
//! Loops look at the clock. `==`, `!=` and `in` fail on values of different types, where CEL would
//! call `"5"` and `5` unequal although the tool may take one for the other.

use std::{iter, mem};

use cel::common::ast::{CallExpr, ComprehensionExpr, EntryExpr, Expr, LiteralValue, operators};
use cel::common::types::Kind;
use cel::common::value::Val;
use cel::{ExecutionError, FunctionContext, IdedExpr};

use super::pattern::{Dialect, has_two_readings};
use super::{EPOCH, Reads, time};
use crate::util::text::quoted;

const FUNCTIONS: &str = "size contains startsWith endsWith matches lowerAscii upperAscii trim \
    split substring indexOf lastIndexOf charAt int uint double string bool type dyn timestamp duration";
const TYPES: &str = "int uint double string bool bytes list map null_type type";

// No expression can spell these names.
pub(super) const EQUAL: &str = "@equal";
pub(super) const MEMBER: &str = "@member";
pub(super) const IN_TIME: &str = "@in_time";
pub(super) const DEADLINE: &str = "@deadline";

/// Finds unknown names, and makes the changes that this module's head describes.
#[derive(Clone, Default)]
pub(super) struct Checker {
    loop_variables: Vec<String>,
    /// Whether `input` goes by the name `item`.
    is_over_item: bool,
    dialect: Dialect,
    pub(super) reads: Reads,
    /// Whether a pattern means something else in the other dialect.
    pub(super) depends_on_dialect: bool,
}

impl Checker {
    #[cfg(feature = "flow")]
    pub(super) fn over_item() -> Self {
        Self { is_over_item: true, ..Self::default() }
    }

    pub(super) fn in_dialect(&self, dialect: Dialect) -> Self {
        Self { dialect, ..self.clone() }
    }

    pub(super) fn visit(&mut self, node: &mut IdedExpr) -> Result<(), String> {
        match &mut node.expr {
            Expr::Ident(name) => self.variable(name),
            Expr::Select(select) => {
                let of_principal = matches!(&select.operand.expr, Expr::Ident(name)
                    if name == "principal" && !self.loop_variables.contains(name));
                if of_principal && !matches!(&*select.field, "id" | "groups" | "attributes") {
                    let field = quoted(&select.field);
                    return Err(format!(
                        "`principal` has `id`, `groups` and `attributes`, and no {field}"
                    ));
                }
                self.visit(&mut select.operand)
            }
            Expr::Call(called) => {
                self.function(called)?;
                called.target.iter_mut().try_for_each(|target| self.visit(target))?;
                called.args.iter_mut().try_for_each(|argument| self.visit(argument))?;
                match &*called.func_name {
                    operators::EQUALS => called.func_name = EQUAL.into(),
                    operators::IN => called.func_name = MEMBER.into(),
                    operators::NOT_EQUALS => {
                        *node = call(
                            operators::LOGICAL_NOT,
                            [call(EQUAL, mem::take(&mut called.args))],
                        );
                    }
                    _ => {}
                }
                Ok(())
            }
            Expr::Comprehension(repeated) => self.repetition(repeated),
            Expr::List(list) => list.elements.iter_mut().try_for_each(|item| self.visit(item)),
            Expr::Map(map) => map.entries.iter_mut().try_for_each(|entry| match &mut entry.expr {
                EntryExpr::MapEntry(entry) => {
                    self.visit(&mut entry.key).and(self.visit(&mut entry.value))
                }
                EntryExpr::StructField(_) => Err("there are no message types".into()),
            }),
            Expr::Literal(_) => Ok(()),
            Expr::Struct(_) | Expr::Unspecified => Err("there are no message types".into()),
        }
    }

    fn variable(&mut self, name: &mut String) -> Result<(), String> {
        let subject = if self.is_over_item { "item" } else { "input" };
        match name.as_str() {
            _ if self.loop_variables.contains(name) => {}
            known if known == subject => (self.reads.input, *name) = (true, "input".into()),
            "principal" => self.reads.principal = true,
            "server" => self.reads.server = true,
            "tool" => {}
            _ if TYPES.split(' ').any(|known| known == name.as_str()) => {}
            _ => {
                let name = quoted(name);
                return Err(format!(
                    "unknown variable {name}: there are `{subject}`, `tool`, `server` and `principal`"
                ));
            }
        }
        Ok(())
    }

    fn function(&mut self, called: &mut CallExpr) -> Result<(), String> {
        let name = &called.func_name;
        let is_operator = !name.starts_with(char::is_alphabetic);
        if !is_operator && !FUNCTIONS.split_whitespace().any(|known| known == name) {
            return Err(format!("unknown function {}", quoted(name)));
        }
        match called.args.last_mut().map(|last| &mut last.expr) {
            Some(Expr::Literal(LiteralValue::String(written))) if name == "matches" => {
                self.depends_on_dialect |= has_two_readings(written.inner());
                let fault = || format!("{} is not a regular expression", quoted(written.inner()));
                *written = self.dialect.spell(written.inner()).ok_or_else(fault)?.into();
                Ok(())
            }
            // A pattern from the input could take any time to match.
            Some(_) if name == "matches" => {
                Err("the pattern of `matches` must be written out".into())
            }
            Some(Expr::Literal(LiteralValue::String(text))) if !time::takes(name, text.inner()) => {
                Err(format!("{} is not a {name}", quoted(text.inner())))
            }
            _ => Ok(()),
        }
    }

    fn repetition(&mut self, repeated: &mut ComprehensionExpr) -> Result<(), String> {
        self.visit(&mut repeated.iter_range)?;
        let outer = self.loop_variables.len();
        let own = [&repeated.iter_var, &repeated.accu_var].into_iter().chain(&repeated.iter_var2);
        self.loop_variables.extend(own.cloned());
        for part in [&mut repeated.loop_cond, &mut repeated.loop_step, &mut repeated.result] {
            self.visit(part)?;
        }
        self.loop_variables.truncate(outer);
        // `map` and `filter` take linear time only as long as their steps keep their shape.
        let each_round = match (&repeated.loop_cond.expr, &mut repeated.loop_step.expr) {
            (Expr::Literal(_), Expr::Call(step)) => match (&*step.func_name, &mut step.args[..]) {
                (operators::CONDITIONAL, [test, ..]) => Some(test),
                (operators::ADD, [_, IdedExpr { expr: Expr::List(list), .. }]) => {
                    list.elements.first_mut()
                }
                _ => None,
            },
            _ => None,
        };
        let each_round = each_round.unwrap_or(&mut repeated.loop_cond);
        let clock = call(IN_TIME, [IdedExpr { id: 0, expr: Expr::Ident(DEADLINE.into()) }]);
        let never = IdedExpr { id: 0, expr: Expr::Literal(LiteralValue::Null) };
        *each_round = call(operators::CONDITIONAL, [clock, mem::take(each_round), never]);
        Ok(())
    }
}

pub(super) fn call(function: &str, arguments: impl Into<Vec<IdedExpr>>) -> IdedExpr {
    let called = CallExpr { func_name: function.into(), target: None, args: arguments.into() };
    IdedExpr { id: 0, expr: Expr::Call(called) }
}

pub(super) fn in_time(deadline: f64) -> Result<bool, ExecutionError> {
    let is_early = EPOCH.elapsed().as_secs_f64() < deadline;
    is_early.then_some(true).ok_or_else(|| ExecutionError::function_error(IN_TIME, "out of time"))
}

/// `null` may be compared with anything, and any number with any other. Two lists or two maps may
/// be compared if the values that stand at the same place in both may.
fn are_comparable(a: &dyn Val, b: &dyn Val) -> bool {
    let kinds = [a.get_type().kind(), b.get_type().kind()];
    match kinds {
        [Kind::List, Kind::List] => entries(a).zip(entries(b)).all(|(a, b)| are_comparable(a, b)),
        [Kind::Map, Kind::Map] => entries(a).all(|key| {
            match [a, b].map(|map| map.as_indexer().and_then(|map| map.get(key).ok())) {
                [Some(a), Some(b)] => are_comparable(a.as_ref(), b.as_ref()),
                _ => true,
            }
        }),
        _ => {
            kinds[0] == kinds[1]
                || kinds.contains(&Kind::NullType)
                || kinds.iter().all(|kind| matches!(kind, Kind::Int | Kind::UInt | Kind::Double))
        }
    }
}

/// The items of a list, or the keys of a map.
fn entries<'b, 'v>(value: &'b (dyn Val + 'v)) -> impl Iterator<Item = &'b (dyn Val + 'v)> {
    let mut entries = value.as_iterable().map(|all| all.iter());
    iter::from_fn(move || entries.as_mut()?.next())
}

pub(super) fn equal(context: &FunctionContext<'_, '_>) -> Result<bool, ExecutionError> {
    match &context.args[..] {
        [a, b] if are_comparable(a.as_ref(), b.as_ref()) => Ok(a == b),
        _ => Err(ExecutionError::function_error(EQUAL, "different types")),
    }
}

pub(super) fn member(context: &FunctionContext<'_, '_>) -> Result<bool, ExecutionError> {
    let mismatch = || ExecutionError::function_error(MEMBER, "different types");
    let [item, all] = &context.args[..] else { return Err(mismatch()) };
    if all.as_container().ok_or_else(mismatch)?.contains(item.as_ref())? {
        return Ok(true);
    }
    let mut others = all.as_iterable().ok_or_else(mismatch)?.iter();
    while let Some(other) = others.next() {
        if !are_comparable(item.as_ref(), other) {
            return Err(mismatch());
        }
    }
    Ok(false)
}
