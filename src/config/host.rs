//! The settings that the file's layers do not act on.

use std::path::Path;

use super::Config;
#[cfg(feature = "store")]
use super::Team;

/// What a configuration leaves to its host, from [`Config::host_settings`].
///
/// The `tower-tool` command acts on all of it. If your program shares a file with the command, act
/// on these too, or tell your user that they do not hold.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct HostSettings<'a> {
    /// `hide_denied` of `[tools]`: leave the tools that the policy
    /// [always denies](crate::policy::Policy::always_denies) out of an MCP server's list.
    pub hide_denied_tools: bool,
    /// `pin` of `[tools]`: the file of reviewed tools. Refuse a tool that differs from it.
    pub pin_file: Option<&'a Path>,
    /// `store` of `[journal]`: read the records from the store, and from no file.
    pub journal_in_store: bool,
    /// `servers` of `[sandbox]`: start MCP servers in the [sandbox](Config::sandbox).
    #[cfg(feature = "sandbox")]
    pub confine_servers: bool,
    /// `[team]`: the server at which questions are parked. Until you set an
    /// [approver](Config::approver), what the rules ask about is refused.
    #[cfg(feature = "store")]
    pub team: Option<&'a Team>,
    /// The environment variables that hold the store's address, a part of it, or a team's token. Keep
    /// them from the programs that you start, since whoever reaches the store can approve any call.
    #[cfg(feature = "store")]
    pub store_variables: &'a [String],
}

impl Config {
    /// The settings that the file's [layers](Self::layer) do not act on.
    pub fn host_settings(&self) -> HostSettings<'_> {
        HostSettings {
            hide_denied_tools: self.tools.hide_denied,
            pin_file: self.tools.pin.as_deref(),
            journal_in_store: self.journal.in_store,
            #[cfg(feature = "sandbox")]
            confine_servers: self.sandbox.as_ref().is_some_and(|settings| settings.servers),
            #[cfg(feature = "store")]
            team: self.store.team.as_ref(),
            #[cfg(feature = "store")]
            store_variables: &self.store.variables,
        }
    }
}
