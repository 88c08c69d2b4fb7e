"""Who gets into the local socket, and from where."""

import json
import os
import socket
import stat
import subprocess
import sys

import grpc
import pytest

from support.certificates import Authority
from support.cli import USAGE_ERROR
from support.local_socket import (
    Kind,
    Place,
    Session,
    session_by_grant,
    session_by_path,
    share_memory,
)
from support.pressure import numbered, wait_until
from support.security import DAY, FIRST, SECOND, SECRET, WRONG, replace, status_of
from support.server_process import PATIENCE_SECONDS
from support.service import Service


@pytest.fixture
def tokens(tmp_path):
    (tmp_path / "tokens").write_text(f"{FIRST}\n{SECOND}\n")
    return tmp_path / "tokens"


@pytest.fixture(scope="module")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("ours"))


def grant_of(server, credentials=None, token=None):
    with Service(server.address, credentials, token) as service:
        return share_memory(service, server.address)


def admits(name, **hello):
    """A refusal must be UNAUTHENTICATED, and end the connection."""
    with Session(name) as session:
        if (answer := session.hello(**hello)).code == "OK":
            return True
        answer.assert_refused("UNAUTHENTICATED")
        assert SECRET not in answer.message
        assert session.last_answers() == []
        return False


def holds(grant):
    return admits(f"\0{grant.socket}", client_secret=grant.client_secret)


def test_each_grant_has_secrets_of_its_own(host, grant, open_session):
    other = grant_of(host)
    secrets = {grant.client_secret, grant.server_secret, other.client_secret, other.server_secret}
    assert len(secrets) == 4 and min(map(len, secrets)) >= 16
    with session_by_grant(other) as session:
        session.assert_serving()
    open_session().assert_serving()


def test_a_wrong_secret_is_refused(grant, open_session):
    right = grant.client_secret
    flipped = right[:-1] + bytes([right[-1] ^ 1])
    for secret in b"", right[:-1], right + b"\0", flipped, grant.server_secret:
        assert not admits(f"\0{grant.socket}", client_secret=secret)


@pytest.mark.parametrize("kind", [Kind.COMPUTE, Kind.DESCRIBE, Kind.NEW], ids=lambda it: it.name)
def test_nothing_is_served_before_a_hello(grant, host_path, open_session, kind):
    for name in f"\0{grant.socket}", host_path:
        with Session(name) as session:
            session.send(kind, numbered(1), [Place(1, 0, 4096)])
            assert not any(it.code == "OK" or it.descriptors for it in session.last_answers())


def test_only_the_servers_own_address_gets_a_grant(host, over_grpc):
    """A client that dialled another has a proxy in between."""
    port = host.address.rpartition(":")[2]
    assert share_memory(over_grpc, f"localhost:{port}").socket
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        for address in f"127.0.0.1:{proxy.getsockname()[1]}", f"127.0.0.2:{port}", port, "":
            assert share_memory(over_grpc, address).ByteSize() == 0, address


def test_the_socket_can_be_turned_off(start_server):
    assert grant_of(start_server("--local_socket=off", device="cpu")).ByteSize() == 0


def test_only_the_servers_user_and_group_may_use_the_path(host, host_path):
    assert stat.S_ISSOCK(host_path.stat().st_mode)
    assert stat.S_IMODE(host_path.stat().st_mode) == 0o660


def test_both_ways_in_need_a_token_and_end_with_it(start_server, tokens, path):
    server = start_server(f"--token_file={tokens}", f"--local_socket={path}", device="cpu")
    for token in None, WRONG:
        assert not admits(path, token=token)
        with pytest.raises(grpc.RpcError, match="UNAUTHENTICATED"):
            grant_of(server, token=token)
    with Session(path) as session:
        session.send(Kind.HEALTH)
        assert [answer.code for answer in session.last_answers()] == ["OK"]
    revoked, lasting = (grant_of(server, token=token) for token in (FIRST, SECOND))
    assert not admits(f"\0{lasting.socket}", token=SECOND)

    with (
        session_by_grant(revoked) as granted,
        session_by_path(path, FIRST) as direct,
        session_by_grant(lasting) as bystander,
    ):
        granted.assert_serving()
        direct.assert_serving()
        replace(tokens, f"{SECOND}\n")
        wait_until(lambda: status_of(server, token=FIRST) == "UNAUTHENTICATED")
        answer = granted.ask(Kind.COMPUTE, numbered(1))
        assert (answer.code, answer.reason) == ("UNAUTHENTICATED", "BAD_TOKEN")
        direct.ask_for_buffer(4096)[1].assert_refused("UNAUTHENTICATED")
        assert not holds(revoked) and not admits(path, token=FIRST)
        assert holds(lasting) and admits(path, token=SECOND)
        bystander.assert_serving()
    server.stop()
    assert SECRET not in server.stdout + server.stderr


