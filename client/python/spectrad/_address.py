"""A server's address, and what follows from it."""

import dataclasses
import ipaddress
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


def parse(text: str) -> Address:
    """Takes HOST:PORT, dns://NAME_SERVER:PORT/HOST:PORT or unix:PATH."""
    # With digits alone, "unix" is a host.
    if socket := re.fullmatch(r"unix:(?://(?=/))?(?![0-9]+$)(.+)", text):
        target = f"unix:{urllib.parse.quote(socket[1])}"
        return Address(target=target, is_local=True, is_name=False, may_use_proxy=False)

    parts = re.fullmatch(rf"(dns://((?:{_HOST})(?::[0-9]+)?)?/)?({_HOST}):([0-9]+)", text)
    if not parts or not 0 < int(parts[4]) < 2**16:
        raise ValueError(f"the address is {text!r}, but must be HOST:PORT or unix:PATH")
    scheme, name_server, host, _ = parts.groups()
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
    )
