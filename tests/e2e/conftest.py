"""Fixtures that run the real server, and the --device option that chooses its back end."""

import contextlib
import os
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
# An unpacked archive has its programs at the root; a checkout has them under build/.
DEFAULT_BUILD_DIR = ROOT if (ROOT / "bin/spectrad").exists() else ROOT / "build"
BUILD_DIR = Path(os.environ.get("SPECTRAD_BUILD_DIR") or DEFAULT_BUILD_DIR).resolve()

sys.path.insert(0, str(BUILD_DIR / "python"))
pytest.register_assert_rewrite("support")

import spectrad  # noqa: E402

from support.certificates import Authority  # noqa: E402
from support.pipeline_reference import assert_matches, evaluate  # noqa: E402
from support.reference import describe  # noqa: E402
from support.server_process import PATIENCE_SECONDS, ServerProcess  # noqa: E402
from support.service import Service  # noqa: E402
from support.tensors import encode  # noqa: E402


def pytest_addoption(parser):
    parser.addoption(
        "--device",
        choices=["auto", "cpu", "cuda"],
        default="auto",
        help="the back end that the servers under test use",
    )
    parser.addoption(
        "--downloads", action="store_true", help="also run the tests that install packages with pip"
    )


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--downloads"):
        left_out = [item for item in items if item.get_closest_marker("downloads")]
        config.hook.pytest_deselected(items=left_out)
        items[:] = [item for item in items if item not in left_out]


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_makereport(item, call):
    """Stops the run if the shared server has exited, since another process may take its port."""
    shared = item.funcargs.get("server") if call.when == "call" else None
    if shared and not shared.running:
        item.session.shouldfail = f"the shared server ended during {item.name}"


@pytest.fixture(scope="session")
def build_dir():
    """The folder that holds bin/, libexec/ and python/."""
    return BUILD_DIR


@pytest.fixture(scope="session")
def device_option(pytestconfig):
    return pytestconfig.getoption("--device")


@pytest.fixture(scope="session")
def server(build_dir, device_option):
    """A server with default flags, shared by all tests."""
    with ServerProcess(build_dir, [f"--device={device_option}"]) as process:
        yield process


@pytest.fixture(scope="session")
def service(server):
    """A connection to the shared server."""
    with Service(server.address) as connection:
        yield connection


@pytest.fixture
def connect():
    """connect(address, **options) gives a spectrad.Client until the test ends."""
    with contextlib.ExitStack() as stack:
        yield lambda address, timeout=PATIENCE_SECONDS, **options: stack.enter_context(
            spectrad.Client(address, timeout=timeout, **options)
        )


@pytest.fixture(scope="session")
def client(server):
    """A spectrad.Client for the shared server."""
    with spectrad.Client(server.address, timeout=PATIENCE_SECONDS) as connection:
        yield connection


@pytest.fixture(scope="session")
def check(service):
    """check(array, *steps, **layout) asserts that Compute agrees with the reference."""

    def run(array, *steps, **layout):
        result = service.compute(encode(array, **layout), *steps)
        assert_matches(result, evaluate(array, steps), f"{layout} {describe(array, *steps)}")
        return result

    return run


@pytest.fixture
def start_server(build_dir, device_option):
    """start_server(*flags, device=..., **options) runs a ServerProcess until the test ends."""
    with contextlib.ExitStack() as stack:

        def start(*flags, device=device_option, **options):
            process = ServerProcess(build_dir, [f"--device={device}", *flags], **options)
            return stack.enter_context(process)

        yield start


@pytest.fixture
def start_service(start_server):
    """Like start_server, but returns a connection to the new server."""
    with contextlib.ExitStack() as stack:
        yield lambda *flags, **options: stack.enter_context(
            Service(start_server(*flags, **options).address)
        )


@pytest.fixture
def guarded_server(start_server, tmp_path):
    """A server with mutual TLS and the token "sesame": its address, Authority and client's Tls."""
    authority = Authority(tmp_path)
    (tmp_path / "tokens").write_text("sesame\n")
    flags = f"--tls_client_ca={authority.cert}", f"--token_file={tmp_path / 'tokens'}"
    address = start_server(*authority.server.flags, *flags).address
    own = authority.client
    tls = spectrad.Tls(ca_file=authority.cert, cert_file=own.cert, key_file=own.key)
    return address, authority, tls


@pytest.fixture
def needs_gpu(server):
    if not server.device.startswith("cuda"):
        pytest.skip("the server is not on a GPU")
