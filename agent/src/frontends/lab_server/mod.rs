//! Serves the lab's page to this machine alone.

mod controls;
mod files;
mod wording;

use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::rejection::{BytesRejection, JsonRejection};
use axum::extract::{DefaultBodyLimit, Path, Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::{Next, from_fn};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use tailbench_formats::samples::MAX_BYTES;
use tailbench_frontend::{Code, Problem};
use tailbench_model::Scenario;
use tailbench_pages::lab;
use tailbench_runner::Stop;
use tailbench_studies::lab::Survey;
use tokio::sync::Semaphore;

use self::controls::Controls;
use self::files::{Described, Files};
use self::wording::for_the_page;

/// The page may load its own script and ask this server, and nothing else.
const POLICY: &str = "default-src 'none'; script-src 'self'; connect-src 'self'; style-src 'unsafe-inline'; img-src data:; form-action 'none'; frame-ancestors 'none'";

/// So many surveys run at once. One uses every core already, but a second page should not wait for the first to refine.
const TURNS: usize = 3;

type Answer<T> = Result<T, (StatusCode, String)>;

struct Lab {
    /// What the page starts with, and the path that it was given by.
    scenario: Option<(Scenario, String)>,
    files: Files,
    turn: Arc<Semaphore>,
}

/// Binds `port`, calls `ready` with the one that it got, and serves until `stop`.
pub fn serve(
    port: u16,
    scenario: Option<(Scenario, String)>,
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
    let script = async || ([(header::CONTENT_TYPE, "text/javascript")], lab::SCRIPT);
    let routes = Router::new()
        .route("/", get(page))
        .route("/lab.js", get(script))
        .route("/figures", post(figures))
        .route("/scenario", post(scenario_file))
        .route("/files/{name}", get(described).post(upload))
        .layer((DefaultBodyLimit::max(MAX_BYTES), from_fn(guard)))
        .with_state(Arc::new(Lab {
            scenario,
            files: Files::default(),
            turn: Arc::new(Semaphore::new(TURNS)),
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
        let why = "The lab answers only as 127.0.0.1 or localhost.\n";
        return (StatusCode::FORBIDDEN, why).into_response();
    }
    let policy = [(header::CONTENT_SECURITY_POLICY, POLICY)];
    (policy, next.run(request).await).into_response()
}

/// Stops the work of a request whose sender has gone, which drops its handler.
struct Abandon(Stop);

impl Drop for Abandon {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

/// Does `work` off the server's thread, or says that the page must ask again.
async fn in_turn<T: Send + 'static>(
    state: Arc<Lab>,
    work: impl FnOnce(&Lab, &Stop) -> Result<T, String> + Send + 'static,
) -> Answer<T> {
    let busy = (
        StatusCode::SERVICE_UNAVAILABLE,
        "Waiting for the lab's other pages…".into(),
    );
    let turn = state.turn.clone().try_acquire_owned().map_err(|_| busy)?;
    compute(state, move |lab, stop| {
        let _turn = turn;
        work(lab, stop)
    })
    .await
}

/// Does `work` off the server's thread.
async fn compute<T: Send + 'static>(
    state: Arc<Lab>,
    work: impl FnOnce(&Lab, &Stop) -> Result<T, String> + Send + 'static,
) -> Answer<T> {
    let abandon = Abandon(Stop::default());
    let stop = abandon.0.clone();
    let done = tokio::task::spawn_blocking(move || work(&state, &stop));
    let bug = |error| format!("The lab has a bug: {error}");
    match done.await {
        Ok(done) => done.map_err(|why| (StatusCode::UNPROCESSABLE_ENTITY, for_the_page(&why))),
        Err(error) => Err((StatusCode::INTERNAL_SERVER_ERROR, bug(error))),
    }
}

/// In place of the framework's own words.
fn plainly(status: StatusCode) -> (StatusCode, String) {
    let words = match status {
        StatusCode::PAYLOAD_TOO_LARGE => {
            format!("The lab takes files of up to {} MiB.", MAX_BYTES >> 20)
        }
        StatusCode::UNSUPPORTED_MEDIA_TYPE => "The lab takes only what its own page sends.".into(),
        _ => "A setting is missing, or is far out of range.".into(),
    };
    (status, words)
}

async fn page(State(state): State<Arc<Lab>>) -> Html<String> {
    let scenario = state.scenario.as_ref().map(|(scenario, _)| scenario);
    Html(lab::page(scenario))
}

type Posted = Result<Json<Controls>, JsonRejection>;

async fn figures(State(state): State<Arc<Lab>>, posted: Posted) -> Answer<Html<String>> {
    let Json(controls) = posted.map_err(|rejection| plainly(rejection.status()))?;
    in_turn(state, move |lab, stop| {
        let (described, mut about) = controls.config(lab, stop)?;
        let config = controls.correlated(&described)?;
        about
            .notes
            .iter_mut()
            .for_each(|note| *note = for_the_page(note));
        let survey = if controls.refine {
            Survey::refined(&config, &described, about.max_extra_load)
        } else {
            Survey::of(&config)
        };
        Ok(Html(lab::answer(&survey?, &about)))
    })
    .await
}

async fn scenario_file(State(state): State<Arc<Lab>>, posted: Posted) -> Answer<String> {
    let Json(controls) = posted.map_err(|rejection| plainly(rejection.status()))?;
    compute(state, move |lab, stop| {
        controls
            .correlated(&controls.config(lab, stop)?.0)?
            .to_file()
    })
    .await
}

/// `name` is `scenario` for one, and anything else for latencies or traces.
async fn upload(
    State(state): State<Arc<Lab>>,
    Path(name): Path<String>,
    headers: HeaderMap,
    body: Result<Bytes, BytesRejection>,
) -> Answer<Json<Described>> {
    // Another site's form can send only other types.
    let kind = headers.get(header::CONTENT_TYPE);
    if kind.is_none_or(|kind| kind != "application/octet-stream") {
        return Err(plainly(StatusCode::UNSUPPORTED_MEDIA_TYPE));
    }
    let bytes = body.map_err(|rejection| plainly(rejection.status()))?;
    in_turn(state, move |lab, stop| {
        Ok(Json(lab.files.add(bytes, name == "scenario", stop)))
    })
    .await
}

async fn described(
    State(state): State<Arc<Lab>>,
    Path(id): Path<String>,
) -> Answer<Json<Described>> {
    match state.files.get(&id) {
        Ok(file) => Ok(Json(file.described.clone())),
        Err(why) => Err((StatusCode::NOT_FOUND, why)),
    }
}
