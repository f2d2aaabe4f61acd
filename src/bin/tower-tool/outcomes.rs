//! `tower-tool outcomes`.

use std::io::{self, Write};
use std::process::ExitCode;

use tower_tool::store::{Store, UnknownOutcome};
use tower_tool::{Printable, ToolOutput};

use crate::flags::{ConfigFlags, login_name, parse_attribute, real_login};
use crate::output::Output;

/// List the calls whose outcome is unknown, and say what has happened
///
/// Under [[idempotency]], a call that was cut short after its tool had started is refused until a
/// person says one or the other.
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    config: ConfigFlags,
    #[command(subcommand)]
    action: Action,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Show the calls whose outcome is unknown, oldest first
    List(List),
    /// The call had no effect: let it run when it is sent again
    RunAgain(Word),
    /// The call took effect: answer it without its tool when it is sent again
    Confirm {
        #[command(flatten)]
        word: Word,
        /// What the model is told
        #[arg(long, value_name = "TEXT", default_value = CONFIRMED)]
        result: String,
    },
}

#[derive(Debug, clap::Args)]
struct Word {
    /// The call's key
    key: String,
    /// Who says so, recorded as unverified beside the real login [default: the login name]
    #[arg(long, value_name = "ID")]
    user: Option<String>,
}

const CONFIRMED: &str = "A person has confirmed that this call took effect. Its result was lost.";

#[derive(Debug, clap::Args)]
struct List {
    /// Only the calls of this user
    #[arg(long, value_name = "ID")]
    user: Option<String>,
    /// Only the calls of principals with this attribute; may be repeated
    #[arg(long = "attribute", value_name = "NAME=VALUE", value_parser = parse_attribute)]
    attributes: Vec<(String, String)>,
    /// Print an array of objects
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let store = args.config.store("[[idempotency]]")?;
    let tokio = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let done = tokio.block_on(act(args.action, &store));
    tokio.block_on(store.close());
    done.map(|()| ExitCode::SUCCESS)
}

async fn act(action: Action, store: &Store) -> anyhow::Result<()> {
    let by = |user: Option<String>| {
        store.unknown_outcomes().by_unverified(user.unwrap_or_else(login_name), real_login())
    };
    let (call, state) = match action {
        Action::List(list) => return list.print(store).await,
        Action::RunAgain(Word { key, user }) => {
            (by(user).run_again(key.trim()).await?, "may run again")
        }
        Action::Confirm { word: Word { key, user }, result } => {
            (by(user).confirm(key.trim(), ToolOutput::text(result)).await?, "took effect")
        }
    };
    Ok(show(&call, state, &mut Output::lock())?)
}

impl List {
    async fn print(self, store: &Store) -> anyhow::Result<()> {
        let mut unknown = store.unknown_outcomes();
        if let Some(id) = &self.user {
            unknown = unknown.of_user(id);
        }
        for (name, value) in &self.attributes {
            unknown = unknown.with_attribute(name, value);
        }
        let found = unknown.list().await?;

        let mut out = io::BufWriter::new(Output::lock());
        if self.json {
            writeln!(out, "{}", Printable(&serde_json::to_string(&found)?).as_json())?;
        } else if found.is_empty() {
            eprintln!("No such call is in {}.", Printable(&store.to_string()));
        } else {
            for call in &found {
                show(call, "outcome unknown", &mut out)?;
                writeln!(out)?;
            }
        }
        Ok(out.flush()?)
    }
}

fn show(call: &UnknownOutcome, state: &str, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "{}  {state}", Printable(call.key()))?;
    let started = jiff::Timestamp::try_from(call.started_at()).map(|time| format!("{time:.0}"));
    let input = call.input().to_string();
    let fields = [
        ("tool", Some(call.tool())),
        ("user", call.user()),
        ("session", call.session_id()),
        ("scope", call.scope()),
        ("started", started.as_deref().ok()),
        ("input", Some(&*input)),
    ];
    for (name, value) in fields {
        if let Some(value) = value {
            writeln!(out, "  {name:<8} {}", Printable(value))?;
        }
    }
    Ok(())
}
