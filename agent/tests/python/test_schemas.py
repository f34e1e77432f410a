"""Real output, against the schemas that `tailbench schema` prints."""

import gzip
import json
import re
import tomllib
from xml.etree import ElementTree

import pytest
from conftest import POLICIES, TOP
from jsonschema import Draft202012Validator, ValidationError


def stored_objects(results):
    for path in results.rglob("*.json*"):
        text = (gzip.open if path.suffix == ".gz" else open)(path, "rt")
        with text:
            lines = [text.read()] if path.suffix == ".json" else text.readlines()[:200]
        yield from map(json.loads, lines)


def test_everything_printed_and_stored_fits_its_schema(repo):
    schemas = repo.json("schema")
    program = ["--file", POLICIES / "fixed_hedge.rs"]
    short = ["--scenario", "smoke", "--repeat=5", "--holdout"]
    verdict = repo.json("eval", *program, *short)
    run = repo.json("run", "smoke", "--json", "--repeat=2")
    drawn = repo.json("eval", *program, "--scenario=mixed", "--class=quick", "--seeds=2")
    printed = [
        verdict,
        drawn,
        repo.json("explain", drawn["run_id"], "--json"),
        run,
        repo.json("eval", "--no-such-flag"),
        repo.json("eval", "--file", "README.md"),
        repo.json("show", verdict["run_id"], "--json"),
        repo.json("compare", run["run_id"], run["run_id"], "--json"),
        repo.json("history", "--json"),
        repo.json("explain", verdict["run_id"], "--json"),
        repo.json("lab", "compare", "--scenario=level1", "--retry-correlation=0", "--json"),
        repo.json(
            "run",
            "level10",
            "--file",
            POLICIES / "selective_replication.rs",
            "--clock=virtual",
            "--json",
        ),
        repo.json("doctor", "--json"),
        repo.json("tune", "--policy=grpc", "--scenario=smoke", "--trials=2", "--json"),
        repo.json("import", TOP / "examples", "--service=checkout", "--json"),
        repo.json("plan", "--shards=2"),
        repo.json("gate", "--format=json"),
        repo.json("sweep", "--seeds=2", "--json"),
        repo.json("sweep", "--seeds=2", "--seed=1", "--shard=1/2", "--json"),
        repo.json(
            "capacity", "level1", "--slo", "p99<50ms", "--clock=virtual", "--duration-s=1", "--json"
        ),
        repo.json("loop", "--agent", "tailbench search", "--rounds=1", "--json"),
        repo.json("loops", "--json"),
        repo.json("storm", "--scenario=scenarios/level3.toml", "--no-rates", "--json"),
    ]
    validators = {name: Draft202012Validator(schema) for name, schema in schemas.items()}
    seen = set()
    for one in [*printed, *stored_objects(repo.path / "results")]:
        name = one["schema"].removeprefix("tailbench.").removesuffix(".v1")
        validators[name].validate(one)
        seen.add(name)
    assert seen == set(schemas) - {"scenario", "family", "ladder"}
    with pytest.raises(ValidationError):
        validators["verdict"].validate({**verdict, "verdict": "splendid"})


def test_the_files_that_users_write_fit_theirs_and_a_misspelt_key_does_not(repo):
    limits = "[limits]\nmax_p50_ms = 9\n[limits.level3]\nmax_failure_rate = 0.01\n"
    texts = [path.read_text() for path in TOP.glob("scenarios/*.toml")]
    files = [("family" if "[family]" in text else "scenario", text, "rate_rps") for text in texts]
    from_file = '"empirical", samples_file = "a.csv", column = "ms"'
    smoke = (TOP / "scenarios/smoke.toml").read_text()
    files.append(("scenario", re.sub('"constant", ms = [0-9.]+', from_file, smoke), "column"))
    files.append(("ladder", (TOP / "ladder/ladder.toml").read_text() + limits, "seeds"))
    for name, text, key in files:
        validator = Draft202012Validator(repo.json("schema", name))
        validator.validate(tomllib.loads(text))
        with pytest.raises(ValidationError):
            validator.validate(tomllib.loads(text.replace(f"{key} =", f"{key}x =")))


def test_junit_is_xml_whatever_the_program_prints(repo):
    def cases(*flags):
        xml = repo.run("tailbench", "eval", "--format=junit", *flags).stdout
        found = ElementTree.fromstring(xml).iter("testcase")
        return {case.get("name"): case.find("failure") for case in found}

    worse = cases("--file", POLICIES / "serial.rs", "--levels=level1,level2")
    failed = [name for name, failure in worse.items() if failure is not None]
    assert failed == ["level2", "regression"] and "level1" in worse
    (repo.path / "bad.rs").write_text('fn main() { panic!("<a>]]>&\\x01\\u{ffff}") }')
    assert "<a>]]>&" in cases("--file", "bad.rs")["verdict"].get("message")
