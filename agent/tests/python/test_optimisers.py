"""The evaluators, each through its optimiser's own loader."""

import asyncio
import json
import os
import subprocess
import sys

import pytest
from conftest import policy
from openevolve.config import EvaluatorConfig
from openevolve.evaluator import Evaluator

# From worst to best. The first two are invalid.
PROGRAMS = [
    "fn main( {",
    policy("concurrent").replace("&values", "&values[..0]"),
    policy("serial"),
    policy("fixed_hedge"),
]

SHINKA = """
import json, sys
from shinka.launch import JobScheduler, LocalJobConfig
scheduler = JobScheduler("local", LocalJobConfig(eval_program_path=sys.argv[1]))
results = [scheduler.run(path, path + ".results")[0] for path in sys.argv[2:]]
print(json.dumps(results))
"""


@pytest.fixture(autouse=True)
def two_levels(monkeypatch):
    # Each test has its own repository, and so its own copy of this module.
    monkeypatch.delitem(sys.modules, "tailbench_verdict", raising=False)
    monkeypatch.setenv("TAILBENCH_FLAGS", "--levels level2,level3")


def openevolve(repo, source, **config):
    path = str(repo.path / "optimisers/openevolve_evaluator.py")
    evaluator = Evaluator(EvaluatorConfig(**config), path, suffix=".rs")
    metrics = asyncio.run(evaluator.evaluate_program(source, "id"))
    return metrics["combined_score"], evaluator.get_pending_artifacts("id")


@pytest.mark.parametrize("cascade", [False, True])
def test_openevolve_ranks_invalid_programs_below_a_regression(repo, cascade):
    config = {"cascade_evaluation": cascade, "cascade_thresholds": [1.01]}
    results = [openevolve(repo, source, **config) for source in PROGRAMS]
    broken, wrong, worse, better = [score for score, _ in results]
    assert broken == wrong == 0 < worse < 1 < better
    assert "Improved" in results[3][1]["summary"]
    classes = [one["class"] for one in repo.json("history", "--json")["evals"]]
    assert classes == (["quick"] * 4 + ["small"] if cascade else ["small"] * 4)


def test_the_evaluator_keeps_its_own_deadline_and_survives_a_missing_tool(repo, monkeypatch):
    monkeypatch.setenv("TAILBENCH_DEADLINE_S", "1")
    monkeypatch.setenv("TAILBENCH_FLAGS", "--seeds 10000")
    score, artifacts = openevolve(repo, PROGRAMS[3])
    assert score == 0 and "did not end" in artifacts["summary"]
    monkeypatch.setenv("TAILBENCH", "no-such-tool")
    score, artifacts = openevolve(repo, PROGRAMS[3])
    assert score == 0 and "no verdict" in artifacts["summary"]


def test_shinka_reads_both_files(repo, tmp_path):
    paths = [tmp_path / f"{number}.rs" for number in range(len(PROGRAMS))]
    for path, source in zip(paths, PROGRAMS, strict=True):
        path.write_text(source)
    # Its dependencies conflict with the MCP client's, so it has its own environment.
    python = os.environ["SHINKA_PYTHON"]
    command = [python, "-c", SHINKA, repo.path / "optimisers/evaluate.py", *paths]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    results = json.loads(output.splitlines()[-1])
    assert [one["correct"]["correct"] for one in results] == [False, False, True, True]
    broken, wrong, worse, better = [one["metrics"]["combined_score"] for one in results]
    assert broken == wrong == 0 < worse < 1 < better
    assert "incorrect" in results[1]["correct"]["error"]
    assert results[3]["metrics"]["public"]["verdict"] == "improved"
    assert "Improved" in results[3]["metrics"]["text_feedback"]
