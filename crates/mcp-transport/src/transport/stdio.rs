//! Our own standard input and output.
//!
//! Tokio's handles hand each read and write to another thread, which would cost more than all the
//! rest of the proxy. So the reactor polls them where it can: pipes, and the sockets that Node
//! gives a child in their place.

use tokio::io::{AsyncRead, AsyncWrite};

/// Standard input.
pub fn input() -> Box<dyn AsyncRead + Send + Unpin> {
    #[cfg(unix)]
    if let Some(Ok(socket)) = unix::socket(std::io::stdin()).map(tokio::net::UnixStream::from_std) {
        return Box::new(socket);
    } else if let Ok(pipe) =
        unix::copy(std::io::stdin()).and_then(tokio::net::unix::pipe::Receiver::from_file)
    {
        return Box::new(pipe);
    }
    Box::new(tokio::io::stdin())
}

/// Standard output.
pub fn output() -> Box<dyn AsyncWrite + Send + Unpin> {
    #[cfg(unix)]
    if let Some(socket) = unix::socket(std::io::stdout()) {
        return Box::new(unix::SocketWriter { socket, polled: None });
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
    use std::io::{self, ErrorKind, Write};
    use std::os::fd::{AsFd, OwnedFd};
    use std::os::unix::fs::FileTypeExt;
    use std::os::unix::net::UnixStream;
    use std::pin::Pin;
    use std::task::{Context, Poll};

    use tokio::io::AsyncWrite;

    pub(super) fn copy(stream: impl AsFd) -> io::Result<File> {
        stream.as_fd().try_clone_to_owned().map(File::from)
    }

    pub(super) fn socket(stream: impl AsFd) -> Option<UnixStream> {
        let file = copy(stream)
            .ok()
            .filter(|file| file.metadata().is_ok_and(|about| about.file_type().is_socket()))?;
        let socket = UnixStream::from(OwnedFd::from(file));
        socket.set_nonblocking(true).ok().map(|()| socket)
    }

    /// The reactor knows of the socket only while that is full. Otherwise each read by the peer
    /// would wake this process, just to say that there is room.
    pub(super) struct SocketWriter {
        pub(super) socket: UnixStream,
        pub(super) polled: Option<tokio::net::UnixStream>,
    }

    impl AsyncWrite for SocketWriter {
        fn poll_write(
            mut self: Pin<&mut Self>,
            cx: &mut Context<'_>,
            bytes: &[u8],
        ) -> Poll<io::Result<usize>> {
            loop {
                if let Some(polled) = &mut self.polled {
                    return Pin::new(polled).poll_write(cx, bytes);
                }
                match self.socket.write(bytes) {
                    Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                    written => return Poll::Ready(written),
                }
                self.polled = Some(tokio::net::UnixStream::from_std(self.socket.try_clone()?)?);
            }
        }

        fn poll_flush(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
            self.polled = None;
            Poll::Ready(Ok(()))
        }

        fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
            self.poll_flush(cx)
        }
    }
}
