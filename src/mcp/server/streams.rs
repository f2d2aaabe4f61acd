//! Our own framing beneath rmcp's server, so that every unreadable request gets an error.

use std::io;
use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use rmcp::RoleServer;
use rmcp::service::{RxJsonRpcMessage, TxJsonRpcMessage};
use rmcp::transport::Transport;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::time::timeout;
use tower_tool_mcp_transport::jsonrpc::{self, Code, Envelope, Outline};
use tower_tool_mcp_transport::too_long;
use tower_tool_mcp_transport::transport::{Outbox, TO_FINISH, lines};

use crate::util::json_text::{MAX_VALUES, PastLimit, has_more_values};
use crate::util::text::strip_bom_bytes;

pub(super) struct Streams {
    incoming: BoxStream<'static, lines::Line>,
    outbox: Arc<Outbox>,
}

impl Streams {
    /// Also gives a future that waits, once these are dropped, for the last messages to be written.
    pub(super) fn new(
        input: impl AsyncRead + Send + Unpin + 'static,
        output: impl AsyncWrite + Send + Unpin + 'static,
    ) -> (Self, impl Future<Output = ()>) {
        let outbox = Arc::<Outbox>::default();
        let mut writing = tokio::spawn(outbox.clone().drain_into(output));
        let written = async move {
            let _ = timeout(TO_FINISH, &mut writing).await;
            writing.abort();
        };
        (Self { incoming: lines::read(input).fuse().boxed(), outbox }, written)
    }
}

impl Transport<RoleServer> for Streams {
    type Error = io::Error;

    fn send(
        &mut self,
        message: TxJsonRpcMessage<RoleServer>,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let sent = serde_json::to_string(&message).map(|line| self.outbox.send(line));
        std::future::ready(sent.map_err(io::Error::other))
    }

    async fn receive(&mut self) -> Option<RxJsonRpcMessage<RoleServer>> {
        while !self.outbox.has_overflowed() {
            self.outbox.room().await;
            let (outline, problem) = match self.incoming.next().await? {
                Ok(line) => {
                    let line = strip_bom_bytes(&line);
                    if str::from_utf8(line).is_ok_and(|text| has_more_values(text, MAX_VALUES)) {
                        (Outline::of(line), PastLimit::Values.into())
                    } else if let Ok(message) = serde_json::from_slice(line) {
                        return Some(message);
                    } else {
                        (Outline::of(line), "the request cannot be read".into())
                    }
                }
                Err(outline) => (outline, too_long()),
            };
            if let Some(Envelope::Request(id)) = outline.envelope() {
                self.outbox.send(jsonrpc::error(Some(&id), Code::InvalidRequest, &problem));
            }
        }
        None
    }

    async fn close(&mut self) -> io::Result<()> {
        self.outbox.close();
        Ok(())
    }
}

impl Drop for Streams {
    fn drop(&mut self) {
        self.outbox.close();
    }
}
