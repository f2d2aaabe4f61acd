//! Parking questions at the team's server, wherever a hook or a proxy would park them in a store.

mod courier;
mod shelf;

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tower_tool::config::Config;
use tower_tool::store::{ParkingApprover, ParkingRequest};

use self::courier::Courier;
pub use self::shelf::Shelf;
use super::Client;
use crate::flags::ConfigFlags;

pub const PATH: &str = "/api/v1/questions";

/// The body of a request to [`PATH`].
#[derive(Serialize, Deserialize)]
pub struct Envelope {
    /// A coding agent's command, or `mcp` for the proxy.
    pub agent: String,
    pub request: ParkingRequest,
}

/// The approver that parks under `config`, at its team's server or in its store. With `time_limit`,
/// the server is given up on before that is over.
///
/// Making one reads nothing and connects to nothing.
pub fn parking(
    config: &Config,
    agent: &str,
    time_limit: Option<Duration>,
) -> Option<ParkingApprover> {
    let Some((team, client)) = config.host_settings().team.zip(Client::of(config)) else {
        return config.parking_approver();
    };
    let time_limit = time_limit.unwrap_or(Duration::MAX);
    let for_request = team.time_limit.min(time_limit / 2);
    let for_person = team.wait.unwrap_or_default().min(time_limit - 2 * for_request);

    let (courier, agent) = (Arc::new(Courier::new(client, for_request)), agent.to_owned());
    let mut approver = ParkingApprover::remote(move |request| {
        let (courier, envelope) = (courier.clone(), Envelope { agent: agent.clone(), request });
        async move { Ok(courier.deliver(envelope).await?) }
    });
    if let Some(lifetime) = team.expire_after {
        approver = approver.expire_after(lifetime);
    }
    if team.bind_to_session {
        approver = approver.bound_to_session();
    }
    Some(approver.wait(for_person))
}

/// Where a person answers a parked question.
pub enum Inbox {
    /// With the flags by which `tower-tool approvals` finds the same store.
    Terminal(String),
    /// At this address.
    Server(String),
}

impl Inbox {
    pub fn of(config: &Config, flags: &ConfigFlags) -> Self {
        match config.host_settings().team {
            Some(team) => Self::Server(team.url.clone()),
            None => Self::Terminal(flags.to_words()),
        }
    }

    /// What the model is told about the question `id`.
    pub fn directions(&self, id: &str) -> String {
        match self {
            Self::Terminal(flags) => {
                format!("To approve it, the user runs: tower-tool approvals approve {id} {flags}")
            }
            Self::Server(url) => {
                format!("Give the user this link, to answer it or to pass on: {url}/questions/{id}")
            }
        }
    }
}
