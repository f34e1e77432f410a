"""The configs that `tune --policy` prints, given to a real gRPC client and to Envoy's messages.

Envoy itself is not run. The gRPC tests count attempts and time nothing, so a busy host passes.
"""

import json

import pytest
import yaml
from conftest import TOP
from envoy.config.cluster.v3.cluster_pb2 import Cluster
from envoy.config.route.v3.route_components_pb2 import Route
from google.protobuf.json_format import ParseDict, ParseError

REQUESTS = 20

# One call in twenty is slow, so a hedge at almost any delay pays, and is within the budget.
SCENARIO = """
[scenario]
id = "tail"
seed = 1
duration_s = 6
warmup_s = 1

[load]
arrival = "poisson"
rate_rps = 200

[slo]
budget_ms = 300

[[request_class]]
name = "search"
weight = 1
requires = ["index"]

[[downstream]]
id = "index"
distribution = { kind = "bimodal", fast_ms = 5, slow_ms = 200, p_slow = 0.05, jitter = 0.2 }
capacity = 64
timeout_ms = 300
cancellation = "running"
"""


def tune(repo, policy):
    """The printed config, and the parameters that it should carry."""
    (repo.path / "tail.toml").write_text(SCENARIO)
    words = "--scenario tail.toml --max-extra-load 0.1 --trials 6 --seed 1 --json"
    done = repo.run("tailbench", "tune", "--policy", policy, *words.split())
    assert done.returncode == 0, done.stdout + done.stderr
    result = json.loads(done.stdout)
    return result["config"], result["best"]["params"]


def replay(repo, config, **plan):
    plan = {
        "service": "index",
        "config": config,
        "latencies_ms": [1],
        "rate_rps": 200,
        "count": REQUESTS,
        **plan,
    }
    return repo.run("node", TOP / "benchmarks/grpc/replay.js", input=json.dumps(plan), timeout=120)


def attempts(done):
    """How many attempts reached the server, in a replay that answered every request."""
    assert done.returncode == 0, done.stderr
    figures = json.loads(done.stdout)
    assert figures["count"] == REQUESTS
    return figures["attempts"]


def test_a_real_grpc_client_hedges_as_the_config_says(repo):
    config, params = tune(repo, "grpc")
    [method] = json.loads(config)["methodConfig"]
    policy = method["hedgingPolicy"]
    delay_ms = 1000 * float(policy["hedgingDelay"].removesuffix("s"))
    assert delay_ms == pytest.approx(params["index.delay_ms"], abs=0.5)
    most = policy["maxAttempts"]
    assert most == params["index.attempts"]

    # Only the last attempt is answered, so no request ends until all of them have been sent.
    assert attempts(replay(repo, config, ignore=most - 1)) == most * REQUESTS

    # Calls that outlast the delay get no hedge without the config, or in another service.
    slow = [2 * delay_ms + 50]
    assert attempts(replay(repo, None, latencies_ms=slow)) == REQUESTS
    assert attempts(replay(repo, config, latencies_ms=slow, service="other")) == REQUESTS

    # The client does check what it is given.
    refused = replay(repo, config.replace(policy["hedgingDelay"], "12ms"))
    assert refused.returncode == 1
    assert "hedgingDelay" in refused.stderr


def parse_envoy(config):
    """The routes and the clusters. An unknown field, or a value of the wrong type, is an error."""
    document = yaml.safe_load(config)
    assert set(document) == {"routes", "clusters"}
    return (
        [ParseDict(route, Route()) for route in document["routes"]],
        [ParseDict(cluster, Cluster()) for cluster in document["clusters"]],
    )


def test_the_envoy_config_fits_envoys_messages(repo):
    config, params = tune(repo, "envoy")
    [route], [cluster] = parse_envoy(config)
    action, retry = route.route, route.route.retry_policy
    assert route.match.WhichOneof("path_specifier")
    assert action.cluster == cluster.name == "index"

    assert action.hedge_policy.hedge_on_per_try_timeout
    delay_ms = retry.per_try_timeout.ToMicroseconds() / 1000
    assert delay_ms == pytest.approx(params["index.delay_ms"], abs=0.5)
    # Envoy takes a config that breaks any of these, and then never hedges.
    assert retry.retry_on
    assert not retry.HasField("num_retries") or retry.num_retries.value > 0
    assert delay_ms >= 1
    assert action.timeout.ToMilliseconds() == 0 or delay_ms < action.timeout.ToMilliseconds()
    # A hedge waits for the back-off too, which by default is up to 25 ms.
    assert retry.retry_back_off.base_interval.ToMilliseconds() == 1

    [thresholds] = cluster.circuit_breakers.thresholds
    assert 0 < thresholds.retry_budget.budget_percent.value <= 100

    for field in ("hedge_on_per_try_timeout", "budget_percent"):
        with pytest.raises(ParseError, match=f'no field named "{field}s"'):
            parse_envoy(config.replace(field, f"{field}s"))
