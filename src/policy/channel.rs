use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_util::{Stream, StreamExt};
use tokio::sync::{mpsc, oneshot};
use tower::BoxError;

use super::{Answer, ApprovalRequest, Approver};

/// An [`Approver`] for user interfaces: questions come out of a channel, in any number at a time.
///
/// ```
/// use tower_tool::policy::{Answer, ChannelApprover};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() {
/// let (approver, mut questions) = ChannelApprover::new();
/// tokio::spawn(async move {
///     while let Some(question) = questions.recv().await {
///         println!("may I run {}?", question.request().call().name());
///         question.answer(Answer::Once);
///     }
/// });
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct ChannelApprover(mpsc::Sender<Question>);

impl ChannelApprover {
    /// The approver and its questions. Once those are dropped, every call that asks is refused.
    pub fn new() -> (Self, Questions) {
        // Bounded, so that withdrawn questions cannot pile up behind a stalled interface.
        let (sender, receiver) = mpsc::channel(64);
        (Self(sender), Questions(receiver))
    }
}

impl Approver for ChannelApprover {
    async fn ask(&self, request: ApprovalRequest) -> Result<Answer, BoxError> {
        let (reply, answer) = oneshot::channel();
        self.0
            .send(Question { request, reply })
            .await
            .map_err(|_| "nobody takes questions any more")?;
        Ok(answer.await.map_err(|_| "the question was dropped without an answer")?)
    }
}

/// The [`Stream`] of a [`ChannelApprover`]'s questions, without those already withdrawn.
#[derive(Debug)]
pub struct Questions(mpsc::Receiver<Question>);

impl Questions {
    /// The next question, or `None` once every approver is gone. Cancel safe.
    pub async fn recv(&mut self) -> Option<Question> {
        self.next().await
    }

    /// Waits for a question, and gives it with all others that are waiting, such as those of one
    /// [batch](crate::Batch::ask_together). It is empty once every approver is gone.
    pub async fn recv_all(&mut self) -> Vec<Question> {
        let mut questions = Vec::from_iter(self.recv().await);
        while let Ok(question) = self.0.try_recv() {
            questions.extend(Some(question).filter(|question| !question.reply.is_closed()));
        }
        questions
    }
}

impl Stream for Questions {
    type Item = Question;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Question>> {
        loop {
            match ready!(self.0.poll_recv(cx)) {
                Some(question) if question.reply.is_closed() => {}
                next => return Poll::Ready(next),
            }
        }
    }
}

/// One question. Dropping it unanswered refuses the call.
#[derive(Debug)]
pub struct Question {
    request: ApprovalRequest,
    reply: oneshot::Sender<Answer>,
}

impl Question {
    /// What is asked.
    pub fn request(&self) -> &ApprovalRequest {
        &self.request
    }

    /// Answers. An answer to a withdrawn question does nothing.
    pub fn answer(self, answer: Answer) {
        let _ = self.reply.send(answer);
    }

    /// Ends when the call no longer waits, so that the interface can take the question down.
    pub async fn withdrawn(&mut self) {
        self.reply.closed().await;
    }
}
