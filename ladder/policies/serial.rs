//! Calls the required downstreams one at a time, so their latencies add up.

use std::process::ExitCode;

use tailbench_abi::{Digest, Error, Request};

fn main() -> ExitCode {
    tailbench_abi::serve(handle)
}

async fn handle(request: Request) -> Result<Digest, Error> {
    let mut values = Vec::with_capacity(request.required().len());
    for to in request.required() {
        values.push(request.call(to).await?);
    }
    Ok(request.digest(&values))
}
