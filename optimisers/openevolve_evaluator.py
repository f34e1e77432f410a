"""The evaluator for OpenEvolve. `combined_score` is to be maximised; 1 is the baseline."""

import sys
from pathlib import Path

from openevolve.evaluation_result import EvaluationResult

sys.path.insert(0, str(Path(__file__).resolve().parent))

from tailbench_verdict import judge, stop


def _result(program_path: str, eval_class: str) -> EvaluationResult:
    judged = judge(program_path, eval_class)
    if judged.verdict == "error":
        raise stop(judged.feedback)
    # OpenEvolve may average the metrics, so there is only the one.
    return EvaluationResult(
        metrics={"combined_score": judged.score},
        artifacts={"verdict": judged.verdict, "summary": judged.feedback},
    )


def evaluate(program_path: str, eval_class: str = "small") -> EvaluationResult:
    """The class that decides. OpenEvolve's `evaluator_args` can name another."""
    return _result(program_path, eval_class)


def evaluate_stage1(program_path: str) -> EvaluationResult:
    """The quick class, as a screen."""
    return _result(program_path, "quick")


def evaluate_stage2(program_path: str) -> EvaluationResult:
    """The default class, for a program that passed the screen."""
    return evaluate(program_path)
