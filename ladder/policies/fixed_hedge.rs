//! Backs up each call with a second one if the first is still out after a fixed delay.

use std::process::ExitCode;
use std::time::Duration;

use futures::future::{select_ok, try_join_all};
use tailbench_abi::{Digest, Downstream, Error, Request, Value};
use tokio::time::timeout;

const DELAY: Duration = Duration::from_millis(6);

fn main() -> ExitCode {
    tailbench_abi::serve(handle)
}

async fn handle(request: Request) -> Result<Digest, Error> {
    let fetches = request.required().iter().map(|to| fetch(&request, to));
    Ok(request.digest(&try_join_all(fetches).await?))
}

async fn fetch(request: &Request, to: &Downstream) -> Result<Value, Error> {
    request.ready(to).await?;
    let mut first = request.call(to);
    match timeout(DELAY, &mut first).await {
        Ok(Ok(value)) => Ok(value),
        Ok(Err(_)) => request.call(to).await,
        // The first call stays in the race: it may be nearly done.
        Err(_) => Ok(select_ok([first, request.call(to)]).await?.0),
    }
}
