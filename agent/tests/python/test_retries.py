"""What `tune --policy istio` and `grpc-retry` print, in a real Envoy and a real grpcio client.

The tests count attempts and time nothing, so a busy host passes.
"""

import json
import sys

import pytest
from conftest import BIN, TARGET, TOP

sys.path.insert(0, str(TOP / "benchmarks"))

import real_storm
from real import grpc_python, istio
from real.harness import Harness, RefusedError

READ_AND_WRITE = {
    "istio": [
        ('path = "/stock/7"', 'kind = "http", method = "GET", path = "/stock/{id}"'),
        ('method = "POST", path = "/stock/7"', 'kind = "http", method = "POST"'),
    ],
    "grpc-retry": [
        ('grpc = "shop.Stock/Get"', 'kind = "grpc", service = "shop.Stock", method = "Get"'),
        ('grpc = "shop.Stock/Put"', 'kind = "grpc", service = "shop.Stock", method = "Put"'),
    ],
}
CLIENTS = {"istio": istio.command, "grpc-retry": grpc_python.command}


@pytest.fixture(scope="module")
def harness(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TAILBENCH_CACHE_DIR", str(TARGET / "tmp/cache"))
        patch.setenv("TAILBENCH_LOCK", str(tmp_path_factory.mktemp("lock") / "lock"))
        yield Harness(BIN / "tailbench", tmp_path_factory.mktemp("retries"))


def scenario(policy, error_rate, seconds, callees):
    """Reads and writes of one service, whose calls go to the downstreams `callees`."""
    text = f"""
scenario = {{ id = "s", seed = 1, duration_s = {seconds}, warmup_s = 0 }}
load = {{ arrival = "constant", rate_rps = 100 }}
slo = {{ budget_ms = 10000 }}
"""
    rows = zip(("read", "write"), callees, READ_AND_WRITE[policy], strict=True)
    for name, callee, (request, operation) in rows:
        text += f"""
[[request_class]]
name = "{name}"
weight = 0.5
requires = ["{callee}"]
request = {{ {request} }}
"""
        if name == callee:
            text += f"""
[[downstream]]
id = "{name}"
service = "stock"
operation = {{ {operation} }}
idempotent = {json.dumps(name == "read")}
distribution = {{ kind = "constant", ms = 5 }}
capacity = 64
timeout_ms = 10000
episode = [{{ kind = "errors", error_rate = {error_rate}, start_s = 0, duration_s = 9999 }}]
"""
    return text


@pytest.fixture(scope="module", params=list(CLIENTS))
def attempts(request, harness):
    """A policy, and a function that gives each class's attempts in the real client."""
    policy = request.param
    tuned_for = scenario(policy, 0.03, 10, ["read", "write"])
    config = harness.tune(policy, tuned_for, "--trials=1", "--seed=1")["config"]

    def count(error_rate):
        command = CLIENTS[policy](harness.folder, config, ["READ"])
        replay = harness.run(scenario(policy, error_rate, 2, ["read"] * 2), "--command", command)
        counts = {"read": [], "write": []}
        for record in replay.requests():
            counts[record["class"]].append([span["outcome"] for span in record["spans"]])
        return counts

    return policy, count


def test_a_failed_read_is_retried_and_a_failed_write_to_the_same_host_is_not(attempts):
    counts = attempts[1](0.1)
    assert ["error", "ok"] in counts["read"]
    assert ["error"] in counts["write"]
    assert max(map(len, counts["write"])) == 1


def test_when_every_call_fails_throttling_ends_the_retries_and_a_budget_bounds_them(attempts):
    policy, count = attempts
    reads = count(1)["read"]
    assert max(map(len, reads)) == 2
    if policy == "grpc-retry":
        # Of ten tokens, five may be spent.
        assert sum(map(len, reads)) - len(reads) <= 4


def test_a_real_envoy_has_the_storm_that_is_predicted_and_the_tuned_config_has_none(harness):
    asked = ("istio", real_storm.SCENARIO, "--trials=3", "--seed=1")
    try:
        tuning = harness.tune(*asked)
    except RefusedError:
        # A tune's last check draws seeds that --seed does not fix, and now and then one refuses this setting.
        tuning = harness.tune(*asked)
    assert not real_storm.outage(harness, 5, *real_storm.USUAL_STAND_IN)["recovers"]
    for config, recovers in [(real_storm.USUAL, False), (tuning["config"], True)]:
        command = istio.command(harness.folder, config, ["DB"])
        assert real_storm.outage(harness, 5, "--command", command)["recovers"] == recovers


def test_grpcio_sends_every_retry_at_the_shortest_back_off_that_a_tune_can_choose(harness):
    text = scenario("grpc-retry", 0.03, 10, ["read", "write"])
    tuning = harness.tune("grpc-retry", text, "--trials=1", "--seed=1")
    [back_off] = [one for one in tuning["parameters"] if one["name"].endswith("backoff_ms")]
    config = json.loads(tuning["config"])
    del config["retryThrottling"]
    shortest_s = back_off["domain"]["whole"][0] / 1000
    config["methodConfig"][0]["retryPolicy"]["initialBackoff"] = f"{shortest_s}s"
    command = grpc_python.command(harness.folder, json.dumps(config), ["READ"])
    replay = harness.run(scenario("grpc-retry", 1, 1, ["read"] * 2), "--command", command)
    reads = [record for record in replay.requests() if record["class"] == "read"]
    assert {len(record["spans"]) for record in reads} == {2}
