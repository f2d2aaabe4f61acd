//! `tower-tool approvals`.

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::SystemTime;

use anyhow::Context;
use tower_tool::Printable;
use tower_tool::policy::Answer;
use tower_tool::store::{Approval, ApprovalState, Approvals, Store};

use crate::files::parse_json;
use crate::flags::{ConfigFlags, login_name, parse_attribute, real_login};
use crate::output::Output;

/// List and answer the questions that are parked in the store
///
/// After a yes, the call runs once when it is sent again.
#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    config: ConfigFlags,
    #[command(subcommand)]
    action: Action,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Show the questions that wait for an answer, oldest first
    List(List),
    /// Let a call run once
    Approve {
        #[command(flatten)]
        reply: Reply,
        /// Run it with this input instead
        #[arg(long, value_name = "INPUT_JSON")]
        edit: Option<String>,
    },
    /// Refuse a call
    Decline {
        #[command(flatten)]
        reply: Reply,
        /// What the model is told
        #[arg(long, value_name = "TEXT")]
        message: Option<String>,
    },
    /// Take back a question or an answer, so that the same call is asked about anew
    Withdraw {
        /// The approval's id
        id: String,
        /// Who does it, recorded as unverified beside the real login [default: the login name]
        #[arg(long, value_name = "ID")]
        user: Option<String>,
    },
}

#[derive(Debug, clap::Args)]
struct List {
    /// Also those that are answered, claimed or expired
    #[arg(long)]
    all: bool,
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

#[derive(Debug, clap::Args)]
struct Reply {
    /// The approval's id
    id: String,
    /// Who answers, recorded as unverified beside the real login [default: the login name]
    #[arg(long, value_name = "ID")]
    user: Option<String>,
    /// A note for the record, which the model does not read
    #[arg(long, value_name = "TEXT")]
    comment: Option<String>,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    if let Some(team) = args.config.load_quietly()?.host_settings().team {
        let page = match &args.action {
            Action::List(_) => String::new(),
            Action::Approve { reply: Reply { id, .. }, .. }
            | Action::Decline { reply: Reply { id, .. }, .. }
            | Action::Withdraw { id, .. } => format!("questions/{}", Printable(id.trim())),
        };
        // An agent can run this command too, so it has no way to answer there.
        anyhow::bail!("questions wait at the team's server: open {}/{page} in a browser", team.url);
    }
    let store = args.config.store("[store]")?;
    let tokio = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let done = tokio.block_on(act(args.action, &store));
    tokio.block_on(store.close());
    done.map(|()| ExitCode::SUCCESS)
}

async fn act(action: Action, store: &Store) -> anyhow::Result<()> {
    let approvals = store.approvals();
    let approval = match action {
        Action::List(list) => return list.print(store).await,
        Action::Approve { reply, edit: None } => reply.give(Answer::Once, &approvals).await?,
        Action::Approve { reply, edit: Some(input) } => {
            let input = parse_json(&input).context("the edit is not valid JSON")?;
            reply.give(Answer::Edit(input), &approvals).await?
        }
        Action::Decline { reply, message } => {
            reply.give(Answer::Decline(message.unwrap_or_default()), &approvals).await?
        }
        Action::Withdraw { id, user } => {
            let person = user.unwrap_or_else(login_name);
            approvals.withdraw_by(id.trim(), &person, Some(&real_login())).await?
        }
    };
    Ok(show(&approval, &mut Output::lock())?)
}

impl Reply {
    async fn give(self, answer: Answer, approvals: &Approvals) -> anyhow::Result<Approval> {
        let mut answer = answer.by_unverified(self.user.unwrap_or_else(login_name), real_login());
        if let Some(comment) = self.comment {
            answer = answer.with_comment(comment);
        }
        Ok(approvals.answer(self.id.trim(), answer).await?)
    }
}

impl List {
    async fn print(self, store: &Store) -> anyhow::Result<()> {
        let mut approvals = store.approvals();
        if let Some(id) = &self.user {
            approvals = approvals.of_user(id);
        }
        for (name, value) in &self.attributes {
            approvals = approvals.with_attribute(name, value);
        }
        let found = if self.all { approvals.all().await? } else { approvals.pending().await? };

        let mut out = io::BufWriter::new(Output::lock());
        if self.json {
            writeln!(out, "{}", Printable(&serde_json::to_string(&found)?).as_json())?;
        } else if found.is_empty() {
            eprintln!("No such question is in {}.", Printable(&store.to_string()));
        } else {
            for approval in &found {
                show(approval, &mut out)?;
                writeln!(out)?;
            }
        }
        Ok(out.flush()?)
    }
}

fn show(approval: &Approval, out: &mut impl Write) -> io::Result<()> {
    let outcome = match (approval.state(), approval.error()) {
        (ApprovalState::Ended, Some(error)) => format!(" as {}", Printable(&error.to_string())),
        (ApprovalState::Ended, None) => " without an error".into(),
        _ => String::new(),
    };
    writeln!(out, "{}  {}{outcome}", Printable(approval.id()), approval.state())?;

    let answer = approval.answer();
    let (edit, message) = match answer.map(Answer::unsigned) {
        Some(Answer::Edit(input)) => (Some(input), None),
        Some(Answer::Decline(message)) if !message.is_empty() => (None, Some(&**message)),
        _ => (None, None),
    };
    let (asked, expires) = (time(approval.asked_at()), time(approval.expires_at()));
    let summary = "the input is NOT WHOLE: it is too large, and this is a summary";
    let redacted = "the call runs with secrets where the input shows [REDACTED]";
    let login = answer.and_then(Answer::unverified_login);
    let unverified =
        login.map(|login| format!("that name is UNVERIFIED: the login {login} gave it"));
    let fields = [
        ("tool", Some(approval.tool())),
        ("server", approval.server()),
        ("user", approval.user()),
        ("session", approval.session_id()),
        ("scope", approval.scope()),
        ("reason", Some(approval.reason())),
        ("asked", Some(&*asked)),
        ("expires", Some(&*expires)),
        ("needs", approval.needs_another_person().then_some("a person other than that user")),
        ("by", answer.and_then(Answer::person)),
        ("note", unverified.as_deref()),
        ("message", message),
        ("comment", answer.and_then(Answer::comment)),
        ("note", (!approval.input_is_whole()).then_some(summary)),
        ("note", approval.input_is_redacted().then_some(redacted)),
    ];
    for (name, value) in fields {
        value.map_or(Ok(()), |value| writeln!(out, "  {name:<8} {}", Printable(value)))?;
    }
    for (name, input) in [("input", Some(approval.input())), ("edited", edit)] {
        let text = input.map(|input| format!("{input:#}")).unwrap_or_default();
        for (number, line) in text.lines().enumerate() {
            writeln!(out, "  {:<8} {}", if number == 0 { name } else { "" }, Printable(line))?;
        }
    }
    Ok(())
}

fn time(time: SystemTime) -> String {
    jiff::Timestamp::try_from(time).map(|time| format!("{time:.0}")).unwrap_or_default()
}
