"""Follows the sections of docs/clients.md as a user would, in a folder outside the checkout."""

import os
import re
import shutil
import subprocess

import pytest

from support.paths import ROOT

needs_sources = pytest.mark.skipif(
    not (ROOT / "client/examples").exists(), reason="a packaged build has no sources"
)


def version_of(program, argument):
    """The version that `program` prints, as a tuple; empty if it is missing."""
    if not shutil.which(program):
        return ()
    done = subprocess.run([program, argument], capture_output=True, text=True, timeout=120)
    # Maven colours its output.
    text = re.sub(r"\x1b\[\d*m", "", done.stdout + done.stderr)
    found = re.search(r"\d+(\.\d+)*", text)
    return tuple(map(int, found[0].split("."))) if found and done.returncode == 0 else ()


def blocks(heading, language):
    """The code blocks in `language` between `heading` and the next heading."""
    page = (ROOT / "docs/clients.md").read_text()
    section = re.search(rf"^#+ {re.escape(heading)}\n(.*?)(?=^##|\Z)", page, re.M | re.S)[1]
    found = re.findall(rf"^```{language}\n(.*?)^```", section, re.M | re.S)
    assert found, f"no {language} block under {heading}"
    return found


def follow(script, folder, server, **environment):
    """Runs shell commands of the page against `server`, and returns what they print."""
    done = subprocess.run(
        ["bash", "-euc", script.replace("127.0.0.1:50051", server.address)],
        cwd=folder,
        env=os.environ | {"SPECTRAD": str(ROOT)} | environment,
        capture_output=True,
        text=True,
        timeout=900,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
