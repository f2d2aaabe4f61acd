//! Bubblewrap's command line.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::Command;

use super::TEMP;
use super::covers::{BLANK, Mounts, PINS};
use crate::Network;
use crate::linux::{Access, Launch, Plan};

pub(super) fn command(
    program: &Path,
    plan: &Plan,
    mounts: &Mounts<'_>,
    launch: &Launch,
    env: &[(OsString, OsString)],
) -> Command {
    let mut command = Command::new(program);
    command.current_dir("/").env_clear();
    command.args(["--unshare-all", "--unshare-user", "--die-with-parent", "--new-session"]);
    command.args(["--cap-drop", "ALL", "--chdir", "/"]);
    command.args(matches!(plan.profile.network, Network::All).then_some("--share-net"));
    for &(path, access) in &mounts.paths {
        match access {
            Access::Write => command.arg("--bind").args([path, path]),
            Access::Read => command.arg("--ro-bind").args([path, path]),
            // Bubblewrap begins with an empty root.
            Access::Hidden if path == "/" => &mut command,
            Access::Hidden => command.arg("--tmpfs").arg(path),
        };
        if path == "/" {
            command.args(["--dev", "/dev", "--proc", "/proc", "--tmpfs", TEMP]);
            command.args(["--dir", PINS, "--dir", BLANK]);
        }
    }
    for (link, target) in &mounts.links {
        command.arg("--symlink").arg(target).arg(link);
    }
    if let Some(terminal) = launch.terminal() {
        command.arg("--dev-bind-try").arg(terminal).arg("/dev/tty");
    }
    // These become read-only last, because the mount points within them had to be made first.
    let emptied = mounts.paths.iter().filter(|(_, access)| *access == Access::Hidden);
    for path in emptied.map(|(path, _)| *path).chain([Path::new("/dev")]) {
        command.arg("--remount-ro").arg(path);
    }
    let script = script(&mut command, env);
    command.args(["--", "/bin/sh", "-c", &script, "sandbox"]);
    command.arg(&launch.folder).args(&launch.argv);
    command
}

/// The shell's script. It enters the folder a second time, as that may have been covered meanwhile.
///
/// Bubblewrap and the shell start before the sandbox is complete, so a variable such as
/// `LD_LIBRARY_PATH` must not act on them. Each travels within another, until the script sets it.
fn script(command: &mut Command, env: &[(OsString, OsString)]) -> String {
    let mut script = String::from(r#"cd "$1" && printf '\0' >&2 && read -r _ <&2 || exit;"#);
    let (mut carriers, mut odd) = (String::new(), String::new());
    let latest: BTreeMap<_, _> = env.iter().map(|(name, value)| (&**name, &**value)).collect();
    for (index, (name, value)) in latest.into_iter().enumerate() {
        let carrier = format!("_SANDBOX_{index}");
        command.env(&carrier, [name, value].join(OsStr::new("=")));
        if is_shell_name(name) {
            script += &format!(r#" command export "${carrier}";"#);
        } else {
            odd += &format!(r#" "${carrier}""#);
        }
        carriers += &format!(" {carrier}");
    }
    script += r#" exec 2>&3 3>&-; cd "$1" || exit 125; shift;"#;
    if !odd.is_empty() {
        script += &format!(r#" set -- /usr/bin/env --{odd} "$@";"#);
    }
    script + &format!(r#" unset OLDPWD{carriers}; exec "$@""#)
}

fn is_shell_name(name: &OsStr) -> bool {
    let bytes = name.as_encoded_bytes();
    bytes.first().is_some_and(|first| !first.is_ascii_digit())
        && bytes.iter().all(|byte| byte.is_ascii_alphanumeric() || *byte == b'_')
}
