//! CEL's `timestamp` and `duration`, which can be compared, added and subtracted.
//!
//! The `cel` crate has them only together with a database of time zones.

use std::any::Any;
use std::cmp::Ordering;

use cel::common::traits::{Adder, Comparer, Subtractor};
use cel::common::types::{CelString, DURATION_TYPE, STRING_TYPE, TIMESTAMP_TYPE, Type};
use cel::common::value::{CowVal, StaticVal, Val};
use cel::{Env, ExecutionError};
use jiff::{SignedDuration, Timestamp};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Time {
    Point(Timestamp),
    Span(SignedDuration),
}

pub(super) fn add_functions(env: &mut Env) {
    env.add_overload("timestamp", "string_to_timestamp", vec![STRING_TYPE], timestamp)
        .and(env.add_overload("duration", "string_to_duration", vec![STRING_TYPE], duration))
        .expect("the names are not taken");
}

/// Whether the function of this name takes `text`. Any other function does.
pub(super) fn takes(function: &str, text: &str) -> bool {
    match function {
        "timestamp" => text.parse::<Timestamp>().is_ok(),
        "duration" => text.parse::<SignedDuration>().is_ok(),
        _ => true,
    }
}

fn timestamp<'b, 'v>(arguments: Vec<CowVal<'b, 'v>>) -> Result<CowVal<'b, 'v>, ExecutionError> {
    value(parsed(&arguments).map(Time::Point))
}

fn duration<'b, 'v>(arguments: Vec<CowVal<'b, 'v>>) -> Result<CowVal<'b, 'v>, ExecutionError> {
    value(parsed(&arguments).map(Time::Span))
}

fn parsed<T: std::str::FromStr>(arguments: &[CowVal<'_, '_>]) -> Option<T> {
    arguments.first()?.as_ref().downcast_ref::<CelString>()?.inner().parse().ok()
}

fn value<'b, 'v>(time: Option<Time>) -> Result<CowVal<'b, 'v>, ExecutionError> {
    time.map(CowVal::owned).ok_or_else(fault)
}

fn fault() -> ExecutionError {
    ExecutionError::function_error("time", "no such time")
}

impl Comparer for Time {
    fn compare(&self, other: &dyn Val) -> Result<Ordering, ExecutionError> {
        match (self, other.downcast_ref::<Self>()) {
            (Self::Point(a), Some(Self::Point(b))) => Ok(a.cmp(b)),
            (Self::Span(a), Some(Self::Span(b))) => Ok(a.cmp(b)),
            _ => Err(fault()),
        }
    }
}

impl Adder for Time {
    fn add<'b, 'v>(&'b self, other: &(dyn Val + 'v)) -> Result<CowVal<'b, 'v>, ExecutionError>
    where
        Self: 'v,
    {
        value(match (*self, other.downcast_ref::<Self>().copied()) {
            (Self::Point(at), Some(Self::Span(by))) | (Self::Span(by), Some(Self::Point(at))) => {
                at.checked_add(by).ok().map(Self::Point)
            }
            (Self::Span(a), Some(Self::Span(b))) => a.checked_add(b).map(Self::Span),
            _ => None,
        })
    }
}

impl Subtractor for Time {
    fn sub<'b, 'v>(&'b self, other: &(dyn Val + 'v)) -> Result<CowVal<'b, 'v>, ExecutionError>
    where
        Self: 'v,
    {
        value(match (*self, other.downcast_ref::<Self>().copied()) {
            (Self::Point(a), Some(Self::Point(b))) => Some(Self::Span(a.duration_since(b))),
            (Self::Point(at), Some(Self::Span(by))) => at.checked_sub(by).ok().map(Self::Point),
            (Self::Span(a), Some(Self::Span(b))) => a.checked_sub(b).map(Self::Span),
            _ => None,
        })
    }
}

impl StaticVal for Time {}

impl Val for Time {
    fn get_type(&self) -> &Type {
        match self {
            Self::Point(_) => &TIMESTAMP_TYPE,
            Self::Span(_) => &DURATION_TYPE,
        }
    }

    /// Only the crate's macros ask for this, and none of them is used on this type.
    fn cel_type() -> &'static Type {
        &TIMESTAMP_TYPE
    }

    fn as_comparer(&self) -> Option<&dyn Comparer> {
        Some(self)
    }

    fn as_adder<'b, 'v>(&'b self) -> Option<&'b (dyn Adder + 'v)>
    where
        Self: 'v,
    {
        Some(self)
    }

    fn as_subtractor<'b, 'v>(&'b self) -> Option<&'b (dyn Subtractor + 'v)>
    where
        Self: 'v,
    {
        Some(self)
    }

    fn equals(&self, other: &dyn Val) -> bool {
        other.downcast_ref::<Self>() == Some(self)
    }

    fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v>
    where
        Self: 'v,
    {
        Box::new(*self)
    }

    fn as_any(&self) -> Option<&dyn Any> {
        Some(self)
    }
}
