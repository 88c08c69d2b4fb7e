"""Checks of the Python client that run in a child process, under a given interpreter.

The tests apply them both to the build folder's package and to one that pip has installed.
"""

import os
import re
import subprocess

from support.paths import ROOT
from support.python_programs import output_of
from support.scrape import scrape
from support.server_process import PATIENCE_SECONDS

FORKING = ROOT / "tests/e2e/support/forking.py"

# For each situation in forking.py, whether calls work in its child processes over gRPC.
FORKS = {
    "unused": "works",
    "closed": "works",
    "dropped": "works",
    "before_import": "works",
    "used": "refuses",
    "grandchild": "refuses",
    "busy": "refuses",
    "other_library": "refuses",
    "pools": "works works works refuses",
}
# Through shared memory they all do.
SHARED_FORKS = {
    situation: outcome.replace("refuses", "works") for situation, outcome in FORKS.items()
}

# A program that runs SciPy's FFT tests with the server as the only back end, in every thread.
SCIPYS_TESTS = """
import sys
import numpy, pytest, scipy.fft, spectrad

numpy.random.seed(0)
backend = spectrad.scipy_backend(spectrad.Client(sys.argv[1]), always=True)
scipy.fft.set_global_backend(backend, only=True)
# test_multiprocess compares the server's exact zeros with the results of a fork, which uses SciPy.
flags = ["-q", "--tb=short", "-p", "no:cacheprovider", "-k", "not test_multiprocess"]
sys.exit(pytest.main([*flags, "--pyargs", "scipy.fft.tests.test_basic"]))
"""


def assert_page_holds(python, page, server, folder, has_scipy=True, **variables):
    """Runs a page's examples as one program, which must print what the page shows."""
    text = (ROOT / "docs" / page).read_text().replace("127.0.0.1:50051", server.address)
    pattern = r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?"
    examples = re.findall(pattern, text, re.MULTILINE | re.DOTALL)
    code, shown = zip(*(e for e in examples if has_scipy or "scipy" not in e[0]), strict=True)
    printed = output_of(python, "-c", "".join(code), cwd=folder, **variables)
    assert printed == "".join(shown) != ""


def forked(python, address, situation, transport="shared", **variables):
    """Runs one situation of forking.py, and returns the outcomes that it prints."""
    return " ".join(output_of(python, FORKING, address, situation, transport, **variables).split())


def assert_forks_are_safe(python, server):
    for transport, expected in [("grpc", FORKS), ("shared", SHARED_FORKS)]:
        assert {each: forked(python, server.address, each, transport) for each in FORKS} == expected


def calls_served(server):
    return scrape(server).get('spectrad_requests_total{code="OK",method="Compute"}', 0)


def assert_scipys_tests_pass(python, server, folder, **variables):
    """Runs SciPy's FFT tests on `server`, which must be new and must export metrics."""
    inherited = {name: value for name, value in os.environ.items() if "PYTEST" not in name}
    done = subprocess.run(
        [python, "-c", SCIPYS_TESTS, server.address],
        capture_output=True,
        text=True,
        cwd=folder,
        env=inherited | variables,
        timeout=10 * PATIENCE_SECONDS,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert int(re.search(r"(\d+) passed", done.stdout)[1]) >= 140
    assert calls_served(server) >= 2900
