"""Certificates, token files, and servers that require them."""

import contextlib
import os
import shutil
import subprocess

import numpy as np
import pytest

from support.certificates import Authority, openssl
from support.scrape import metrics_page
from support.security import DAY, FIRST, PAIR, SECOND, SECRET, WRONG
from support.server_process import PATIENCE_SECONDS, ServerProcess


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("ours"))


@pytest.fixture(scope="module")
def theirs(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("theirs"))


@pytest.fixture(scope="module")
def shared_tokens(tmp_path_factory):
    path = tmp_path_factory.mktemp("tokens") / "tokens"
    path.write_bytes(f"\ufeff# The radios\r\n\r\n  {FIRST}\t\r\n#{WRONG}\n{SECOND}".encode())
    return path


@pytest.fixture(scope="module")
def files(tmp_path_factory, ours, theirs, shared_tokens):
    """A folder of valid and invalid certificates, keys and token files."""
    folder = tmp_path_factory.mktemp("files")
    expired = ours.issue_for("expired", -2 * DAY, -DAY)
    future = ours.issue_for("future", DAY, 2 * DAY)
    for name, contents in {
        "expired.pem": expired.cert.read_text(),
        "expired.key": expired.key.read_text(),
        "future.pem": future.cert.read_text(),
        "future.key": future.key.read_text(),
        "stale-chain.pem": ours.server.cert.read_text() + expired.cert.read_text(),
        "ca.pem": ours.cert.read_text(),
        "server.pem": ours.server.cert.read_text(),
        "server.key": ours.server.key.read_text(),
        "client.pem": ours.client.cert.read_text(),
        "client.key": ours.client.key.read_text(),
        "their-ca.pem": theirs.cert.read_text(),
        "their.pem": theirs.client.cert.read_text(),
        "their.key": theirs.client.key.read_text(),
        "cut.pem": ours.server.cert.read_text() + ours.cert.read_text()[:200],
        "empty": "",
        "comments": "# Nobody\n\n",
        "spaces": f"{FIRST} # The radios\n",
        "wrong-token": WRONG,
    }.items():
        (folder / name).write_text(contents)
    shutil.copy(shared_tokens, folder / "token")
    for name in ["server", "client"]:
        plain, locked = folder / f"{name}.key", folder / f"locked-{name}.key"
        openssl("pkey", "-in", plain, "-out", locked, "-aes128", "-passout", "pass:word")
    os.mkfifo(folder / "pipe")
    np.save(folder / "pair.npy", PAIR)
    return folder


@contextlib.contextmanager
def server_checked_for_leaks(build_dir, device, *flags):
    """Runs a server, and then checks that no token appeared in its output or its metrics."""
    flags = [f"--device={device}", "--metrics_listen=127.0.0.1:0", *flags]
    with ServerProcess(build_dir, flags) as server:
        yield server
        page = metrics_page(server)
        server.stop()
        assert SECRET not in page + server.stdout + server.stderr


@pytest.fixture(scope="module")
def token_server(build_dir, device_option, shared_tokens):
    with server_checked_for_leaks(
        build_dir, device_option, f"--token_file={shared_tokens}"
    ) as server:
        yield server


@pytest.fixture(scope="module")
def tls_server(build_dir, device_option, ours):
    with server_checked_for_leaks(build_dir, device_option, *ours.server.flags) as server:
        yield server


@pytest.fixture(scope="module")
def mtls_token_server(build_dir, device_option, ours, shared_tokens):
    """A server that requires mutual TLS and a token."""
    flags = [*ours.server.flags, f"--tls_client_ca={ours.cert}", f"--token_file={shared_tokens}"]
    with server_checked_for_leaks(build_dir, device_option, *flags) as server:
        yield server


@pytest.fixture
def run_to_end(build_dir, files):
    """Runs a server that is expected to fail at start-up, in the folder `files`."""
    return lambda *flags: subprocess.run(
        [build_dir / "bin/spectrad", "--listen=127.0.0.1:0", "--device=cpu", *flags],
        cwd=files,
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
    )
