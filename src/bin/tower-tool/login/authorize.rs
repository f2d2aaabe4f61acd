//! The steps of MCP's authorization: discovery, registration, the person's consent, and the tokens.

use anyhow::{Context, anyhow, bail, ensure};
use indexmap::IndexSet;
use reqwest::header::{ACCEPT, CONTENT_TYPE, WWW_AUTHENTICATE};
use rmcp::transport::auth::{AuthorizationManager, AuthorizationMetadata, OAuthClientConfig};
use serde::Deserialize;
use tower_tool::redact::Redactor;
use tower_tool_text::quoted;
use url::Url;

use super::address::{Address, is_loopback, is_protected, is_public};
use super::callback::{Callback, parameter};
use super::endpoint::{self, TokenResponse};
use super::file::{Client, Login, VERSION};

#[derive(Debug, clap::Args)]
pub struct Options {
    /// Also ask for this scope; may be repeated [default: those that the server asks for]
    #[arg(long, value_name = "SCOPE", requires = "url")]
    scope: Vec<String>,
    /// The id of a client that you have registered, for a server that registers none by itself
    #[arg(long, value_name = "ID", requires = "url")]
    client_id: Option<String>,
    /// The environment variable that holds that client's secret
    #[arg(long, value_name = "VARIABLE", requires = "client_id")]
    client_secret_env: Option<String>,
    /// Where the browser is sent afterwards [default: http://127.0.0.1:PORT/callback, at a free port]
    #[arg(long, value_name = "URI", requires = "url")]
    redirect_uri: Option<String>,
    /// Let a server on the internet name an authorization server at a private address
    #[arg(long, requires = "url")]
    private_issuer: bool,
    /// Only print the address
    #[arg(long, requires = "server")]
    pub no_browser: bool,
}

/// The fields of an authorization server's metadata that we use ourselves.
#[derive(Deserialize)]
struct Server {
    issuer: String,
    authorization_endpoint: String,
    token_endpoint: String,
    registration_endpoint: Option<String>,
    revocation_endpoint: Option<String>,
    code_challenge_methods_supported: Option<Vec<String>>,
    token_endpoint_auth_methods_supported: Option<Vec<String>>,
    authorization_response_iss_parameter_supported: Option<bool>,
}

pub async fn log_in(
    address: &Address,
    options: &Options,
    earlier: Option<&Login>,
) -> anyhow::Result<Login> {
    // A server's error may quote what it was sent, and ours may quote the address.
    let redactor = Redactor::new();
    address.url().query().iter().for_each(|query| redactor.add_secret(format!("?{query}")));
    let login = steps(address, options, earlier, &redactor).await;
    login.map_err(|error| anyhow!("{}", redactor.redact(&format!("{error:#}"))))
}

async fn steps(
    address: &Address,
    options: &Options,
    earlier: Option<&Login>,
    redactor: &Redactor,
) -> anyhow::Result<Login> {
    let given = options.client()?;
    let (mut manager, server) = discover(address, options.private_issuer).await?;
    // A client and its scopes belong to one authorization server, and no other may see its secret.
    let earlier = earlier.filter(|earlier| earlier.issuer == server.issuer);
    let known = earlier.map(|earlier| &earlier.client).filter(|client| client.is_registered_ahead);
    let known = given.or_else(|| known.cloned());

    let redirect_uri = (options.redirect_uri.clone())
        .or_else(|| known.as_ref().and_then(|client| client.redirect_uri.clone()));
    let callback = Callback::listen(redirect_uri.as_deref()).await?;
    let scopes = options.scopes(&manager, earlier).await;
    let scopes = Vec::from_iter(scopes.iter().map(String::as_str));
    let mut client = identify(&mut manager, &server, known, &callback, &scopes).await?;
    client.redirect_uri = redirect_uri;
    client.secret.iter().for_each(|secret| redactor.add_secret(secret));

    let page = Url::parse(&manager.get_authorization_url(&scopes).await?)?;
    let answer = callback.answer_to(&page, !options.no_browser).await?;
    let code = server.code_in(&answer)?;
    redactor.add_secret(&code);
    let (state, issuer) =
        (parameter(&answer, "state").unwrap_or_default(), parameter(&answer, "iss"));
    let tokens = manager.exchange_code_for_token_with_issuer(&code, &state, issuer.as_deref());
    let tokens: TokenResponse = serde_json::from_value(serde_json::to_value(tokens.await?)?)?;

    let granted = tokens.scope().map_or_else(|| scopes.join(" "), Into::into);
    Ok(Login {
        version: VERSION,
        server: address.key(),
        resource: parameter(&page, "resource").context("the request names no resource")?,
        issuer: server.issuer,
        token_endpoint: server.token_endpoint,
        revocation_endpoint: server.revocation_endpoint,
        client,
        scopes: granted.split_whitespace().map(Into::into).collect(),
        grant: tokens.into_grant()?,
        replaced: Vec::new(),
    })
}

