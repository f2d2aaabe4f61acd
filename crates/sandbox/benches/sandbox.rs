//! What confinement costs: to start, for each file in the tree, and through the proxy.
//!
//! `cargo bench -p tower-tool-sandbox [-- ROUNDS]`. The cases of a comparison take turns, 200 times
//! by default and a tenth of that for the long ones. It needs bubblewrap and curl.

#[cfg(not(target_os = "linux"))]
fn main() {}

#[cfg(target_os = "linux")]
fn main() -> linux::Result {
    linux::main()
}

#[cfg(target_os = "linux")]
mod linux {
    use std::io::{self, BufRead, BufReader, Write};
    use std::net::TcpListener;
    use std::os::unix::ffi::OsStrExt;
    use std::path::{Path, PathBuf};
    use std::sync::Arc;
    use std::time::Instant;
    use std::{env, fs, process, thread};

    use tower_tool_sandbox::{Backend, Command, Hosts, Network, Patterns, Profile, Restriction};

    pub type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

    const HIDDEN: [&str; 2] = [".env", "tls.key"];
    const READ_ONLY: [&str; 3] = ["policy.toml", ".git/config", ".git/hooks"];
    const DOWNLOAD: usize = 100_000_000;

    #[derive(Debug)]
    struct ByEnding(PathBuf);

    impl Patterns for ByEnding {
        fn roots(&self) -> Vec<PathBuf> {
            vec![self.0.clone()]
        }

        fn restriction(&self, path: &Path, _is_folder: bool) -> Option<Restriction> {
            let has = |end: &&str| path.as_os_str().as_bytes().ends_with(end.as_bytes());
            let hidden = HIDDEN.iter().any(has).then_some(Restriction::Hidden);
            hidden.or(READ_ONLY.iter().any(has).then_some(Restriction::ReadOnly))
        }
    }

    pub fn main() -> Result {
        let rounds = env::args().skip(1).find(|argument| !argument.starts_with('-'));
        let rounds: usize = rounds.map_or(Ok(200), |rounds| rounds.parse())?;
        let scratch = tempfile::tempdir_in("/var/tmp")?;
        let top = scratch.path().canonicalize()?;
        let [tiny, small, large] = [0, 1_000, 100_000].map(|files| project(&top, files));
        let (tiny, small, large) = (tiny?, small?, large?);

        let on_landlock = Profile { backend: Some(Backend::Landlock), ..tiny.clone() };
        let root = &tiny.writable[0];
        let [bare, ours] = medians(rounds, [&|| bare(root), &|| run(&tiny, "true")])?;
        println!("Starting `true`\n  bare bubblewrap {bare:8.2} ms");
        println!("  confined        {ours:8.2} ms  {:.2} times (target 1.5)", ours / bare);
        match medians(rounds, [&|| run(&on_landlock, "true")]) {
            Ok([time]) => println!("  on Landlock     {time:8.2} ms"),
            Err(error) => println!("  {error}"),
        }

        let [few, many] = medians(rounds / 10, [&|| run(&small, "true"), &|| run(&large, "true")])?;
        println!("Starting in a tree, with 20 files in a folder\n  1,000 files     {few:8.2} ms");
        println!("  100,000 files   {many:8.2} ms  {:.1} ms more (target 50)", many - few);

        let address = serve()?;
        let listed = Profile { network: Network::Hosts(Hosts::new([&address])?), ..tiny };
        let open = Profile { network: Network::All, ..listed.clone() };
        let curl = format!("curl -sSf --noproxy none.invalid -o /dev/null http://{address}/");
        let tunnel = format!("{curl} --proxytunnel");
        let [direct, http, connect] = medians(
            rounds / 10,
            [&|| run(&open, &curl), &|| run(&listed, &curl), &|| run(&listed, &tunnel)],
        )?;
        println!("Downloading 100 MB from a loopback server\n  direct          {direct:8.2} ms");
        println!("  proxy, HTTP     {http:8.2} ms  {:.2} times (target 1.5)", http / direct);
        println!("  proxy, CONNECT  {connect:8.2} ms  {:.2} times", connect / direct);
        Ok(())
    }

    fn project(top: &Path, files: usize) -> Result<Profile> {
        let root = top.join(files.to_string());
        fs::create_dir_all(root.join(".git"))?;
        HIDDEN.iter().chain(&READ_ONLY).try_for_each(|name| fs::write(root.join(name), ""))?;
        for number in 0..files {
            let folder = root.join(format!("package-{}/part-{}", number / 400, number / 20));
            if number % 20 == 0 {
                fs::create_dir_all(&folder)?;
            }
            fs::write(folder.join(format!("module-{number}.js")), "")?;
        }
        Ok(Profile {
            patterns: Some(Arc::new(ByEnding(root.clone()))),
            writable: vec![root],
            backend: Some(Backend::Bubblewrap),
            ..Profile::default()
        })
    }

    fn run(profile: &Profile, line: &str) -> Result {
        let mut command = Command::new(line.split(' '));
        command.folder = profile.writable.first().cloned();
        let runtime = tokio::runtime::Builder::new_current_thread().build()?;
        let status = runtime.block_on(runtime.block_on(profile.spawn(command))?.wait())?;
        status.success().then_some(()).ok_or_else(|| format!("{line}: {status}").into())
    }

    /// Bubblewrap alone, with the mounts that give the same view of the files.
    fn bare(root: &Path) -> Result {
        let mut bwrap = process::Command::new("bwrap");
        let usual = "--unshare-all --unshare-user --die-with-parent --new-session --cap-drop ALL \
            --ro-bind / / --dev /dev --proc /proc --tmpfs /dev/shm --tmpfs /tmp --tmpfs /run \
            --remount-ro /tmp --remount-ro /run --remount-ro /dev";
        bwrap.args(usual.split_whitespace()).arg("--chdir").arg(root);
        for folder in [root, &root.join(".git")] {
            bwrap.arg("--bind").args([folder, folder]);
        }
        for path in READ_ONLY.map(|name| root.join(name)) {
            bwrap.arg("--ro-bind").args([&path, &path]);
        }
        for path in HIDDEN.map(|name| root.join(name)) {
            bwrap.args(["--ro-bind", "/dev/null"]).arg(path);
        }
        bwrap.arg("true").status()?.success().then_some(()).ok_or("bubblewrap failed".into())
    }

    fn serve() -> io::Result<String> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let address = listener.local_addr()?.to_string();
        thread::spawn(move || -> io::Result<()> {
            let body = vec![1; DOWNLOAD];
            loop {
                let (mut client, _) = listener.accept()?;
                BufReader::new(&client).lines().map_while(io::Result::ok).find(String::is_empty);
                let head = format!("HTTP/1.1 200 OK\r\nContent-Length: {DOWNLOAD}\r\n\r\n");
                client.write_all(head.as_bytes())?;
                client.write_all(&body)?;
            }
        });
        Ok(address)
    }

    /// The median time of each case, in milliseconds.
    fn medians<const N: usize>(rounds: usize, cases: [&dyn Fn() -> Result; N]) -> Result<[f64; N]> {
        let mut times = [const { Vec::new() }; N];
        for _ in 0..rounds.max(1) {
            for (case, times) in cases.iter().zip(&mut times) {
                let start = Instant::now();
                case()?;
                times.push(start.elapsed());
            }
        }
        Ok(times.map(|mut times| {
            times.sort();
            times[times.len() / 2].as_secs_f64() * 1000.0
        }))
    }
}
