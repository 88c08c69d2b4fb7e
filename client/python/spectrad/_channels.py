"""gRPC channels that spread calls over the servers behind a name, and follow them as they change.

gRPC looks a name up again only when a connection ends, so it would never find a server that is
added while the others stay up. A new channel does.
"""

import contextlib
import dataclasses
import ipaddress
import json
import re
import threading
import time
from collections.abc import Iterator
from typing import Any

import grpc  # type: ignore[import-untyped]

_RENEWAL_SECONDS = 10.0

_SERVICE = "/spectrad.v1.SpectralService"
_OPTIONS = [
    ("grpc.max_receive_message_length", -1),
    # No connection is shared with another channel. The server shares itself out by connection, and
    # gRPC can crash when two channels start to watch the health of the same one.
    ("grpc.use_local_subchannel_pool", 1),
    # gRPC's own retries skip large messages.
    ("grpc.enable_retries", 0),
    # By default, gRPC lets up to two minutes pass before it notices that a server is back.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
]
# Responses are always read at once, so they need no flow control. With it, a stream deadlocks in
# HAProxy, where the window's updates wait behind requests that the server has no room for. Before
# 1.74, gRPC would answer these options with a smaller window.
if tuple(map(int, grpc.__version__.split(".")[:2])) >= (1, 74):
    _OPTIONS += [
        ("grpc.http2.bdp_probe", 0),
        ("grpc.http2.lookahead_bytes", 1 << 30),
        ("grpc.http2.max_frame_size", 4 << 20),
    ]
_BALANCING = {
    "loadBalancingConfig": [{"round_robin": {}}],
    "healthCheckConfig": {"serviceName": ""},
}
_BALANCING_OPTIONS = [
    ("grpc.service_config", json.dumps(_BALANCING)),
    ("grpc.dns_min_time_between_resolutions_ms", 1000),
    # A machine that vanishes closes no connection, and would go on getting its share of the calls.
    ("grpc.keepalive_time_ms", 20_000),
    ("grpc.keepalive_timeout_ms", 20_000),
    ("grpc.http2.ping_timeout_ms", 20_000),
    ("grpc.http2.max_pings_without_data", 0),
]
_HOST = r"\[[^\]\s]+\]|[^\s:/]+"


def _is_one_machine(host: str) -> bool:
    with contextlib.suppress(ValueError):
        return bool(ipaddress.ip_address(host.strip("[]")))
    return host == "localhost"


@dataclasses.dataclass(eq=False)
class _Channel:
    channel: Any
    methods: dict[str, Any]
    checks_health: bool
    calls: int = 0


class Channels:
    """The channel for new calls, and earlier ones until their calls have ended. Thread-safe."""

    def __init__(self, address: str, credentials: Any) -> None:
        parts = re.fullmatch(rf"(dns://((?:{_HOST})(?::[0-9]+)?)?/)?({_HOST}):([0-9]+)", address)
        if not parts or not 0 < int(parts[4]) < 2**16:
            raise ValueError(f"the address is {address!r}, but must be HOST:PORT")
        scheme, name_server, host, _ = parts.groups()
        # The scheme keeps a host called "unix" or "dns" from being taken for one.
        self._target = address if scheme else f"dns:///{address}"
        self._credentials = credentials
        self._balances = not _is_one_machine(host)
        # gRPC follows http_proxy even to this machine, which a proxy would take to mean its own.
        # Nor would a proxy ask the given name server.
        direct = name_server or host.startswith("127.") or host in ("localhost", "[::1]")
        self._options = [
            *_OPTIONS,
            *(_BALANCING_OPTIONS if self._balances else []),
            ("grpc.enable_http_proxy", int(not direct)),
        ]

        # Guards all below. The garbage collector may end a call while its thread holds this.
        self._lock = threading.RLock()
        self._open: list[_Channel] = []
        self._current = self._new_channel(checks_health=self._balances)
        # The next channel, and a call on it that ends well once it has reached a healthy server.
        self._successor: tuple[_Channel, Any] | None = None
        self._renewal = time.monotonic() + _RENEWAL_SECONDS
        self.closed = False

    @contextlib.contextmanager
    def method(self, name: str) -> Iterator[Any]:
        """gRPC's callable for an RPC, whose channel stays open until the block ends."""
        with self._lock:
            if self.closed:
                raise ValueError("the client is closed")
            if self._balances:
                self._renew()
            channel = self._current
            channel.calls += 1
        try:
            yield channel.methods[name]
        finally:
            with self._lock:
                channel.calls -= 1

    def ignore_health(self) -> None:
        """Lets calls go to any server that is connected, until a later channel finds a healthy one.

        For when none is healthy: a server may still take calls, or be one of many behind a proxy.
        """
        with self._lock:
            if self._current.checks_health and not self.closed:
                self._current = self._new_channel(checks_health=False)

    def close(self) -> None:
        with self._lock:
            self.closed = True
            channels, self._open = self._open, []
        for channel in channels:
            channel.channel.close()

    def _renew(self) -> None:
        """Never waits, and keeps the current channel for as long as DNS is down."""
        if self._successor and self._successor[1].done():
            successor, probe = self._successor
            if probe.code() == grpc.StatusCode.OK:
                self._current = successor
            self._successor = None
        if not self._successor and time.monotonic() >= self._renewal:
            self._renewal = time.monotonic() + _RENEWAL_SECONDS
            successor = self._new_channel(checks_health=True)
            check = successor.channel.unary_unary("/grpc.health.v1.Health/Check")
            self._successor = successor, check.future(b"", timeout=10, wait_for_ready=True)
        needed = (self._current, self._successor and self._successor[0])
        for spent in [old for old in self._open if old.calls == 0 and old not in needed]:
            self._open.remove(spent)
            spent.channel.close()

    def _new_channel(self, checks_health: bool) -> _Channel:
        options = [*self._options, ("grpc.inhibit_health_checking", int(not checks_health))]
        if self._credentials is None:
            channel = grpc.insecure_channel(self._target, options)
        else:
            channel = grpc.secure_channel(self._target, self._credentials, options)
        methods = {
            "Compute": channel.unary_unary(f"{_SERVICE}/Compute"),
            "Describe": channel.unary_unary(f"{_SERVICE}/Describe"),
            "ComputeStream": channel.stream_stream(f"{_SERVICE}/ComputeStream"),
        }
        self._open.append(_Channel(channel, methods, checks_health))
        return self._open[-1]
