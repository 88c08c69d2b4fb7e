"""The Python client's page prints what it shows, and its benchmark runs."""

import re
import sys

import pytest

from support.paths import ROOT
from support.python_checks import assert_page_holds
from support.python_programs import output_of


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
