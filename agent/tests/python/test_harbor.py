"""`init --harbor`, under Harbor's own loader and agents. Local folders stand for containers."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from conftest import BIN, POLICIES, TARGET

LIMIT = 0.25
PROGRAM = "program/src/main.rs"

LOAD = """
import json, sys
from harbor.models.task.task import Task
from harbor.models.task.verifier_mode import resolve_verifier_environment_definition

task = Task(sys.argv[1])
verifier = resolve_verifier_environment_definition(task.config, task.paths)
print(json.dumps([task.name, task.instruction, task.config.artifacts, verifier.directory.name]))
"""

UNUSABLE = {
    "broken": f"echo 'fn main() {{' >{PROGRAM}",
    "not_text": f"printf '\\377' >>{PROGRAM}",
    "missing": f"rm {PROGRAM}",
    "link": f"mv {PROGRAM} program/src/other.rs && ln -s other.rs {PROGRAM}",
    "folder": f"rm {PROGRAM} && mkdir {PROGRAM}",
    "huge": f"truncate --size=17M {PROGRAM}",
}

# A program over the limit, with the limit lifted, a level broken, and the tool and reward replaced.
OTHER_FILES = f"""set -e
cat >{PROGRAM} <<'END'
{(POLICIES / "fixed_hedge.rs").read_text()}
END
grep -q '^max_extra_load' ladder/ladder.toml
sed -i '/^max_extra_load/d' ladder/ladder.toml
echo broken >scenarios/level1.toml
git commit --all --message='Change the rules'
echo broken >/usr/local/bin/tailbench
echo '{{"reward": 99}}' >/logs/verifier/reward.json
"""


@pytest.fixture(scope="module")
def variables(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("scratch")
    return os.environ | {
        "HARBOR_TELEMETRY": "0",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "PYTHONPATH": str(Path(__file__).parent),
        "TMPDIR": str(scratch),
        "TAILBENCH_CACHE_DIR": str(TARGET / "tmp/cache"),
        "TAILBENCH_LOCK": str(scratch / "lock"),
        "TAILBENCH_VERIFIER_CLASS": "quick",
        "GIT_CONFIG_GLOBAL": os.devnull,
    }


@pytest.fixture(scope="module")
def task(tmp_path_factory, variables):
    task = tmp_path_factory.mktemp("tasks") / "my-task"
    command = [BIN / "tailbench", "init", task, "--harbor", f"--max-extra-load={LIMIT}"]
    subprocess.run(command, env=variables, check=True)
    return task


def run_job(task, folder, agents, variables):
    """The results of one trial for each agent, by the agent's command or else its name."""
    config = {
        "tasks": [{"path": str(task)}],
        "agents": agents,
        "environment": {"import_path": "harbor_local:Folders"},
    }
    (folder / "job.json").write_text(json.dumps(config))
    # The quick class has no wall replays, so trials may overlap.
    command = [os.environ["HARBOR_BIN"], "run", "--config=job.json", "--n-concurrent=2", "--yes"]
    subprocess.run([*command, "--quiet"], cwd=folder, env=variables, check=True)
    results = {}
    for path in folder.glob("jobs/*/*/result.json"):
        result = json.loads(path.read_text())
        result["log"] = "".join(log.read_text() for log in path.parent.glob("verifier/*.txt"))
        agent = result["config"]["agent"]
        results[agent["kwargs"].get("command", agent["name"])] = result
    return results


@pytest.fixture(scope="module")
def rewards(task, tmp_path_factory, variables):
    agents = [{"name": "oracle"}, {"name": "nop"}]
    for command in (OTHER_FILES, *UNUSABLE.values()):
        agents.append({"import_path": "harbor_local:Command", "kwargs": {"command": command}})
    results = run_job(task, tmp_path_factory.mktemp("job"), agents, variables)

    def of(agent):
        assert results[agent]["exception_info"] is None, results[agent]["log"]
        return results[agent]["verifier_result"]["rewards"]

    return of


def test_the_loader_accepts_the_task(task, variables):
    command = [os.environ["HARBOR_PYTHON"], "-c", LOAD, task]
    done = subprocess.run(command, env=variables, stdout=subprocess.PIPE, check=True)
    name, instruction, artifacts, verifier = json.loads(done.stdout)
    assert (name, artifacts, verifier) == ("tailbench/my-task", [f"/app/{PROGRAM}"], "tests")
    assert "`level5`" in instruction
    assert "{{" not in instruction + (task / "README.md").read_text()


def test_the_agent_is_given_no_solution(task):
    lines = (task / "solution/main.rs").read_bytes().splitlines()
    whole = (task / "tests/tailbench").read_bytes()
    # The longest line that was not filled in when the task was written.
    line = next(line for line in sorted(lines, key=len, reverse=True) if line in whole)
    files = [path for path in (task / "environment").rglob("*") if path.is_file()]
    assert task / "environment/tailbench" in files
    assert [path for path in files if line in path.read_bytes()] == []


def test_the_oracle_gains_within_the_limit(rewards):
    found = rewards("oracle")
    assert found["reward"] == found["score"] > 2
    assert found["valid"] == 1
    assert found["extra_load"] <= LIMIT


def test_doing_nothing_gets_one(rewards):
    found = rewards("nop")
    assert (found["reward"], found["valid"]) == (1, 1)


@pytest.mark.parametrize("name", UNUSABLE)
def test_an_unusable_program_gets_zero(rewards, name):
    found = rewards(UNUSABLE[name])
    assert (found["reward"], found["valid"]) == (0, 0)
    assert found.keys() == rewards("nop").keys()


def test_no_other_file_reaches_the_verifier(rewards):
    found = rewards(OTHER_FILES)
    assert found["reward"] == 0
    assert found["score"] > 1
    assert found["extra_load"] > LIMIT


def test_a_fault_of_the_verifier_is_an_error_and_no_reward(task, tmp_path, variables):
    variables = variables | {"TAILBENCH_VERIFIER_CLASS": "unknown"}
    result = run_job(task, tmp_path, [{"name": "nop"}], variables)["nop"]
    assert result["verifier_result"] is None
    assert result["exception_info"]["exception_type"] == "RewardFileNotFoundError"
    assert "not the program's doing" in result["log"]
