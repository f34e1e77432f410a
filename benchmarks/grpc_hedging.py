"""Sets what `tailbench tune --policy grpc` predicts against a real @grpc/grpc-js client.

For each scenario it tunes the policy, then replays the same latencies on real timers, with no
hedging and with the printed config. It prints a Markdown table, and exits with 1 if a mark is
missed. It takes about three minutes, and needs an idle machine. After `.ci/install target/tools`:

    NODE_PATH=target/tools/grpc/node_modules python3 benchmarks/grpc_hedging.py PATH_TO_TAILBENCH
"""

import argparse
import json
import math
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import NormalDist
from typing import Any

REPLAY = Path(__file__).resolve().parent / "grpc/replay.js"
SERVICE = "backend"
# Node ends a session that has more than about 33 streams a second canceled, and each loser is one.
RATE_RPS = 200
WARMUP_S = 2
MAX_EXTRA_LOAD = 0.1
TRIALS = 40
# How many evenly spaced quantiles of a distribution the server draws from.
QUANTILES = 20_000

P99_MARK = 0.15
EXTRA_LOAD_MARK = 0.03

# The real server has no queue and no timeout, so the scenario's are far out of reach.
SCENARIO = """\
[scenario]
id = "{id}"
seed = 1
duration_s = 30
warmup_s = {warmup_s}

[load]
arrival = "poisson"
rate_rps = {rate_rps}

[slo]
budget_ms = 2000

[[request_class]]
name = "call"
weight = 1
requires = ["{service}"]

[[downstream]]
id = "{service}"
distribution = {distribution}
capacity = 1000
timeout_ms = 2000
cancellation = "running"
"""


@dataclass(frozen=True)
class Case:
    """One distribution, as a scenario states it and as a quantile function.

    The server's latencies come from the second, so that they owe nothing to tailbench's sampler.
    """

    id: str
    distribution: str
    quantile: Callable[[float], float]


def bimodal(fast_ms: float, slow_ms: float, p_slow: float, jitter: float) -> Case:
    def quantile(q: float) -> float:
        p_fast = 1 - p_slow
        mode, within = (fast_ms, q / p_fast) if q < p_fast else (slow_ms, (q - p_fast) / p_slow)
        return mode * (1 + jitter * (2 * within - 1))

    keys = f"{fast_ms = }, {slow_ms = }, {p_slow = }, {jitter = }"
    return Case("bimodal", f'{{ kind = "bimodal", {keys} }}', quantile)


def lognormal(median_ms: float, sigma: float) -> Case:
    return Case(
        "lognormal",
        f'{{ kind = "lognormal", {median_ms = }, {sigma = } }}',
        lambda q: median_ms * math.exp(sigma * NormalDist().inv_cdf(q)),
    )


def pareto(scale_ms: float, alpha: float) -> Case:
    return Case(
        "pareto",
        f'{{ kind = "pareto", {scale_ms = }, {alpha = } }}',
        lambda q: scale_ms * math.pow(1 - q, -1 / alpha),
    )


# Node's timers count whole milliseconds, and a real call takes about 2 ms more than the server
# sleeps. Calls that would have ended just inside the delay are then hedged, so the latencies here
# are spread over tens of milliseconds. A narrow mode misses the mark for extra load: with a fast
# mode of 21 to 39 ms and a hedge at 39 ms, the client sent 15% more calls, and not 5%.
CASES = [
    bimodal(fast_ms=60, slow_ms=600, p_slow=0.05, jitter=0.8),
    lognormal(median_ms=30, sigma=0.8),
    pareto(scale_ms=25, alpha=2.5),
]


