//! Time limits, as flags give them.

use std::time::Duration;

pub fn seconds(text: &str) -> Result<Duration, &'static str> {
    let limit = text
        .parse()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    limit
        .filter(|limit| !limit.is_zero())
        .ok_or("a time limit is a number of seconds above 0")
}

pub fn minutes(text: &str) -> Result<Duration, &'static str> {
    let limit = seconds(text).map_err(|_| "a time limit is a number of minutes above 0")?;
    Ok(limit.saturating_mul(60))
}
