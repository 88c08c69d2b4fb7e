"""One server for most of these tests, and a check that each test leaves it as it was."""

import contextlib
import tempfile
from pathlib import Path

import numpy as np
import pytest

from support.local_socket import session_by_grant, share_memory
from support.pressure import ANY_COST, METRICS, MIB, noise, wait_until
from support.scrape import scrape
from support.server_process import ServerProcess
from support.service import Service, assert_same_results, compute_request
from support.steps import fft


@contextlib.contextmanager
def short_path():
    # pytest's own folders can have longer paths than a socket may.
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder) / "socket"


@pytest.fixture
def path():
    """A free path for a socket."""
    with short_path() as path:
        yield path


@pytest.fixture(scope="package")
def host_path():
    with short_path() as path:
        yield path


@pytest.fixture(scope="package")
def host(build_dir, device_option, host_path):
    """A server that also listens at `host_path`."""
    limits = f"--memory_budget_bytes={1024 * MIB}", f"--max_message_bytes={8 * MIB}", ANY_COST
    flags = [f"--device={device_option}", METRICS, f"--local_socket={host_path}", *limits]
    with ServerProcess(build_dir, flags) as server:
        yield server


@pytest.fixture(scope="package")
def over_grpc(host):
    with Service(host.address) as service:
        yield service


@pytest.fixture(scope="package")
def grant(host, over_grpc):
    return share_memory(over_grpc, host.address)


def holdings_of(server):
    """What sessions and their calls hold: by the server's gauges, and by the system's account."""
    samples = scrape(server)
    lasting = "spectrad_plan_cache_bytes", "spectrad_connection_bytes", "spectrad_kept_bytes"
    return {
        "sessions": samples["spectrad_local_connections"],
        "shared": samples["spectrad_shared_bytes"],
        "budget": samples["spectrad_memory_used_bytes"] - sum(samples[name] for name in lasting),
        "lanes": samples["spectrad_busy_lanes"],
        "mappings": Path(f"/proc/{server.pid}/maps").read_text().count("memfd:spectrad"),
    }


@pytest.fixture(scope="package")
def assert_undisturbed(host, over_grpc, grant):
    """Checks a bystander's session, and waits until only the bystander holds anything."""
    request = compute_request(noise([4, 256]), fft())
    with session_by_grant(grant) as bystander:
        placed = bystander.place(request)
        holdings, expected = holdings_of(host), over_grpc.call(request)
        bystander.run(placed)
        contents = placed.buffer.view().copy()

        def check():
            np.testing.assert_array_equal(placed.buffer.view(), contents)
            placed.buffer.view(placed.outputs[0])[:] = 0
            assert_same_results(bystander.run(placed), expected)
            with contextlib.suppress(AssertionError):
                wait_until(lambda: holdings_of(host) == holdings)
                return
            # Only this test fails for what is lost.
            before = dict(holdings)
            holdings.update(holdings_of(host))
            assert holdings == before

        yield check


@pytest.fixture
def open_session(grant, assert_undisturbed):
    """open_session() gives a session of `host` until the test ends. All that the sessions held must
    then come back."""
    with contextlib.ExitStack() as stack:
        yield lambda: stack.enter_context(session_by_grant(grant))
    assert_undisturbed()


@pytest.fixture
def session(open_session):
    return open_session()
