//! Conditions in the Common Expression Language.
//!
//! The parsed expression is changed in two ways, so that it fails closed. Loops look at the clock,
//! and `==`, `!=` and `in` fail on values of different types, where CEL would call `"5"` and `5`
//! unequal although the tool may take one for the other.

use std::collections::HashMap;
use std::mem;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use cel::common::ast::{CallExpr, ComprehensionExpr, EntryExpr, Expr, LiteralValue, operators};
use cel::common::types::Kind;
use cel::common::value::Val;
use cel::parser::Parser;
use cel::{Context, Env, ExecutionError, FunctionContext, IdedExpr, Value};

use crate::Principal;
use crate::util::text::{Printable, quoted};
use crate::util::unwind;

/// How long the conditions may take over one input, together.
const TIME_LIMIT: Duration = Duration::from_millis(250);
const MAX_BYTES: usize = 16 * 1024;
const MAX_NESTING: u16 = 24;

const FUNCTIONS: &str = "size contains startsWith endsWith matches lowerAscii upperAscii trim \
    split substring indexOf lastIndexOf charAt int uint double string bool type dyn";
const TYPES: &str = "int uint double string bool bytes list map null_type type";

// No expression can spell these names.
const EQUAL: &str = "@equal";
const MEMBER: &str = "@member";
const IN_TIME: &str = "@in_time";
const DEADLINE: &str = "@deadline";

static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);

/// Building the functions costs forty times as much as a scope inside them.
static FUNCTION_SCOPE: LazyLock<Context<'static, 'static>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    let extended = env.add_extension(cel::extensions::strings);
    let mut context = Context::with_env(Arc::new(env));
    extended
        .and(context.add_function(EQUAL, equal))
        .and(context.add_function(MEMBER, member))
        .and(context.add_function(IN_TIME, in_time))
        .expect("the names are not taken");
    context
});

#[derive(Debug)]
pub(super) struct Condition {
    expression: IdedExpr,
    reads: Reads,
}

#[derive(Clone, Copy, Debug, Default)]
struct Reads {
    input: bool,
    principal: bool,
}

/// The variables of one input. Each is converted when a condition first reads it.
pub(super) struct Variables {
    scope: Context<'static, 'static>,
    converted: Reads,
    tool: Option<String>,
}

impl Condition {
    pub(super) fn new(text: &str) -> Result<Self, String> {
        if text.trim().is_empty() {
            return Err("it is empty".into());
        } else if text.len() > MAX_BYTES {
            return Err("it is longer than 16 KiB".into());
        }
        let parse = || {
            let parsed = Parser::new().max_recursion_depth(MAX_NESTING).parse(text);
            parsed.map_err(|faults| match faults.errors.first() {
                Some(first) => format!(
                    "{} (at {}:{} of the condition)",
                    Printable(&first.msg),
                    first.pos.0,
                    first.pos.1
                ),
                None => "it does not parse".into(),
            })
        };
        let mut expression = unwind::catch(parse).map_err(|_| "it does not parse")??;
        let mut checker = Checker::default();
        checker.visit(&mut expression)?;
        match &expression.expr {
            Expr::Literal(LiteralValue::Boolean(_))
            | Expr::Call(_)
            | Expr::Select(_)
            | Expr::Comprehension(_) => Ok(Self { expression, reads: checker.reads }),
            _ => Err("it must be true or false, such as `input.amount > 100`".into()),
        }
    }

    pub(super) fn and(self, other: Self) -> Self {
        let reads = Reads {
            input: self.reads.input || other.reads.input,
            principal: self.reads.principal || other.reads.principal,
        };
        Self {
            expression: call(operators::LOGICAL_AND, [self.expression, other.expression]),
            reads,
        }
    }

    /// `None` if the value depends on the input, or on a principal and there is none.
    pub(super) fn without_input(&self, tool: &str, principal: Option<&Principal>) -> Option<bool> {
        if self.reads.input || (self.reads.principal && principal.is_none()) {
            return None;
        }
        Variables::new().evaluate(self, tool, &serde_json::Value::Null, principal).ok()
    }
}

impl Variables {
    pub(super) fn new() -> Self {
        let mut scope = FUNCTION_SCOPE.new_inner_scope();
        scope.add_variable_from_value(DEADLINE, (EPOCH.elapsed() + TIME_LIMIT).as_secs_f64());
        Self { scope, converted: Reads::default(), tool: None }
    }

