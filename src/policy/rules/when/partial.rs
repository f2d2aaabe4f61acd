//! Evaluating a condition on the record of a call.

use cel::common::ast::{EntryExpr, Expr};
use cel::{IdedExpr, Value};

use super::{Condition, Variables, describe};
use crate::ToolCall;
use crate::policy::rules::partial::{Known, MORE_FIELDS, Missing, is_altered};

impl Condition {
    /// Its value, or `None` if it would have had none on the real call either.
    pub(in crate::policy::rules) fn on_record(
        &self,
        call: &ToolCall,
        known: Known,
    ) -> Result<Option<bool>, Missing> {
        for input in [call.input(), call.original_input()].into_iter().filter(|it| is_altered(it)) {
            let is_missing =
                |field: &str| input.get(field).map_or(input.get(MORE_FIELDS).is_some(), is_altered);
            if reads(&self.expression, "input", &is_missing) {
                return Err(Missing::Input);
            }
        }
        let is_missing = |field: &str| match field {
            "groups" => !known.groups,
            "attributes" => !known.attributes,
            _ => false,
        };
        let is_partial = call.principal().is_some()
            && !(known.groups && known.attributes)
            && reads(&self.expression, "principal", &is_missing);
        let mut variables = Variables::new();
        // With the unknown fields taken away, `&&` and `||` still give a value if one side settles it.
        if is_partial && let Value::Map(principal) = describe(call.principal()) {
            let mut fields = (*principal.map).clone();
            let unknown = ["groups", "attributes"].into_iter().filter(|field| is_missing(field));
            unknown.for_each(|field| drop(fields.remove(&cel::objects::Key::from(field))));
            variables.scope.add_variable_from_value("principal", Value::from(fields));
            variables.converted.principal = true;
        }
        match variables.evaluate(self, call.name(), call.input(), call.principal()) {
            Err(_) if is_partial => Err(Missing::Principal),
            value => Ok(value.ok()),
        }
    }
}

/// Whether the expression uses one of the `wanted` fields of `variable`, or all of it.
fn reads(node: &IdedExpr, variable: &str, wanted: &dyn Fn(&str) -> bool) -> bool {
    let inside = |node: &IdedExpr| reads(node, variable, wanted);
    match &node.expr {
        Expr::Ident(name) => name == variable,
        Expr::Select(select) => match &select.operand.expr {
            Expr::Ident(name) => name == variable && wanted(&select.field),
            _ => inside(&select.operand),
        },
        Expr::Call(called) => called.target.as_deref().into_iter().chain(&called.args).any(inside),
        Expr::Comprehension(it) => {
            [&it.iter_range, &it.loop_cond, &it.loop_step, &it.result].into_iter().any(inside)
        }
        Expr::List(list) => list.elements.iter().any(inside),
        Expr::Map(map) => map.entries.iter().any(|entry| match &entry.expr {
            EntryExpr::MapEntry(entry) => inside(&entry.key) || inside(&entry.value),
            EntryExpr::StructField(_) => false,
        }),
        Expr::Literal(_) | Expr::Struct(_) | Expr::Unspecified => false,
    }
}
