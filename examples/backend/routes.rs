//! The HTTP routes. Each takes the tenant from the authenticated user, and from nothing else.

use std::fmt::Display;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{FromRequestParts, Path, State};
use axum::http::header::{AUTHORIZATION, CONTENT_TYPE};
use axum::http::{StatusCode, request::Parts};
use axum::response::IntoResponse;
use axum::routing::{get, post};
use axum::{Json, Router};
use futures::StreamExt;
use serde::Serialize;
use tower_tool::policy::Answer;
use tower_tool::store::{Approval, Approvals, StoreError, StoreErrorKind};
use tower_tool::{ErrorKind, Principal, Session, ToolCall};

use crate::directory::User;
use crate::setup::Backend;

pub fn router(backend: Backend) -> Router {
    Router::new()
        .route("/tools/{name}", post(run_tool))
        .route("/approvals", get(list_approvals))
        .route("/approvals/{id}", post(answer_approval))
        .route("/events", get(stream_events))
        .with_state(Arc::new(backend))
}

type Refusal = (StatusCode, String);

/// The authenticated user, with the session of their tenant.
struct Caller {
    user: User,
    session: Session,
}

impl FromRequestParts<Arc<Backend>> for Caller {
    type Rejection = Refusal;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<Backend>) -> Result<Self, Refusal> {
        let unknown = || (StatusCode::UNAUTHORIZED, "send a known bearer token".to_owned());
        let header = parts.headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok());
        let token = header.and_then(|value| value.strip_prefix("Bearer ")).ok_or_else(unknown)?;
        let user = app.directory.by_token(token).await.map_err(unavailable)?.ok_or_else(unknown)?;
        let session = app.sessions.get(&user.tenant).cloned();
        let session = session.ok_or_else(|| unavailable("a new tenant needs a restart"))?;
        Ok(Self { user, session })
    }
}

impl Caller {
    /// An approval is bound to the whole principal, so it holds only what stays the same.
    fn principal(&self) -> Principal {
        Principal::new(&self.user.id).with_attribute("tenant", &self.user.tenant)
    }

    /// The questions that this user may read and answer. Another tenant's are not found.
    fn approvals(&self, backend: &Backend) -> Result<Approvals, Refusal> {
        if !self.user.is_manager {
            return Err((StatusCode::FORBIDDEN, "only a manager sees approvals".to_owned()));
        }
        Ok(backend.store.approvals().with_attribute("tenant", &self.user.tenant))
    }
}

/// How a call ended. A refusal is a result for the model too, so the HTTP status is 200.
#[derive(Serialize)]
struct CallResult {
    error: Option<ErrorKind>,
    approval_id: Option<String>,
    text: String,
    /// Notes for the model, such as that a manager edited the call.
    context: Vec<String>,
}

async fn run_tool(caller: Caller, Path(name): Path<String>, input: String) -> Json<CallResult> {
    let call = ToolCall::from_json(name, &input).with_principal(caller.principal());
    // Dropping the future would cancel the call, so a client that hangs up must not drop it.
    let result = tokio::spawn(caller.session.execute(call)).await.expect("a call does not panic");
    let error = result.as_ref().err();
    let output = result.as_ref().unwrap_or_else(|error| error.output());
    Json(CallResult {
        error: error.map(|error| error.kind()),
        approval_id: error.and_then(|error| error.approval_id()).map(str::to_owned),
        text: output.to_text(),
        context: output.context().to_vec(),
    })
}

async fn list_approvals(
    caller: Caller,
    State(backend): State<Arc<Backend>>,
) -> Result<Json<Vec<Approval>>, Refusal> {
    caller.approvals(&backend)?.pending().await.map(Json).map_err(refusal)
}

async fn answer_approval(
    caller: Caller,
    State(backend): State<Arc<Backend>>,
    Path(id): Path<String>,
    Json(answer): Json<Answer>,
) -> Result<Json<Approval>, Refusal> {
    // This replaces any name that the request claims.
    let answer = answer.by(&caller.user.id);
    caller.approvals(&backend)?.answer(&id, answer).await.map(Json).map_err(refusal)
}

async fn stream_events(caller: Caller) -> impl IntoResponse {
    let events = caller.session.events().subscribe("*");
    let lines = events.map(|event| serde_json::to_string(&event).map(|line| line + "\n"));
    ([(CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(lines))
}

fn refusal(error: StoreError) -> Refusal {
    let status = match error.kind() {
        StoreErrorKind::NotFound => StatusCode::NOT_FOUND,
        StoreErrorKind::Closed => StatusCode::CONFLICT,
        StoreErrorKind::NeedsAnotherPerson => StatusCode::FORBIDDEN,
        StoreErrorKind::InvalidAnswer => StatusCode::UNPROCESSABLE_ENTITY,
        _ => return unavailable(error),
    };
    (status, error.to_string())
}

/// The cause is for the operator, and not for a tenant.
fn unavailable(cause: impl Display) -> Refusal {
    eprintln!("{cause:#}");
    (StatusCode::SERVICE_UNAVAILABLE, "try again later".to_owned())
}
