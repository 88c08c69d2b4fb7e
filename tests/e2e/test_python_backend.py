"""spectrad.scipy_backend sends SciPy's transforms to the server, and leaves it the rest."""

import importlib.util
import os
import re
import subprocess
import sys

import numpy as np
import pytest
import scipy.fft
import scipy.signal
import spectrad

from scrape import scrape
from server_process import PATIENCE_SECONDS

METRICS = "--metrics_listen=127.0.0.1:0"
X = np.random.default_rng(0).standard_normal((4, 16))

# With the server as the only back end, in every thread.
SCIPYS_TESTS = """
import sys
import numpy, pytest, scipy.fft, spectrad

numpy.random.seed(0)
scipy.fft.set_global_backend(spectrad.scipy_backend(spectrad.Client(sys.argv[1])), only=True)
left_out = "not longdouble and not test_multiprocess"
flags = ["-q", "--tb=short", "-p", "no:cacheprovider", "-k", left_out]
sys.exit(pytest.main([*flags, "--pyargs", "scipy.fft.tests.test_basic"]))
"""


def calls_served(server):
    return scrape(server).get('spectrad_requests_total{code="OK",method="Compute"}', 0)


def assert_scipys_tests_pass(python, server, folder, **variables):
    """`server` must be new, and export metrics."""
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


def test_scipys_own_tests_pass(start_server, build_dir, tmp_path):
    if not importlib.util.find_spec("scipy.fft.tests"):
        pytest.skip("this SciPy comes without its tests; --downloads runs them")
    path = str(build_dir / "python")
    assert_scipys_tests_pass(sys.executable, start_server(METRICS), tmp_path, PYTHONPATH=path)


def test_transforms_go_to_the_server_and_the_rest_stays(start_server, connect):
    server = start_server(METRICS)
    backend = spectrad.scipy_backend(connect(server.address))
    for compute, calls in [
        (lambda: scipy.fft.rfft(X, 8, 0, "ortho"), 1),
        (lambda: scipy.fft.ihfft2(x=X.tolist(), workers=2), 1),
        (lambda: scipy.signal.fftconvolve(X, X), 3),
        (lambda: scipy.fft.dct(X), 0),
        (lambda: scipy.fft.fft(X.astype(np.longdouble)), int(np.longdouble().itemsize == 8)),
    ]:
        expected, before = compute(), calls_served(server)
        with scipy.fft.set_backend(backend):
            np.testing.assert_allclose(compute(), expected, atol=1e-12)
        assert calls_served(server) - before == calls


def test_an_async_client_is_refused():
    with pytest.raises(TypeError, match="needs a spectrad.Client"):
        spectrad.scipy_backend(spectrad.AsyncClient())
