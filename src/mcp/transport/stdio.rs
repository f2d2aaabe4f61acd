//! Our own standard input and output.
//!
//! Tokio's handles hand each read and write to another thread, which would cost more than all the
//! rest of the proxy. So the reactor polls them where it can: pipes, and the sockets that Node
//! gives a child in their place.

use tokio::io::{AsyncRead, AsyncWrite};

pub(crate) fn input() -> Box<dyn AsyncRead + Send + Unpin> {
    #[cfg(unix)]
    if let Some(socket) = unix::socket(std::io::stdin()) {
        return Box::new(socket);
    } else if let Ok(pipe) =
        unix::copy(std::io::stdin()).and_then(tokio::net::unix::pipe::Receiver::from_file)
    {
        return Box::new(pipe);
    }
    Box::new(tokio::io::stdin())
}

pub(crate) fn output() -> Box<dyn AsyncWrite + Send + Unpin> {
    #[cfg(unix)]
    if let Some(socket) = unix::socket(std::io::stdout()) {
        return Box::new(socket);
    } else if let Ok(pipe) =
        unix::copy(std::io::stdout()).and_then(tokio::net::unix::pipe::Sender::from_file)
    {
        return Box::new(pipe);
    }
    Box::new(tokio::io::stdout())
}

#[cfg(unix)]
mod unix {
    use std::fs::File;
    use std::io;
    use std::os::fd::{AsFd, OwnedFd};
    use std::os::unix::fs::FileTypeExt;
    use std::os::unix::net::UnixStream;

    pub(crate) fn copy(stream: impl AsFd) -> io::Result<File> {
        stream.as_fd().try_clone_to_owned().map(File::from)
    }

    pub(crate) fn socket(stream: impl AsFd) -> Option<tokio::net::UnixStream> {
        let file = copy(stream)
            .ok()
            .filter(|file| file.metadata().is_ok_and(|about| about.file_type().is_socket()))?;
        let socket = UnixStream::from(OwnedFd::from(file));
        socket.set_nonblocking(true).ok()?;
        tokio::net::UnixStream::from_std(socket).ok()
    }
}
