//! OpenID Connect's authorization code flow.

use std::io;
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use openidconnect::core::{
    CoreAuthenticationFlow, CoreClient, CoreClientAuthMethod, CoreErrorResponseType,
    CoreGenderClaim, CoreIdToken, CoreProviderMetadata, CoreTokenResponse,
};
use openidconnect::{
    AsyncHttpClient, AuthType, AuthorizationCode, ClaimsVerificationError, ClientId, ClientSecret,
    CsrfToken, EndpointMaybeSet, EndpointNotSet, EndpointSet, HttpRequest, HttpResponse, Nonce,
    OAuth2TokenResponse, PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, RequestTokenError,
    Scope, SubjectIdentifier, TokenResponse, UserInfoClaims,
};
use tokio::sync::{Mutex, Semaphore};
use tokio::time::timeout;
use tower_tool_text::describe;
use url::Url;

use super::claims::Claims;
use crate::login::is_protected;
use crate::serve::error::log;
use crate::serve::limits::too_many;
use crate::serve::sessions::Identity;
use crate::serve::settings::Oidc;
use crate::serve::{App, Error, secret};

pub const CALLBACK: &str = "/login/callback";

const DISCOVERY_HOLDS_FOR: Duration = Duration::from_secs(300);
const FAILURE_HOLDS_FOR: Duration = Duration::from_secs(1);
const MAX_BODY_BYTES: usize = 1 << 20;

/// Anybody can make up a code, and each costs a request to the provider.
const EXCHANGES_AT_ONCE: usize = 8;
const EXCHANGE_WAIT: Duration = Duration::from_secs(10);

type Client = CoreClient<
    EndpointSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointMaybeSet,
    EndpointMaybeSet,
>;

/// One browser's login. Its state, nonce and PKCE verifier all derive from a secret in that
/// browser's cookie, and none of them gives away another.
pub struct Attempt {
    secret: String,
    /// The path to return to.
    pub next: String,
}

impl Attempt {
    pub fn new(next: String) -> Self {
        Self { secret: secret::random(), next }
    }

    /// Each attempt has its own cookie, so that two tabs can log in at once.
    pub fn cookie_name(state: &str) -> String {
        format!("tower_tool_login_{}", &secret::digest(state)[..8])
    }

    pub fn to_cookie(&self) -> String {
        format!("{}.{}", self.secret, BASE64_URL_SAFE_NO_PAD.encode(&self.next))
    }

    pub fn from_cookie(value: &str) -> Option<Self> {
        let (secret, next) = value.split_once('.')?;
        let next = String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(next).ok()?).ok()?;
        Some(Self { secret: secret.into(), next })
    }

    pub fn state(&self) -> String {
        self.derive("state")
    }

    fn nonce(&self) -> Nonce {
        Nonce::new(self.derive("nonce"))
    }

    fn verifier(&self) -> PkceCodeVerifier {
        PkceCodeVerifier::new(self.derive("verifier"))
    }

    fn derive(&self, purpose: &str) -> String {
        secret::digest(&format!("{purpose} {}", self.secret))
    }
}

pub struct Provider {
    /// Changes with all that gives a user's id its meaning.
    pub realm: String,
    settings: Oidc,
    /// The last discovery, and until when it holds.
    discovered: Mutex<Option<(Instant, Result<Client, Error>)>>,
    exchanges: Semaphore,
}

impl Provider {
    pub fn new(settings: Oidc) -> Self {
        let Oidc { issuer, client_id, user_claim, .. } = &settings;
        let realm = format!("{} {client_id} {user_claim}", issuer.0.as_str());
        let exchanges = Semaphore::new(EXCHANGES_AT_ONCE);
        Self { realm, settings, discovered: Mutex::default(), exchanges }
    }

    /// Logs what is wrong with the provider, if anything.
    pub async fn check(&self, app: &App) -> Result<(), Error> {
        self.client(app).await.map(drop)
    }

    pub async fn authorize_url(&self, app: &App, attempt: &Attempt) -> Result<Url, Error> {
        let client = self.client(app).await?;
        let (state, nonce) = (CsrfToken::new(attempt.state()), attempt.nonce());
        let scopes = self.settings.scopes.iter().filter(|scope| *scope != "openid");
        let request = client
            .authorize_url(CoreAuthenticationFlow::AuthorizationCode, || state, || nonce)
            .set_pkce_challenge(PkceCodeChallenge::from_code_verifier_sha256(&attempt.verifier()))
            .add_scopes(scopes.cloned().map(Scope::new));
        Ok(request.url().0)
    }

    /// Asks the provider whose `code` this is.
    pub async fn identify(
        &self,
        app: &App,
        attempt: &Attempt,
        code: String,
    ) -> Result<Identity, Error> {
        let _turn =
            timeout(EXCHANGE_WAIT, self.exchanges.acquire()).await.map_err(|_| too_many())?;
        let client = self.client(app).await?;
        let tokens = exchange(app, &client, attempt, code).await?;
        let id_token = tokens.id_token().ok_or_else(|| untrusted("it has no ID token"))?;
        let subject = self.verify(app, &client, id_token, attempt).await?;

        let mut sources = vec![
            Claims::of_verified(id_token).ok_or_else(|| untrusted("its claims are not JSON"))?,
        ];
        // Many providers put only the subject into the ID token.
        if !sources[0].are_complete(&self.settings)
            && let Ok(request) = client.user_info(tokens.access_token().clone(), Some(subject))
        {
            let http = Http(app.http.clone());
            let more: UserInfoClaims<Claims, CoreGenderClaim> =
                request.request_async(&http).await.map_err(|error| away("user info", &error))?;
            sources.push(Claims::of_user_info(&more).map_err(Error::internal)?);
        }
        Claims::identity(&sources, &self.settings)
    }

