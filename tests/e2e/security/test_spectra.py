"""The spectra command with tokens and TLS."""

import os
import re
import shlex
import subprocess

import numpy as np
import pytest

from support.cli import FILE_ERROR, SERVER_ERROR, USAGE_ERROR
from support.paths import ROOT
from support.security import FIRST, SECOND, SECRET, WRONG
from support.server_process import PATIENCE_SECONDS


@pytest.fixture
def spectra(build_dir, files):
    """spectra(server, "ARGUMENTS") runs in `files`, checks the exit code, and returns the text."""

    def run(server, arguments, code=0, **env):
        done = subprocess.run(
            [build_dir / "bin/spectra", *shlex.split(arguments)],
            cwd=files,
            env=os.environ | {"SPECTRAD_SERVER": server.address, "SPECTRAD_TOKEN": ""} | env,
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
        )
        assert done.returncode == code, done.stderr
        assert not (done.stdout if code else done.stderr)
        assert SECRET not in done.stdout + done.stderr
        assert not code or re.fullmatch(r"spectra: .*\n", done.stderr)
        return done.stderr if code else done.stdout

    return run


MUTUAL = "--tls_ca ca.pem --tls_cert client.pem --tls_key client.key"


def test_spectra_computes_with_mutual_tls_and_a_token(spectra, mtls_token_server, tmp_path):
    spectra(mtls_token_server, f"fft pair.npy {MUTUAL} --token_file token -o {tmp_path}/out.npy")
    assert np.load(tmp_path / "out.npy").tolist() == [4, 2]
    said = spectra(mtls_token_server, f"{MUTUAL} describe", SPECTRAD_TOKEN=SECOND)
    assert "shared memory: yes" in said
    assert spectra(mtls_token_server, f"health {MUTUAL}") == "serving\n"


def test_spectra_trusts_the_default_authorities_without_a_ca_file(spectra, tls_server):
    assert spectra(tls_server, "describe --tls", GRPC_DEFAULT_SSL_ROOTS_FILE_PATH="ca.pem")


def test_spectra_sends_a_token_beyond_loopback_without_tls_only_if_told_to(spectra, token_server):
    # 0.0.0.0 is no loopback address, yet it reaches the server on this machine.
    address = token_server.address.replace("127.0.0.1", "0.0.0.0")
    env = {"SPECTRAD_SERVER": address, "SPECTRAD_TOKEN": FIRST, "no_grpc_proxy": "0.0.0.0"}
    said = spectra(token_server, "describe", USAGE_ERROR, **env)
    assert f"unencrypted to {address}: give --tls, or --insecure_token" in said
    assert spectra(token_server, "describe --insecure_token", **env)
    assert spectra(token_server, "health", **env) == "serving\n"


def test_spectra_shows_its_token_on_the_local_socket(spectra, start_server, tmp_path_factory):
    folder = tmp_path_factory.mktemp("s")
    (folder / "tokens").write_text(f"{FIRST}\n")
    server = start_server(f"--token_file={folder}/tokens", f"--local_socket={folder}/local")
    address = f"--server local:{folder}/local"
    assert "shared memory: yes" in spectra(server, f"describe {address}", SPECTRAD_TOKEN=FIRST)
    said = spectra(server, f"describe {address}", SERVER_ERROR, SPECTRAD_TOKEN=WRONG)
    assert "token is not one of this server's" in said
    assert "needs a token" in spectra(server, f"describe {address}", SERVER_ERROR)
    assert spectra(server, f"health {address}") == "serving\n"
    assert "does not use TLS" in spectra(server, f"health {address} --tls", USAGE_ERROR)


def test_spectra_prefers_the_token_file_to_the_environment(spectra, token_server):
    assert spectra(token_server, "describe", SPECTRAD_TOKEN=f"{FIRST}\n")
    assert spectra(token_server, "describe --token_file token", SPECTRAD_TOKEN=WRONG)


@pytest.mark.parametrize(
    ("kind", "flags", "words"),
    [
        ("token", "", "needs a token.*--token_file and SPECTRAD_TOKEN"),
        ("token", "--token_file wrong-token", "token is not one of this server's"),
        ("token", "--tls_ca ca.pem", "does not use TLS"),
        ("tls", "", "may need TLS"),
        ("tls", "--tls", "not signed by a CA that this system trusts"),
        ("tls", "--tls_ca their-ca.pem", "not signed by a CA in 'their-ca.pem'"),
        ("mtls_token", "--tls_ca ca.pem", "may need a client certificate"),
        (
            "mtls_token",
            "--tls_ca ca.pem --tls_cert their.pem --tls_key their.key",
            "not trust the client",
        ),
        ("mtls_token", MUTUAL, "needs a token"),
    ],
)
def test_spectra_says_why_it_was_not_let_in(spectra, request, kind, flags, words):
    server = request.getfixturevalue(f"{kind}_server")
    assert re.search(words, spectra(server, f"fft pair.npy {flags}", SERVER_ERROR))


def test_spectra_refuses_a_certificate_for_another_host(spectra, start_server, ours):
    server = start_server(*ours.client.flags, device="cpu")
    assert "for another host" in spectra(server, "health --tls_ca ca.pem", SERVER_ERROR)


@pytest.mark.parametrize(
    ("flags", "code", "words"),
    [
        ("--tls_key client.key", USAGE_ERROR, "key is given without its certificate"),
        ("--tls_cert client.pem", USAGE_ERROR, "certificate is given without its key"),
        ("--tls_ca ''", USAGE_ERROR, "--tls_ca"),
        ("--token_file ''", USAGE_ERROR, "--token_file"),
        ("--token_file spaces", USAGE_ERROR, "without spaces"),
        ("--token_file absent", FILE_ERROR, "absent: No such file"),
        ("--token_file comments", FILE_ERROR, "comments: it holds no token"),
        ("--tls_ca absent", FILE_ERROR, "'absent' cannot be read: No such file"),
        ("--tls_ca .", FILE_ERROR, "'.' cannot be read: Is a directory"),
        ("--tls_ca empty", FILE_ERROR, "'empty' holds no PEM certificate"),
        ("--tls_cert client.key --tls_key client.pem", FILE_ERROR, "'client.key' holds no PEM"),
        ("--tls_cert client.pem --tls_key absent", FILE_ERROR, "key 'absent' cannot be read"),
        ("--tls_cert client.pem --tls_key locked-client.key", FILE_ERROR, "no unencrypted"),
        ("--tls_cert client.pem --tls_key their.key", FILE_ERROR, "not the key of 'client.pem'"),
    ],
)
def test_spectra_names_an_invalid_file(spectra, token_server, flags, code, words):
    assert words in spectra(token_server, f"describe {flags}", code)


def test_the_secured_commands_in_the_manual_run(spectra, tls_server, mtls_token_server):
    manual = (ROOT / "docs/spectra.md").read_text()
    (block,) = re.findall(r"```bash\n(.*?)```", manual, re.DOTALL)
    commands = block.replace("\\\n", "").splitlines()
    for server, command in zip([tls_server, mtls_token_server], commands, strict=True):
        assert spectra(server, command.removeprefix("spectra "))
