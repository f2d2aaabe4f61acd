//! Evaluating a condition on the record of a call.

use cel::common::ast::{EntryExpr, Expr};
use cel::{IdedExpr, Value};

use super::{Condition, Variables, describe};
use crate::policy::rules::partial::{MissingFact, Record};

impl Condition {
    /// Its value, or `None` if it would have had none on the real call either.
    pub(in crate::policy::rules) fn on_record(
        &self,
        record: &Record<'_>,
    ) -> Result<Option<bool>, MissingFact> {
        let Record { call, gaps, altered } = record;
        for input in
            [call.input(), call.original_input()].into_iter().filter(|input| altered.any_in(input))
        {
            let is_missing = |field: &str| match input.get(field) {
                Some(value) => altered.any_in(value),
                None => altered.at(input).is_some(),
            };
            if reads(&self.expression, "input", &is_missing) {
                return Err(MissingFact::Input);
            }
        }
        let is_missing = |field: &str| match field {
            "groups" => !gaps.knows_groups,
            "attributes" => !gaps.knows_attributes,
            _ => false,
        };
        let is_partial = call.principal().is_some()
            && !(gaps.knows_groups && gaps.knows_attributes)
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
        match variables.evaluate(self, call.name(), call.server(), call.input(), call.principal()) {
            Err(_) if is_partial => Err(MissingFact::Principal),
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
        Expr::Comprehension(each) => {
            [&each.iter_range, &each.loop_cond, &each.loop_step, &each.result]
                .into_iter()
                .any(inside)
        }
        Expr::List(list) => list.elements.iter().any(inside),
        Expr::Map(map) => map.entries.iter().any(|entry| match &entry.expr {
            EntryExpr::MapEntry(entry) => inside(&entry.key) || inside(&entry.value),
            EntryExpr::StructField(_) => false,
        }),
        Expr::Literal(_) | Expr::Struct(_) | Expr::Unspecified => false,
    }
}