    async fn verify(
        &self,
        app: &App,
        client: &Client,
        token: &CoreIdToken,
        attempt: &Attempt,
    ) -> Result<SubjectIdentifier, Error> {
        let subject_for = |client: &Client| {
            // Some providers add audiences of their own, and then name the client that asked.
            let verifier = client.id_token_verifier().set_other_audience_verifier_fn(|_| true);
            let claims = token.claims(&verifier, &attempt.nonce())?;
            let is_ours = match claims.authorized_party() {
                Some(party) => party == client.client_id(),
                None => claims.audiences().len() == 1,
            };
            let why =
                || ClaimsVerificationError::InvalidAudience("it is for another client".into());
            is_ours.then(|| claims.subject().clone()).ok_or_else(why)
        };
        let subject = match subject_for(client) {
            // The provider may have a new key. It has just taken a code, so no stranger gets here.
            Err(ClaimsVerificationError::SignatureVerification(_)) => {
                *self.discovered.lock().await = None;
                subject_for(&self.client(app).await?)
            }
            subject => subject,
        };
        subject.map_err(|error| untrusted(&describe(&error)))
    }

    async fn client(&self, app: &App) -> Result<Client, Error> {
        let mut discovered = self.discovered.lock().await;
        if let Some((_, client)) = discovered.as_ref().filter(|(until, _)| Instant::now() < *until)
        {
            return client.clone();
        }
        let client = self.discover(app).await;
        let holds_for = if client.is_ok() { DISCOVERY_HOLDS_FOR } else { FAILURE_HOLDS_FOR };
        *discovered = Some((Instant::now() + holds_for, client.clone()));
        client
    }

    async fn discover(&self, app: &App) -> Result<Client, Error> {
        let http = Http(app.http.clone());
        let found =
            CoreProviderMetadata::discover_async(self.settings.issuer.0.clone(), &http).await;
        let found = found.map_err(|error| away("discovery", &error))?;
        let takes = |method| {
            found.token_endpoint_auth_methods_supported().is_some_and(|all| all.contains(&method))
        };
        let wants_body = takes(CoreClientAuthMethod::ClientSecretPost)
            && !takes(CoreClientAuthMethod::ClientSecretBasic);

        let id = ClientId::new(self.settings.client_id.clone());
        let secret = self.settings.client_secret_env.as_ref();
        let secret = secret.map(|secret| ClientSecret::new(secret.value().into()));
        Ok(CoreClient::from_provider_metadata(found, id, secret)
            .set_redirect_uri(RedirectUrl::new(app.link(CALLBACK)).map_err(Error::internal)?)
            .set_auth_type(if wants_body { AuthType::RequestBody } else { AuthType::BasicAuth }))
    }
}

async fn exchange(
    app: &App,
    client: &Client,
    attempt: &Attempt,
    code: String,
) -> Result<CoreTokenResponse, Error> {
    let http = Http(app.http.clone());
    let request = client.exchange_code(AuthorizationCode::new(code));
    let request = request.map_err(|error| away("discovery", &error))?;
    let tokens = request.set_pkce_verifier(attempt.verifier()).request_async(&http).await;
    tokens.map_err(|error| match error {
        RequestTokenError::ServerResponse(said)
            if *said.error() == CoreErrorResponseType::InvalidGrant =>
        {
            Error::unauthorized("This login took too long or is over.")
        }
        error => away("token request", &error),
    })
}

fn away(step: &str, cause: &(dyn std::error::Error + 'static)) -> Error {
    Error::away(
        "login provider",
        format_args!("the login provider's {step} failed: {}", describe(cause)),
    )
}

fn untrusted(why: &str) -> Error {
    log(format_args!("the login provider's answer was refused: {why}"));
    Error::new(
        StatusCode::BAD_GATEWAY,
        "The provider's answer cannot be trusted. The server's log says why.",
    )
}

/// Our client, as `openidconnect` wants it.
struct Http(reqwest::Client);

impl<'c> AsyncHttpClient<'c> for Http {
    type Error = io::Error;
    type Future = futures_util::future::BoxFuture<'c, io::Result<HttpResponse>>;

    fn call(&'c self, request: HttpRequest) -> Self::Future {
        Box::pin(async move {
            let request = reqwest::Request::try_from(request).map_err(io::Error::other)?;
            if !is_protected(request.url()) {
                return Err(io::Error::other(format!("{} has no TLS", request.url())));
            }
            let mut answer = self.0.execute(request).await.map_err(io::Error::other)?;
            let mut response = HttpResponse::new(Vec::new());
            *response.status_mut() = answer.status();
            *response.headers_mut() = answer.headers().clone();
            while let Some(chunk) = answer.chunk().await.map_err(io::Error::other)? {
                response.body_mut().extend(chunk);
                if response.body().len() > MAX_BODY_BYTES {
                    return Err(io::Error::other("the answer is larger than 1 MiB"));
                }
            }
            Ok(response)
        })
    }
}
