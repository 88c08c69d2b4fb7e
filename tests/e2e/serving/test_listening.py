"""Which addresses --listen and --metrics_listen open."""

import socket
import subprocess
import urllib.parse

import pytest

from support.scrape import metrics_url
from support.server_process import PATIENCE_SECONDS, has_ipv6

FAMILIES = {"127.0.0.1": socket.AF_INET, "::1": socket.AF_INET6}

each_flag = pytest.mark.parametrize("flag", ["listen", "metrics_listen"])


needs_ipv6 = pytest.mark.skipif(not has_ipv6(), reason="this machine has no IPv6")


def answers(host, port):
    try:
        socket.create_connection((host, port), PATIENCE_SECONDS).close()
    except ConnectionRefusedError:
        return False
    return True


@pytest.fixture
def port_of(start_server):
    """Starts a server with `flag` set to `address`, and gives the port that it reports."""

    def start(flag, address):
        if flag == "listen":
            return int(start_server(listen=address, device="cpu").address.rpartition(":")[2])
        server = start_server(f"--{flag}={address}", device="cpu")
        return urllib.parse.urlsplit(metrics_url(server)).port

    return start


@pytest.fixture
def failure_of(build_dir):
    """The error of a server that cannot open `address` for `flag`."""

    def run(flag, address):
        flags = {"listen": "127.0.0.1:0", "device": "cpu", flag: address}
        ended = subprocess.run(
            [build_dir / "bin/spectrad", *(f"--{name}={value}" for name, value in flags.items())],
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
        )
        assert (ended.returncode, ended.stdout) == (1, "")
        assert address in ended.stderr
        return ended.stderr

    return run


@each_flag
@pytest.mark.parametrize("host", ["localhost", "[::]", "0.0.0.0"])
def test_ipv4_is_opened_with_or_without_ipv6_on_the_machine(port_of, flag, host):
    assert answers("127.0.0.1", port_of(flag, f"{host}:0"))


@needs_ipv6
@each_flag
@pytest.mark.parametrize("host", ["localhost", "[::]", "[::1]"])
def test_ipv6_is_opened_when_it_is_asked_for(port_of, flag, host):
    assert answers("::1", port_of(flag, f"{host}:0"))


@needs_ipv6
@each_flag
def test_every_ipv4_address_is_no_ipv6_address(port_of, flag):
    port = port_of(flag, "0.0.0.0:0")
    # Only a port that nobody listens on can be bound.
    with socket.create_server(("::1", port), family=socket.AF_INET6) as own:
        assert own.getsockname()[1] == port


@each_flag
@pytest.mark.parametrize("taken", ["127.0.0.1", pytest.param("::1", marks=needs_ipv6)])
def test_a_name_fails_if_any_of_its_addresses_is_taken(failure_of, flag, taken):
    with socket.create_server((taken, 0), family=FAMILIES[taken]) as held:
        said = failure_of(flag, f"localhost:{held.getsockname()[1]}")
    assert "the port is in use at" in said
    assert taken in said


@each_flag
def test_an_address_of_another_machine_is_named_as_such(failure_of, flag):
    # This address is reserved for documentation. It is only bound, so nothing is sent there.
    assert "is not an address of this machine" in failure_of(flag, "203.0.113.7:0")
