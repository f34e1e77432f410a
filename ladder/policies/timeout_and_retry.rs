//! Gives up on a call after a third of the time that is left, and tries again. Unlike a hedge, it
//! throws away a first attempt that was nearly done.

use std::process::ExitCode;

use futures::future::try_join_all;
use tailbench_abi::{Digest, Downstream, Error, Request, Value};
use tokio::time::timeout;

const RETRIES: usize = 2;

fn main() -> ExitCode {
    tailbench_abi::serve(handle)
}

async fn handle(request: Request) -> Result<Digest, Error> {
    let fetches = request.required().iter().map(|to| fetch(&request, to));
    Ok(request.digest(&try_join_all(fetches).await?))
}

async fn fetch(request: &Request, to: &Downstream) -> Result<Value, Error> {
    request.ready(to).await?;
    for _ in 0..RETRIES {
        if let Ok(Ok(value)) = timeout(request.remaining() / 3, request.call(to)).await {
            return Ok(value);
        }
    }
    request.call(to).await
}
