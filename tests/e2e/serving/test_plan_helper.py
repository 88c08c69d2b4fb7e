"""The process that builds a cuFFT plan before the server does."""

import os
import signal
from pathlib import Path

import numpy as np
import pytest

# No block holds this length, and its table would be too large for two passes.
CUFFT_LENGTH = 2**23


def children(server):
    tasks = Path(f"/proc/{server.pid}/task")
    stats = [path.read_text() for path in Path("/proc").glob("[0-9]*/stat") if path.exists()]
    parents = {int(stat.split()[0]): stat.rpartition(")")[2].split()[1] for stat in stats}
    return [pid for pid, parent in parents.items() if (tasks / parent).exists()]


def check_transform(client, n):
    impulse = np.array([0, 1], np.complex64)
    expected = np.exp(-2j * np.pi * np.arange(n) / n)
    assert np.abs(client.fft(impulse, n) - expected).max() < 1e-5


@pytest.fixture(autouse=True)
def needs_a_gpu(server):
    if not server.device.startswith("cuda"):
        pytest.skip("needs a GPU")


def test_starts_on_demand_and_its_death_costs_no_call(start_server, connect):
    server = start_server(wrap=False)
    client = connect(server.address)
    check_transform(client, 1000)
    assert children(server) == []
    check_transform(client, CUFFT_LENGTH)
    (helper,) = children(server)
    os.kill(helper, signal.SIGKILL)
    check_transform(client, CUFFT_LENGTH * 3 // 4)
    assert helper not in children(server)


@pytest.mark.parametrize(
    "cache", [{"CUDA_CACHE_DISABLE": "1"}, {"CUDA_CACHE_PATH": "/proc/self/stat/cache"}]
)
def test_without_a_kernel_cache_a_private_one_lasts_as_long_as_the_server(
    start_server, connect, tmp_path, cache
):
    server = start_server(wrap=False, env=cache | {"TMPDIR": str(tmp_path)})
    check_transform(connect(server.address), CUFFT_LENGTH)
    (folder,) = tmp_path.iterdir()
    assert folder.stat().st_mode & 0o077 == 0
    assert server.stop() == 0
    assert list(tmp_path.iterdir()) == []