    /// The error is a clause that holds no value of the input, which may be secret.
    pub(super) fn evaluate(
        &mut self,
        condition: &Condition,
        tool: &str,
        input: &serde_json::Value,
        principal: Option<&Principal>,
    ) -> Result<bool, String> {
        if condition.reads.input && !mem::replace(&mut self.converted.input, true) {
            self.scope.add_variable_from_value("input", convert(input));
        }
        if condition.reads.principal && !mem::replace(&mut self.converted.principal, true) {
            self.scope.add_variable_from_value("principal", describe(principal));
        }
        if self.tool.as_deref() != Some(tool) {
            self.scope.add_variable_from_value("tool", tool);
            self.tool = Some(tool.into());
        }
        match unwind::catch(|| self.scope.resolve(&condition.expression)) {
            Ok(Ok(Value::Bool(holds))) => Ok(holds),
            Ok(Ok(_)) => Err("a value is neither true nor false".into()),
            Ok(Err(ExecutionError::NoSuchKey(_) | ExecutionError::IndexOutOfBounds(_))) => {
                Err("a field is missing".into())
            }
            Ok(Err(ExecutionError::FunctionError { function, .. })) if function == IN_TIME => {
                Err("the input takes too long to check".into())
            }
            _ => Err("a value has an unexpected type or size".into()),
        }
    }
}

/// CEL adds no `1` to an unsigned number, so whole numbers become signed where they fit.
fn convert(json: &serde_json::Value) -> Value {
    use serde_json::Value as Json;
    match json {
        Json::Null => Value::Null,
        Json::Bool(flag) => Value::Bool(*flag),
        Json::Number(number) => {
            let whole = number.as_i64().map(Value::Int).or(number.as_u64().map(Value::UInt));
            whole.or(number.as_f64().map(Value::Float)).unwrap_or(Value::Null)
        }
        Json::String(text) => text.as_str().into(),
        Json::Array(items) => items.iter().map(convert).collect::<Vec<_>>().into(),
        Json::Object(fields) => {
            let fields = fields.iter().map(|(name, value)| (name.as_str(), convert(value)));
            fields.collect::<HashMap<_, _>>().into()
        }
    }
}

fn describe(principal: Option<&Principal>) -> Value {
    let attributes: HashMap<_, _> = principal.into_iter().flat_map(Principal::attributes).collect();
    let fields: [(_, Value); 3] = [
        ("id", principal.map_or("", Principal::id).into()),
        ("groups", principal.map_or(&[][..], Principal::groups).to_vec().into()),
        ("attributes", attributes.into()),
    ];
    HashMap::from(fields).into()
}

/// Finds unknown names, and makes the changes that this module's head describes.
#[derive(Default)]
struct Checker {
    loop_variables: Vec<String>,
    reads: Reads,
}

impl Checker {
    fn visit(&mut self, node: &mut IdedExpr) -> Result<(), String> {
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
                check_function(called)?;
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

    fn variable(&mut self, name: &String) -> Result<(), String> {
        match name.as_str() {
            _ if self.loop_variables.contains(name) => {}
            "input" => self.reads.input = true,
            "principal" => self.reads.principal = true,
            "tool" => {}
            _ if TYPES.split(' ').any(|known| known == name) => {}
            _ => {
                let name = quoted(name);
                return Err(format!(
                    "unknown variable {name}: there are `input`, `tool` and `principal`"
                ));
            }
        }
        Ok(())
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

fn check_function(called: &CallExpr) -> Result<(), String> {
    let name = &called.func_name;
    let is_operator = !name.starts_with(char::is_alphabetic);
    if !is_operator && !FUNCTIONS.split_whitespace().any(|known| known == name) {
        return Err(format!("unknown function {}", quoted(name)));
    }
    match called.args.last().filter(|_| name == "matches").map(|pattern| &pattern.expr) {
        None => Ok(()),
        Some(Expr::Literal(LiteralValue::String(pattern))) => regex::Regex::new(pattern.inner())
            .map(drop)
            .map_err(|_| format!("{} is not a regular expression", quoted(pattern.inner()))),
        // A pattern from the input could take any time to match.
        Some(_) => Err("the pattern of `matches` must be written out".into()),
    }
}

fn call(function: &str, arguments: impl Into<Vec<IdedExpr>>) -> IdedExpr {
    let called = CallExpr { func_name: function.into(), target: None, args: arguments.into() };
    IdedExpr { id: 0, expr: Expr::Call(called) }
}

fn in_time(deadline: f64) -> Result<bool, ExecutionError> {
    let is_early = EPOCH.elapsed().as_secs_f64() < deadline;
    is_early.then_some(true).ok_or_else(|| ExecutionError::function_error(IN_TIME, "out of time"))
}

/// `null` may be compared with anything, and any number with any other.
fn are_comparable(a: &dyn Val, b: &dyn Val) -> bool {
    let kinds = [a.get_type().kind(), b.get_type().kind()];
    kinds[0] == kinds[1]
        || kinds.contains(&Kind::NullType)
        || kinds.iter().all(|kind| matches!(kind, Kind::Int | Kind::UInt | Kind::Double))
}

fn equal(context: &FunctionContext<'_, '_>) -> Result<bool, ExecutionError> {
    match &context.args[..] {
        [a, b] if are_comparable(a.as_ref(), b.as_ref()) => Ok(a == b),
        _ => Err(ExecutionError::function_error(EQUAL, "different types")),
    }
}

fn member(context: &FunctionContext<'_, '_>) -> Result<bool, ExecutionError> {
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
