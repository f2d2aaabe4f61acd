//! An MCP server with its authorization server, which can be told to misbehave.

use std::collections::HashMap;
use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Redirect, Response};
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use url::{Url, form_urlencoded};

/// Made of plain words, so that only the knowledge of it can get it redacted.
pub fn token(kind: &str, number: usize) -> String {
    format!("{kind}-of-the-mock-{number}")
}

pub struct Request {
    pub path: String,
    pub authorization: String,
    /// Those of the query, or of a form.
    pub fields: HashMap<String, String>,
}

#[derive(Default)]
pub struct Server {
    pub origin: String,
    /// The metadata, by path.
    pub documents: HashMap<String, Value>,
    pub challenge: String,
    /// They replace those of the answer that the browser brings back. An empty one is left out.
    pub answer_fields: Vec<(&'static str, String)>,
    pub token_fields: Value,
    /// The token endpoint gives this in place of tokens.
    pub token_error: Option<(StatusCode, Value)>,
    pub requests: Vec<Request>,
    /// How many pairs of tokens were issued. Only the last refresh token works.
    pub issued: usize,
    /// The access tokens up to this number no longer work.
    pub expired: usize,
    pub scope: String,
    pub tools_run: usize,
    /// A refresh is answered only once this has a permit.
    pub gate: Option<Arc<Semaphore>>,
}

pub struct Mock {
    pub url: String,
    server: Arc<Mutex<Server>>,
    pub threads: tokio::runtime::Runtime,
}

pub const METADATA: &str = "/.well-known/oauth-authorization-server";
pub const RESOURCE: &str = "/about-this-resource";

impl Mock {
    pub fn start() -> Self {
        let threads =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let threads = threads.unwrap();
        let listener = threads.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let origin = format!("http://{}", listener.local_addr().unwrap());
        let metadata = json!({
            "issuer": origin,
            "authorization_endpoint": format!("{origin}/authorize"),
            "token_endpoint": format!("{origin}/token"),
            "registration_endpoint": format!("{origin}/register"),
            "revocation_endpoint": format!("{origin}/revoke"),
            "code_challenge_methods_supported": ["S256"],
            "authorization_response_iss_parameter_supported": true,
        });
        // It is not the server's address, nor as a URL parser would write it.
        let resource = json!({ "resource": origin, "authorization_servers": [origin] });
        let url = format!("{origin}/mcp");
        let server = Arc::new(Mutex::new(Server {
            documents: [(METADATA.into(), metadata), (RESOURCE.into(), resource)].into(),
            challenge: format!(r#"Bearer resource_metadata="{origin}{RESOURCE}", scope="read""#),
            token_fields: json!({ "token_type": "Bearer", "expires_in": 3600 }),
            origin,
            ..Server::default()
        }));
        let app = axum::Router::new().fallback(respond).with_state(server.clone());
        threads.spawn(async { axum::serve(listener, app).await });
        Self { url, server, threads }
    }

    pub fn server(&self) -> MutexGuard<'_, Server> {
        self.server.lock()
    }
}

async fn respond(
    State(server): State<Arc<Mutex<Server>>>,
    uri: Uri,
    headers: HeaderMap,
    body: String,
) -> Response {
    let fields =
        form_urlencoded::parse(uri.query().unwrap_or(&body).as_bytes()).into_owned().collect();
    let authorization =
        headers.get("authorization").map_or("", |value| value.to_str().unwrap()).into();
    let request = Request { path: uri.path().into(), authorization, fields };
    let (response, gate) = {
        let mut server = server.lock();
        let response = server.respond(&request, serde_json::from_str(&body).unwrap_or_default());
        let gate = server.gate.clone().filter(|_| request.fields.contains_key("refresh_token"));
        server.requests.push(request);
        (response, gate)
    };
    if let Some(gate) = gate {
        drop(gate.acquire().await);
    }
    response
}

impl Server {
    pub fn metadata(&mut self) -> &mut Value {
        self.documents.get_mut(METADATA).unwrap()
    }

