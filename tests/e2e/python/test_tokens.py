"""Where the Python clients send a token, and where they refuse to.

A client connects only for a call, so making one sends nothing.
"""

import asyncio
import concurrent.futures
import contextlib
import pickle

import grpc
import pytest
import spectrad

from support.pressure import wait_until
from support.replicas import NAME, NameServer

SERVING = b"\x08\x01"
both_clients = pytest.mark.parametrize("make", [spectrad.Client, spectrad.AsyncClient])


class Listener(grpc.GenericRpcHandler):
    """A healthy server with empty answers. `heard` has each call's method and authorization."""

    def __init__(self):
        self.heard = set()

    def service(self, call):
        name = call.method.rpartition("/")[2]
        self.heard.add((name, dict(call.invocation_metadata).get("authorization")))
        if name == "Watch":
            return grpc.unary_stream_rpc_method_handler(lambda *_: iter([SERVING]))
        return grpc.unary_unary_rpc_method_handler(lambda *_: SERVING if name == "Check" else b"")


@contextlib.contextmanager
def listening(address):
    """Gives the port, and what has been heard there."""
    listener = Listener()
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        server = grpc.server(pool, [listener], options=[("grpc.so_reuseport", 0)])
        port = server.add_insecure_port(address)
        server.start()
        try:
            yield port, listener.heard
        finally:
            server.stop(0).wait()


@both_clients
@pytest.mark.parametrize(
    "address",
    [
        "192.0.2.1:1",
        "[2001:db8::1]:1",
        "[::ffff:192.0.2.1]:1",
        "0.0.0.0:1",
        "gpu.invalid:1",
        "127.0.0.1.invalid:1",
        "localhost.invalid:1",
        "unix:1",
        "dns:///gpu.invalid:1",
        "dns://127.0.0.1:53/gpu.invalid:1",
        "dns://127.0.0.1:53/localhost:1",
    ],
)
def test_a_token_for_another_machine_needs_tls_or_consent(make, address):
    with pytest.raises(ValueError, match="unencrypted: give tls=.* insecure_token=True") as refusal:
        make(address, token="sesame")
    assert "sesame" not in str(refusal.value)
    for options in [{"tls": spectrad.Tls()}, {"insecure_token": True}, {"token": None}]:
        assert address in repr(make(address, **{"token": "sesame"} | options))


@both_clients
@pytest.mark.parametrize(
    "host", ["127.8.9.10", "[::1]", "[::ffff:127.0.0.1]", "LocalHost", "dns:///localhost"]
)
def test_a_token_for_loopback_needs_neither(make, host):
    assert host in repr(make(f"{host}:1", token="sesame"))


def test_consent_is_not_read_from_a_string():
    with pytest.raises(TypeError, match="insecure_token"):
        spectrad.Client("gpu.invalid:1", token="sesame", insecure_token="false")


def test_a_token_goes_through_a_unix_socket(connect, tmp_path_factory):
    path = tmp_path_factory.mktemp("s") / "socket"
    with pytest.raises(ConnectionError, match="no spectrad server answers"):
        connect(f"unix:{path}", retry_for=0).describe()
    with listening(f"unix:{path}") as (_, heard):
        connect(f"unix:{path}", token="sesame").describe()
        assert heard == {("ShareMemory", "Bearer sesame"), ("Describe", "Bearer sesame")}


@both_clients
def test_with_consent_calls_carry_the_token_and_health_checks_do_not(make, monkeypatch):
    monkeypatch.setattr("spectrad._channels._RENEWAL_SECONDS", 0.01)

    def finish(outcome):
        return asyncio.run(outcome) if asyncio.iscoroutine(outcome) else outcome

    with NameServer() as dns, listening("127.0.0.1:0") as (port, heard):
        dns.hosts = ["127.0.0.1"]
        original = make(f"dns://{dns.address}/{NAME}:{port}", token="sesame", insecure_token=True)
        client = pickle.loads(pickle.dumps(original))
        wait_until(lambda: finish(client.describe()) and len(heard) >= 3)
        finish(client.close())
    assert heard == {("Describe", "Bearer sesame"), ("Watch", None), ("Check", None)}
