//! The folders that the client has given the server, from which it may resolve relative paths.

use std::path::PathBuf;

use tower_tool::policy::rules::WorkingFolders;
use tower_tool_mcp_transport::jsonrpc::Message;
use tower_tool_mcp_transport::jsonrpc::raw::{self, Object};
use tower_tool_text::json as json_text;
use url::Url;

/// Each costs a look-up for each relative path.
const MAX_ROOTS: usize = 256;

/// None is ever dropped, since we cannot know when the server stops using one.
#[derive(Default)]
pub(super) struct Roots(Vec<PathBuf>);

impl Roots {
    pub(super) fn count(&self) -> usize {
        self.0.len()
    }

    /// With the rules' own root, as the server may ignore the client's.
    pub(super) fn working_folders(&self) -> Option<WorkingFolders> {
        let folders = || Vec::from_iter(self.0.iter().cloned().chain([".".into()]));
        (!self.0.is_empty()).then(|| WorkingFolders::new(folders()))
    }

    /// Takes note of the roots in a response, or in the input with which a request is repeated.
    /// On an error the message must not reach the server.
    pub(super) fn learn(&mut self, message: &Message) -> Result<(), String> {
        let fields = message.fields();
        let responses = fields.object("inputResponses");
        let results = responses.iter().filter_map(|(_, json)| Object::split(json));
        for result in results.chain(message.is_response().then(|| fields.clone())) {
            let roots = result.get("roots").and_then(json_text::items);
            for root in roots.into_iter().flatten() {
                let Some(folder) = folder_of(root).filter(|folder| !self.0.contains(folder)) else {
                    continue;
                };
                if self.0.len() == MAX_ROOTS {
                    return Err(format!("the client has given more than {MAX_ROOTS} roots"));
                }
                self.0.push(folder);
            }
        }
        Ok(())
    }
}

fn folder_of(root: &str) -> Option<PathBuf> {
    let root = raw::approximate(root).ok()?;
    let uri = root["uri"].as_str()?;
    match Url::parse(uri) {
        Ok(url) if url.scheme() == "file" => Some(url.to_file_path().unwrap_or(url.path().into())),
        Ok(_) => None,
        // Against the protocol, but servers take a plain path too.
        Err(_) => match (uri.strip_prefix("~/"), std::env::home_dir()) {
            (Some(rest), Some(home)) => Some(home.join(rest)),
            _ => std::path::absolute(uri).ok(),
        },
    }
}
