"""The Python client in other processes: pickled, or inherited by a fork."""

import asyncio
import copy
import os
import pickle
import socket
import sys

import numpy as np
import pytest
import scipy.fft
import spectrad
from spectrad import Steps

from support.pressure import wait_until
from support.python_checks import FORKS, forked

PAIR = np.float32([3, 1])


def pickled(thing):
    return pickle.loads(pickle.dumps(thing))


@pytest.mark.parametrize(
    ("situation", "outcome"), [*FORKS.items(), ("scipy_backend", "works works")]
)
def test_a_forked_process_works_or_refuses_and_never_hangs(server, build_dir, situation, outcome):
    path = str(build_dir / "python")
    assert forked(sys.executable, server, situation, PYTHONPATH=path) == outcome


def test_a_fork_from_before_the_import_is_noticed(server, build_dir):
    path = str(build_dir / "python")
    outcome = forked(sys.executable, server, "other_library_before_import", PYTHONPATH=path)
    # Some builds of grpcio start their threads again in the child.
    assert outcome in ("refuses", "works")


@pytest.mark.parametrize("duplicate", [pickled, copy.deepcopy])
def test_a_copy_of_a_client_has_a_connection_of_its_own(connect, server, duplicate):
    client = connect(server.address)
    for _ in ["unused", "used"]:
        with duplicate(client) as other:
            assert other.fft(PAIR).tolist() == [4, 2]
        assert client.fft(PAIR).tolist() == [4, 2]


def test_an_async_client_pickles(server):
    async def main():
        async with spectrad.AsyncClient(server.address) as client:
            await client.describe()
            other = pickled(client)
        async with other:
            return await other.fft(PAIR)

    assert asyncio.run(main()).tolist() == [4, 2]


def test_a_pickle_keeps_the_timeout(connect):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        client = connect(f"127.0.0.1:{silent.getsockname()[1]}", timeout=0.05)
        with pickled(client) as hasty, pytest.raises(TimeoutError):
            hasty.fft(PAIR)


def test_a_pickle_holds_the_credentials_and_needs_no_files(guarded_server, connect):
    address, authority, tls = guarded_server
    client = connect(address, tls=tls, token="sesame")
    authority.client.cert.unlink()
    authority.client.key.unlink()
    with pickled(client) as other:
        assert other.fft(PAIR).tolist() == [4, 2]


def test_copies_that_are_dropped_leave_no_sockets(client):
    client.fft(PAIR)
    before = len(os.listdir("/proc/self/fd"))
    for _ in range(50):
        pickled(client).fft(PAIR)
    wait_until(lambda: len(os.listdir("/proc/self/fd")) < before + 10)


def test_steps_and_results_pickle(client, server):
    steps = Steps().multiply(PAIR, Steps().abs()).topk(1)
    assert repr(pickled(steps)) == repr(steps)
    result = pickled(client.compute(PAIR, pickled(steps)))
    assert (result.output.tolist(), result.indices.tolist()) == ([9], [0])
    assert result.execution.device == server.device
    assert pickled(client.describe()) == client.describe()


def test_a_scipy_back_end_pickles(client):
    backend = pickled(spectrad.scipy_backend(client, always=True))
    assert "always=True" in repr(backend)
    with scipy.fft.set_backend(backend, only=True):
        assert scipy.fft.fft(PAIR).tolist() == [4, 2]
