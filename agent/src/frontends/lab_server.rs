//! Serves the lab's page to this machine alone.

use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{Next, from_fn};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::Deserialize;
use tailbench_ladder::lab::{Config, Survey, System};
use tailbench_model::{Cancellation, Scenario};
use tailbench_pages::lab;
use tailbench_runner::{Code, Problem, Stop};
use tokio::sync::Semaphore;

const MOST_BYTES: usize = 1 << 20;

/// The page may load its own script and ask this server, and nothing else.
const POLICY: &str = "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'unsafe-inline'; img-src data:; form-action 'none'; frame-ancestors 'none'";

/// The page's controls.
#[derive(Deserialize)]
struct Controls {
    #[serde(flatten)]
    system: System,
    /// The text of a scenario file, in place of `system`.
    scenario: Option<String>,
    hedge_ms: f64,
    cancellation: Cancellation,
}

struct Lab {
    /// What the page starts with.
    scenario: Option<Scenario>,
    /// One survey at a time uses every core already.
    turn: Semaphore,
}

/// Binds `port`, calls `ready` with the one that it got, and serves until `stop`.
pub fn serve(
    port: u16,
    scenario: Option<Scenario>,
    stop: &Stop,
    ready: impl FnOnce(u16),
) -> Result<(), Problem> {
    let failed = |error: std::io::Error| {
        Code::InvalidInput.problem(
            format!("cannot serve on 127.0.0.1:{port}: {error}"),
            "Choose another with --port, or 0 for any that is free.",
        )
    };
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
        .and_then(|listener| listener.set_nonblocking(true).map(|()| listener))
        .map_err(failed)?;
    ready(listener.local_addr().map_err(failed)?.port());
    let routes = Router::new()
        .route(
            "/",
            get(async |State(state): State<Arc<Lab>>| Html(lab::page(state.scenario.as_ref()))),
        )
        .route(
            "/lab.js",
            get(async || ([(header::CONTENT_TYPE, "text/javascript")], lab::SCRIPT)),
        )
        .route("/figures", post(figures))
        .layer((DefaultBodyLimit::max(MOST_BYTES), from_fn(guard)))
        .with_state(Arc::new(Lab {
            scenario,
            turn: Semaphore::new(1),
        }));
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .map_err(failed)?;
    let served = runtime.block_on(async {
        tokio::select! {
            served = axum::serve(tokio::net::TcpListener::from_std(listener)?, routes) => served,
            () = crate::project::context::stopped(stop) => Ok(()),
        }
    });
    runtime.shutdown_background();
    served.map_err(failed)
}

/// Another site's page can reach this port under its own name, so that name is refused.
async fn guard(request: Request, next: Next) -> Response {
    let host = request
        .headers()
        .get(header::HOST)
        .and_then(|host| host.to_str().ok())
        .unwrap_or_default();
    let name = host
        .rsplit_once(':')
        .filter(|(_, port)| port.parse::<u16>().is_ok())
        .map_or(host, |(name, _)| name);
    if name != "127.0.0.1" && !name.eq_ignore_ascii_case("localhost") {
        return (
            StatusCode::FORBIDDEN,
            "The lab answers only as 127.0.0.1 or localhost.\n",
        )
            .into_response();
    }
    let mut response = next.run(request).await;
    response.headers_mut().insert(
        header::CONTENT_SECURITY_POLICY,
        HeaderValue::from_static(POLICY),
    );
    response
}

async fn figures(
    State(state): State<Arc<Lab>>,
    Json(controls): Json<Controls>,
) -> Result<Html<String>, (StatusCode, String)> {
    let _turn = state.turn.acquire().await;
    let given = state.scenario.clone();
    let draw = move || {
        let mut config = Config::new(match (controls.scenario.as_deref(), given) {
            (Some(""), Some(given)) => given,
            (Some(text), _) => {
                Scenario::parse(text.as_bytes()).map_err(|invalid| invalid.to_string())?
            }
            (None, _) => controls.system.scenario()?,
        });
        config.hedge_ms = Some(controls.hedge_ms);
        config.cancellation = controls.cancellation;
        Survey::of(&config).map(|survey| lab::figures(&survey))
    };
    let drawn = tokio::task::spawn_blocking(draw)
        .await
        .map_err(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()))?;
    drawn
        .map(Html)
        .map_err(|why| (StatusCode::UNPROCESSABLE_ENTITY, why))
}
