"""Runs the programs that scripts/deploy_tools.sh installs, and what they make of deploy/."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import tempfile

import pytest

from support.paths import ROOT
from support.server_process import PATIENCE_SECONDS, ServerProcess

DEPLOY = ROOT / "deploy"
# How long the server may take to exit after its drain.
CLOSING_SECONDS = 2


def find_tool(name):
    """The program's path. Without it the test is skipped, or fails if SPECTRAD_DEPLOY_TOOLS=1."""
    path = shutil.which(ROOT / ".toolchain/bin" / name) or shutil.which(name)
    if not path:
        stop = pytest.fail if os.environ.get("SPECTRAD_DEPLOY_TOOLS") == "1" else pytest.skip
        stop(f"{name} is not installed: run scripts/deploy_tools.sh in a checkout")
    return path


def run_tool(name, *arguments, **options):
    """The program's output. It must succeed, and warn of nothing."""
    ended = subprocess.run(
        [find_tool(name), *arguments],
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
        **options,
    )
    assert (ended.returncode, ended.stderr.strip()) == (0, ""), ended.stdout + ended.stderr
    return ended.stdout


def compose_config(*flags, **variables):
    """What Compose makes of deploy/compose.yaml, in a shell that has only `variables`."""
    flags = ["--env-file=/dev/null", "--file=compose.yaml", *flags]
    text = run_tool("docker-compose", *flags, "config", "--format=json", cwd=DEPLOY, env=variables)
    return json.loads(text)


def parse_yaml(text):
    """The list of the documents in `text`."""
    lines = run_tool("yq", "--output-format=json", "--indent=0", input=text).splitlines()
    return [json.loads(line) for line in lines]


def read_yaml(path):
    [document] = parse_yaml(path.read_text())
    return document


def seconds(duration):
    """The number of seconds in a duration such as "1m30s"."""
    minutes, rest = re.fullmatch(r"(?:(\d+)m)?(\d+)s", duration).groups(0)
    return 60 * int(minutes) + int(rest)


def seconds_to_stop(environment):
    """The longest time from SIGTERM to the exit of a server with this environment."""
    delay = environment.get("SPECTRAD_DRAIN_DELAY") or "0s"
    timeout = environment.get("SPECTRAD_DRAIN_TIMEOUT") or "25s"
    return seconds(delay) + seconds(timeout) + CLOSING_SECONDS


@contextlib.contextmanager
def server_with(build_dir, environment):
    """Runs a server with a container's environment, but with free ports on loopback.

    Its `root` is a temporary folder that stands for the container's, and holds its socket.
    """
    moved = {
        name: re.sub(r"^\[::\]:\d+$", "127.0.0.1:0", value)
        for name, value in environment.items()
        if value is not None
    }
    assert moved["SPECTRAD_LISTEN"] == moved["SPECTRAD_METRICS_LISTEN"] == "127.0.0.1:0"
    with tempfile.TemporaryDirectory() as root:
        if moved.get("SPECTRAD_LOCAL_SOCKET", "").startswith("/"):
            moved["SPECTRAD_LOCAL_SOCKET"] = root + moved["SPECTRAD_LOCAL_SOCKET"]
            os.makedirs(os.path.dirname(moved["SPECTRAD_LOCAL_SOCKET"]))
        with ServerProcess(build_dir, [], env=moved) as server:
            server.root = root
            yield server
