"""Tests that need another project's own client, loader or parser. `.ci/run` runs them."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

# For their fixtures.
pytest_plugins = ["actions", "browsing", "containers"]

TOP = Path(__file__).resolve().parents[3]
TARGET = Path(os.environ.get("CARGO_TARGET_DIR", TOP / "target"))
BIN = TARGET / "debug"
POLICIES = TOP / "ladder/policies"

# One level, and no class has wall replays, so that a busy host changes no verdict.
LADDER = """levels = ["level3"]
[class.quick]
seeds = 3
repeats = 0
[class.small]
seeds = 4
repeats = 0
"""


@dataclass
class Repo:
    path: Path

    def run(self, *words, check=False, **options):
        words = [str(word) for word in words]
        options = {"cwd": self.path, "capture_output": True, "text": True, **options}
        return subprocess.run(words, check=check, **options)

    def git(self, *words):
        return self.run("git", *words, check=True).stdout.strip()

    def json(self, *words):
        return json.loads(self.run("tailbench", *words).stdout)


@pytest.fixture
def repo(tmp_path, monkeypatch):
    """A new `init` folder with a short ladder."""
    monkeypatch.setenv("PATH", f"{BIN}:{os.environ['PATH']}")
    monkeypatch.setenv("TAILBENCH_CACHE_DIR", str(TARGET / "tmp/cache"))
    monkeypatch.setenv("TAILBENCH_LOCK", str(tmp_path / "lock"))
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)
    for role in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{role}_NAME", "test")
        monkeypatch.setenv(f"GIT_{role}_EMAIL", "test@example.invalid")
    subprocess.run(["tailbench", "init", tmp_path / "repo"], check=True)
    repo = Repo(tmp_path / "repo")
    (repo.path / "ladder/ladder.toml").write_text(LADDER)
    repo.git("commit", "--all", "--message=Shorten the ladder")
    return repo


def policy(name):
    return (POLICIES / f"{name}.rs").read_text()
