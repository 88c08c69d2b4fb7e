"""The address, the credentials and the gRPC channels of a client, and its words for failures."""

from __future__ import annotations

import contextlib
import dataclasses
import math
import os
import re
from pathlib import Path
from typing import Any

from spectrad import _address, _wire
from spectrad._channels import Channels, Credentials
from spectrad._errors import CutOffError, Error, UnavailableError, error_for

# The most that one large call uses at once.
CONNECTIONS = 8


@dataclasses.dataclass(frozen=True, kw_only=True)
class Tls:
    """Turns TLS on. The files are PEM, and are read once, when a client is made.

    Attributes:
        ca_file: The authorities to trust. None: the public ones that grpcio knows.
        cert_file: For mutual TLS, the client's certificate chain.
        key_file: The unencrypted private key of `cert_file`.
    """

    ca_file: str | os.PathLike[str] | None = None
    cert_file: str | os.PathLike[str] | None = None
    key_file: str | os.PathLike[str] | None = None


def _read_pem(path: str | os.PathLike[str] | None, label: str) -> bytes | None:
    if path is None:
        return None
    contents = Path(path).read_bytes()
    if f"{label}-----".encode() not in contents or b"ENCRYPTED" in contents:
        raise ValueError(f"{path} does not hold an unencrypted {label.lower()} in PEM")
    return contents


def _credentials(tls: Tls) -> Credentials:
    if not isinstance(tls, Tls):
        raise TypeError(f"tls must be a spectrad.Tls or None, not {type(tls).__name__}")
    if (tls.cert_file is None) != (tls.key_file is None):
        raise ValueError("give both of cert_file and key_file, or neither")
    return Credentials(
        _read_pem(tls.ca_file, "CERTIFICATE"),
        _read_pem(tls.key_file, "PRIVATE KEY"),
        _read_pem(tls.cert_file, "CERTIFICATE"),
    )


def _was_cut_off(code: str, details: str) -> bool:
    """Whether the call ended without an answer from a server, as when one dies behind a proxy."""
    # gRPC makes these statuses up for a stream that is reset, or that ends with no status.
    return code == "CANCELLED" or (
        code in ("INTERNAL", "UNKNOWN") and bool(re.search("RST_STREAM|Stream removed", details))
    )


class Connection:
    """Connects at the first call, and again whenever it must. Thread-safe."""

    def __init__(
        self, address: str, tls: Tls | None, token: str | None, insecure_token: bool
    ) -> None:
        parsed = _address.parse(address)
        if not isinstance(insecure_token, bool):
            raise TypeError(f"insecure_token is {insecure_token!r}, but must be True or False")
        if token is not None and not re.fullmatch(r"[!-~]+", token.strip()):
            raise ValueError("the token must be one word of printable ASCII")
        if token is not None and tls is None and not parsed.is_local and not insecure_token:
            raise ValueError(
                f"the token would travel to {address} unencrypted: give tls=spectrad.Tls(...), or "
                "insecure_token=True if you trust the network"
            )
        if tls is not None and parsed.local_path:
            raise ValueError(f"{address} is a local socket, which has no TLS: leave out tls")
        self.address = address
        self.parsed = parsed
        self.token = None if token is None else token.strip()
        self.credentials = None if tls is None else _credentials(tls)
        # For the service's own calls. Health checks go without it.
        self.metadata = () if token is None else (("authorization", f"Bearer {self.token}"),)
        # One for each sender of a large call, and one more for the payloads of kept arrays.
        self._channels = [Channels(parsed, self.credentials) for _ in range(CONNECTIONS + 1)]

    @property
    def closed(self) -> bool:
        return self._channels[0].closed

    def method(self, name: str, channel: int = 0) -> contextlib.AbstractContextManager[Any]:
        """gRPC's callable for an RPC. The call must end within the block."""
        return self._channels[channel].method(name)

    def close(self) -> None:
        for channels in self._channels:
            channels.close()

    def was_closed(self) -> Error:
        return error_for("CANCELLED", "the client was closed during the call")

    def timed_out(self) -> Error:
        return error_for("DEADLINE_EXCEEDED", f"no answer from {self.address} within the timeout")

    def error_from(self, failure: Any) -> Error:
        """The Error for a grpc.RpcError."""
        code, details = failure.code().name, failure.details() or ""
        if code == "DEADLINE_EXCEEDED":
            return self.timed_out()
        if self.closed:
            return self.was_closed()
        if _was_cut_off(code, details):
            return CutOffError(f"the call to {self.address} was cut off ({code}: {details})")
        if code == "UNAVAILABLE" and re.search("backend unhealthy|health check call", details):
            for channels in self._channels:
                channels.ignore_health()
            return error_for(code, f"the server at {self.address} is not serving")
        trailers = dict(failure.trailing_metadata() or ())
        _, refusal = _wire.status_in(trailers.get("grpc-status-details-bin", b""))
        error = self.refused(code, details, refusal)
        pushback = trailers.get("grpc-retry-pushback-ms")
        if isinstance(error, UnavailableError) and pushback is not None:
            error.pushback = int(pushback) / 1000 if pushback.isdecimal() else math.inf
        return error

    def refused(self, code: str, details: str, refusal: tuple[Any, ...]) -> Error:
        """The Error for a status, on either transport."""
        if code == "DEADLINE_EXCEEDED":
            return self.timed_out()
        if code == "UNAVAILABLE":
            details = self._why_unavailable(details)
        elif code == "UNIMPLEMENTED":
            details = f"the server at {self.address} is not spectrad ({details or code})"
        elif code == "UNAUTHENTICATED" and not self.metadata:
            details = f"the server at {self.address} needs a token: give the client token=..."
        return error_for(code, details, *refusal)

    def _why_unavailable(self, details: str) -> str:
        # Only gRPC's words tell a failure to connect from a server that says it is full.
        if re.search("resol(ving|ution)", details):
            why = f"the host of {self.address} is unknown"
        elif not re.search("failed to connect|all backends failing", details):
            return f"{self.address} is unavailable: {details}"
        elif re.search(
            "refused|unreachable|no route|no such file|timeout|timed out", details, re.IGNORECASE
        ):
            why = f"no spectrad server answers at {self.address}"
        elif not self.credentials:
            why = f"{self.address} hung up: it needs TLS, or is not a spectrad server"
        else:
            why = (
                f"TLS with {self.address} failed: the server must use TLS, with a trusted "
                "certificate that names this host, and may need a certificate from the client"
            )
        return f"{why} ({details})"
