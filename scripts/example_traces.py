"""Writes examples/shop.otlp.jsonl.gz: made-up traces of a shop's checkout, as a collector saves them.

The service calls `auth`, then `price` and `stock` at once, then `orders`. One `stock` call in 30 is slow.
"""

import gzip
import itertools
import json
import random
from collections.abc import Iterator
from pathlib import Path

Span = dict[str, str | int]

REQUESTS = 1000
RATE_RPS = 80
START_MS = 1_767_225_600_000
# Each stage's calls: a service, its operation and its median time in milliseconds.
STAGES = [
    [("auth", "Check", 3)],
    [("price", "Quote", 6), ("stock", "Count", 8)],
    [("orders", "Add", 5)],
]
SERVER, CLIENT = 2, 3


def trace(number: int, start: float, dice: random.Random) -> Iterator[tuple[str, Span]]:
    """Each span of one request, with its service."""
    ids = itertools.count(2)

    def span(own: int, parent: int, name: str, kind: int, begin: float, end: float) -> Span:
        return {
            "traceId": f"{number:032x}",
            "spanId": f"{own:016x}",
            "parentSpanId": f"{parent:016x}" if parent else "",
            "name": name,
            "kind": kind,
            "startTimeUnixNano": str(START_MS * 10**6 + round(begin * 100) * 10**4),
            "endTimeUnixNano": str(START_MS * 10**6 + round(end * 100) * 10**4),
        }

    size = dice.lognormvariate(0, 0.25)
    now = start
    for stage in STAGES:
        now += dice.uniform(0.2, 0.6)
        ends = []
        for service, operation, median in stage:
            took = median * size * dice.lognormvariate(0, 0.15)
            took *= 12 if service == "stock" and dice.random() < 1 / 30 else 1
            client = next(ids)
            yield "checkout", span(client, 1, operation, CLIENT, now, now + took)
            yield service, span(next(ids), client, operation, SERVER, now + 0.1, now + took - 0.1)
            ends.append(now + took)
        now = max(ends)
    yield "checkout", span(1, 0, "POST /checkout", SERVER, start, now + dice.uniform(0.5, 1.5))


def batch(spans: list[tuple[str, Span]]) -> str:
    """One line of the file."""
    resources = [
        {
            "resource": {"attributes": [{"key": "service.name", "value": {"stringValue": name}}]},
            "scopeSpans": [{"spans": [span for service, span in spans if service == name]}],
        }
        for name in sorted({service for service, _ in spans})
    ]
    return json.dumps({"resourceSpans": resources}, separators=(",", ":")) + "\n"


def main() -> None:
    dice = random.Random(1)
    starts = itertools.accumulate(dice.expovariate(RATE_RPS / 1000) for _ in range(REQUESTS))
    spans = [span for number, at in enumerate(starts, 1) for span in trace(number, at, dice)]
    text = "".join(batch(spans[first : first + 512]) for first in range(0, len(spans), 512))
    path = Path(__file__).resolve().parents[1] / "examples/shop.otlp.jsonl.gz"
    path.write_bytes(gzip.compress(text.encode(), mtime=0))


if __name__ == "__main__":
    main()
