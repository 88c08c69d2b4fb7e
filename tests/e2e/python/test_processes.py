"""The Python client in other processes: pickled, or inherited by a fork."""

import asyncio
import contextlib
import copy
import os
import pickle
import socket
import subprocess
import sys

import numpy as np
import pytest
import scipy.fft
import spectrad
from spectrad import Steps

from support.pressure import METRICS, answered, wait_until
from support.python_checks import FORKING, FORKS, SHARED_FORKS, forked
from support.scrape import scrape
from support.server_process import PATIENCE_SECONDS

PAIR = np.float32([3, 1])


def pickled(thing):
    return pickle.loads(pickle.dumps(thing))


@pytest.fixture(autouse=True)
def children_find_the_package(monkeypatch, build_dir):
    monkeypatch.setenv("PYTHONPATH", str(build_dir / "python"))


@contextlib.contextmanager
def forking(address, situation):
    command = [sys.executable, FORKING, address, situation, "shared"]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, bufsize=1, stdin=pipe, stdout=pipe, text=True) as program:
        yield program
    assert program.returncode == 0


@pytest.mark.parametrize(
    ("situation", "outcome"), [*FORKS.items(), ("scipy_backend", "works works")]
)
def test_over_grpc_a_forked_process_works_or_refuses_and_never_hangs(server, situation, outcome):
    assert forked(sys.executable, server.address, situation, "grpc") == outcome


@pytest.mark.parametrize(
    ("situation", "outcome"), [*SHARED_FORKS.items(), ("scipy_backend", "works works")]
)
def test_through_shared_memory_a_forked_process_works(server, situation, outcome):
    assert forked(sys.executable, server.address, situation) == outcome


def test_a_forked_process_refuses_if_the_server_shares_no_memory(start_server):
    address = start_server("--local_socket=off").address
    assert forked(sys.executable, address, "used") == "refuses"
    assert forked(sys.executable, address, "scipy_backend") == "works works"


def test_a_forked_process_works_by_path(start_server, tmp_path_factory):
    path = tmp_path_factory.mktemp("s") / "socket"
    start_server(f"--local_socket={path}")
    assert forked(sys.executable, f"local:{path}", "busy") == "works"


@pytest.mark.parametrize(("tokens", "outcome"), [("sesame", "works"), ("barley", "denied")])
def test_a_forked_process_asks_again_after_a_restart(
    restartable, tmp_path, monkeypatch, tokens, outcome
):
    (tmp_path / "tokens").write_text(tokens)
    monkeypatch.setenv("FORKING_TOKEN", "sesame")
    with forking(restartable.address, "restart") as program:
        assert program.stdout.readline() == "works\n"
        assert answered(restartable.server, "ShareMemory") == 1
        restartable.server.stop()
        server = restartable.start(f"--token_file={tmp_path / 'tokens'}")
        program.stdin.write("\n")
        assert program.stdout.read().split() == [outcome]
    # The child's other clients use the same secrets.
    assert answered(server, "ShareMemory") == 1


def test_an_inherited_shared_array_is_copied_as_an_input_and_refused_as_out(server):
    assert forked(sys.executable, server.address, "shared_arrays") == "works works works refuses"


def test_a_child_does_not_hold_its_parents_session_open(start_server):
    server = start_server(METRICS)
    with forking(server.address, "orphan") as program:
        program.wait(PATIENCE_SECONDS)
        assert answered(server, "Compute", "OK") == 1
        wait_until(lambda: scrape(server)["spectrad_local_connections"] == 0)


def test_a_fork_from_before_the_import_is_noticed(server):
    outcome = forked(sys.executable, server.address, "other_library_before_import", "grpc")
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
