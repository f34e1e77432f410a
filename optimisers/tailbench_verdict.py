"""Runs `tailbench eval` for an optimiser. It never raises, and an invalid program scores 0.

Environment: TAILBENCH is the binary; TAILBENCH_REPO the repository (by default the one
that holds this file); TAILBENCH_FLAGS more flags for the eval; TAILBENCH_DEADLINE_S the
most that one eval may take, waiting for the host included.
"""

import json
import os
import shlex
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

# OpenEvolve abandons an evaluation at 300 s, and leaves it running.
DEADLINE_S = 280.0
GRACE_S = 10.0
# A valid program scores at least this, so that it beats every invalid one.
LEAST_SCORE = 1e-6


@dataclass(frozen=True)
class Judged:
    """What an optimiser needs of a verdict."""

    feedback: str
    valid: bool = False
    score: float = 0.0
    verdict: str = "error"
    figures: dict[str, float] = field(default_factory=dict)


def judge(program: str, eval_class: str) -> Judged:
    """Evaluates the Rust file `program` against the repository's baseline."""
    try:
        return _read(_run(program, eval_class))
    except subprocess.TimeoutExpired as expired:
        return Judged(f"The eval did not end within {expired.timeout:.0f} s.")
    except (OSError, ValueError, KeyError, TypeError) as error:
        return Judged(f"tailbench gave no verdict: {error!r}")


def _run(program: str, eval_class: str) -> str:
    binary = os.environ.get("TAILBENCH", "tailbench")
    flags = shlex.split(os.environ.get("TAILBENCH_FLAGS", ""))
    deadline = float(os.environ.get("TAILBENCH_DEADLINE_S", DEADLINE_S))
    path = str(Path(program).resolve())
    with subprocess.Popen(
        [binary, "eval", "--file", path, "--class", eval_class, *flags],
        executable=Path(binary).resolve() if os.sep in binary else None,
        cwd=os.environ.get("TAILBENCH_REPO", Path(__file__).resolve().parent),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        encoding="utf-8",
    ) as process:
        try:
            return process.communicate(timeout=deadline)[0]
        except subprocess.TimeoutExpired:
            process.terminate()
            try:
                process.communicate(timeout=GRACE_S)
            except subprocess.TimeoutExpired:
                process.kill()
            raise


def _read(output: str) -> Judged:
    verdict = json.loads(output)
    lines = [verdict["summary"]]
    figures = {}
    for level in verdict["levels"]:
        if level["candidate"]:
            figures[f"{level['level']}_cost_ms"] = level["candidate"]["cost"]
        if level.get("diagnosis"):
            lines.append(f"{level['level']}: {level['diagnosis']}")
    for error in (verdict["error"] or {}).get("diagnostics", [])[1:]:
        lines.append(f"line {error['line']}: {error['message']}")
    lines += [warning["message"] for warning in verdict["warnings"]]
    valid = bool(verdict["levels"]) and verdict["gates"]["limits"] != "fail"
    score = max(verdict["score"], LEAST_SCORE) if valid else 0.0
    return Judged("\n".join(lines), valid, score, verdict["verdict"], figures)
