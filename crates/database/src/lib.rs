//! SQLite and PostgreSQL behind one interface, with a pool, a time limit and migrations.

#![forbid(unsafe_code)]

mod address;
mod changes;
mod connection;
mod error;
mod file;
mod pool;
mod postgres;
mod schema;
mod sql;
mod sqlite;
mod turn;

pub use self::address::{Address, Variables};
pub use self::changes::Changes;
pub use self::connection::Connection;
pub use self::error::{Error, ErrorKind, Fault};
pub use self::pool::{Database, Lease};
pub use self::schema::Schema;
pub use self::sql::{Param, Row, Sql};
