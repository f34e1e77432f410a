//! Level 3 with the baseline, under turmoil. Prints its speed and figures as JSON.
//!
//! It is written to be fast, not to mirror tailbench's three processes: one simulated host, no
//! network, and the coarsest tick that still resolves the level, a millisecond.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::join;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use rand_distr::{Exp, LogNormal};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep, sleep_until, timeout};

const DURATION: Duration = Duration::from_secs(60);
const WARMUP: Duration = Duration::from_secs(5);
const TIMEOUT: Duration = Duration::from_millis(100);
const BUDGET_MS: f64 = 60.0;
const PENALTY_MS: f64 = 600.0;

async fn call(places: &Semaphore, service_ms: f64) -> bool {
    let served = async {
        let _place = places.acquire().await;
        // Tokio rounds a sleep up to its next tick.
        sleep(Duration::from_secs_f64((service_ms - 0.5).max(0.0) / 1e3)).await;
    };
    timeout(TIMEOUT, served).await.is_ok()
}

/// Every latency after the warm-up, sorted.
fn replay(seed: u64) -> Vec<f64> {
    let world = Arc::new((
        Semaphore::new(96),
        Semaphore::new(64),
        Mutex::new(Vec::new()),
    ));
    let shared = world.clone();
    let mut simulation = turmoil::Builder::new()
        .simulation_duration(2 * DURATION)
        .build();
    simulation.client("everything", async move {
        let (mut random, start, mut due) = (
            SmallRng::seed_from_u64(seed),
            Instant::now(),
            Duration::ZERO,
        );
        let (gaps, svc_a) = (Exp::new(250.0)?, LogNormal::new(8_f64.ln(), 0.5)?);
        while due < DURATION {
            sleep_until(start + due).await;
            let (world, sent, a_ms) = (shared.clone(), Instant::now(), random.sample(svc_a));
            let b_ms = random
                .random_bool(0.5)
                .then(|| if random.random_bool(0.06) { 150.0 } else { 4.0 });
            tokio::spawn(async move {
                let ok = match b_ms {
                    Some(b_ms) => {
                        join(call(&world.0, a_ms), call(&world.1, b_ms)).await == (true, true)
                    }
                    None => call(&world.0, a_ms).await,
                };
                let ms = sent.elapsed().as_secs_f64() * 1e3;
                if due >= WARMUP {
                    world.2.lock().unwrap().push(if ok && ms <= BUDGET_MS {
                        ms
                    } else {
                        PENALTY_MS
                    });
                }
            });
            due += Duration::from_secs_f64(random.sample(gaps));
        }
        sleep(2 * TIMEOUT).await;
        Ok(())
    });
    simulation.run().unwrap();
    let mut latencies = world.2.lock().unwrap().clone();
    latencies.sort_by(f64::total_cmp);
    latencies
}

fn main() {
    let timed = |seed| {
        let start = std::time::Instant::now();
        (
            replay(seed),
            DURATION.as_secs_f64() / start.elapsed().as_secs_f64(),
        )
    };
    let mut runs: Vec<_> = (0..9).map(timed).collect();
    runs.sort_by(|a, b| a.1.total_cmp(&b.1));
    let (latencies, speed) = &runs[runs.len() / 2];
    let ok_rate =
        latencies.iter().filter(|&&ms| ms < PENALTY_MS).count() as f64 / latencies.len() as f64;
    println!(
        r#"{{"speed":{speed},"ok_rate":{ok_rate},"p50":{}}}"#,
        latencies[latencies.len() / 2]
    );
}