impl Options {
    fn client(&self) -> anyhow::Result<Option<Client>> {
        // The error does not quote the name, where the secret itself may have been put by mistake.
        let secret = self.client_secret_env.as_ref().map(|variable| {
            let secret = std::env::var(variable).unwrap_or_default().trim().to_owned();
            ensure!(!secret.is_empty(), "the variable that --client-secret-env names is not set");
            Ok(secret)
        });
        let secret = secret.transpose()?;
        Ok(self.client_id.clone().map(|id| Client {
            id,
            secret,
            posts_secret: false,
            is_registered_ahead: true,
            redirect_uri: None,
        }))
    }

    /// Those of the earlier login stay, so that getting one more scope loses none.
    async fn scopes(&self, manager: &AuthorizationManager, earlier: Option<&Login>) -> Vec<String> {
        let given = Vec::from_iter(self.scope.iter().flat_map(|list| list.split_whitespace()));
        let wanted = manager.select_initial_scopes(&given).await;
        let earlier = earlier.iter().flat_map(|login| login.scopes.clone());
        let all = wanted.into_iter().chain(earlier).chain(given.into_iter().map(Into::into));
        IndexSet::<String>::from_iter(all).into_iter().collect()
    }
}

async fn discover(
    address: &Address,
    private_issuer: bool,
) -> anyhow::Result<(AuthorizationManager, Server)> {
    let response = ping(address).await.with_context(|| format!("cannot reach {address}"))?;
    // A company's servers have private addresses, which a stranger's must not send us to. The
    // connection tells the two apart, since a second look-up of the name could give another answer.
    let is_inside = response.remote_addr().is_some_and(|peer| !is_public(peer.ip()));
    let url = address.url().clone();
    let (mut manager, hint) = if is_inside || private_issuer {
        (AuthorizationManager::new_allowing_private_addresses(url).await?, "")
    } else {
        let hint = "; if its authorization server has a private address, give --private-issuer";
        (AuthorizationManager::new(url).await?, hint)
    };
    let values = response.headers().get_all(WWW_AUTHENTICATE).iter();
    let values = Vec::from_iter(values.filter_map(|value| value.to_str().ok()));
    let challenge = (!values.is_empty()).then(|| values.join(", "));
    drop(response);
    let found = manager.resolve_metadata_from_challenge(challenge.as_deref()).await;
    let found = found.map_err(|error| anyhow!("{:#}{hint}", anyhow!(error)))?;
    ensure!(
        found.source.is_discovered(),
        "{address} publishes no OAuth metadata; if it takes a key, give the proxy --header-env{hint}"
    );
    let server = Server::checked(&found.metadata, address)?;
    manager.set_metadata(found.metadata);
    Ok((manager, server))
}

