"""gRPC channels that spread calls over the servers behind a name, and follow them as they change.

gRPC looks a name up again only when a connection ends, so it would never find a server that is
added while the others stay up. This module therefore opens a new channel from time to time.
"""

import contextlib
import dataclasses
import json
import threading
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import grpc  # type: ignore[import-untyped]

from spectrad import _fork
from spectrad._address import Address

_RENEWAL_SECONDS = 10.0

_SERVICE = "/spectrad.v1.SpectralService"
_OPTIONS = [
    ("grpc.max_receive_message_length", -1),
    # Share no connection with another channel. The server divides its capacity among connections,
    # and gRPC can crash when two channels start to watch the health of the same one.
    ("grpc.use_local_subchannel_pool", 1),
    # gRPC's own retries skip large messages.
    ("grpc.enable_retries", 0),
    # By default, gRPC lets up to two minutes pass before it notices that a server is back.
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
]
# Responses are always read at once, so they need no flow control. With it, a stream deadlocks in
# HAProxy, where flow-control updates wait behind requests that the server has no room for. Before
# 1.74, these options would make gRPC allow fewer bytes in flight, not more.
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


class Credentials(NamedTuple):
    """The contents of the TLS files, in the order of grpc.ssl_channel_credentials."""

    authorities: bytes | None
    key: bytes | None
    chain: bytes | None


@dataclasses.dataclass(eq=False)
class _Channel:
    channel: Any
    methods: dict[str, Any]
    checks_health: bool
    calls: int = 0


class Channels:
    """The channel for new calls, and earlier ones until their calls have ended. Thread-safe.

    It leaves gRPC alone until the first call, so until then it survives a fork. A pickle or a deep
    copy holds only the constructor's arguments.
    """

    def __init__(self, address: Address, credentials: Credentials | None) -> None:
        self._address = address
        self._credentials = credentials
        self._options = [
            *_OPTIONS,
            *(_BALANCING_OPTIONS if address.is_name else []),
            ("grpc.enable_http_proxy", int(address.may_use_proxy)),
        ]

        # Guards all below. The garbage collector may end a call while its thread holds this.
        self._lock = threading.RLock()
        self._open: list[_Channel] = []
        self._current: _Channel | None = None
        # The next channel, and a call on it that ends well once it has reached a healthy server.
        self._successor: tuple[_Channel, Any] | None = None
        self._renewal = 0.0
        self.closed = False

    def __reduce__(self) -> tuple[Any, ...]:
        return Channels, (self._address, self._credentials)

    @contextlib.contextmanager
    def method(self, name: str) -> Iterator[Any]:
        """gRPC's callable for an RPC, whose channel stays open until the block ends."""
        # Checked before the lock too, which a forked process may have inherited in a locked state.
        self._check_open()
        _fork.start_using(self)
        with self._lock:
            self._check_open()
            if self._current is None:
                self._current = self._new_channel(checks_health=self._address.is_name)
                self._renewal = time.monotonic() + _RENEWAL_SECONDS
            elif self._address.is_name:
                self._renew()
            channel = self._current
            channel.calls += 1
        try:
            yield channel.methods[name]
        finally:
            if not _fork.grpc_is_inherited():
                with self._lock:
                    channel.calls -= 1

    def ignore_health(self) -> None:
        """Lets calls go to any server that is connected, until a later channel finds a healthy one.

        Call this when none is healthy: a server may still take calls, or be a proxy for many.
        """
        with self._lock:
            if self._current and self._current.checks_health and not self.closed:
                self._current = self._new_channel(checks_health=False)

    def close(self) -> None:
        was_closed, self.closed = self.closed, True
        if was_closed or _fork.grpc_is_inherited():
            return
        with self._lock:
            channels, self._open = self._open, []
        for channel in channels:
            channel.channel.close()
        _fork.stop_using(self)

    def _check_open(self) -> None:
        if self.closed:
            raise ValueError("the client is closed")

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
        for unused in [old for old in self._open if old.calls == 0 and old not in needed]:
            self._open.remove(unused)
            unused.channel.close()

    def _new_channel(self, checks_health: bool) -> _Channel:
        options = [*self._options, ("grpc.inhibit_health_checking", int(not checks_health))]
        if self._credentials is None:
            channel = grpc.insecure_channel(self._address.target, options)
        else:
            credentials = grpc.ssl_channel_credentials(*self._credentials)
            channel = grpc.secure_channel(self._address.target, credentials, options)
        methods = {
            "Compute": channel.unary_unary(f"{_SERVICE}/Compute"),
            "Explain": channel.unary_unary(f"{_SERVICE}/Explain"),
            "Describe": channel.unary_unary(f"{_SERVICE}/Describe"),
            "ShareMemory": channel.unary_unary(f"{_SERVICE}/ShareMemory"),
            "ComputeStream": channel.stream_stream(f"{_SERVICE}/ComputeStream"),
        }
        self._open.append(_Channel(channel, methods, checks_health))
        return self._open[-1]
