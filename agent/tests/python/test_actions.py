"""The workflows' own shell, run in a clone shaped as GitHub Actions leaves one."""

import json
import os
import re

import pytest
import yaml
from conftest import Repo, policy

PROGRAM = "program/src/main.rs"


def load(repo, path):
    return yaml.safe_load((repo.path / ".github" / path).read_text())


def bash(repo, step, **variables):
    command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
    return repo.run(*command, env={**os.environ, **variables})


def pull_request(repo, files):
    """The runner's clone: shallow, with remote refs only, at a detached merge commit."""
    repo.git("switch", "--create", "change")
    for path, text in files.items():
        (repo.path / path).write_text(text)
    repo.git("add", "--all")
    repo.git("commit", "--message=$(touch pwned) `id`")
    repo.git("switch", "main")
    (repo.path / "NEWS").write_text("The base has moved on.")
    repo.git("add", "NEWS")
    repo.git("commit", "--message=News")
    repo.git("switch", "--detach")
    repo.git("merge", "--no-ff", "--no-edit", "change")
    repo.git("update-ref", "refs/pull/1/merge", "HEAD")
    clone = Repo(repo.path.parent / "runner")
    repo.git("init", clone.path)
    refs = "+refs/pull/1/merge:refs/remotes/pull/1/merge"
    clone.git("fetch", "--no-tags", "--depth=2", f"file://{repo.path}", refs)
    clone.git("checkout", "--force", "refs/remotes/pull/1/merge")
    return clone


def run_gate(clone, from_base=True, accept="false"):
    sha = clone.git("rev-parse", "HEAD")
    if from_base:
        steps = load(clone, "workflows/tailbench.yml")["jobs"]["gate"]["steps"]
        assert bash(clone, steps[1]).returncode == 0
    summary = clone.path.parent / "summary"
    summary.touch()
    done = bash(
        clone,
        load(clone, "actions/gate/action.yml")["runs"]["steps"][1],
        GITHUB_SHA=sha,
        GITHUB_STEP_SUMMARY=str(summary),
        RUNNER_TEMP=str(clone.path.parent),
        ACCEPT=accept,
        REQUIRE_IMPROVEMENT="false",
        CLASS="small",
    )
    return done, summary.read_text()


WORSE = {
    PROGRAM: policy("concurrent").replace(
        "let calls", "tokio::time::sleep(request.remaining()).await; let calls"
    )
}
WEAKER = {".github/actions/gate/action.yml": "runs: {steps: [{}, {run: 'true'}]}"}


@pytest.mark.parametrize(
    ("files", "accept", "code", "words"),
    [
        ({PROGRAM: policy("fixed_hedge")}, "false", 0, "tailbench: improved"),
        (WORSE, "false", 9, "tailbench: regressed"),
        (WORSE, "true", 0, "has accepted"),
        ({"README.md": "words"}, "false", 0, "leaves the program alone"),
        (WEAKER, "false", 0, "It changes the rules"),
        (WORSE | WEAKER, "true", 3, "Split it"),
    ],
)
def test_the_gate_of_the_base_judges_the_merge_commit(repo, files, accept, code, words):
    done, summary = run_gate(pull_request(repo, files), accept=accept)
    assert done.returncode == code and words in summary, done


def test_the_action_refuses_to_run_from_the_pull_request(repo):
    done, _ = run_gate(pull_request(repo, WORSE), from_base=False)
    assert done.returncode == 10 and "must run from the base" in done.stdout


def test_what_a_program_prints_is_never_a_command_or_markup(repo):
    source = 'fn main() { panic!("\\n::error::forged\\n`<img src=x>` @someone") }'
    done, summary = run_gate(pull_request(repo, {PROGRAM: source}))
    lines = done.stdout.splitlines()
    token = lines[0].removeprefix("::stop-commands::")
    assert len(token) == 32 and lines[-1] == f"::{token}::" and not done.stderr
    outside_code = re.sub(r"(`+) .*? \1", "", summary)
    assert "forged" in summary and not re.search("forged|<img|@", outside_code)


def test_no_script_has_an_expression_and_no_job_that_can_write_runs_a_candidate(repo):
    for path in (repo.path / ".github").rglob("*.yml"):
        file = load(repo, path)
        assert "secrets." not in path.read_text()
        assert "write" not in file.get("permissions", {}).values()
        for job in file.get("jobs", {"action": file.get("runs")}).values():
            can_write = "write" in job.get("permissions", {}).values()
            for step in job["steps"]:
                uses = step.get("uses", "")
                assert "${{" not in step.get("run", "")
                assert not (can_write and re.search("checkout|^[.]/", uses))
                assert "checkout" not in uses or not step["with"]["persist-credentials"]


@pytest.mark.parametrize(
    ("existing", "call"),
    [("", "POST repos/o/r/issues/7/comments"), ("42", "PATCH repos/o/r/issues/comments/42")],
)
def test_there_is_one_comment(repo, tmp_path, existing, call):
    mock = tmp_path / "gh"
    mock.write_text(
        f'#!/bin/sh\ncase "$*" in *--paginate*) echo {existing};; *) echo "$*";; esac\n'
    )
    mock.chmod(0o755)
    (repo.path / "summary.md").write_text("verdict")
    step = load(repo, "workflows/tailbench.yml")["jobs"]["comment"]["steps"][1]
    path = f"{tmp_path}:{os.environ['PATH']}"
    done = bash(repo, step, PATH=path, GITHUB_REPOSITORY="o/r", NUMBER="7")
    assert call in done.stdout
    assert (repo.path / "comment.md").read_text() == "<!-- tailbench -->\nverdict"


def test_the_matrix_runs_under_gnu_parallel(repo, tmp_path):
    repo.git("switch", "--create", "variant/$(x)")
    (repo.path / PROGRAM).write_text(policy("fixed_hedge"))
    repo.git("commit", "--all", "--message=Hedge")
    repo.git("switch", "main")
    jobs = load(repo, "workflows/tailbench-shards.yml")["jobs"]
    step = {
        name: next(step for step in job["steps"] if "run" in step) for name, job in jobs.items()
    }
    output = tmp_path / "output"
    shared = {"CLASS": "small", "RUNNER_TEMP": str(tmp_path), "GITHUB_OUTPUT": str(output)}
    bash(repo, step["plan"], CANDIDATE="variant/$(x)", SHARDS="3", **shared)
    plan = json.loads(output.read_text().removeprefix("plan="))

    (tmp_path / "shard.sh").write_text(step["shard"]["run"])
    one = f"SHARD={{}} RUNNER_TEMP={tmp_path}/shards/{{#}} bash -e {tmp_path}/shard.sh"
    variables = {**os.environ, **shared, "SEED": plan["seed"], "COMMIT": plan["commit"]}
    repo.run("parallel", one, ":::", *plan["shards"], env=variables, check=True)
    merged = bash(repo, step["merge"], GITHUB_STEP_SUMMARY=str(output), **shared)
    assert merged.returncode == 0 and "tailbench: improved" in output.read_text()
