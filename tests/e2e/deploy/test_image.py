"""The images' health check, against a real server. `./dev image` checks the images themselves."""

import os
import subprocess

import pytest

from support.certificates import Authority
from support.paths import ROOT
from support.server_process import PATIENCE_SECONDS

SCRIPT = ROOT / "scripts/image_health.sh"

pytestmark = pytest.mark.skipif(not SCRIPT.exists(), reason="an archive has no image_health.sh")


@pytest.fixture
def health(build_dir):
    """health(**flags) gives the check's exit code and output, with the flags as variables."""

    def run(**flags):
        variables = {f"SPECTRAD_{name.upper()}": str(value) for name, value in flags.items()}
        done = subprocess.run(
            [SCRIPT],
            env={"PATH": f"{build_dir}/bin:{os.environ['PATH']}", **variables},
            stdout=subprocess.PIPE,
            text=True,
            timeout=PATIENCE_SECONDS,
        )
        return done.returncode, done.stdout.strip()

    return run


@pytest.mark.parametrize("host", ["127.0.0.1", "0.0.0.0", "[::]"])
def test_the_health_check_finds_the_port(server, health, host):
    assert health(listen=server.address.replace("127.0.0.1", host)) == (0, "serving")


def test_a_token_in_the_environment_does_not_fail_the_health_check(server, health):
    assert health(listen=server.address, token="not\na token") == (0, "serving")


@pytest.mark.parametrize(
    ("name", "mutual", "answer"),
    [
        ("IP:127.0.0.1", False, "serving"),
        ("DNS:spectrad.test", False, "answers TLS handshakes"),
        ("IP:127.0.0.1", True, "answers TLS handshakes"),
    ],
)
def test_the_health_check_passes_under_tls(start_server, health, tmp_path, name, mutual, answer):
    authority = Authority(tmp_path)
    identity = authority.issue("own", name)
    flags = {"tls_cert": identity.cert, "tls_key": identity.key}
    if mutual:
        flags["tls_client_ca"] = authority.cert
    server = start_server(*(f"--{flag}={value}" for flag, value in flags.items()))
    assert health(listen=server.address, **flags) == (0, answer)


def test_a_frozen_server_is_unhealthy_under_mutual_tls(start_server, health, tmp_path):
    authority = Authority(tmp_path)
    server = start_server(*authority.server.flags, f"--tls_client_ca={authority.cert}")
    with server.frozen():
        code, _ = health(
            listen=server.address, tls_cert=authority.server.cert, tls_client_ca=authority.cert
        )
    assert code == 1
