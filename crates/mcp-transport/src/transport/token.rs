//! Bearer tokens that change while a connection lasts.

use std::error::Error;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use parking_lot::RwLock;
use tower_tool_redact::Redactor;

type BoxError = Box<dyn Error + Send + Sync>;

/// Supplies the bearer token for a remote server, such as an OAuth access token.
///
/// A token is sent only to the origin of the server's URL, and is redacted from what comes back.
/// For that each one is remembered, so give the same token for as long as it is valid.
/// The source is not asked if the `Authorization` header is set to a fixed value.
pub trait TokenSource: Send + Sync + 'static {
    /// The token for the next HTTP request, or `None` to send it without one.
    ///
    /// After an error the request is not sent. The model may read the error.
    fn token(&self) -> impl Future<Output = Result<Option<String>, BoxError>> + Send;

    /// Called when the server has answered the token `refused` with 401. `challenge` is its
    /// `WWW-Authenticate` header, or empty.
    ///
    /// If [`token`](Self::token) then gives another token, the request is sent once more. Several
    /// requests may report the same token.
    fn refresh(
        &self,
        refused: Option<&str>,
        challenge: &str,
    ) -> impl Future<Output = Result<(), BoxError>> + Send {
        let _ = (refused, challenge);
        async { Ok(()) }
    }

    /// What a person can do about a 401 that stands, or a 403 with a challenge. The error ends with it.
    fn advice(&self, challenge: &str) -> Option<String> {
        let _ = challenge;
        None
    }
}

/// A token that the server did not take, and its challenge.
pub(super) struct Refusal {
    pub(super) token: Option<String>,
    pub(super) challenge: String,
}

/// [`TokenSource`] as a trait object.
pub(super) trait Tokens: Send + Sync {
    fn next(
        self: Arc<Self>,
        refusal: Option<Refusal>,
    ) -> BoxFuture<'static, Result<Option<String>, String>>;

    fn advice(&self, challenge: &str) -> Option<String>;
}

impl<T: TokenSource> Tokens for T {
    fn next(
        self: Arc<Self>,
        refusal: Option<Refusal>,
    ) -> BoxFuture<'static, Result<Option<String>, String>> {
        // A task of its own, since a refresh that is dropped half way can lose a rotated token.
        let asking = tokio::spawn(async move {
            if let Some(Refusal { token, challenge }) = refusal {
                self.refresh(token.as_deref(), &challenge).await?;
            }
            self.token().await
        });
        let text = |error: BoxError| format!("{:#}", anyhow::Error::from_boxed(error));
        asking
            .map(move |asked| asked.unwrap_or_else(|panic| Err(panic.into())).map_err(text))
            .boxed()
    }

    fn advice(&self, challenge: &str) -> Option<String> {
        TokenSource::advice(self, challenge)
    }
}

/// What a server has been sent that nobody else may read: the values of headers, and tokens.
#[derive(Clone, Default)]
pub struct Credentials(Arc<RwLock<Vec<String>>>);

impl Credentials {
    pub(super) fn of(headers: Vec<String>) -> Self {
        Self(Arc::new(headers.into()))
    }

    pub(super) fn add(&self, secret: &str, redactor: &Redactor) {
        if !self.0.read().iter().rev().any(|known| known == secret) {
            redactor.add_secret(secret);
            self.0.write().push(secret.into());
        }
    }

    /// All of them so far.
    pub fn all(&self) -> impl std::ops::Deref<Target = Vec<String>> {
        self.0.read()
    }
}

opaque_debug!(Credentials);
