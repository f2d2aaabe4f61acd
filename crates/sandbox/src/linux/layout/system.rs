//! The places of the system that every profile treats alike.

use std::path::{Path, PathBuf};

/// Other programs keep their working data and their secrets here.
pub(super) const PRIVATE: [&str; 2] = ["/tmp", "/run"];

/// Where NixOS and Guix keep the programs on the `PATH`.
pub(super) const PROGRAMS_IN_RUN: [&str; 2] = ["/run/current-system", "/run/opengl-driver"];

/// The folders of programs and their libraries, at the top and in `/usr` and `/usr/local`. Those two
/// are not shown whole, since a host is often installed there, as in `/usr/src/app`.
const PROGRAMS: &str = "bin sbin lib lib32 lib64 libexec";

/// What programs need beside those. The rest of `/etc` may hold the password of the host's database.
const SUPPORT: &str = "/usr/include /usr/share /usr/local/include /usr/local/share /nix/store \
    /etc/alternatives /etc/ld.so.cache /etc/passwd /etc/group /etc/nsswitch.conf /etc/hosts \
    /etc/resolv.conf /etc/services /etc/protocols /etc/localtime /etc/os-release /etc/mime.types \
    /etc/fonts /etc/ssl/certs /etc/ssl/cert.pem /etc/ssl/openssl.cnf /etc/ca-certificates \
    /etc/pki/ca-trust /etc/pki/tls/certs /etc/pki/tls/cert.pem";

/// What is shown under `Profile::system_only`. A list of what to hide could not know of every
/// journal, database and folder in which this process or another keeps tenants' data.
pub(super) fn paths() -> impl Iterator<Item = PathBuf> {
    let programs = ["/", "/usr", "/usr/local"]
        .into_iter()
        .flat_map(|top| PROGRAMS.split(' ').map(move |name| Path::new(top).join(name)));
    programs.chain(SUPPORT.split(' ').map(PathBuf::from))
}

/// Whether a backend decides by itself what a command finds at this path.
pub(super) fn is_backends_own(path: &Path) -> bool {
    path.starts_with("/proc") || path.starts_with("/dev") && !path.starts_with("/dev/shm")
}
