"""A server's address, and what follows from it."""

import dataclasses
import ipaddress
import os
import re
import urllib.parse

_HOST = r"\[[^\]\s]+\]|[^\s:/]+"


@dataclasses.dataclass(frozen=True, kw_only=True)
class Address:
    # In gRPC's notation.
    target: str
    # Loopback or a Unix socket, so that nothing which is sent there leaves this machine.
    is_local: bool
    # A name, behind which there may be several servers.
    is_name: bool
    may_use_proxy: bool
    # Without brackets. None for a path, and for a name on a given name server.
    host: str | None = None
    port: int = 0
    # The absolute path of a unix: address, and that of a local: one, which has no gRPC.
    unix_path: str | None = None
    local_path: str | None = None


def parse(text: str) -> Address:
    """Takes HOST:PORT, dns://NAME_SERVER:PORT/HOST:PORT, unix:PATH or local:PATH."""
    # With digits alone, "unix" and "local" are hosts.
    if socket := re.fullmatch(r"(unix|local):(?://(?=/))?(?![0-9]+$)(.+)", text):
        path = os.path.join(os.getcwd(), socket[2]) if socket[2][0] != "/" else socket[2]
        return Address(
            target=f"unix:{urllib.parse.quote(socket[2])}",
            is_local=True,
            is_name=False,
            may_use_proxy=False,
            unix_path=path if socket[1] == "unix" else None,
            local_path=path if socket[1] == "local" else None,
        )

    parts = re.fullmatch(rf"(dns://((?:{_HOST})(?::[0-9]+)?)?/)?({_HOST}):([0-9]+)", text)
    if not parts or not 0 < int(parts[4]) < 2**16:
        raise ValueError(f"the address is {text!r}, but must be HOST:PORT, unix:PATH or local:PATH")
    scheme, name_server, host, port = parts.groups()
    try:
        ip = ipaddress.ip_address(host.strip("[]"))
        is_local = (getattr(ip, "ipv4_mapped", None) or ip).is_loopback
        is_name = False
    except ValueError:
        # Any other name, or this one on a given name server, could come to mean another machine.
        is_local = host.lower() == "localhost" and not name_server
        is_name = not is_local
    return Address(
        # The scheme keeps a host called "unix" or "dns" from being taken for one.
        target=text if scheme else f"dns:///{text}",
        is_local=is_local,
        is_name=is_name,
        # gRPC follows http_proxy even to this machine, which a proxy would take to mean its own.
        # Nor would a proxy ask the given name server.
        may_use_proxy=not is_local and not name_server,
        host=None if name_server and is_name else host.strip("[]"),
        port=int(port),
    )
