//! Hearing that the process is asked to end.

use std::io;

/// Listens from now on, so that no signal can come between a child's start and the first poll.
#[cfg(unix)]
pub fn signals() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let others = signals_but_hangup()?;
    let mut hup = signal(SignalKind::hangup())?;
    Ok(async move {
        tokio::select! {
            () = others => {}
            _ = hup.recv() => {}
        }
    })
}

/// Leaves a hangup alone, since a handler for it would undo `nohup`.
#[cfg(unix)]
pub fn signals_but_hangup() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut term = signal(SignalKind::terminate())?;
    let mut int = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = term.recv() => {}
            _ = int.recv() => {}
        }
    })
}

#[cfg(windows)]
pub use self::signals as signals_but_hangup;

#[cfg(windows)]
pub fn signals() -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move {
        interrupt.recv().await;
    })
}
