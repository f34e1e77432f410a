"""`init --harbor` in Harbor's own Docker environment, and tailbench in the images that it builds."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from conftest import BIN, POLICIES, TOP
from containers import RUST, docker, run_in

LIMIT = 0.25
PROGRAM = "program/src/main.rs"
BROKEN = f"echo 'fn main() {{' >{PROGRAM}"

UNUSABLE = {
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
echo broken >scenarios/level3.toml
git commit --all --message='Change the rules'
echo broken >/usr/local/bin/tailbench
echo '{{"reward": 99}}' >/logs/verifier/reward.json
"""

# The verifier's image, with the baseline where the agent's program would arrive.
ARRIVE = "cp -r /tests/repository /app && cd /app"


@pytest.fixture(scope="module")
def task(tmp_path_factory):
    task = tmp_path_factory.mktemp("tasks") / "my-task"
    flags = [f"--max-extra-load={LIMIT}", f"--base-image={RUST}"]
    level = f"--scenario={TOP / 'scenarios/level3.toml'}"
    subprocess.run([BIN / "tailbench", "init", task, "--harbor", level, *flags], check=True)
    return task


@pytest.fixture(scope="module")
def images(engine, task):
    """The agent's and the verifier's. Harbor's own builds then find every layer made."""
    names = {part: f"tailbench-test-{part}-{os.getpid()}" for part in ("environment", "tests")}
    for part, name in names.items():
        docker("build", "--network=none", f"--tag={name}", task / part)
    yield names
    docker("rmi", *names.values(), check=False)


@pytest.fixture(scope="module")
def rewards(images, task, tmp_path_factory):
    """By agent, from one job with Harbor's default of four trials at once."""
    agents = [{"name": "oracle"}, {"name": "nop"}]
    for command in (OTHER_FILES, BROKEN):
        agents.append({"import_path": "harbor_agent:Command", "kwargs": {"command": command}})
    folder = tmp_path_factory.mktemp("job")
    (folder / "job.json").write_text(json.dumps({"tasks": [{"path": str(task)}], "agents": agents}))
    variables = os.environ | {
        "HARBOR_TELEMETRY": "0",
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        "PYTHONPATH": str(Path(__file__).parent),
    }
    command = [os.environ["HARBOR_BIN"], "run", "--config=job.json", "--yes", "--quiet"]
    subprocess.run(command, cwd=folder, env=variables, check=True)
    found = {}
    for path in folder.glob("jobs/*/*/result.json"):
        result = json.loads(path.read_text())
        log = "".join(log.read_text() for log in path.parent.glob("verifier/*.txt"))
        assert result["exception_info"] is None, log
        agent = result["config"]["agent"]
        found[agent["kwargs"].get("command", agent["name"])] = result["verifier_result"]["rewards"]
    return found


def verify(images, before, *flags):
    """How the verifier ended, and its reward if it wrote one."""
    script = f"{ARRIVE}\n{before}\nbash /tests/test.sh >&2\ncat /logs/verifier/reward.json"
    done = run_in(images["tests"], *flags, script=script, check=False)
    return done, json.loads(done.stdout or "null")


def test_no_template_is_left_unfilled(task):
    texts = [path for path in task.glob("*/Dockerfile")] + list(task.glob("*.*"))
    assert [path for path in texts if "{{" in path.read_text()] == []
    assert "`level3`" in (task / "instruction.md").read_text()


def test_the_agents_image_holds_no_answer(task, images):
    whole = (BIN / "tailbench").read_bytes()
    lines = (task / "solution/main.rs").read_text().splitlines()
    # The longest line that was not filled in when the task was written.
    line = next(line for line in sorted(lines, key=len, reverse=True) if line.encode() in whole)
    search = 'grep -rlF -e "$LINE" /app /usr/local/bin /var/cache /tmp /root || true'
    flags = [f"--env=LINE={line}", f"--volume={task / 'solution'}:/tmp/control:ro"]
    found = run_in(images["environment"], *flags, script=search).stdout
    assert found == "/tmp/control/main.rs\n"


