"""The processes that build a cuFFT plan before the server does, and that compile its kernels."""

import contextlib
import os
import signal
from pathlib import Path

import numpy as np
import pytest

from support.pressure import wait_until

# No block holds this length, and its table would be too large for two passes.
CUFFT_LENGTH = 2**23


def children(server):
    tasks = Path(f"/proc/{server.pid}/task")
    stats = []
    for path in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            stats.append(path.read_text())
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


def test_the_plan_helper_starts_on_demand_and_its_death_costs_no_call(start_server, connect):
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


def repeat_until_it_is_compiled_for(server, client, n):
    """Returns the call, which is much work on few bytes, and the process that compiles for it."""
    rows = np.random.default_rng(n).standard_normal((4096, 8), np.float32)

    def call():
        return client.run(lambda x: np.abs(np.fft.fft(x, n)).max(axis=-1), rows)

    first = call()
    wait_until(lambda: children(server) or not np.array_equal(call(), first))
    (helper,) = children(server)
    return lambda: np.array_equal(call(), first), helper


def test_a_call_has_the_same_bits_before_and_after_its_kernel_is_compiled(start_server, connect):
    server = start_server(wrap=False)
    is_the_same, _ = repeat_until_it_is_compiled_for(server, connect(server.address), 3000)
    wait_until(lambda: not children(server))
    assert all(is_the_same() for _ in range(50))
    assert children(server) == []
    assert "general kernel" not in server.stderr


def test_the_compilers_death_is_logged_and_costs_no_call(start_server, connect):
    server = start_server(wrap=False)
    is_the_same, helper = repeat_until_it_is_compiled_for(server, connect(server.address), 3000)
    os.kill(helper, signal.SIGKILL)
    wait_until(lambda: "general kernel" in server.stderr)
    assert is_the_same()


def test_the_compiler_ends_with_the_server(start_server, connect):
    server = start_server(wrap=False)
    _, helper = repeat_until_it_is_compiled_for(server, connect(server.address), 3000)
    os.kill(helper, signal.SIGSTOP)
    assert server.stop() == 0
    assert not Path(f"/proc/{helper}").exists()