def test_a_grant_ends_when_the_client_ca_changes(start_server, authority, tmp_path):
    successor, ca = Authority(tmp_path), tmp_path / "trusted.pem"
    ca.write_text(authority.cert.read_text())
    server = start_server(*authority.server.flags, f"--tls_client_ca={ca}", device="cpu")
    with Service(server.address, authority.trust(authority.client)) as old:
        grant = share_memory(old, server.address)
        assert holds(grant)
        replace(ca, successor.cert.read_text())
        wait_until(lambda: status_of(server, authority.trust(successor.client)) == "OK")
        assert not holds(grant)
        # This connection lives on, but the certificate that it showed is no longer good.
        assert not share_memory(old, server.address).socket
    assert holds(grant_of(server, authority.trust(successor.client)))


def test_a_grant_ends_when_its_certificate_expires(start_server, authority):
    flags = *authority.server.flags, f"--tls_client_ca={authority.cert}"
    server = start_server(*flags, device="cpu")
    lasting = grant_of(server, authority.trust(authority.client))
    brief = grant_of(server, authority.trust(authority.issue_for("brief", -DAY, 3)))
    assert brief.socket
    wait_until(lambda: not holds(brief))
    assert holds(lasting)


def test_a_path_needs_tokens_under_mutual_tls(build_dir, start_server, authority, tokens, path):
    flags = *authority.server.flags, f"--tls_client_ca={authority.cert}", f"--local_socket={path}"
    command = [build_dir / "bin/spectrad", "--listen=127.0.0.1:0", "--device=cpu", *flags]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_SECONDS)
    assert (ended.returncode, ended.stdout) == (USAGE_ERROR, "")
    assert "--local_socket" in ended.stderr and "--token_file" in ended.stderr
    assert not path.exists()
    start_server(*flags, f"--token_file={tokens}", device="cpu")
    assert admits(path, token=FIRST) and not admits(path)


NAMESPACES = {"net": "--net", "ipc": "--ipc", "pid": "--pid", "mnt": "--mount"}
CONTAINED = """
import json, os, sys
import numpy as np, spectrad

with spectrad.Client(sys.argv[1], timeout=60) as client:
    x, out = client.empty((256, 1024), "c8"), client.empty((256, 1024), "c8")
    x[:] = np.random.default_rng(0).standard_normal(x.shape)
    client.fft(x, out=out)
    error = max(abs(result - np.fft.fft(x)).max() for result in [out, client.fft(np.array(x))])
    assert error < 1e-3 and client.describe().shared_memory
print(json.dumps({name: os.readlink(f"/proc/self/ns/{name}") for name in sys.argv[2:]}))
"""


def test_a_path_works_from_namespaces_that_share_only_the_file(build_dir, host_path, open_session):
    as_root = [] if os.geteuid() == 0 else ["--user", "--map-root-user"]
    unshare = ["unshare", *as_root, *NAMESPACES.values(), "--fork", "--kill-child"]

    def contained(*command):
        return subprocess.run(
            [*unshare, *command],
            env=os.environ | {"PYTHONPATH": str(build_dir / "python")},
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
        )

    if (tried := contained("true")).returncode != 0:
        pytest.skip(f"the kernel gives no namespaces: {tried.stderr}")
    ended = contained(sys.executable, "-c", CONTAINED, f"local:{host_path}", *NAMESPACES)
    assert ended.returncode == 0, ended.stderr
    for name, theirs in json.loads(ended.stdout).items():
        assert theirs != os.readlink(f"/proc/self/ns/{name}")
    ended = contained(build_dir / "bin/spectra", "health", f"--server=local:{host_path}")
    assert (ended.returncode, ended.stdout) == (0, "serving\n"), ended.stderr
