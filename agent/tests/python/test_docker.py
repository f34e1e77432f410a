"""The compose file, and its three commands outside containers."""

import json
import os
import re
import subprocess

from conftest import TOP


def services(**variables):
    done = subprocess.run(
        ["docker-compose", "config", "--format", "json"],
        cwd=TOP / "docker",
        env={**os.environ, **variables},
        stdout=subprocess.PIPE,
        check=True,
    )
    return json.loads(done.stdout)["services"]


def test_each_has_its_own_cpu_and_the_program_sees_only_its_sockets():
    found = services()
    assert sorted(service["cpuset"] for service in found.values()) == ["0", "1", "2"]
    assert {volume["source"] for volume in found["program"]["volumes"]} == {"calls", "requests"}


def test_the_three_commands_make_a_run_and_all_exit(repo, tmp_path):
    def outside(service):
        mounts = {volume["target"]: volume["source"] for volume in service["volumes"]}
        mounts = {target: tmp_path / source for target, source in mounts.items()}
        mounts |= {"/results": tmp_path / "results"} if "/results" in mounts else {}
        for folder in mounts.values():
            folder.mkdir(exist_ok=True)
        # A path that is not in one of its own volumes is a KeyError.
        return [
            re.sub(r"(?<==)/\w+", lambda top: str(mounts[top[0]]), word)
            for word in service["command"]
        ]

    found = services(SCENARIO="smoke.toml", REPEAT="2")
    running = {name: subprocess.Popen(outside(service)) for name, service in found.items()}
    try:
        codes = {name: process.wait(600) for name, process in running.items()}
    finally:
        for process in running.values():
            process.kill()
    reports = [json.loads(path.read_text()) for path in tmp_path.glob("results/*/report.*.json")]
    assert [(report["n_answered"], report["n_incorrect"]) for report in reports] == [(5, 0)] * 2
    # A busy host may make dispatches late.
    late = any(report["failed"] for report in reports)
    assert codes == {"downstreams": 0, "program": 0, "loadgen": 6 if late else 0}
