//! The HTTP routes. Summaries are public, and details need authorisation.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get};
use axum::{Extension, Router};
use serde_json::json;

use super::responses::Responses;
use super::{Connection, Shared, page};
use crate::model::{SCHEMA_VERSION, Status};

const JSON: &str = "application/json";
const HTML: &str = "text/html; charset=utf-8";
const METRICS: &str = "text/plain; version=0.0.4; charset=utf-8";
const CONTENT_SECURITY_POLICY: &str = "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'unsafe-inline'; form-action 'none'; frame-ancestors 'none'";

pub(super) fn router(shared: Arc<Shared>) -> Router {
    Router::new()
        .route(
            "/live",
            get(async || {
                answer(
                    StatusCode::OK,
                    JSON,
                    json!({"schema_version": SCHEMA_VERSION, "status": "alive"}).to_string(),
                )
            }),
        )
        .route("/ready", get(summary))
        .route("/health", get(summary))
        .route("/health/runs", detail(JSON, |responses| &responses.runs))
        .route("/health/workers", detail(JSON, |responses| &responses.workers))
        .route("/health/dependencies", detail(JSON, |responses| &responses.dependencies))
        .route("/health/capabilities", detail(JSON, |responses| &responses.capabilities))
        .route("/metrics", detail(METRICS, |responses| &responses.metrics))
        .route("/", get(whole_page))
        .route("/page.html", detail(HTML, |responses| &responses.content))
        .route(
            "/page.js",
            get(async || answer(StatusCode::OK, "text/javascript; charset=utf-8", page::SCRIPT)),
        )
        .with_state(shared)
}

fn answer(status: StatusCode, content_type: &'static str, body: impl Into<Bytes>) -> Response {
    let headers = [
        (header::CONTENT_TYPE, content_type),
        (header::CACHE_CONTROL, "no-store"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CONTENT_SECURITY_POLICY, CONTENT_SECURITY_POLICY),
        (header::REFERRER_POLICY, "no-referrer"),
    ];
    (status, headers, body.into()).into_response()
}

fn refusal(status: StatusCode) -> Response {
    let why = match status {
        StatusCode::UNAUTHORIZED => "this needs the bearer token",
        StatusCode::FORBIDDEN => {
            "without --token-env, this is served only on loopback, to the user who runs the server"
        }
        _ => "there is no current snapshot",
    };
    let challenge =
        (status == StatusCode::UNAUTHORIZED).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
    (challenge, answer(status, JSON, json!({"error": why}).to_string())).into_response()
}

async fn summary(State(shared): State<Arc<Shared>>) -> Response {
    let latest = shared.latest();
    let status = latest
        .as_ref()
        .filter(|responses| !shared.has_expired(responses))
        .map_or(Status::Unknown, |responses| responses.status);
    let code = if matches!(status, Status::Healthy | Status::Degraded) {
        StatusCode::OK
    } else {
        StatusCode::SERVICE_UNAVAILABLE
    };
    let body = json!({"schema_version": SCHEMA_VERSION, "status": status, "checked_at": latest.as_ref().map(|responses| &responses.checked_at)});
    answer(code, JSON, body.to_string())
}

/// Expired metrics are still served, since their timestamp is what the alert watches.
fn detail(content_type: &'static str, part: fn(&Responses) -> &Bytes) -> MethodRouter<Arc<Shared>> {
    get(
        async move |State(shared): State<Arc<Shared>>,
                    Extension(connection): Extension<Arc<Connection>>,
                    uri: Uri,
                    headers: HeaderMap| {
            if let Err(status) = shared.access.admit(&connection, &uri, &headers) {
                return refusal(status);
            }
            let Some(responses) = shared.latest() else {
                return refusal(StatusCode::SERVICE_UNAVAILABLE);
            };
            let response = match content_type == METRICS || !shared.has_expired(&responses) {
                true => answer(StatusCode::OK, content_type, part(&responses).clone()),
                false => refusal(StatusCode::SERVICE_UNAVAILABLE),
            };
            ([(header::AGE, responses.created.elapsed().as_secs())], response).into_response()
        },
    )
}

/// A browser cannot send the bearer token with its first request, so it gets only the token form.
async fn whole_page(
    State(shared): State<Arc<Shared>>,
    Extension(connection): Extension<Arc<Connection>>,
    uri: Uri,
    headers: HeaderMap,
) -> Response {
    let admitted = shared.access.admit(&connection, &uri, &headers);
    if admitted == Err(StatusCode::FORBIDDEN) {
        return refusal(StatusCode::FORBIDDEN);
    }
    let latest =
        shared.latest().filter(|responses| admitted.is_ok() && !shared.has_expired(responses));
    let content = latest.as_ref().map(|responses| String::from_utf8_lossy(&responses.content));
    answer(
        StatusCode::OK,
        HTML,
        page::frame(content.as_deref(), admitted.is_err(), shared.interval),
    )
}