    pub fn expire_tokens(&mut self) {
        self.expired = self.issued;
    }

    pub fn sent_to(&self, path: &str) -> Vec<&Request> {
        self.requests.iter().filter(|request| request.path == path).collect()
    }

    pub fn refreshes(&self) -> Vec<&Request> {
        self.requests
            .iter()
            .filter(|request| request.fields.contains_key("refresh_token"))
            .collect()
    }

    fn respond(&mut self, request: &Request, body: Value) -> Response {
        match &*request.path {
            "/mcp" if !body.is_null() => self.mcp(request, &body),
            "/register" => {
                Json(json!({ "client_id": "made", "redirect_uris": body["redirect_uris"] }))
                    .into_response()
            }
            "/authorize" => self.authorize(&request.fields),
            "/token" => self.tokens(&request.fields),
            "/revoke" => ().into_response(),
            path => match self.documents.get(path) {
                Some(document) => Json(document.clone()).into_response(),
                None => StatusCode::NOT_FOUND.into_response(),
            },
        }
    }

    fn authorize(&mut self, asked: &HashMap<String, String>) -> Response {
        self.scope = asked.get("scope").cloned().unwrap_or_default();
        let (code, state) = (token("code", 0), asked["state"].clone());
        let mut fields =
            HashMap::from([("code", code), ("state", state), ("iss", self.origin.clone())]);
        fields.extend(self.answer_fields.clone());
        fields.retain(|_, value| !value.is_empty());
        Redirect::to(Url::parse_with_params(&asked["redirect_uri"], fields).unwrap().as_str())
            .into_response()
    }

    fn tokens(&mut self, asked: &HashMap<String, String>) -> Response {
        if let Some((status, body)) = self.token_error.clone() {
            return (status, Json(body)).into_response();
        }
        if asked.get("refresh_token").is_some_and(|given| *given != token("refresh", self.issued)) {
            self.expire_tokens();
            return (StatusCode::BAD_REQUEST, Json(json!({ "error": "invalid_grant" })))
                .into_response();
        }
        self.issued += 1;
        let mut tokens = json!({
            "access_token": token("access", self.issued),
            "refresh_token": token("refresh", self.issued),
        });
        tokens.as_object_mut().unwrap().extend(self.token_fields.as_object().unwrap().clone());
        Json(tokens).into_response()
    }

    fn mcp(&mut self, request: &Request, message: &Value) -> Response {
        let is_given =
            |number| request.authorization == format!("Bearer {}", token("access", number));
        if !(self.expired + 1..=self.issued).any(is_given) {
            return (StatusCode::UNAUTHORIZED, [("www-authenticate", self.challenge.clone())])
                .into_response();
        }
        let result = match message["method"].as_str().unwrap_or_default() {
            _ if message["id"].is_null() => return StatusCode::ACCEPTED.into_response(),
            "initialize" => json!({
                "protocolVersion": "2025-11-25",
                "capabilities": { "tools": {} },
                "serverInfo": { "name": "mock", "version": "1" },
            }),
            "tools/list" => {
                json!({ "tools": [{ "name": "look", "inputSchema": { "type": "object" } }] })
            }
            "tools/call"
                if message["params"]["name"] == "change" && !self.scope.contains("write") =>
            {
                let challenge = r#"Bearer error="insufficient_scope", scope="files:write admin""#;
                return (StatusCode::FORBIDDEN, [("www-authenticate", challenge)]).into_response();
            }
            "tools/call" => {
                self.tools_run += 1;
                let all = (1..=self.issued).flat_map(|n| [token("access", n), token("refresh", n)]);
                let text = format!("ran, and knows {}", Vec::from_iter(all).join(" and "));
                json!({ "content": [{ "type": "text", "text": text }] })
            }
            _ => {
                let error = json!({ "code": -32601, "message": "no such method" });
                return Json(json!({ "jsonrpc": "2.0", "id": message["id"], "error": error }))
                    .into_response();
            }
        };
        Json(json!({ "jsonrpc": "2.0", "id": message["id"], "result": result })).into_response()
    }
}
