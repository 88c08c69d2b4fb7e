"""The Python client's page prints what it shows, and its benchmark runs."""

import os
import re
import subprocess
import sys

import pytest

from support.paths import ROOT
from support.server_process import PATIENCE_SECONDS


def output_of(*command, cwd=None, **variables):
    done = subprocess.run(
        command,
        capture_output=True,
        text=True,
        cwd=cwd,
        env=os.environ | variables,
        timeout=10 * PATIENCE_SECONDS,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def assert_page_holds(python, page, server, folder, has_scipy=True, **variables):
    """Runs a page's examples as one program."""
    text = (ROOT / "docs" / page).read_text().replace("127.0.0.1:50051", server.address)
    pattern = r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?"
    examples = re.findall(pattern, text, re.MULTILINE | re.DOTALL)
    code, shown = zip(*(e for e in examples if has_scipy or "scipy" not in e[0]), strict=True)
    printed = output_of(python, "-c", "".join(code), cwd=folder, **variables)
    assert printed == "".join(shown) != ""


def test_the_examples_print_what_the_page_shows(server, build_dir, tmp_path):
    path = str(build_dir / "python")
    assert_page_holds(sys.executable, "python.md", server, tmp_path, PYTHONPATH=path)


@pytest.mark.unsanitized
def test_the_benchmark_times_each_caller(build_dir, device_option):
    flags = f"--device={device_option}", "--mib=1", "--runs=1"
    suite = ROOT / "tests/bench/client.py"
    report = output_of(sys.executable, suite, *flags, SPECTRAD_BUILD_DIR=str(build_dir))
    callers = re.findall(r"^\| (\w[\w ]*?) +\| +[\d.]+ \|", report, re.MULTILINE)
    assert callers == ["Bare grpcio", "Client", "AsyncClient", "Generated stubs"]
