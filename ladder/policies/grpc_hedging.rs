//! gRPC's hedging policy, as its proposal A6 describes it.
//!
//! A further attempt goes out each time the delay passes, or at once after a failure. Only failures spend
//! throttling tokens, so a downstream that is slow and succeeds is hedged without limit.

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::sync::Mutex;
use std::time::Duration;

use futures::StreamExt;
use futures::future::try_join_all;
use futures::stream::FuturesUnordered;
use tailbench_abi::{Call, Digest, Downstream, Error, Request, Value, param_int};
use tokio::time::timeout;

const MAX_TOKENS: f64 = 10.0;
const TOKEN_RATIO: f64 = 0.1;

struct Settings {
    /// `hedgingDelay`.
    delay_ms: i64,
    /// `maxAttempts`, which counts the first.
    attempts: i64,
}

fn settings(_: &Downstream) -> Settings {
    Settings {
        delay_ms: param_int("delay_ms", 20, 1..=1000),
        attempts: param_int("attempts", 2, 1..=5),
    }
}

static TOKENS: Mutex<BTreeMap<Downstream, f64>> = Mutex::new(BTreeMap::new());

/// Adds `change` to the downstream's tokens, and returns how many it has.
fn tokens(to: &Downstream, change: f64) -> f64 {
    let mut all = TOKENS.lock().unwrap();
    let tokens = all.entry(to.service()).or_insert(MAX_TOKENS);
    *tokens = (*tokens + change).clamp(0.0, MAX_TOKENS);
    *tokens
}

fn main() -> ExitCode {
    tailbench_abi::serve(handle)
}

async fn handle(request: Request) -> Result<Digest, Error> {
    let fetches = request.required().iter().map(|to| fetch(&request, to));
    Ok(request.digest(&try_join_all(fetches).await?))
}

async fn fetch(request: &Request, to: &Downstream) -> Result<Value, Error> {
    request.ready(to).await?;
    let Settings { delay_ms, attempts } = settings(to);
    let mut left = if to.is_idempotent() { attempts - 1 } else { 0 };
    let mut out = FuturesUnordered::from_iter([request.call(to)]);
    let result = loop {
        let ended = match left {
            0 => out.next().await,
            _ => timeout(Duration::from_millis(delay_ms as u64), out.next())
                .await
                .unwrap_or(None),
        };
        match ended {
            Some(Ok(value)) => {
                tokens(to, TOKEN_RATIO);
                break Ok(value);
            }
            // UNAVAILABLE, which the config lists as not fatal.
            Some(Err(Error::Failed)) => _ = tokens(to, -1.0),
            // As a server's pushback does.
            Some(Err(Error::Refused)) => left = 0,
            Some(Err(fatal)) => break Err(fatal),
            None => {}
        }
        if left > 0 && tokens(to, 0.0) > MAX_TOKENS / 2.0 {
            left -= 1;
            out.push(request.call(to));
        } else if out.is_empty() {
            break Err(Error::Failed);
        } else {
            left = 0;
        }
    };
    out.iter_mut().for_each(Call::cancel);
    result
}
