//! Statements that are written once for both databases.

use std::time::Duration;

use sqlx::postgres::PgRow;
use sqlx::sqlite::SqliteRow;
use sqlx::{Arguments, Database, Encode, FromRow, Type};

/// A statement in each dialect. Made by [`sql!`].
#[derive(Clone, Copy)]
pub(in crate::store) struct Sql {
    pub(in crate::store) sqlite: &'static str,
    pub(in crate::store) postgres: &'static str,
}

/// Joins string literals into an [`Sql`]. The word `now` between them stands for the database's
/// clock, in milliseconds since 1970, so that the clocks of the hosts need not agree.
macro_rules! sql {
    (@sqlite now) => { "CAST(unixepoch('subsec') * 1000 AS INTEGER)" };
    (@postgres now) => { "CAST(extract(epoch FROM statement_timestamp()) * 1000 AS BIGINT)" };
    (@$dialect:ident $text:literal) => { $text };
    ($($piece:tt)+) => {
        $crate::store::database::Sql {
            sqlite: concat!($(sql!(@sqlite $piece)),+),
            postgres: concat!($(sql!(@postgres $piece)),+),
        }
    };
}
pub(in crate::store) use sql;

/// The value of a statement's `$1`, `$2` and so on.
#[derive(Clone, Copy)]
pub(in crate::store) enum Param<'a> {
    Int(i64),
    Text(&'a str),
}

impl Param<'_> {
    /// A length of time in milliseconds, rounded up. It is cut to about a thousand years, so that
    /// adding it to the clock cannot overflow.
    pub(in crate::store) fn millis(time: Duration) -> Self {
        Self::Int(time.as_nanos().div_ceil(1_000_000).min(1 << 45) as i64)
    }
}

pub(super) fn arguments<D: Database>(params: &[Param<'_>]) -> sqlx::Result<D::Arguments>
where
    for<'a> i64: Encode<'a, D> + Type<D>,
    for<'a> &'a str: Encode<'a, D> + Type<D>,
{
    let mut arguments = D::Arguments::default();
    for param in params {
        match *param {
            Param::Int(number) => arguments.add(number),
            Param::Text(text) => arguments.add(text),
        }
        .map_err(sqlx::Error::Encode)?;
    }
    Ok(arguments)
}

/// A row that both drivers can read: a tuple of `i64`, `String` and options of them.
pub(in crate::store) trait Row:
    for<'r> FromRow<'r, SqliteRow> + for<'r> FromRow<'r, PgRow> + Send + Unpin
{
}

impl<T> Row for T where T: for<'r> FromRow<'r, SqliteRow> + for<'r> FromRow<'r, PgRow> + Send + Unpin
{}