/// What the server says to a request with no token. rmcp asks with a GET, which many servers refuse
/// before they look for a token.
async fn ping(address: &Address) -> anyhow::Result<reqwest::Response> {
    let request = endpoint::post(address.url())?
        .header(ACCEPT, "application/json, text/event-stream")
        .header(CONTENT_TYPE, "application/json")
        .body(r#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#);
    Ok(request.send().await.map_err(reqwest::Error::without_url)?)
}

/// Tells `manager` which client this is, and registers one if none is known.
async fn identify(
    manager: &mut AuthorizationManager,
    server: &Server,
    known: Option<Client>,
    callback: &Callback,
    scopes: &[&str],
) -> anyhow::Result<Client> {
    let posts_secret = server.wants_secret_posted();
    if let Some(client) = known {
        let mut config = OAuthClientConfig::new(&client.id, callback.redirect_uri());
        config.client_secret = client.secret.clone();
        manager.configure_client(config)?;
        return Ok(Client { posts_secret, ..client });
    }
    let by_hand = || {
        format!(
            "{} does not register this program; register a client there with a redirect URI such as \
             http://127.0.0.1:8976/callback, and give --client-id and --redirect-uri",
            server.issuer
        )
    };
    ensure!(server.registration_endpoint.is_some(), by_hand());
    let registered = manager.register_client("tower-tool", callback.redirect_uri(), scopes).await;
    let OAuthClientConfig { client_id: id, client_secret: secret, .. } =
        registered.with_context(by_hand)?;
    Ok(Client { id, secret, posts_secret, is_registered_ahead: false, redirect_uri: None })
}

impl Server {
    /// Makes the checks of MCP's spec that rmcp leaves out.
    fn checked(metadata: &AuthorizationMetadata, address: &Address) -> anyhow::Result<Self> {
        let server: Self = serde_json::from_value(serde_json::to_value(metadata)?)
            .context("the authorization server's metadata is faulty")?;
        let places = [&server.issuer, &server.authorization_endpoint, &server.token_endpoint];
        let optional = server.registration_endpoint.iter().chain(&server.revocation_endpoint);
        for place in places.into_iter().chain(optional) {
            let url = Url::parse(place).ok().filter(is_protected);
            let url = url.with_context(|| {
                format!("the authorization server names {}, which is not https", quoted(place))
            })?;
            ensure!(
                !is_loopback(&url) || is_loopback(address.url()),
                "the authorization server names {}, which is on this machine",
                quoted(place)
            );
        }
        ensure!(
            server.code_challenge_methods_supported.iter().flatten().any(|method| method == "S256"),
            "{} does not announce PKCE with S256, without which a login can be stolen",
            server.issuer
        );
        Ok(server)
    }

    /// This is how rmcp decides it for the first request.
    fn wants_secret_posted(&self) -> bool {
        let methods = self.token_endpoint_auth_methods_supported.as_deref().unwrap_or_default();
        let takes = |method: &str| methods.iter().any(|known| known == method);
        takes("client_secret_post") && !takes("client_secret_basic")
    }

    /// The issuer comes first, since another server's error must not be shown either (RFC 9207).
    fn code_in(&self, answer: &Url) -> anyhow::Result<String> {
        let expected = &self.issuer;
        match parameter(answer, "iss") {
            Some(issuer) if issuer != *expected => {
                bail!(
                    "the answer comes from the issuer {}, and not from {expected}",
                    quoted(&issuer)
                )
            }
            None if self.authorization_response_iss_parameter_supported == Some(true) => {
                bail!("the answer names no issuer, although {expected} says that its answers do")
            }
            _ => {}
        }
        if let Some(error) = parameter(answer, "error") {
            let why = parameter(answer, "error_description").map(|why| format!(": {why}"));
            bail!(
                "{expected} refused the login with {}{}",
                quoted(&error),
                why.unwrap_or_default()
            );
        }
        parameter(answer, "code").filter(|code| !code.is_empty()).context("the answer has no code")
    }
}
