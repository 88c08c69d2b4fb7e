"""That the server works with the addresses and variables of the images, deploy/ and the manual."""

import ctypes
import re
import socket
import struct
from concurrent.futures import ThreadPoolExecutor
from errno import EAFNOSUPPORT
from http.client import HTTPConnection

import pytest

from support.deploy_tools import DEPLOY, compose_config
from support.kubernetes import Manifests
from support.paths import ROOT
from support.server_process import PATIENCE_SECONDS, ServerProcess, has_ipv6
from support.service import Service

ADDRESSES = "SPECTRAD_LISTEN", "SPECTRAD_METRICS_LISTEN"


def image_environment():
    if not (ROOT / "Dockerfile").exists():
        pytest.skip("an archive has no Dockerfile")
    return dict(re.findall(r'(SPECTRAD_\w*LISTEN)="?(\S+:\d+)', (ROOT / "Dockerfile").read_text()))


ENVIRONMENTS = {
    "image": image_environment,
    "compose": lambda: compose_config()["services"]["spectrad"]["environment"],
    "kubernetes": lambda: Manifests(DEPLOY / "kubernetes/base").environment,
}


@pytest.fixture(params=ENVIRONMENTS)
def assert_reachable(request, build_dir):
    """assert_reachable(*hosts) starts a server on a deployment's addresses, with free ports."""
    environment = ENVIRONMENTS[request.param]()
    listen, metrics = (re.sub(r"\d+$", "0", environment[name]) for name in ADDRESSES)

    def run(*hosts):
        flags = ["--device=cpu", f"--metrics_listen={metrics}"]
        with ServerProcess(build_dir, flags, listen=listen) as server:
            grpc_port, metrics_port = re.findall(r":(\d+)[ /]", server.stdout)
            for host in hosts:
                with Service(f"{host}:{grpc_port}") as service:
                    service.assert_serving()
                scraper = HTTPConnection(f"{host}:{metrics_port}", timeout=PATIENCE_SECONDS)
                scraper.request("GET", "/metrics")
                assert b"spectrad_lanes" in scraper.getresponse().read()
                scraper.close()

    return run


def take_ipv6_away():
    """Makes IPv6 sockets fail in this thread and its children, as on a kernel without IPv6."""
    load, jump_if_equal, answer, sys_socket = 0x20, 0x15, 0x06, 41
    steps = [
        (load, 0, 0, 0),  # The system call's number.
        (jump_if_equal, 0, 3, sys_socket),
        (load, 0, 0, 16),  # Its first argument.
        (jump_if_equal, 0, 1, socket.AF_INET6),
        (answer, 0, 0, 0x50000 | EAFNOSUPPORT),  # SECCOMP_RET_ERRNO
        (answer, 0, 0, 0x7FFF0000),  # SECCOMP_RET_ALLOW
    ]
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    prctl, set_no_new_privs, set_seccomp, filter_mode = ctypes.CDLL(None).prctl, 38, 22, 2
    if prctl(set_no_new_privs, 1, 0, 0, 0) or prctl(set_seccomp, filter_mode, program):
        pytest.skip("this kernel has no seccomp filters")


@pytest.mark.skipif(not has_ipv6(), reason="this machine has no IPv6")
def test_calls_and_scrapes_arrive_over_ipv4_and_ipv6(assert_reachable):
    assert_reachable("127.0.0.1", "[::1]")


def test_the_same_addresses_work_on_a_host_without_ipv6(assert_reachable):
    def on_own_thread():
        take_ipv6_away()
        assert not has_ipv6()
        assert_reachable("127.0.0.1")

    # gRPC must not start its shared threads from the one that has no IPv6.
    assert_reachable("127.0.0.1")
    with ThreadPoolExecutor(1) as pool:
        pool.submit(on_own_thread).result()


def test_no_variable_of_compose_haproxy_or_dev_is_taken_for_a_misspelt_flag(start_server):
    pages = "".join((ROOT / f"docs/{name}.md").read_text() for name in ("deployment", "building"))
    flags = {*ENVIRONMENTS["compose"](), "SPECTRAD_TLS_CERT", "SPECTRAD_TLS_KEY"}
    others = set(re.findall(r"SPECTRAD_\w+", pages)) - flags - {"SPECTRAD_TOKEN_FILE"}
    assert {"SPECTRAD_PORT", "SPECTRAD_BALANCER_LISTEN", "SPECTRAD_CUDA"} < others
    with Service(start_server(env=dict.fromkeys(others, "1")).address) as service:
        service.assert_serving()
