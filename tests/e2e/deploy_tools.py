"""Finds and runs the programs that scripts/deploy_tools.sh installs."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

from server_process import PATIENCE_SECONDS

ROOT = Path(__file__).resolve().parents[2]
DEPLOY = ROOT / "deploy"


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


def parse_yaml(text):
    """The list of the documents in `text`."""
    lines = run_tool("yq", "--output-format=json", "--indent=0", input=text).splitlines()
    return [json.loads(line) for line in lines]
