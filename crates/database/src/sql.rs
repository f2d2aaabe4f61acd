//! Statements that are written once for both databases.

use std::time::Duration;

use sqlx::FromRow;
use sqlx::sqlite::SqliteRow;
use tokio_postgres::types::FromSqlOwned;

/// A statement in each dialect. Made by [`sql!`](crate::sql!).
#[derive(Clone, Copy, Debug)]
pub struct Sql {
    /// For SQLite.
    pub sqlite: &'static str,
    /// For PostgreSQL.
    pub postgres: &'static str,
}

/// Joins string literals into an [`Sql`]. The word `now` between them stands for the database's
/// clock, in milliseconds since 1970, so that the clocks of the hosts need not agree.
#[macro_export]
macro_rules! sql {
    (@sqlite now) => { "CAST(unixepoch('subsec') * 1000 AS INTEGER)" };
    (@postgres now) => { "CAST(extract(epoch FROM statement_timestamp()) * 1000 AS BIGINT)" };
    (@$dialect:ident $text:literal) => { $text };
    ($($piece:tt)+) => {
        $crate::Sql {
            sqlite: concat!($($crate::sql!(@sqlite $piece)),+),
            postgres: concat!($($crate::sql!(@postgres $piece)),+),
        }
    };
}

/// The value of a statement's `$1`, `$2` and so on.
#[derive(Clone, Copy, Debug)]
pub enum Param<'a> {
    /// A `BIGINT`.
    Int(i64),
    /// A `TEXT`. PostgreSQL takes none with a NUL in it.
    Text(&'a str),
    /// A `BYTEA` or a `BLOB`.
    Bytes(&'a [u8]),
}

impl Param<'_> {
    /// A length of time in milliseconds, rounded up. It is cut to about a thousand years, so that
    /// adding it to the clock cannot overflow.
    pub fn millis(time: Duration) -> Self {
        Self::Int(time.as_nanos().div_ceil(1_000_000).min(1 << 45) as i64)
    }
}

/// A row that both drivers can read: a tuple of `i64`, `String`, `Vec<u8>` and options of them.
pub trait Row: for<'r> FromRow<'r, SqliteRow> + Send + Unpin {
    /// Reads the columns in order.
    fn from_postgres(row: &tokio_postgres::Row) -> Result<Self, tokio_postgres::Error>;
}

impl Row for () {
    fn from_postgres(_: &tokio_postgres::Row) -> Result<Self, tokio_postgres::Error> {
        Ok(())
    }
}

/// Implements [`Row`] for the tuple of these columns, and for each shorter one.
macro_rules! tuple_rows {
    () => {};
    ($first:ident $($column:ident)*) => {
        impl<$first: FromSqlOwned, $($column: FromSqlOwned),*> Row for ($first, $($column),*)
        where
            Self: for<'r> FromRow<'r, SqliteRow> + Send + Unpin,
        {
            fn from_postgres(row: &tokio_postgres::Row) -> Result<Self, tokio_postgres::Error> {
                let mut indices = 0_usize..;
                let mut next = || indices.next().expect("the range has no end");
                Ok((row.try_get(next())?, $(row.try_get::<_, $column>(next())?),*))
            }
        }
        tuple_rows!($($column)*);
    };
}

tuple_rows!(A B C D E F G H I J);
