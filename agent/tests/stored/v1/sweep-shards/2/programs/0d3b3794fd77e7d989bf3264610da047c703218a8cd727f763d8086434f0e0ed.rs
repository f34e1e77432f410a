//! The program under test. AGENTS.md has the rules and the API.

use std::process::ExitCode;

use futures::future::try_join_all;
use tailbench_abi::{Digest, Error, Request};

fn main() -> ExitCode {
    tailbench_abi::serve(handle)
}

async fn handle(request: Request) -> Result<Digest, Error> {
    let calls = request
        .required()
        .iter()
        .map(|downstream| request.call(downstream));
    let values = try_join_all(calls).await?;
    Ok(request.digest(&values))
}