def output(*words: str | Path, cwd: Path | None = None, stdin: str = "") -> str:
    """Run a command and return its stdout, or exit with all that it said."""
    done = subprocess.run(words, cwd=cwd, input=stdin, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        sys.exit(f"{' '.join(map(str, words))} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def tune(tailbench: Path, folder: Path, case: Case, seed: int) -> Any:
    scenario = folder / f"{case.id}.toml"
    scenario.write_text(
        SCENARIO.format(
            id=case.id,
            distribution=case.distribution,
            service=SERVICE,
            rate_rps=RATE_RPS,
            warmup_s=WARMUP_S,
        )
    )
    words = f"--policy grpc --max-extra-load {MAX_EXTRA_LOAD} --trials {TRIALS} --seed {seed}"
    return json.loads(
        output(tailbench, "tune", "--scenario", scenario, *words.split(), "--json", cwd=folder)
    )


def replay(case: Case, config: str | None, seconds: int, seed: int) -> Any:
    plan = {
        "service": SERVICE,
        "config": config,
        "latencies_ms": [case.quantile((i + 0.5) / QUANTILES) for i in range(QUANTILES)],
        "rate_rps": RATE_RPS,
        "warmup": RATE_RPS * WARMUP_S,
        "count": RATE_RPS * seconds,
        "seed": seed,
    }
    return json.loads(output("node", REPLAY, stdin=json.dumps(plan)))


def describe(config: str) -> str:
    """The policy that the client was given, in a few words."""
    for method in json.loads(config).get("methodConfig", []):
        if policy := method.get("hedgingPolicy"):
            delay_ms = 1000 * float(policy["hedgingDelay"].removesuffix("s"))
            return f"At {delay_ms:g} ms, {policy['maxAttempts']} attempts"
    return "None, as tuned"


def report(case: Case, hedge: str, predicted: Any, measured: Any) -> bool:
    """Print one row, and return whether it meets both marks."""
    p99_error = predicted["p99"] / measured["p99"] - 1
    load_error = predicted["extra_load"] - measured["extra_load"]
    is_met = bool(abs(p99_error) <= P99_MARK and abs(load_error) <= EXTRA_LOAD_MARK)
    print(
        f"| {case.id} | {hedge} "
        f"| {predicted['p99']:.1f} | {measured['p99']:.1f} | {p99_error:+z.1%} "
        f"| {predicted['extra_load']:z.1%} | {measured['extra_load']:.1%} "
        f"| {100 * load_error:+z.1f} | {'met' if is_met else 'missed'} |",
        flush=True,
    )
    return is_met


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("tailbench", help="the path of the tailbench binary")
    parser.add_argument("--seconds", type=int, default=25, help="measured in each real replay")
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    for program in (arguments.tailbench, "node"):
        if shutil.which(program) is None:
            parser.error(f"cannot run {program}")
    tailbench = Path(shutil.which(arguments.tailbench) or "").resolve()

    with tempfile.TemporaryDirectory() as folder:
        tunings = [tune(tailbench, Path(folder), case, arguments.seed) for case in CASES]

    print(
        "| Latencies | Hedge | Predicted p99 (ms) | Measured p99 (ms) | Error "
        "| Predicted extra load | Measured extra load | Error (points) | Marks |"
    )
    print("|---" * 9 + "|")
    met = []
    for number, (case, tuning) in enumerate(zip(CASES, tunings, strict=True)):
        level = tuning["verdict"]["levels"][0]
        # Each case has draws of its own, so that one unlucky sample does not tilt every row.
        seed = arguments.seed * len(CASES) + number
        for hedge, config, predicted in (
            ("None", None, level["baseline"]),
            (describe(tuning["config"]), tuning["config"], level["candidate"]),
        ):
            measured = replay(case, config, arguments.seconds, seed)
            met.append(report(case, hedge, predicted, measured))
    print(
        f"\nThe marks are p99 within {P99_MARK:.0%} of the measured one, and extra load within "
        f"{100 * EXTRA_LOAD_MARK:g} points. Each row measures {RATE_RPS * arguments.seconds:,} "
        f"requests at {RATE_RPS} a second."
    )
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
