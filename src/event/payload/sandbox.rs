//! The event of the sandbox.

use std::fmt;

use tower_tool_sandbox::{Refusal, Why};

use crate::util::text::quoted;

payloads! {
    /// a command in a sandbox was kept from a host. `Display` gives the note for the model.
    ConnectionRefused = "sandbox.refused" {
        /// The name or the address that it asked for.
        host: String => &str,
        /// The port.
        port: u16 => u16,
        /// What the name resolves to, if the name is listed and this private address is not.
        [default, skip_serializing_if = "Option::is_none"] address: Option<String> => Option<&str>,
    }
}

impl From<Refusal> for ConnectionRefused {
    fn from(Refusal { host, port, why }: Refusal) -> Self {
        let address = if let Why::PrivateAddress(ip) = why { Some(ip.to_string()) } else { None };
        Self { host, port, address }
    }
}

impl fmt::Display for ConnectionRefused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "The sandbox refused a connection to {}, port {}",
            quoted(&self.host),
            self.port
        )?;
        match &self.address {
            Some(address) => write!(
                f,
                ", which has the private address {address}. A person can add that address"
            )?,
            None => write!(f, ". A person can add that host")?,
        }
        f.write_str(" to `hosts` under [sandbox].")
    }
}
