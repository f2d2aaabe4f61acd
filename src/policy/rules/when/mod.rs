//! Conditions in the Common Expression Language.

mod checker;
#[cfg(feature = "journal")]
mod partial;
mod pattern;
mod time;

use std::collections::HashMap;
use std::mem;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use cel::common::ast::{Expr, LiteralValue, operators};
use cel::parser::Parser;
use cel::{Context, Env, ExecutionError, IdedExpr, Value};

use self::checker::{Checker, DEADLINE, EQUAL, IN_TIME, MEMBER, call, equal, in_time, member};
use self::pattern::Dialect;
use crate::Principal;
use crate::policy::Effect;
use crate::util::text::Printable;
use crate::util::unwind;

/// How long the conditions may take over one input, together.
const TIME_LIMIT: Duration = Duration::from_millis(250);
const MAX_BYTES: usize = 16 * 1024;
const MAX_NESTING: u16 = 24;
/// In a debug build the parser takes over 100 KiB of stack for each.
const MAX_BRACKETS: usize = 8;

static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);

/// Building the functions costs forty times as much as a scope inside them.
static FUNCTION_CONTEXT: LazyLock<Context<'static, 'static>> = LazyLock::new(|| {
    let mut env = Env::stdlib();
    time::add_functions(&mut env);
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
pub(in crate::policy) struct Condition {
    expression: IdedExpr,
    reads: Reads,
}

#[derive(Clone, Copy, Debug, Default)]
struct Reads {
    input: bool,
    principal: bool,
    server: bool,
}

/// The variables of one input. Each is converted when a condition first reads it.
pub(super) struct Variables {
    scope: Context<'static, 'static>,
    converted: Reads,
    tool: Option<String>,
}

impl Condition {
    /// The condition of a rule with this effect.
    pub(super) fn new(text: &str, effect: Effect) -> Result<Self, String> {
        Self::checked(text, effect, Checker::default())
    }

    /// A condition over `item`, a part of a result, in place of `input`.
    #[cfg(feature = "flow")]
    pub(in crate::policy) fn over_item(text: &str) -> Result<Self, String> {
        Self::checked(text, Effect::Allow, Checker::over_item())
    }

    #[cfg(feature = "flow")]
    pub(in crate::policy) fn holds_for_item(
        &self,
        item: &serde_json::Value,
        call: &crate::ToolCall,
    ) -> bool {
        Variables::new().evaluate(self, call.name(), call.server(), item, call.principal())
            == Ok(true)
    }

    fn checked(text: &str, effect: Effect, mut checker: Checker) -> Result<Self, String> {
        if text.trim().is_empty() {
            return Err("it is empty".into());
        } else if text.len() > MAX_BYTES {
            return Err("it is longer than 16 KiB".into());
        } else if bracket_depth(text) > MAX_BRACKETS {
            return Err(format!("it has more than {MAX_BRACKETS} brackets inside each other"));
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
        let mut parsed = unwind::catch(parse).map_err(|_| "it does not parse")??;
        let mut expression = parsed.clone();
        checker.visit(&mut expression)?;
        if !matches!(
            expression.expr,
            Expr::Literal(LiteralValue::Boolean(_))
                | Expr::Call(_)
                | Expr::Select(_)
                | Expr::Comprehension(_)
        ) {
            return Err("it must be true or false, such as `input.amount > 100`".into());
        }
        if checker.depends_on_dialect {
            checker.in_dialect(Dialect::Unicode).visit(&mut parsed)?;
            let stricter = match effect {
                Effect::Allow => operators::LOGICAL_AND,
                _ => operators::LOGICAL_OR,
            };
            expression = call(stricter, [expression, parsed]);
        }
        Ok(Self { expression, reads: checker.reads })
    }

    pub(super) fn and(self, other: Self) -> Self {
        let reads = Reads {
            input: self.reads.input || other.reads.input,
            principal: self.reads.principal || other.reads.principal,
            server: self.reads.server || other.reads.server,
        };
        Self {
            expression: call(operators::LOGICAL_AND, [self.expression, other.expression]),
            reads,
        }
    }

    /// `None` if the value depends on the input, or on a server or a principal that is not given.
    pub(super) fn without_input(
        &self,
        tool: &str,
        server: Option<&str>,
        principal: Option<&Principal>,
    ) -> Option<bool> {
        if self.reads.input
            || (self.reads.server && server.is_none())
            || (self.reads.principal && principal.is_none())
        {
            return None;
        }
        Variables::new().evaluate(self, tool, server, &serde_json::Value::Null, principal).ok()
    }
}

impl Variables {
    pub(super) fn new() -> Self {
        let mut scope = FUNCTION_CONTEXT.new_inner_scope();
        scope.add_variable_from_value(DEADLINE, (EPOCH.elapsed() + TIME_LIMIT).as_secs_f64());
        Self { scope, converted: Reads::default(), tool: None }
    }

    /// The error is a clause that holds no value of the input, which may be secret.
    pub(super) fn evaluate(
        &mut self,
        condition: &Condition,
        tool: &str,
        server: Option<&str>,
        input: &serde_json::Value,
        principal: Option<&Principal>,
    ) -> Result<bool, String> {
        if condition.reads.input && !mem::replace(&mut self.converted.input, true) {
            self.scope.add_variable_from_value("input", convert(input));
        }
        if condition.reads.principal && !mem::replace(&mut self.converted.principal, true) {
            self.scope.add_variable_from_value("principal", describe(principal));
        }
        if condition.reads.server && !mem::replace(&mut self.converted.server, true) {
            self.scope.add_variable_from_value("server", server.unwrap_or_default());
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

fn bracket_depth(text: &str) -> usize {
    let (mut chars, mut quote, mut depth, mut deepest) = (text.chars(), None, 0_usize, 0);
    while let Some(c) = chars.next() {
        match (quote, c) {
            (Some(_), '\\') => _ = chars.next(),
            (Some(open), _) if open == c => quote = None,
            (None, '"' | '\'') => quote = Some(c),
            (None, '(' | '[' | '{') => depth += 1,
            (None, ')' | ']' | '}') => depth = depth.saturating_sub(1),
            _ => {}
        }
        deepest = deepest.max(depth);
    }
    deepest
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
