"""Reads the folder of a `tailbench run` into data frames. Times are milliseconds."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

RESULTS = Path(os.environ.get("TAILBENCH_RESULTS", Path(__file__).parent.parent / "results"))


@dataclass
class Run:
    """A stored run. Its figures are tailbench's own; nothing here works them out again."""

    folder: Path

    @property
    def about(self) -> Any:
        """Its `run.json`."""
        return json.loads((self.folder / "run.json").read_text())

    def reports(self) -> pd.DataFrame:
        """A row for each replay."""
        paths = sorted(self.folder.glob("report*.json"), key=lambda path: (len(path.name), path))
        return pd.DataFrame([json.loads(path.read_text()) for path in paths])

    def requests(self) -> pd.DataFrame:
        """The first replay after its warm-up. `scored` is the penalty unless it was ok."""
        scenario = self.about["scenario"]
        frame = pd.read_json(min(self.folder.glob("requests*.jsonl")), lines=True)
        frame["due_s"] = frame.intended_dispatch_ns / 1e9
        frame["latency"] = (frame.completion_ns - frame.intended_dispatch_ns) / 1e6
        frame["scored"] = frame.latency.where(frame.outcome == "ok", scenario["slo"]["penalty_ms"])
        return frame[frame.due_s >= scenario["scenario"]["warmup_s"]]

    def calls(self) -> pd.DataFrame:
        """Every call of those requests."""
        frame = pd.json_normalize(self.requests().to_dict("records"), "spans", ["request_id"])
        return frame.assign(queue_wait=frame.queue_wait_ns / 1e6, service=frame.service_ns / 1e6)


def runs() -> list[Run]:
    """Every run that finished a replay, oldest first."""
    found = [Run(path.parent) for path in RESULTS.glob("[!.]*/run.json")]
    found = [run for run in found if run.about["replays"]]
    if not found:
        raise FileNotFoundError(f"There is no run under {RESULTS}. Try `tailbench run level3`.")
    return sorted(found, key=lambda run: str(run.about["started"]))


def plot_tail(axes: Axes, latencies: "pd.Series[float]", label: str) -> None:
    """Latency against percentile, with each further nine as wide as the last."""
    ordered = np.sort(latencies.to_numpy())
    nines = -np.log10(1 - np.arange(len(ordered)) / len(ordered))
    axes.plot(nines, ordered, label=label)
    names = ["p0", "p90", "p99", "p99.9", "p99.99"][: int(nines[-1]) + 1]
    axes.set_xticks(range(len(names)), names)
    axes.set(yscale="log", ylabel="ms")
