"""Three servers behind one name: reached by the clients' own round robin, and through HAProxy.

A test that takes `start_load` runs both ways.
"""

import contextlib
import functools
import os
import signal
import subprocess
import time

import numpy as np
import pytest
import spectrad

from support.certificates import Authority
from support.client_manual import blocks
from support.deploy_tools import find_tool
from support.peer import Peer
from support.pressure import KIB, MIB, answered, download, upload, wait_until
from support.replicas import HOSTS, NAME, Haproxy, NameServer, Replicas
from support.scrape import scrape
from support.server_process import PATIENCE_SECONDS
from support.service import compute_request
from support.steady_load import SteadyLoad, check, impulses

METHODS = ["Fft", "Compute", "TopK"]
# A test ends the delay with a second signal, once it has seen that the server is left out.
LONG_DELAY = "--drain_delay=1h"
PAIR = np.float32([3, 1])


@pytest.fixture
def replicas(build_dir, device_option):
    with Replicas(build_dir, device_option) as group:
        yield group


@pytest.fixture
def start_haproxy(replicas):
    """start_haproxy() gives the address of an HAProxy, once that has reached a server."""
    find_tool("haproxy")
    with contextlib.ExitStack() as stack:

        def start():
            address = stack.enter_context(Haproxy(replicas)).address
            for size in 4 * KIB, 60 * KIB:
                wait_until(functools.partial(reaches_a_server, address, upload(size)))
            return address

        yield start


@pytest.fixture
def by_name():
    """by_name(address) is the same address with a name for its host, as a container would have."""
    with NameServer() as dns:

        def name(address):
            host, port = address.split(":")
            dns.hosts = [host]
            return f"dns://{dns.address}/{NAME}:{port}"

        yield name


@pytest.fixture(params=["dns", "haproxy"])
def start_load(request, build_dir, replicas, by_name):
    """start_load(stub) is a SteadyLoad on the replicas, with or without a plain stub."""
    start_haproxy = request.param == "haproxy" and request.getfixturevalue("start_haproxy")

    def start(stub):
        if start_haproxy:
            return SteadyLoad(build_dir, by_name(start_haproxy()), [] if stub else None)
        config = blocks("Balancing in other languages", "json")[0]
        options = [("grpc.service_config", config), ("grpc.max_reconnect_backoff_ms", 1000)]
        return SteadyLoad(build_dir, replicas.address, options if stub else None)

    return start


def reaches_a_server(address, request):
    with Peer(address) as peer:
        return peer.start(request).code().name in ("OK", "UNAUTHENTICATED")


def calls_of(server):
    return np.array([answered(server, method) for method in METHODS])


def wait_for_calls(load, server, methods):
    wait_until(
        lambda: load.wait_for_results(1) or all(answered(server, method) for method in methods)
    )


def wait_until_left_out(load, server):
    def is_left_out():
        before = calls_of(server)
        load.wait_for_results(10)
        return np.array_equal(calls_of(server), before)

    wait_until(is_left_out)


def test_load_spreads_evenly_and_a_rolling_restart_fails_no_call(replicas, start_load):
    servers = [replicas.start(host, LONG_DELAY) for host in HOSTS]
    with start_load(stub=True) as load:
        for server in servers:
            wait_for_calls(load, server, METHODS)
        wait_until(lambda: is_even(load, servers))

        for host, server in zip(HOSTS, servers, strict=True):
            os.kill(server.pid, signal.SIGTERM)
            wait_until_left_out(load, server)
            assert server.stop() == 0
            assert "cancelling" not in server.stderr
            wait_for_calls(load, replicas.start(host), METHODS)


def is_even(load, servers):
    before = np.array([calls_of(server).sum() for server in servers])
    load.wait_for_results(40)
    calls = np.array([calls_of(server).sum() for server in servers]) - before
    return calls.min() > 0.9 * calls.max()


def test_killing_servers_fails_no_call_of_our_clients(replicas, start_load):
    servers = [replicas.start(host, exit_status=-signal.SIGKILL) for host in HOSTS]
    with contextlib.ExitStack() as stack:
        for server in servers:
            stack.callback(server.stop, signal.SIGKILL)
        load = stack.enter_context(start_load(stub=False))
        for server in servers:
            wait_for_calls(load, server, ["Fft", "Compute"])
        # Each stream loses its server at least once.
        for host, server in zip(HOSTS, servers, strict=True):
            if host == HOSTS[0]:
                # Every caller is then in mid-call.
                os.kill(server.pid, signal.SIGSTOP)
                time.sleep(0.2)
            server.stop(signal.SIGKILL)
            load.wait_for_results(5)
            wait_for_calls(load, replicas.start(host), ["Fft", "Compute"])


def test_clients_follow_a_name_whose_servers_all_stay_up(build_dir, replicas, monkeypatch):
    monkeypatch.setattr("spectrad._channels._RENEWAL_SECONDS", 0.5)
    kept, dropped = (replicas.start(host) for host in HOSTS[:2])
    with SteadyLoad(build_dir, replicas.address) as load:
        wait_for_calls(load, dropped, ["Fft", "Compute"])

        replicas.dns.hosts = None
        queries = replicas.dns.queries
        wait_until(lambda: load.wait_for_results(5) or replicas.dns.queries > queries + 8)

        added = replicas.start(HOSTS[2])
        replicas.dns.hosts = [HOSTS[0], HOSTS[2]]
        wait_for_calls(load, added, ["Fft", "Compute"])
        wait_until_left_out(load, dropped)
        # Each of three clients has its newest channel, and the one on which its stream began.
        wait_until(lambda: scrape(kept)["spectrad_connections"] == 6)


