//! A small OpenID Connect provider, which says what a test tells it to.

use std::collections::HashMap;
use std::sync::Arc;
use std::thread;

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::{get, post};
use axum::{Form, Json, Router};
use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use openidconnect::core::{CoreEdDsaPrivateSigningKey, CoreJwsSigningAlgorithm};
use openidconnect::{JsonWebKeyId, PrivateSigningKey};
use parking_lot::Mutex;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio_util::sync::{CancellationToken, DropGuard};
use url::Url;

pub const CLIENT_SECRET: &str = "only-for-these-tests";

type Fields = HashMap<String, String>;
type Shared = Arc<Mutex<Behaviour>>;

pub struct Provider {
    pub issuer: String,
    pub behaviour: Shared,
    _running: DropGuard,
}

#[derive(Default)]
pub struct Behaviour {
    pub is_away: bool,
    /// The seeds of the key that it lists, and of the one that it signs with.
    pub listed_key: u8,
    pub signing_key: u8,
    /// By default it has only the subject.
    pub user_info: Option<Value>,
    issuer: String,
    /// The PKCE challenge and the claims of each code that is not spent.
    codes: HashMap<String, (String, Value)>,
}

impl Provider {
    /// It has a thread of its own, so a test may block.
    pub fn start() -> Self {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let issuer = format!("http://{}", listener.local_addr().unwrap());
        let behaviour = Behaviour { issuer: issuer.clone(), ..Behaviour::default() };
        let behaviour = Arc::new(Mutex::new(behaviour));
        let router = Router::new()
            .route("/.well-known/openid-configuration", get(discovery))
            .route("/keys", get(keys))
            .route("/token", post(token))
            .route("/user", get(user_info))
            .with_state(behaviour.clone());
        let stop = CancellationToken::new();
        let _running = stop.clone().drop_guard();
        thread::spawn(move || {
            let tokio = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            tokio.block_on(stop.run_until_cancelled(async {
                axum::serve(tokio::net::TcpListener::from_std(listener).unwrap(), router).await
            }))
        });
        Self { issuer, behaviour, _running }
    }

    /// Logs somebody in at `address`, and gives the path and query to which the browser returns.
    /// `claims` replace those of a valid ID token.
    pub fn consent(&self, address: &str, claims: Value) -> String {
        assert!(address.starts_with(&format!("{}/authorize?", self.issuer)), "{address}");
        let asked: Fields = Url::parse(address).unwrap().query_pairs().into_owned().collect();
        assert_eq!(asked["code_challenge_method"], "S256");
        let now = jiff::Timestamp::now().as_second();
        let mut all = json!({
            "iss": self.issuer, "aud": asked["client_id"], "sub": "subject", "nonce": asked["nonce"],
            "iat": now, "exp": now + 600,
        });
        all.as_object_mut().unwrap().extend(claims.as_object().unwrap().clone());
        let code = fastrand::u64(..).to_string();
        self.behaviour.lock().codes.insert(code.clone(), (asked["code_challenge"].clone(), all));
        let back = Url::parse(&asked["redirect_uri"]).unwrap();
        format!("{}?code={code}&state={}", back.path(), asked["state"])
    }
}

fn key(seed: u8) -> CoreEdDsaPrivateSigningKey {
    // RFC 8410, section 7.
    let head = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";
    let body = BASE64_STANDARD.encode([&head[..], &[seed; 32]].concat());
    let pem = format!("-----BEGIN {0}-----\n{body}\n-----END {0}-----\n", "PRIVATE KEY");
    let id = JsonWebKeyId::new(seed.to_string());
    CoreEdDsaPrivateSigningKey::from_ed25519_pem(&pem, Some(id)).unwrap()
}

async fn discovery(State(shared): State<Shared>) -> Result<Json<Value>, StatusCode> {
    let Behaviour { issuer, is_away: false, .. } = &*shared.lock() else {
        return Err(StatusCode::BAD_GATEWAY);
    };
    Ok(Json(json!({
        "issuer": issuer,
        "authorization_endpoint": format!("{issuer}/authorize"),
        "token_endpoint": format!("{issuer}/token"),
        "userinfo_endpoint": format!("{issuer}/user"),
        "jwks_uri": format!("{issuer}/keys"),
        "response_types_supported": ["code"],
        "subject_types_supported": ["public"],
        "id_token_signing_alg_values_supported": ["EdDSA"],
    })))
}

async fn keys(State(shared): State<Shared>) -> Json<Value> {
    Json(json!({ "keys": [key(shared.lock().listed_key).as_verification_key()] }))
}

async fn token(
    State(shared): State<Shared>,
    headers: HeaderMap,
    Form(form): Form<Fields>,
) -> (StatusCode, Json<Value>) {
    let refusal = |error| (StatusCode::BAD_REQUEST, Json(json!({ "error": error })));
    let login = BASE64_STANDARD.encode(format!("tower-tool:{CLIENT_SECRET}"));
    if headers["authorization"] != format!("Basic {login}") {
        return refusal("invalid_client");
    }
    let mut behaviour = shared.lock();
    let proof = BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(&form["code_verifier"]));
    let found = behaviour.codes.remove(&form["code"]);
    let Some((_, claims)) = found.filter(|(challenge, _)| *challenge == proof) else {
        return refusal("invalid_grant");
    };
    let head = json!({ "alg": "EdDSA", "kid": behaviour.signing_key.to_string() });
    let text =
        [&head, &claims].map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    let signature =
        key(behaviour.signing_key).sign(&CoreJwsSigningAlgorithm::EdDsa, text.as_bytes());
    let id_token = format!("{text}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature.unwrap()));
    let tokens =
        json!({ "access_token": claims["sub"], "token_type": "Bearer", "id_token": id_token });
    (StatusCode::OK, Json(tokens))
}

async fn user_info(State(shared): State<Shared>, headers: HeaderMap) -> Json<Value> {
    let subject = headers["authorization"].to_str().unwrap().strip_prefix("Bearer ");
    Json(shared.lock().user_info.clone().unwrap_or_else(|| json!({ "sub": subject })))
}
