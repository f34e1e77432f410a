"""`docker compose up` in `docker/`, from a copy of the project that another user owns."""

import json
import os
import shutil
import subprocess

import pytest
from conftest import BIN, TARGET, TOP
from containers import DEBIAN, RUST, docker, run_in

OWNER = 4321
PROGRAM = "program/src/main.rs"


@pytest.fixture(scope="module")
def project(engine, tmp_path_factory):
    top = tmp_path_factory.mktemp("project")
    for name in ("agent", "docker", "harness", "ladder", "program", "scenarios"):
        shutil.copytree(TOP / name, top / name, symlinks=True)
    for name in (".dockerignore", "Cargo.lock", "Cargo.toml"):
        shutil.copy(TOP / name, top)
    level = (TOP / "scenarios/level3.toml").read_text().splitlines()
    shorter = {"duration_s": "duration_s = 2", "warmup_s": "warmup_s = 0"}
    lines = [shorter.get(line.partition(" ")[0], line) for line in level]
    (top / "scenarios/short.toml").write_text("\n".join(lines))
    mount = f"--volume={top}:/top"
    run_in(DEBIAN, mount, script=f"chown {OWNER}:{OWNER} /top/scenarios")
    yield top
    compose(top, "down", "--volumes", "--rmi=local")
    run_in(DEBIAN, mount, script=f"chown -R {os.getuid()}:{os.getgid()} /top")


def compose(project, *words, **variables):
    images = {"RUST_IMAGE": RUST, "DEBIAN_IMAGE": DEBIAN}
    own = {"COMPOSE_PROJECT_NAME": f"tailbench-test-{os.getpid()}", "SCENARIO": "short.toml"}
    variables = os.environ | images | own | variables
    return docker("compose", *words, cwd=project / "docker", env=variables, check=False)


def up(project, **variables):
    """How `docker compose up` ended, and the run that it stored."""
    before = set(project.glob("results/*"))
    done = compose(project, "up", **variables)
    assert compose(project, "ps", "--quiet").stdout == "", done.stdout
    return done, next(iter(set(project.glob("results/*")) - before), None)


def read(path):
    return json.loads(path.read_text())


def calls(path):
    """Each request's calls, and how long they were served."""
    records = map(json.loads, path.read_text().splitlines())
    return [[(s["downstream_id"], s["service_ns"]) for s in one["spans"]] for one in records]


def test_it_stores_the_users_run_with_the_figures_of_one_outside(project, tmp_path):
    done, run = up(project, REPEAT="1")
    assert run, done.stdout + done.stderr
    report = read(run / "report.0.json")
    # A busy host may make dispatches late.
    assert done.returncode == report["failed"], done.stdout + done.stderr
    assert {path.stat().st_uid for path in (run.parent, run, *run.iterdir())} == {OWNER}

    own = {"TAILBENCH_CACHE_DIR": str(TARGET / "tmp/cache"), "TAILBENCH_LOCK": str(tmp_path / "l")}
    command = [BIN / "tailbench", "run", project / "scenarios/short.toml", "--clock=virtual"]
    subprocess.run(command, cwd=tmp_path, env=os.environ | own, check=True)
    (outside,) = tmp_path.glob("results/2*")
    assert calls(run / "requests.0.jsonl") == calls(outside / "requests.jsonl")
    expected = read(outside / "report.json")
    assert report["n"] == expected["n"] > 100
    assert report["failed"] or expected["p50"] < report["p50"] < 2 * expected["p50"]

    described = read(run / "run.json")
    if len(os.sched_getaffinity(0)) > 1:
        cores = described["cores"]
        assert described["environment"] != "unpinned"
        assert len(cores["program"]) == 1 and cores["program"] != cores["loadgen"]


def test_the_cpus_that_are_given_are_the_ones_recorded(project):
    first = str(min(os.sched_getaffinity(0)))
    cpus = {f"{name}_CPU": first for name in ("PROGRAM", "LOADGEN", "DOWNSTREAMS")}
    _, run = up(project, SCENARIO="smoke.toml", **cpus)
    described = read(run / "run.json")
    assert list(described["cores"].values()) == [[int(first)]] * 3
    assert described["environment"] == "unpinned"


def test_a_missing_scenario_ends_them_all_with_a_failure(project):
    done, run = up(project, SCENARIO="none.toml")
    assert done.returncode != 0
    assert run is None


def test_an_edit_is_built_and_a_program_that_fails_ends_them_all(project):
    # It looks for the scenarios through the processes that it shares, and then gives up.
    snoop = """let seen = (1..99).any(|pid| std::fs::read_dir(format!("/proc/{pid}/root/scenarios")).is_ok());
    if request.id() == 2 { eprintln!("saw the scenarios: {seen}"); std::process::exit(7); }
    let calls"""
    source = (project / PROGRAM).read_text()
    (project / PROGRAM).write_text(source.replace("let calls", snoop))
    done, run = up(project, SCENARIO="smoke.toml")
    assert done.returncode != 0
    assert "saw the scenarios: false" in done.stdout + done.stderr
    assert read(run / "run.json")["error"]["code"] == "run_fail"
