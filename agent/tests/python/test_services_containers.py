"""A real service that is a container, or a Compose project."""

import json
import os
import shutil
import signal
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from conftest import TOP, Repo
from containers import DEBIAN, docker

PLAIN = "docker compose up shop"
HEDGED = "docker compose -f compose.yaml -f hedged.yaml up shop"


@pytest.fixture
def shop(engine, repo, tmp_path):
    """The shipped example, on local images."""
    of_other_tests = shutil.ignore_patterns("__pycache__")
    shutil.copytree(TOP / "examples/services", tmp_path / "services", ignore=of_other_tests)
    folder = tmp_path / "services/compose"
    (folder / ".env").write_text(f"PYTHON_IMAGE={DEBIAN}\nREDIS_IMAGE={DEBIAN}\n")
    yield Repo(folder)
    assert left() == []


def left():
    """The containers and volumes of replays. Only this file's tests make any."""
    ours = "--filter=label=tailbench.replay"
    lists = [docker("ps", "--all", "--quiet", ours), docker("volume", "ls", "--quiet", ours)]
    return [line for one in lists for line in one.stdout.split()]


def run(shop, command, scenario="../shop.toml"):
    return shop.json("run", scenario, "--duration-s=1", "--json", "--command", command)


def wait_until(is_so):
    deadline = time.monotonic() + 180
    while not is_so():
        assert time.monotonic() < deadline
        time.sleep(0.2)


def test_the_example_is_judged_with_its_redis_beside_it(shop):
    flags = ["--scenario=../shop.toml", "--class=quick", "--seeds=2", "--seed=1"]
    verdict = shop.json("eval", *flags, "--base-command", PLAIN, "--command", HEDGED)
    assert verdict["error"] is None, verdict
    (level,) = verdict["levels"]
    assert level["baseline"]["extra_load"] == 0 < level["candidate"]["extra_load"]
    assert min(level[side]["ok_rate"] for side in ("baseline", "candidate")) > 0.9
    assert level["baseline"]["cvar_99"] > 150


def test_a_fleet_of_containers_runs_on_the_services_core(shop):
    (shop.path / "fleet.toml").write_text(
        (shop.path / "../shop.toml").read_text() + "[fleet]\nsize = 2\n"
    )
    command = f"docker run --rm -v ../python:/shop -w /shop {DEBIAN} python3 app.py"
    found = run(shop, command, "fleet.toml")
    assert found["replays"][0]["ok_rate"] > 0.9, found
    stored = shop.path / found["artifacts"]
    records = map(json.loads, (stored / "requests.jsonl").read_text().splitlines())
    assert {record["instance"] for record in records} == {0, 1}
    described = json.loads((stored / "run.json").read_text())
    assert described["replays"][0]["processes"]["program"]["cpu_ms"] > 0
    assert described["environment"] != "unpinned" or len(os.sched_getaffinity(0)) == 1
    assert not list((shop.path / "../python").glob("__pycache__"))


def test_it_reaches_neither_the_host_nor_a_real_volume(shop):
    volume = docker("volume", "create").stdout.strip()
    docker("run", "--rm", "--pull=never", f"--volume={volume}:/data", DEBIAN, "touch", "/data/real")
    with socket.create_server(("127.0.0.1", 0)) as server:
        probe = f"""
import os, socket
print("interfaces", [name for _, name in socket.if_nameindex() if name.startswith(("eth", "docker"))])
print("the host answered", socket.socket().connect_ex({server.getsockname()}) == 0)
print("data", os.listdir("/data"))
raise SystemExit(3)
"""
        service = {
            "image": DEBIAN,
            "network_mode": "host",
            "volumes": ["data:/data"],
            "command": ["python3", "-c", probe],
        }
        volumes = {"data": {"name": volume, "external": True}}
        project = {"services": {"probe": service}, "volumes": volumes}
        (shop.path / "probe.json").write_text(json.dumps(project))
        error = run(shop, "docker compose -f probe.json up")["error"]
    assert docker("volume", "rm", volume).stdout.strip() == volume
    assert error["code"] == "target_fail" and "3" in error["message"], error
    for words in ("interfaces []", "the host answered False", "data []"):
        assert words in str(error["log"])


def test_a_socket_that_appears_in_a_mounted_folder_cannot_be_reached(shop, tmp_path_factory):
    folder = tmp_path_factory.mktemp("a, b")
    probe = """
import os, socket, time
while "db.sock" not in os.listdir("/files"):
    time.sleep(0.1)
time.sleep(0.5)
print("the host answered", socket.socket(socket.AF_UNIX).connect_ex("/files/db.sock") == 0)
raise SystemExit(3)
"""
    mount = {"type": "bind", "source": str(folder), "target": "/files"}
    mounts = [mount, "./compose.yaml:/files/new/file", "/files/new/folder"]
    service = {"image": DEBIAN, "volumes": mounts, "command": ["python3", "-c", probe]}
    (shop.path / "probe.json").write_text(json.dumps({"services": {"probe": service}}))
    command = "docker compose -f probe.json up"
    with ThreadPoolExecutor() as pool, socket.socket(socket.AF_UNIX) as server:
        running = pool.submit(run, shop, command)
        wait_until(lambda: running.done() or "probe" in docker("ps", "--format={{.Names}}").stdout)
        server.bind(str(folder / "db.sock"))
        server.listen()
        error = running.result()["error"]
    assert "the host answered False" in str(error["log"]), error
    assert os.listdir(folder) == ["db.sock"]


def test_what_cannot_be_run_is_refused_with_its_cause(shop):
    (shop.path / "host.yaml").write_text("services: { redis: { privileged: true } }")
    (shop.path / "Dockerfile").write_text(f"FROM {DEBIAN}\nRUN echo no compiler && false\n")
    for command, cause in [
        ("docker compose -f compose.yaml -f host.yaml up", "`redis` has `privileged`"),
        ("docker compose -f none.yaml up", "none.yaml"),
        (PLAIN, "no compiler"),
    ]:
        error = run(shop, command)["error"]
        assert error["code"] == "target_fail" and cause in json.dumps(error), error


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_no_container_is_left_after_a_signal(shop, ending):
    command = ["tailbench", "run", "../shop.toml", "--command", PLAIN]
    with subprocess.Popen(command, cwd=shop.path, start_new_session=True) as tailbench:
        try:
            # The anchor, Redis, the shop and Redis's volume.
            wait_until(lambda: len(left()) == 4)
        finally:
            os.killpg(tailbench.pid, ending)
    wait_until(lambda: left() == [])
    assert tailbench.returncode != 0


def test_settings_that_git_ignores_are_not_dropped_in_silence(shop):
    (shop.path / ".gitignore").write_text(".env\n")
    shop.git("init")
    shop.run("tailbench", "init", ".", "--service", PLAIN, "--scenario=../shop.toml", check=True)
    shop.git("add", "--all")
    shop.git("commit", "--allow-empty", "--message=Start")
    error = shop.json("run", "shop", "--duration-s=1", "--json")["error"]
    assert ".env" in error["message"] and "--env-file" in error["hint"], error
