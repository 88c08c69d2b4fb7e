"""The server refuses to start with a bad token or TLS file, and warns if it is unprotected."""

import re
import shlex

import pytest

from support.cli import USAGE_ERROR
from support.security import SECRET, warnings_of

SERVER_PAIR = "--tls_cert=server.pem --tls_key=server.key"


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--token_file=absent", "--token_file 'absent' .*No such file"),
        ("--token_file=.", "--token_file '.' .*regular file"),
        ("--token_file=pipe", "--token_file 'pipe' .*regular file"),
        ("--token_file=empty", "--token_file 'empty' holds no token"),
        ("--token_file=comments", "--token_file 'comments' holds no token"),
        ("--token_file=spaces", "line 1 of --token_file 'spaces'"),
        ("--token_file ''", "--token_file"),
        # An unset variable in a script must not swallow the next flag and leave the server open.
        ("--token_file= --drain_timeout=1", "--token_file"),
        ("--tls_cert=server.pem", "--tls_key"),
        ("--tls_key=server.key", "--tls_cert"),
        ("--tls_client_ca=ca.pem", "--tls_cert"),
        ("--tls_cert '' --tls_key ''", "--tls_cert"),
        ("--tls_cert=absent --tls_key=server.key", "--tls_cert 'absent' .*No such file"),
        ("--tls_cert=server.key --tls_key=server.key", "--tls_cert 'server.key' .*certificate"),
        ("--tls_cert=cut.pem --tls_key=server.key", "--tls_cert 'cut.pem' .*certificate"),
        ("--tls_cert=server.pem --tls_key=pipe", "--tls_key 'pipe' .*regular file"),
        ("--tls_cert=server.pem --tls_key=their.key", "--tls_key 'their.key' .*of --tls_cert"),
        ("--tls_cert=server.pem --tls_key=locked-server.key", "--tls_key .*unencrypted"),
        ("--tls_cert=expired.pem --tls_key=expired.key", r"'expired.pem' .*expired on \d{4}-"),
        ("--tls_cert=future.pem --tls_key=future.key", r"'future.pem' .*not valid until \d{4}-"),
        ("--tls_cert=stale-chain.pem --tls_key=server.key", r"\(number 2\) that expired"),
        (f"{SERVER_PAIR} --tls_client_ca=expired.pem", "--tls_client_ca 'expired.pem' .*expired"),
        (f"{SERVER_PAIR} --tls_client_ca=absent", "--tls_client_ca 'absent' .*No such file"),
        (f"{SERVER_PAIR} --tls_client_ca=empty", "--tls_client_ca 'empty' .*certificate"),
        (f"{SERVER_PAIR} --tls_client_ca ''", "--tls_client_ca"),
    ],
)
def test_an_invalid_file_stops_the_start_and_is_named(run_to_end, flags, words):
    ended = run_to_end(*shlex.split(flags))
    assert (ended.returncode, ended.stdout) == (USAGE_ERROR, ""), ended.stderr
    assert re.search(words, ended.stderr)
    assert SECRET not in ended.stderr


@pytest.mark.parametrize(
    ("host", "flags", "is_open", "is_plain"),
    [
        ("127.0.0.1", "", False, False),
        ("localhost", "", False, False),
        ("0.0.0.0", "", True, True),
        ("0.0.0.0", "--token_file=token", False, True),
        ("0.0.0.0", SERVER_PAIR, True, False),
        ("0.0.0.0", f"{SERVER_PAIR} --token_file=token", False, False),
        ("0.0.0.0", f"{SERVER_PAIR} --tls_client_ca=ca.pem", False, False),
    ],
)
def test_listening_beyond_loopback_warns_of_what_is_missing(
    start_server, files, monkeypatch, host, flags, is_open, is_plain
):
    monkeypatch.chdir(files)
    server = start_server(*flags.split(), listen=f"{host}:0", device="cpu")
    server.stop()
    assert len(warnings_of(server)) == (is_open or is_plain)
    assert ("anyone who reaches it" in server.stderr) == is_open
    assert ("not encrypted" in server.stderr) == is_plain
