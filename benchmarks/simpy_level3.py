"""Level 3 with the baseline, under SimPy. Prints its speed and figures as JSON.

It is written to be fast: a call is one process with no racing timer, since a call in a FIFO queue
with one timeout always has a place by its deadline. Times are milliseconds.
"""

import json
import math
import random
import time
from collections.abc import Generator
from typing import Any

import simpy

DURATION = 60_000.0
WARMUP = 5_000.0
TIMEOUT = 100.0
BUDGET = 60.0
PENALTY = 600.0


def replay(seed: int) -> list[float]:
    """Return every latency after the warm-up, sorted."""
    env = simpy.Environment()
    draws = random.Random(seed)
    svc_a, svc_b = simpy.Resource(env, 96), simpy.Resource(env, 64)
    latencies: list[float] = []

    def call(places: simpy.Resource, service: float) -> Generator[Any, Any, bool]:
        deadline = env.now + TIMEOUT
        with places.request() as place:
            yield place
            left = deadline - env.now
            yield env.timeout(min(service, left))
        return bool(service <= left)

    def request() -> Generator[Any, Any, None]:
        sent = env.now
        second = None
        if draws.random() < 0.5:
            second = env.process(call(svc_b, 150.0 if draws.random() < 0.06 else 4.0))
        ok = yield from call(svc_a, draws.lognormvariate(math.log(8.0), 0.5))
        if second is not None:
            ok = (yield second) and ok
        if sent >= WARMUP:
            latency = env.now - sent
            latencies.append(latency if ok and latency <= BUDGET else PENALTY)

    def load() -> Generator[Any, Any, None]:
        while env.now < DURATION:
            env.process(request())
            yield env.timeout(draws.expovariate(0.25))

    env.process(load())
    env.run()
    return sorted(latencies)


def main() -> None:
    """Print the median of five replays."""
    runs = []
    for seed in range(5):
        start = time.perf_counter()
        latencies = replay(seed)
        runs.append((DURATION / 1000 / (time.perf_counter() - start), latencies))
    speed, latencies = sorted(runs)[len(runs) // 2]
    ok_rate = sum(latency < PENALTY for latency in latencies) / len(latencies)
    p50 = latencies[len(latencies) // 2]
    print(json.dumps({"speed": speed, "ok_rate": ok_rate, "p50": p50}))


if __name__ == "__main__":
    main()
