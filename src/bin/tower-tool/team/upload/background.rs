//! The one process that sends an outbox while calls are made, and starting it.

use std::fs::File;
use std::path::PathBuf;
use std::process::{Command, ExitCode, Stdio};
use std::time::{Duration, Instant};
use std::{env, io, thread};

use parking_lot::Mutex;

use super::outbox::Outbox;
use super::sender::{Sender, TIME_LIMIT, may_pass, pause_after};
use crate::team::Client;
use crate::team::token::short_hash;

/// How long lines gather between two uploads.
const INTERVAL: Duration = Duration::from_millis(500);
/// How long an idle sender stays, so that an agent's next call need not start one.
const LINGER: Duration = Duration::from_secs(20);
/// After so long an outage, the next call's sender takes over.
const PATIENCE: Duration = Duration::from_secs(24 * 60 * 60);
/// A check of the journals reads them whole, so a rest follows it: a second for so many bytes.
const CHECKED_BYTES_PER_SECOND: u64 = 1_000_000;
const LONGEST_REST: Duration = Duration::from_secs(600);
/// They say how the server is reached, and each is also read in lower case.
const ROUTE: [&str; 6] =
    ["HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY", "NO_PROXY", "SSL_CERT_FILE", "SSL_CERT_DIR"];

pub struct Waker {
    client: Client,
    outbox: Outbox,
    /// Found early, since the system gives no usable path once an upgrade has replaced the file.
    program: io::Result<PathBuf>,
    /// When this process last started a sender, which may not have its lock yet.
    started: Mutex<Option<Instant>>,
    _kept: Option<File>,
}

impl Waker {
    pub fn new(client: Client, outbox: Outbox) -> Self {
        let _kept = outbox.keep();
        Self { client, outbox, program: env::current_exe(), started: Mutex::new(None), _kept }
    }

    /// Call it after a write. If it fails, the lines wait for the next one.
    pub fn wake(&self) {
        let mut started = self.started.lock();
        if started.is_some_and(|time| time.elapsed() < INTERVAL) {
            return;
        }
        let (Ok(program), Some(lock)) = (&self.program, Lock::take(&self.outbox)) else { return };
        drop(lock);
        *started = Some(Instant::now());
        let mut command = Command::new(program);
        command.args(["upload", "--background", self.client.url()]);
        // An agent waits until its pipes are closed, and a folder that is in use cannot be unmounted.
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).current_dir("/");
        self.client.pass_token_to(&mut command);
        // An agent may end its hook's whole group.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        #[cfg(windows)]
        {
            const DETACHED_PROCESS: u32 = 0x8;
            std::os::windows::process::CommandExt::creation_flags(&mut command, DETACHED_PROCESS);
            tower_tool_process::withhold_streams();
        }
        if let Ok(mut sender) = command.spawn() {
            // A proxy outlives many senders.
            let _ = thread::Builder::new().spawn(move || sender.wait());
        }
    }
}

/// Held by the sender, and for a moment by whoever is about to start one.
struct Lock(File);

impl Lock {
    /// Each route has its own, so that a sender with the proxy of another network keeps none from starting.
    fn path(outbox: &Outbox) -> PathBuf {
        let names = ROUTE.iter().flat_map(|name| [name.to_string(), name.to_lowercase()]);
        let set =
            names.filter_map(|name| env::var(&name).ok().map(|value| format!("{name}={value}\n")));
        match String::from_iter(set) {
            route if route.is_empty() => outbox.folder.join("sender.lock"),
            route => outbox.folder.join(format!("sender-{}.lock", &short_hash(&route)[..8])),
        }
    }

    fn take(outbox: &Outbox) -> Option<Self> {
        let path = Self::path(outbox);
        let file = File::options().write(true).create(true).truncate(false).open(path).ok()?;
        file.try_lock().ok().map(|()| Self(file))
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough while a child process that is just starting has a copy.
        let _ = self.0.unlock();
    }
}

pub fn run(url: &str) -> anyhow::Result<ExitCode> {
    #[cfg(unix)]
    close_inherited_files();
    let client = Client::new(url, TIME_LIMIT)?;
    let outbox = Outbox::of(&client)?;
    outbox.delete_old_others();
    let tokio = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    while let Some(lock) = Lock::take(&outbox) {
        let mut sender = Sender::new(client.clone(), outbox.clone());
        if !tokio.block_on(send_until_idle(&mut sender)) {
            break;
        }
        // A writer that has found the lock taken relies on us, so look once more without it.
        drop(lock);
        if !outbox.has_lines_after(sender.sent()) {
            break;
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// Whoever started the hook may wait for a pipe that it has left open to us. Nothing in this process
/// has opened a file yet.
#[cfg(unix)]
fn close_inherited_files() {
    let open = std::fs::read_dir("/dev/fd").into_iter().flatten().flatten();
    let numbers = open.filter_map(|file| file.file_name().to_str()?.parse::<i32>().ok());
    for number in Vec::from_iter(numbers.filter(|number| *number > 2)) {
        let _ = nix::unistd::close(number);
    }
}

/// False if it gives up.
async fn send_until_idle(sender: &mut Sender) -> bool {
    let (mut worked_at, mut next_check) = (Instant::now(), Instant::now());
    let (mut needs_check, mut failing_since) = (false, None);
    loop {
        let sent = sender.sent();
        let round = async {
            if sender.send_new().await? {
                (worked_at, needs_check) = (Instant::now(), true);
            }
            if needs_check && Instant::now() >= next_check {
                let seconds = sender.check_journals().await? / CHECKED_BYTES_PER_SECOND;
                next_check = Instant::now() + Duration::from_secs(seconds).min(LONGEST_REST);
                needs_check = false;
            }
            anyhow::Ok(())
        };
        let pause = match round.await {
            // It sits out the rest after a check, since the next sender would begin with another.
            Ok(()) if !needs_check && Instant::now() > next_check.max(worked_at + LINGER) => {
                return true;
            }
            Ok(()) => {
                failing_since = None;
                INTERVAL
            }
            Err(error) => {
                failing_since.take_if(|_| sender.sent() != sent);
                let outage = failing_since.get_or_insert_with(Instant::now).elapsed();
                // A token in the environment is renewed only for a new process.
                if outage > if may_pass(&error) { PATIENCE } else { LINGER / 4 } {
                    return false;
                }
                pause_after(&error, outage)
            }
        };
        let until = Instant::now() + pause;
        while let Some(left) = until.checked_duration_since(Instant::now()) {
            tokio::time::sleep(left.min(INTERVAL)).await;
            if !Lock::path(&sender.outbox).exists() {
                return false;
            }
        }
    }
}
