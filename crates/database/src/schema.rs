//! The version of a set of tables, and the migrations that lead to it.

use crate::{Connection, Fault, Param, Sql};

/// A set of tables. Several can share a database, each with its own version. Made by [`schema!`](crate::schema!).
#[derive(Debug)]
#[allow(missing_docs, reason = "only the macro names the fields")]
pub struct Schema {
    pub migrations: &'static [Sql],
    pub find_table: Sql,
    pub lock: Sql,
    pub create_table: Sql,
    pub newest_version: Sql,
    pub add_version: Sql,
}

/// A [`Schema`] whose version is kept in `table`. The migration at index `n` leads from version `n`
/// to `n + 1`. A released one never changes.
#[macro_export]
macro_rules! schema {
    ($table:literal, $migrations:expr) => {
        $crate::Schema {
            migrations: $migrations,
            find_table: $crate::Sql {
                sqlite: concat!("SELECT 1 FROM sqlite_schema WHERE name = '", $table, "'"),
                postgres: concat!("SELECT 1::bigint WHERE to_regclass('", $table, "') IS NOT NULL"),
            },
            // One process migrates and the others wait. In SQLite the transaction sees to that.
            lock: $crate::Sql {
                sqlite: "SELECT 1",
                postgres: concat!("SELECT pg_advisory_xact_lock(hashtext('", $table, "'))"),
            },
            create_table: $crate::sql!("CREATE TABLE IF NOT EXISTS " $table " (version BIGINT PRIMARY KEY)"),
            newest_version: $crate::sql!("SELECT version FROM " $table " ORDER BY version DESC LIMIT 1"),
            add_version: $crate::sql!("INSERT INTO " $table " VALUES ($1)"),
        }
    };
}

impl Schema {
    /// Brings the database to this version. If it is there already, this only reads.
    pub(crate) async fn prepare(&self, db: &mut Connection) -> Result<(), Fault> {
        if db.number(self.find_table, &[]).await?.is_some() && self.missing(db).await?.is_empty() {
            return Ok(());
        }
        db.use_write_ahead_log().await?;
        db.begin().await?;
        db.script(self.lock).await?;
        db.script(self.create_table).await?;
        let missing = self.missing(db).await?;
        for (migration, version) in missing.iter().zip(self.version() - missing.len() as i64 + 1..)
        {
            db.script(*migration).await?;
            db.execute(self.add_version, &[Param::Int(version)]).await?;
        }
        db.commit().await
    }

    fn version(&self) -> i64 {
        self.migrations.len() as i64
    }

    async fn missing(&self, db: &mut Connection) -> Result<&'static [Sql], Fault> {
        let found = db.number(self.newest_version, &[]).await?.unwrap_or(0);
        let missing = usize::try_from(found).ok().and_then(|done| self.migrations.get(done..));
        missing.ok_or(Fault::NewerSchema { found, known: self.version() })
    }
}