def test_haproxy_finds_a_new_server_and_keeps_clients_apart(replicas, start_haproxy, connect):
    replicas.start(HOSTS[0])
    address = start_haproxy()
    added = replicas.start(HOSTS[1])
    clients = [connect(address) for _ in range(8)]
    wait_until(lambda: clients[0].fft(PAIR) is None or answered(added, "Compute"))
    for client in clients:
        for _ in range(6):
            client.fft(PAIR)
    # A health check may have one too.
    wait_until(lambda: scrape(added)["spectrad_connections"] == len(clients))


def test_large_messages_and_a_stream_that_outruns_its_server_pass_haproxy(
    build_dir, replicas, start_haproxy, connect
):
    replicas.start(HOSTS[0], f"--memory_budget_bytes={256 * MIB}")
    address = start_haproxy()
    client = connect(address)
    check(client.fft(impulses(4096, 7)), 4096, 7)
    results = client.stream((impulses(1024, i) for i in range(12)), spectrad.Steps().fft())
    for serial, result in zip(range(12), results, strict=True):
        check(result.output, 1024, serial)

    done = subprocess.run(
        [build_dir / "libexec/spectrad_client_checks", "--gtest_filter=*.AStreamMayOutrun*"],
        env=os.environ | {"WHOLE_SERVER": address, "SMALL_SERVER": address},
        capture_output=True,
        text=True,
        timeout=2 * PATIENCE_SECONDS,
    )
    assert "[  PASSED  ] 1 test." in done.stdout, done.stdout + done.stderr


def test_many_large_calls_of_a_plain_client_pass_haproxy_at_once(replicas, start_haproxy):
    replicas.start(HOSTS[0])
    echo = compute_request(impulses(128, 1))
    with Peer(start_haproxy()) as peer:
        calls = [(peer.start(echo), peer.start(download(MIB))) for _ in range(32)]
        for echoed, downloaded in calls:
            assert echoed.result(PATIENCE_SECONDS).output.data == echo.input.data
            bins = np.frombuffer(downloaded.result(PATIENCE_SECONDS).output.data, np.complex64)
            assert bins.nbytes == MIB and abs(bins - 1).max() < 1e-6


def test_a_refusal_in_mid_upload_is_understood_through_haproxy(
    build_dir, replicas, start_haproxy, connect, tmp_path
):
    (tmp_path / "tokens").write_text("sesame\n")
    tokens = f"--token_file={tmp_path / 'tokens'}"
    server = replicas.start(HOSTS[0], tokens)
    address = start_haproxy()
    client = connect(address, token="sesame", retry_for=PATIENCE_SECONDS)
    check(client.fft(impulses(2048, 1)), 2048, 1)

    server.stop()
    server = replicas.start(HOSTS[0], tokens, f"--max_message_bytes={4 * MIB}")
    check(client.fft(impulses(2048, 2)), 2048, 2)

    np.save(tmp_path / "x.npy", impulses(500, 0))
    command = [build_dir / "bin/spectra", "fft", tmp_path / "x.npy", f"--server={address}"]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_SECONDS)
    assert ended.returncode != 0 and "token" in ended.stderr
    with pytest.raises(PermissionError):
        connect(address).fft(impulses(128, 0))


def test_a_lone_server_is_used_for_as_long_as_it_takes_calls(build_dir, replicas):
    server = replicas.start(HOSTS[0], LONG_DELAY)
    health = [build_dir / "bin/spectra", "health", f"--server={replicas.address}"]

    def complaint():
        done = subprocess.run(health, capture_output=True, text=True, timeout=PATIENCE_SECONDS)
        return done.stderr

    with SteadyLoad(build_dir, replicas.address) as load:
        os.kill(server.pid, signal.SIGTERM)
        wait_until(lambda: "is not serving" in complaint())
        load.wait_for_results(10)
    server.stop()
    assert f"no spectrad server answers at {replicas.address}" in complaint()


def test_an_address_without_a_server_is_passed_over_or_named(replicas, connect):
    replicas.dns.hosts = HOSTS
    with pytest.raises(ConnectionError, match=f"^no spectrad server answers at {replicas.address}"):
        connect(replicas.address, retry_for=0).fft(PAIR)
    with pytest.raises(ConnectionError, match="is unknown"):
        connect(replicas.address.replace(NAME, "other.test"), retry_for=0).fft(PAIR)

    replicas.start(HOSTS[1])
    replicas.dns.hosts = HOSTS
    client = connect(replicas.address, retry_for=0)
    for _ in range(6):
        assert client.fft(PAIR).tolist() == [4, 2]


def test_tls_checks_each_server_against_the_name(replicas, connect, tmp_path, monkeypatch):
    monkeypatch.setattr("spectrad._channels._RENEWAL_SECONDS", 0.1)
    authority = Authority(tmp_path)
    flags = authority.issue("replica", f"DNS:{NAME}").flags
    replicas.start(HOSTS[0], *flags)
    client = connect(replicas.address, tls=spectrad.Tls(ca_file=authority.cert))
    assert client.fft(PAIR).tolist() == [4, 2]
    added = replicas.start(HOSTS[1], *flags)
    wait_until(lambda: client.fft(PAIR) is None or answered(added, "Compute"))
    with pytest.raises(ConnectionError, match="needs TLS"):
        connect(replicas.address, retry_for=0).fft(PAIR)


def test_localhost_needs_a_server_at_only_one_of_its_addresses(server, connect):
    client = connect(server.address.replace("127.0.0.1", "localhost"), retry_for=0)
    for _ in range(4):
        assert client.fft(PAIR).tolist() == [4, 2]
