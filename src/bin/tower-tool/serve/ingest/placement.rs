//! Where an upload's lines belong among those that the user has sent before.

use tower_tool::journal::Link;
use tower_tool_database::{Connection, Fault, Param, sql};

use super::findings::{Finding, Kind};
use super::machine::Machine;
use crate::serve::tokens::Laptop;
use crate::team::upload::wire::MAX_LINES;

/// How many digits of each line's hash a batch lists.
const DIGITS: usize = 16;

pub struct Placement {
    pub machine: Machine,
    /// How many of the first lines are stored already.
    pub known: usize,
    /// How many lines are missing before the new ones.
    pub gap: u64,
    pub findings: Vec<Finding>,
}

/// The server lacks the line before the upload.
pub struct Behind {
    pub head: Option<Link>,
}

/// A line of a chain, as its own link or that of the next line tells it.
struct Line {
    number: i64,
    hash: String,
}

/// One user's lines of one chain.
struct Chain<'a> {
    db: &'a mut Connection,
    user: &'a str,
    name: String,
}

/// `links` follow each other. With `force`, they always get a place.
pub async fn of(
    db: &mut Connection,
    laptop: &Laptop,
    links: &[Link],
    force: bool,
) -> Result<Result<Placement, Behind>, Fault> {
    let mut chain = Chain { db, user: &laptop.user, name: links[0].chain() };
    let placed = |machine, known, gap, finding: Option<_>| {
        Ok(Ok(Placement { machine, known, gap, findings: finding.into_iter().collect() }))
    };
    if let Some(machine) = chain.ending_with(&Line::before(&links[0])).await? {
        return placed(machine, 0, 0, None);
    }
    if let Some(machine) = chain.holding(&Line::of(&links[links.len() - 1])).await? {
        return placed(machine, links.len(), 0, None);
    }
    let known = chain.count_known(links).await?;
    let (first, before) = (links[known], Line::before(&links[known]));
    if let Some(machine) = chain.ending_with(&before).await? {
        return placed(machine, known, 0, None);
    }
    let number = first.number();
    let finding = |kind, message| Some(Finding { kind, subject: number.to_string(), message });
    let fork = |how: &str| {
        let message = format!(
            "Line {number} of the outbox {how}, so the disk was restored, cloned or edited. The other lines are in another row."
        );
        finding(Kind::Fork, message)
    };
    if chain.holding(&before).await?.is_some() {
        return placed(
            Machine::new(first),
            known,
            0,
            fork("differs from the one that came earlier"),
        );
    }
    let longest = chain.longest().await?;
    let head = longest.as_ref().map(|machine| machine.head);
    let expected = head.map_or(1, |head| head.number() + 1);
    if head.is_none() && number == 1 {
        let message = "The outbox began anew. What the old one had not sent is lost.".to_owned();
        let is_replaced = laptop.maker().is_none() && chain.has_another(&laptop.token_id).await?;
        placed(Machine::new(first), 0, 0, finding(Kind::Removed, message).filter(|_| is_replaced))
    } else if !force {
        Ok(Err(Behind { head }))
    } else if number > expected {
        let message = format!("Lines {expected} to {} of the outbox did not arrive.", number - 1);
        let machine = longest.unwrap_or_else(|| Machine::new(first));
        placed(machine, known, number - expected, finding(Kind::Gap, message))
    } else {
        placed(Machine::new(first), known, 0, fork("does not follow those that came earlier"))
    }
}

pub fn short_hash(link: &Link) -> String {
    Line::of(link).hash
}

impl Line {
    fn of(link: &Link) -> Self {
        Self { number: link.number().cast_signed(), hash: field(link, 3) }
    }

    fn before(link: &Link) -> Self {
        Self { number: link.number().cast_signed() - 1, hash: field(link, 2) }
    }
}

/// The start of a hash in `CHAIN:NUMBER:PREVIOUS:HASH`.
fn field(link: &Link, index: usize) -> String {
    link.to_string().split(':').nth(index).expect("a link has four fields")[..DIGITS].into()
}

impl Chain<'_> {
    /// The branch whose head is `line`.
    async fn ending_with(&mut self, line: &Line) -> Result<Option<Machine>, Fault> {
        let query = sql!(
            "SELECT id, head, journals FROM tower_tool_team_machines
            WHERE user_id = $1 AND chain = $2 AND head_number = $3
            AND substr(head, length(head) - 31, 16) = $4 LIMIT 1"
        );
        let [user, name, hash] = [self.user, &self.name, &line.hash].map(Param::Text);
        Machine::find(self.db, query, &[user, name, Param::Int(line.number), hash]).await
    }

    /// A branch that has `line`. A head counts also after its line has expired.
    async fn holding(&mut self, line: &Line) -> Result<Option<Machine>, Fault> {
        if let Some(machine) = self.ending_with(line).await? {
            return Ok(Some(machine));
        }
        // The test of the range is in a CASE, since the cast fails for a batch that is far away.
        let query = sql!(
            "SELECT id, head, journals FROM tower_tool_team_machines
            JOIN tower_tool_team_batches ON machine_id = id
            WHERE user_id = $1 AND chain = $2 AND last_number BETWEEN $3 AND $5
            AND CASE WHEN $3 BETWEEN first_number AND last_number
                THEN substr(hashes, CAST(($3 - first_number) * 16 + 1 AS INTEGER), 16) END = $4
            LIMIT 1"
        );
        let [user, name, hash] = [self.user, &self.name, &line.hash].map(Param::Text);
        let reach = Param::Int(line.number.saturating_add(MAX_LINES as i64));
        Machine::find(self.db, query, &[user, name, Param::Int(line.number), hash, reach]).await
    }

    /// The last of `links` is not stored. One that is vouches for all before it.
    async fn count_known(&mut self, links: &[Link]) -> Result<usize, Fault> {
        let (mut known, mut unknown) = (0_usize, links.len() - 1);
        while known < unknown {
            let middle = known.midpoint(unknown);
            match self.holding(&Line::of(&links[middle])).await? {
                Some(_) => known = middle + 1,
                None => unknown = middle,
            }
        }
        Ok(known)
    }

    async fn longest(&mut self) -> Result<Option<Machine>, Fault> {
        let query = sql!(
            "SELECT id, head, journals FROM tower_tool_team_machines
            WHERE user_id = $1 AND chain = $2 ORDER BY head_number DESC LIMIT 1"
        );
        Machine::find(self.db, query, &[self.user, &self.name].map(Param::Text)).await
    }

    /// Whether this token has sent another chain.
    async fn has_another(&mut self, token_id: &str) -> Result<bool, Fault> {
        let query = sql!(
            "SELECT head_number FROM tower_tool_team_machines
            WHERE user_id = $1 AND token_id = $2 LIMIT 1"
        );
        Ok(self.db.number(query, &[self.user, token_id].map(Param::Text)).await?.is_some())
    }
}
