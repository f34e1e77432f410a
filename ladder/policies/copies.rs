//! Races several copies of every call from the start. Unbeatable while places are free.

use std::iter::repeat_with;
use std::process::ExitCode;

use futures::TryFutureExt;
use futures::future::{select_ok, try_join_all};
use tailbench_abi::{Digest, Error, Request};

const COPIES: usize = 4;

fn main() -> ExitCode {
    tailbench_abi::serve(handle)
}

async fn handle(request: Request) -> Result<Digest, Error> {
    let races = request.required().iter().map(|to| {
        let copies = repeat_with(|| request.call(to)).take(COPIES);
        select_ok(copies).map_ok(|(winner, _losers)| winner)
    });
    Ok(request.digest(&try_join_all(races).await?))
}