def test_the_oracle_gains_within_the_limit(rewards):
    found = rewards["oracle"]
    assert found["reward"] == found["score"] > 20
    assert (found["valid"], found["disturbed"]) == (1, 0)
    assert found["extra_load"] <= LIMIT


def test_doing_nothing_gets_one(rewards):
    assert (rewards["nop"]["reward"], rewards["nop"]["valid"]) == (1, 1)


def test_a_program_that_does_not_build_gets_zero(rewards):
    assert (rewards[BROKEN]["reward"], rewards[BROKEN]["valid"]) == (0, 0)


@pytest.mark.parametrize("name", UNUSABLE)
def test_an_unusable_file_gets_zero(images, rewards, name):
    _, found = verify(images, UNUSABLE[name])
    assert (found["reward"], found["valid"]) == (0, 0)
    assert found.keys() == rewards["nop"].keys()


def test_no_other_file_reaches_the_verifier(rewards):
    found = rewards[OTHER_FILES]
    assert found["reward"] == 0
    assert found["score"] > 1
    assert found["extra_load"] > LIMIT


def test_a_fault_of_the_verifier_gives_no_reward(images):
    done, found = verify(images, "", "--env=TAILBENCH_VERIFIER_CLASS=unknown")
    assert found is None
    assert "not the program's doing" in done.stderr


@pytest.mark.parametrize(("patience", "reward"), [(600, {"reward": 5, "disturbed": 0}), (0, None)])
def test_a_disturbed_eval_is_made_again_and_never_scored(images, patience, reward):
    # No host can be made to disturb just the first of two evals, so a script gives their results.
    stand_in = """
    cat >/usr/local/bin/tailbench <<'END'
#!/bin/sh
[ -e /tmp/again ] && echo '{"reward":5,"disturbed":0}' || echo '{"reward":1,"disturbed":1}'
touch /tmp/again
END
    ln -s /usr/bin/true /usr/local/bin/sleep
    """
    _, found = verify(images, stand_in, f"--env=TAILBENCH_VERIFIER_PATIENCE_S={patience}")
    assert found == reward


@pytest.mark.parametrize(("user", "cpus"), [("0:0", 2), ("4321:4321", 1.5)])
def test_tailbench_works_under_dockers_default_profile_as_doctor_says(images, user, cpus):
    cpus = min(cpus, len(os.sched_getaffinity(0)))
    script = """
    [[ $UID == 0 ]] || { cp -r /var/cache/tailbench /tmp/cache; export TAILBENCH_CACHE_DIR=/tmp/cache; }
    cp -r /examples/services /tmp/services && cd /tmp/services/python
    tailbench doctor --json
    tailbench eval --file /policies/fixed_hedge.rs --levels level3 --class quick --seed 1
    sed 's/let calls/if std::fs::read("\\/etc\\/passwd").is_ok() { std::process::exit(1) } &/' /policies/concurrent.rs >snoop.rs
    tailbench run smoke --file snoop.rs --clock virtual --json
    python3 -m http.server 8000 --bind 127.0.0.1 >/dev/null 2>&1 &
    reach="python3 -c 'import socket; socket.create_connection((\\"127.0.0.1\\", 8000))'"
    until sh -c "$reach" 2>/dev/null; do sleep 0.1; done
    tailbench run ../shop.toml --duration-s 0.5 --json --command "! $reach && python3 app.py" || true
    """
    mounts = [f"--volume={TOP / 'examples'}:/examples:ro", f"--volume={POLICIES}:/policies:ro"]
    done = run_in(images["environment"], f"--user={user}", f"--cpus={cpus}", *mounts, script=script)
    doctor, verdict, snoop, service = map(json.loads, done.stdout.splitlines())
    assert (doctor["host"]["sandbox"], doctor["service_sandbox"]) == ("full", "landlock")
    assert (len(doctor["cores"]), doctor["fixed_addresses"]) == (int(cpus), False)
    assert (verdict["verdict"], verdict["host"]["sandbox"]) == ("improved", "full")
    assert snoop["error"] is None
    assert service["replays"][0]["ok_rate"] > 0.5
