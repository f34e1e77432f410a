#![allow(unused)]

use std::hint::black_box;
use std::process::ExitCode;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use futures::future::{select_ok, try_join_all};
use tailbench_abi::{Digest, Error, Request};

fn main() -> ExitCode {
    /* before serve */
    tailbench_abi::serve(handle)
}

async fn handle(request: Request) -> Result<Digest, Error> {
    /* body */
}

async fn race(request: &Request, copies: usize) -> Result<Digest, Error> {
    let races = request.required().iter().map(|to| select_ok((0..copies).map(|_| request.call(to))));
    let values: Vec<_> = try_join_all(races).await?.into_iter().map(|(value, _)| value).collect();
    Ok(request.digest(&values))
}

fn compute(ms: u64) {
    black_box((0..ms * 1_000_000).fold(1_u64, |x, i| black_box(x.wrapping_mul(33) ^ i)));
}

/// Computing takes no virtual time.
fn on_wall_clock() -> bool {
    (0..3).all(|_| {
        let start = Instant::now();
        (0..1000).for_each(|i| _ = black_box(i));
        !start.elapsed().is_zero()
    })
}
