"""A whole short run of each optimiser, with the shipped settings and a scripted model."""

import json
import os
import re
import socket
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from conftest import policy

BROKEN = "fn main( {\n"
GOOD = policy("fixed_hedge") + "".join(f"// Line {n} of a long note.\n" for n in range(500))
SERIAL = policy("serial")

# Python runs this first in every process of a run. It refuses, and writes down, any other address.
ONLY_THE_MODEL = """
import os, sys

def refuse_others(event, arguments):
    if event in ("socket.connect", "socket.sendto"):
        address = arguments[1]
    elif event in ("socket.getaddrinfo", "socket.gethostbyname"):
        address = arguments[:2]
    else:
        return
    if tuple(address) not in [(host, {port}) for host in ("127.0.0.1", b"127.0.0.1")]:
        with open({log!r}, "a") as log:
            print(event, address, file=log)
        raise PermissionError(address)

sys.addaudithook(refuse_others)
open({log!r}, "a").close()
"""

# The real tool, on a host whose cache is unusable for as long as the file `outage` exists.
FRAGILE = """#!/bin/sh
[ -e "{outage}" ] && export TAILBENCH_CACHE_DIR="{outage}/cache"
exec tailbench "$@"
"""


class Model(HTTPServer):
    """Answers each prompt with the next program of `script`, in the form that it asks for."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Chat)
        self.script = []
        self.prompts = []
        self.paths = set()

    def drain(self):
        """Returns once every earlier request has been answered."""
        with socket.create_connection(self.server_address) as connection:
            connection.shutdown(socket.SHUT_WR)
            connection.recv(1)

    def answer(self, prompt):
        self.prompts.append(prompt)
        step = self.script.pop(0)
        program = (step() if callable(step) else step).strip()
        if "<<<<<<< SEARCH" in prompt:
            current = re.split("# Current program", prompt, flags=re.IGNORECASE)[-1]
            old = re.search("BLOCK-START\n(.*?)\n+// EVOLVE-BLOCK-END", current, re.DOTALL)[1]
            edit = f"<DIFF>\n<<<<<<< SEARCH\n{old}\n=======\n{program}\n>>>>>>> REPLACE\n</DIFF>"
        else:
            edit = f"<CODE>\n```rust\n{program}\n```\n</CODE>"
        return f"<NAME>\nedit\n</NAME>\n<DESCRIPTION>\nAn edit.\n</DESCRIPTION>\n{edit}"


class Chat(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.paths.add(self.path)
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        text = self.server.answer("\n".join(one["content"] for one in request["messages"]))
        choice = {"index": 0, "message": {"role": "assistant", "content": text}}
        usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
        body = json.dumps({"model": request["model"], "choices": [choice], "usage": usage})
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(body.encode())


@pytest.fixture
def model():
    with Model() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@dataclass
class Recorded:
    code: str
    score: float
    correct: bool


def openevolve_records(out):
    steps = map(json.loads, (out / "evolution_trace.jsonl").read_text().splitlines())
    scored = [(step["child_code"], step["child_metrics"]["combined_score"]) for step in steps]
    return [Recorded(code, score, score > 0) for code, score in scored]


def shinka_records(out):
    query = "SELECT code, combined_score, correct FROM programs WHERE generation > 0"
    with closing(sqlite3.connect(out / "programs.sqlite")) as database:
        return [Recorded(*row) for row in database.execute(f"{query} ORDER BY generation")]


@pytest.mark.parametrize("name", ["openevolve", "shinka"])
def test_a_whole_run_stops_for_an_outage_resumes_and_finds_the_best(name, repo, model, tmp_path):
    # ShinkaEvolve's dependencies conflict with the MCP client's, so it has its own environment.
    python = os.environ["SHINKA_PYTHON"] if name == "shinka" else sys.executable
    records = shinka_records if name == "shinka" else openevolve_records
    out, outage, refused = repo.path / "results" / name, tmp_path / "outage", tmp_path / "refused"
    guard = ONLY_THE_MODEL.format(port=model.server_port, log=str(refused))
    (tmp_path / "sitecustomize.py").write_text(guard)
    (tmp_path / "fragile").write_text(FRAGILE.format(outage=outage))
    (tmp_path / "fragile").chmod(0o755)
    outside = re.compile("_API_|_PROXY$|^OPENAI_", re.IGNORECASE)
    environment = {key: value for key, value in os.environ.items() if not outside.search(key)} | {
        # With a key at hand, a forgotten embedding client would try its own host.
        "OPENAI_API_KEY": "made-up",
        "PYTHONPATH": str(tmp_path),
        "TAILBENCH": str(tmp_path / "fragile"),
        "TAILBENCH_RETRY_S": "0",
    }
    with (repo.path / "AGENTS.md").open("a") as agents:
        agents.write("\n## Our own rule\n\nMind the gap.\n")

    def evolve():
        command = [python, "optimisers/evolve.py", name, "--model=scripted", "--iterations=3"]
        command.append(f"--api-base=http://127.0.0.1:{model.server_port}/v1")
        ended = repo.run(*command, env=environment, stdin=subprocess.DEVNULL, timeout=900)
        print(ended.stdout, ended.stderr)
        model.drain()
        return ended

    def serial_in_an_outage():
        outage.touch()
        return SERIAL

    # OpenEvolve's worker may ask once more before it is ended.
    model.script = [GOOD, serial_in_an_outage, BROKEN]
    stopped = evolve()
    assert stopped.returncode == 1
    assert "the program was not recorded" in stopped.stderr and str(outage) in stopped.stderr
    assert "Traceback" not in stopped.stdout + stopped.stderr
    assert [GOOD.strip() in one.code for one in records(out)] == [True]

    outage.unlink()
    model.script = [BROKEN, SERIAL]
    resumed = evolve()
    assert resumed.returncode == 0
    good, broken, serial = records(out)
    assert BROKEN in broken.code and broken.score == 0 and not broken.correct
    assert SERIAL.strip() in serial.code and serial.correct
    assert good.correct and good.score > max(serial.score, 1)
    best = Path(resumed.stdout.splitlines()[-1].removeprefix("The best program is ")).read_text()
    assert GOOD.strip() in best and len(best) > 10_000

    for prompt in model.prompts:
        assert "request.call(&downstream)" in prompt and "call.tied(first, second)" in prompt
        assert "Mind the gap." in prompt and "git switch" not in prompt
        assert str(outage) not in prompt
    run_ids = [one["run_id"] for one in repo.json("history", "--json")["evals"]]
    verdicts = [repo.json("show", run_id, "--format=json") for run_id in run_ids]
    feedback = [
        f"{one['summary']}\nlevel3: {one['levels'][0]['diagnosis']}"
        for one in verdicts
        if one["levels"]
    ]
    assert any(text in model.prompts[0] for text in feedback)

    assert model.paths == {"/v1/chat/completions"}
    assert refused.read_text() == ""
    assert repo.git("diff", "--name-only") == "AGENTS.md"
    assert repo.git("ls-files", "--others", "--exclude-standard") == ""
