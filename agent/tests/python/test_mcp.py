"""`tailbench mcp`, through the official client, which checks results against their schemas."""

import asyncio
import json
import os
import subprocess
import time
from pathlib import Path

from conftest import policy
from mcp import Client, StdioServerParameters

ENDLESS = "#[allow(long_running_const_eval)] const _: () = loop {}; fn main() {} // MCP"


def session(repo, work):
    async def run():
        settings = json.loads((repo.path / ".mcp.json").read_text())
        server = settings["mcpServers"]["tailbench"]
        parameters = StdioServerParameters(**server, cwd=repo.path, env=dict(os.environ))
        async with Client(parameters) as client:
            return await work(client)

    return asyncio.run(run())


async def call(client, tool, progress_callback=None, **arguments):
    result = await client.call_tool(tool, arguments, progress_callback=progress_callback)
    assert not result.is_error, result
    assert len(json.dumps(result.structured_content)) < 10 * 1024
    assert len(result.content[0].text) < 10 * 1024
    return result.structured_content


async def verdict_of(client, progress_callback=None, **arguments):
    status = await call(client, "eval", progress_callback, **arguments)
    while status["status"] == "running":
        job_id = status["job_id"]
        status = await call(client, "eval_status", progress_callback, job_id=job_id)
    return status["verdict"]


def test_an_agent_can_improve_the_program_with_the_tools_alone(repo):
    async def work(client):
        tools = (await client.list_tools()).tools
        assert all(tool.input_schema and tool.output_schema for tool in tools)
        rules = await call(client, "rules")
        assert rules["baseline"] == policy("concurrent") and "cvar_99" in rules["text"]
        assert "svc_b" in (await call(client, "rules", level="level3"))["text"]

        heard = []

        async def hear(progress, total, message):
            heard.append(progress)

        noisy = policy("fixed_hedge").replace(
            "    tailbench_abi::serve", '    println!("{{not json");\n    tailbench_abi::serve'
        )
        verdict = await verdict_of(client, hear, source=noisy, note="Hedge", seeds=20)
        assert verdict["verdict"] == "improved" and heard
        history = await call(client, "history")
        assert [(one["run_id"], one["note"]) for one in history["best"]] == [
            (verdict["run_id"], "Hedge")
        ]
        diff = (await call(client, "history", run_id=verdict["run_id"]))["diff"]
        assert "+const DELAY" in diff
        explained = await call(client, "explain", run_id=verdict["run_id"], baseline=True)
        assert explained["levels"][0]["findings"][0]["code"] == "unhedged_straggler"
        return verdict

    verdict = session(repo, work)

    async def later(client):
        for name in ("run_id", "job_id"):
            status = await call(client, "eval_status", **{name: verdict["run_id"]})
            assert status["verdict"] == verdict

    session(repo, later)


def test_a_branch_and_the_working_tree_can_be_judged_and_mistakes_are_named(repo):
    program = repo.path / "program/src/main.rs"
    repo.git("switch", "--create", "variant/serial")
    program.write_text(policy("copies"))
    repo.git("commit", "--all", "--message=Copies")
    program.write_text("fn main( {")

    async def work(client):
        branch = await verdict_of(client, branch="variant/serial", **{"class": "quick"})
        assert branch["verdict"] == "improved"
        assert (await verdict_of(client))["error"]["diagnostics"][0]["line"] == 1
        for tool, arguments, words in [
            ("eval", {"source": "", "branch": "main"}, "Give one"),
            ("eval", {"klass": "quick"}, "klass"),
            ("eval_status", {"job_id": "job-0"}, "no job"),
            ("eval_status", {}, "exactly one of"),
            ("eval", {"source": " " * (17 << 20)}, "at most 16 MiB"),
            ("history", {"run_id": "../.."}, "not a run_id"),
        ]:
            result = await client.call_tool(tool, arguments)
            assert result.is_error and words in result.content[0].text

    session(repo, work)


def test_an_agent_can_sweep_and_tune_its_parameters(repo):
    async def study(client, tool, **arguments):
        status = await call(client, tool, source=policy("repeated_hedge"), **arguments)
        while status["status"] == "running":
            status = await call(client, "eval_status", job_id=status["job_id"])
        return status["result"]

    async def work(client):
        swept = await study(client, "sweep", levels=["smoke"], seeds=2, params=["delay_ms=1,99"])
        assert sum("delay_ms=" in row["program"] for row in swept["overall"]) == 2
        tuned = await study(client, "tune", levels=["smoke"], trials=3, **{"class": "quick"})
        assert "delay_ms" in tuned["best"]["params"] and tuned["verdict"]["run_id"]
        result = await client.call_tool("tune", {"trials": 0})
        assert result.is_error and "`trials` must be" in result.content[0].text

    session(repo, work)


def test_a_long_eval_returns_a_job_that_can_be_canceled(repo):
    async def work(client):
        status = await call(client, "eval", source=ENDLESS, wait_s=0.5)
        assert status["status"] == "running"
        status = await call(client, "eval_cancel", job_id=status["job_id"])
        assert status["verdict"]["error"]["code"] == "canceled"

    session(repo, work)


def names_in_session(leader):
    names = []
    for stat in Path("/proc").glob("[0-9]*/stat"):
        try:
            start, _, rest = stat.read_text().rpartition(") ")
        except OSError:
            continue
        if rest.split()[3:4] == [str(leader)] and not rest.startswith("Z"):
            names.append(start.partition("(")[2])
    return names


def eventually(holds):
    give_up = time.monotonic() + 600
    while not holds():
        assert time.monotonic() < give_up
        time.sleep(0.02)


def test_canceling_the_call_or_closing_stdin_ends_the_children(repo):
    with subprocess.Popen(
        ["tailbench", "mcp"],
        cwd=repo.path,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as server:

        def send(method, params, **more):
            message = {"jsonrpc": "2.0", "method": method, "params": params, **more}
            print(json.dumps(message), file=server.stdin, flush=True)

        def start_replays(number):
            arguments = {"source": policy("copies"), "seeds": 10000}
            send("tools/call", {"name": "eval", "arguments": arguments}, id=number)
            eventually(lambda: "program" in names_in_session(server.pid))

        client = {"name": "test", "version": "0"}
        hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
        send("initialize", hello, id=0)
        send("notifications/initialized", {})
        start_replays(1)
        send("notifications/cancelled", {"requestId": 1})
        eventually(lambda: repo.json("history", "--json")["evals"])
        start_replays(2)
        output = server.communicate()[0]
    assert server.returncode == 0 and names_in_session(server.pid) == []
    assert all(json.loads(line)["jsonrpc"] == "2.0" for line in output.splitlines())
    verdicts = [one["verdict"] for one in repo.json("history", "--json")["evals"]]
    assert verdicts == ["error", "error"]
