"""Docker, and the base images that `.ci/images` makes. No test pulls an image."""

import os
import shutil
import subprocess

import pytest

DEBIAN = "tailbench-test-debian"
RUST = "tailbench-test-rust"


def docker(*words, check=True, **options):
    words = ["docker", *map(str, words)]
    return subprocess.run(words, capture_output=True, text=True, check=check, **options)


def run_in(image, *flags, script, check=True):
    """Runs `script` in a container with no network."""
    words = ["run", "--rm", "--pull=never", "--network=none", *flags, image]
    done = docker(*words, "bash", "-ec", script, check=False)
    assert done.returncode == 0 or not check, done.stdout + done.stderr
    return done


@pytest.fixture(scope="session")
def engine():
    """Skips a test where there is no Docker, unless TAILBENCH_SKIPS is `fail`."""
    needs = [("info",), ("compose", "version"), ("image", "inspect", DEBIAN, RUST)]
    if not shutil.which("docker") or any(docker(*need, check=False).returncode for need in needs):
        why = "it needs a Docker engine, the Compose plugin and the images from .ci/images"
        (pytest.fail if os.environ.get("TAILBENCH_SKIPS") == "fail" else pytest.skip)(why)
