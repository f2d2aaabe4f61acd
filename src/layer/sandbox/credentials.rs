//! What every sandbox hides.

use std::path::PathBuf;

use crate::util::folders;

/// Where programs keep a user's keys and tokens, from the home folder.
const CREDENTIALS: &[&str] = &[
    ".aws",
    ".azure",
    ".cache/huggingface/token",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".claude/.credentials.json",
    ".codex/auth.json",
    ".config/cursor/auth.json",
    ".config/gcloud",
    ".config/gh",
    ".config/git/credentials",
    ".copilot/config.json",
    ".cursor/auth.json",
    ".docker/config.json",
    ".gem/credentials",
    ".gemini/oauth_creds.json",
    ".git-credentials",
    ".gnupg",
    ".kube",
    ".local/share/keyrings",
    ".my.cnf",
    ".netrc",
    ".npmrc",
    ".password-store",
    ".pgpass",
    ".pypirc",
    ".ssh",
    ".terraform.d/credentials.tfrc.json",
    ".vault-token",
];

/// The user's credentials, and our state folder with its journal, store and logins. Each is
/// resolved if it exists.
pub(crate) fn credentials() -> Vec<PathBuf> {
    let home = std::env::home_dir();
    let all = home.iter().flat_map(|home| CREDENTIALS.iter().map(|name| home.join(name)));
    let all = all.chain(folders::state()).map(super::resolved);
    // One may be a link to `/dev/null`, which would no longer open if it were hidden.
    all.filter(|path| path.is_file() || path.is_dir() || !path.exists()).collect()
}
