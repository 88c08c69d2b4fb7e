"""--listen=unix:PATH."""

import socket
import stat
import subprocess
import tempfile
from pathlib import Path

import grpc
import numpy as np
import pytest

from support.server_process import PATIENCE_SECONDS
from support.service import Service
from support.steps import top_k


@pytest.fixture
def path():
    # pytest's own folders can have longer paths than a socket may.
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder) / "spectrad-1.sock"


def refusal_of(build_dir, *flags):
    command = [build_dir / "bin/spectrad", "--device=cpu", *flags]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_SECONDS)
    assert ended.returncode > 0
    return ended.stderr


@pytest.mark.parametrize("scheme", ["unix:", "unix://"])
def test_many_clients_share_a_socket_that_goes_away_with_the_server(start_server, path, scheme):
    server = start_server(listen=f"{scheme}{path}")
    assert stat.S_IMODE(path.stat().st_mode) == 0o660
    samples = np.random.default_rng(0).standard_normal((2**19, 1))
    with Service(server.address) as first, Service(server.address) as second:
        for service in [first, second, first]:
            np.testing.assert_array_equal(service.run(samples, top_k(1)).output, samples)
    assert server.stop() == 0
    assert "beyond loopback" not in server.stderr
    assert not path.exists()


def test_each_client_of_a_socket_needs_its_own_token(start_server, path):
    tokens = path.with_name("tokens")
    tokens.write_text("secret\n")
    server = start_server(f"--token_file={tokens}", listen=f"unix:{path}")
    with Service(server.address, token="secret") as known, Service(server.address) as stranger:
        known.assert_serving()
        with pytest.raises(grpc.RpcError, match="UNAUTHENTICATED"):
            stranger.describe()
        known.assert_serving()


def test_a_socket_that_a_killed_server_left_is_replaced(start_service, path):
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(str(path))
    start_service(listen=f"unix:{path}").assert_serving()


def test_a_socket_in_use_is_left_to_its_server(build_dir, start_service, path):
    start_service(listen=f"unix:{path}")
    assert "in use" in refusal_of(build_dir, f"--listen=unix:{path}")
    with Service(f"unix:{path}") as service:
        service.assert_serving()


def test_a_server_does_not_remove_the_socket_of_its_successor(start_server, start_service, path):
    first = start_server(listen=f"unix:{path}")
    path.rename(path.with_name("old"))
    start_service(listen=f"unix:{path}")
    first.stop()
    with Service(f"unix:{path}") as service:
        service.assert_serving()


def test_a_file_that_is_no_socket_is_kept(build_dir, path):
    path.write_text("notes")
    assert "not a socket" in refusal_of(build_dir, f"--listen=unix:{path}")
    assert path.read_text() == "notes"


def test_a_path_that_cannot_be_used_is_named(build_dir, path):
    assert "107 bytes" in refusal_of(build_dir, f"--listen=unix:{path}{'x' * 100}")
    assert "absolute" in refusal_of(build_dir, "--listen=unix://relative.sock")
    assert "No such file" in refusal_of(build_dir, f"--listen=unix:{path}/below")
    assert "HOST:PORT" in refusal_of(build_dir, f"--metrics_listen=unix:{path}")
