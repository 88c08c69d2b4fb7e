"""Tokens, TLS and mutual TLS, on the server and in spectra; and what reaches the log."""

import contextlib
import os
import queue
import re
import shlex
import shutil
import subprocess
from pathlib import Path

import grpc
import numpy as np
import pytest
from spectrad.v1 import spectral_pb2 as pb

from support.certificates import Authority, openssl
from support.paths import ROOT
from support.pressure import wait_until
from support.scrape import metrics_page
from support.server_process import PATIENCE_SECONDS, ServerProcess
from support.service import SERVICE_NAME, Service, compute_request, step_request
from support.steps import fft, top_k
from support.wire import field

MIB = 2**20
DAY = 86_400
USAGE_ERROR, FILE_ERROR, SERVER_ERROR = 2, 3, 4
# Every token here holds this word, so that a leak of any of them shows.
SECRET = "sesame"
FIRST, SECOND, WRONG = (f"{word}-{SECRET}" for word in ["first", "second", "wrong"])

HEALTH = "grpc.health.v1.Health"
SERVING = field(1, 1)
STREAM = f"/{SERVICE_NAME}/ComputeStream"
REFLECTION = "/grpc.reflection.{}.ServerReflection/ServerReflectionInfo"
PAIR = np.float32([3, 1])
# A valid request for each method that needs a token.
GUARDED = {
    f"/{SERVICE_NAME}/Fft": step_request(PAIR, fft()).SerializeToString(),
    f"/{SERVICE_NAME}/TopK": step_request(PAIR, top_k(1)).SerializeToString(),
    f"/{SERVICE_NAME}/Compute": compute_request(PAIR, fft()).SerializeToString(),
    f"/{SERVICE_NAME}/Describe": b"",
    STREAM: field(1, compute_request(PAIR, fft())),
    REFLECTION.format("v1"): field(7, b""),
    REFLECTION.format("v1alpha"): field(7, b""),
}


def status_of(server, credentials=None, token=None):
    """The status of a call on a new connection."""
    with Service(server.address, credentials, token) as service:
        try:
            service.assert_serving()
        except grpc.RpcError as error:
            return error.code().name
    return "OK"


def exchange(service, path, message, metadata):
    """Sends one message to a method of any kind, and returns the ended call and its responses."""
    call = service.channel.stream_stream(path)(
        iter([message]), metadata=metadata, timeout=PATIENCE_SECONDS
    )
    try:
        return call, list(call)
    except grpc.RpcError:
        return call, []


def replace(path, contents):
    """Changes a file in one step."""
    draft = path.with_suffix(".draft")
    draft.write_text(contents)
    draft.replace(path)


def warnings_of(server):
    return [line for line in server.stderr.splitlines() if line.startswith("spectrad: warning: ")]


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


@pytest.fixture
def tokens(tmp_path):
    """A token file to change."""
    path = tmp_path / "tokens"
    path.write_text(f"{FIRST}\n")
    return path


@contextlib.contextmanager
def discreet_server(build_dir, device, *flags):
    """A server that must never have shown a token, whatever the tests did with it."""
    flags = [f"--device={device}", "--metrics_listen=127.0.0.1:0", *flags]
    with ServerProcess(build_dir, flags) as server:
        yield server
        page = metrics_page(server)
        server.stop()
        assert SECRET not in page + server.stdout + server.stderr


@pytest.fixture(scope="module")
def token_server(build_dir, device_option, shared_tokens):
    with discreet_server(build_dir, device_option, f"--token_file={shared_tokens}") as server:
        yield server


@pytest.fixture(scope="module")
def tls_server(build_dir, device_option, ours):
    with discreet_server(build_dir, device_option, *ours.server.flags) as server:
        yield server


@pytest.fixture(scope="module")
def closed_server(build_dir, device_option, ours, shared_tokens):
    """With mutual TLS and tokens."""
    flags = [*ours.server.flags, f"--tls_client_ca={ours.cert}", f"--token_file={shared_tokens}"]
    with discreet_server(build_dir, device_option, *flags) as server:
        yield server


# Tokens


def test_the_guarded_methods_are_all_that_the_contract_has():
    methods = pb.DESCRIPTOR.services_by_name["SpectralService"].methods
    assert {f"/{SERVICE_NAME}/{method.name}" for method in methods} <= set(GUARDED)


@pytest.mark.parametrize("path", GUARDED)
def test_a_method_needs_a_token_on_each_call(token_server, path):
    with Service(token_server.address, token=FIRST) as service:
        call, responses = exchange(service, path, GUARDED[path], service.metadata)
        assert (call.code().name, len(responses)) == ("OK", 1)
        for metadata, words in [
            ([], "authorization: Bearer TOKEN"),
            ([("authorization", f"Bearer {WRONG}")], "not one of this server's"),
        ]:
            call, responses = exchange(service, path, GUARDED[path], metadata)
            assert (call.code().name, responses) == ("UNAUTHENTICATED", [])
            assert words in call.details()
            assert SECRET not in call.details()


@pytest.mark.parametrize(
    ("value", "status"),
    [
        (f"Bearer {FIRST}", "OK"),
        (f"bearer {SECOND}", "OK"),
        (FIRST, "UNAUTHENTICATED"),
        (f"Basic {FIRST}", "UNAUTHENTICATED"),
        (f"Bearer {FIRST[:-1]}", "UNAUTHENTICATED"),
        (f"Bearer {FIRST}x", "UNAUTHENTICATED"),
        (f"Bearer {FIRST.upper()}", "UNAUTHENTICATED"),
        (f"Bearer {FIRST} {SECOND}", "UNAUTHENTICATED"),
        # A comment and a blank line of the file.
        (f"Bearer #{WRONG}", "UNAUTHENTICATED"),
        ("Bearer ", "UNAUTHENTICATED"),
    ],
)
def test_only_a_whole_token_of_the_file_counts(token_server, value, status):
    with Service(token_server.address) as service:
        call, _ = exchange(service, f"/{SERVICE_NAME}/Describe", b"", [("authorization", value)])
        assert call.code().name == status


@pytest.mark.parametrize("token", [None, WRONG])
def test_health_needs_no_token(token_server, token):
    with Service(token_server.address, token=token) as service:
        assert service.call_with_bytes("Check", b"", HEALTH) == SERVING
        watch = service.channel.unary_stream(f"/{HEALTH}/Watch")
        assert next(watch(b"", metadata=service.metadata, timeout=PATIENCE_SECONDS)) == SERVING


def test_a_changed_token_file_applies_to_new_calls_and_open_streams(start_server, tokens):
    server = start_server(f"--token_file={tokens}")
    with Service(server.address, token=FIRST) as service:
        streams = []
        for path in [STREAM, REFLECTION.format("v1")]:
            outbox = queue.SimpleQueue()
            call = service.channel.stream_stream(path)(
                iter(outbox.get, None), metadata=service.metadata, timeout=PATIENCE_SECONDS
            )
            outbox.put(GUARDED[path])
            assert next(call)
            streams.append((path, outbox, call))

        tokens.write_text(f"{SECOND}\n")
        wait_until(lambda: status_of(server, token=SECOND) == "OK")
        assert status_of(server, token=FIRST) == "UNAUTHENTICATED"
        for path, outbox, call in streams:
            outbox.put(GUARDED[path])
            outbox.put(None)
            with pytest.raises(grpc.RpcError):
                next(call)
            assert call.code().name == "UNAUTHENTICATED"
    assert SECRET not in server.stdout + server.stderr


@pytest.mark.parametrize("bad", [f"{WRONG} x", f"{WRONG}\0", f"{WRONG}\u00e9"])
def test_a_bad_line_does_not_keep_a_removed_token_in_force(start_server, tokens, bad):
    server = start_server(f"--token_file={tokens}", device="cpu")
    replace(tokens, f"{bad}\n{SECOND}\n")
    wait_until(lambda: warnings_of(server))
    assert re.search("line 1 .* only the good lines count", warnings_of(server)[0])
    statuses = [status_of(server, token=token) for token in [FIRST, SECOND, WRONG]]
    assert statuses == ["UNAUTHENTICATED", "OK", "UNAUTHENTICATED"]

    # The same bad line does not hide the next change either.
    replace(tokens, f"{bad}\n")
    wait_until(lambda: status_of(server, token=SECOND) == "UNAUTHENTICATED")
    assert SECRET not in server.stderr


def test_a_missing_token_file_keeps_the_old_tokens_and_an_empty_one_none(start_server, tokens):
    server = start_server(f"--token_file={tokens}")
    changes = [
        (tokens.unlink, "No such file.* stay", "OK"),
        (lambda: replace(tokens, "# Nobody\n"), "lets nobody in$", "UNAUTHENTICATED"),
    ]
    for count, (change, words, status) in enumerate(changes, 1):
        change()
        wait_until(lambda count=count: len(warnings_of(server)) >= count)
        assert re.search(words, warnings_of(server)[-1])
        assert status_of(server, token=FIRST) == status
        assert status_of(server, token=SECOND) == "UNAUTHENTICATED"
    replace(tokens, SECOND)
    wait_until(lambda: status_of(server, token=SECOND) == "OK")
    assert len(warnings_of(server)) == len(changes)
    assert SECRET not in server.stderr


def peak_resident_bytes(server):
    status = Path(f"/proc/{server.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+) kB", status)[1]) * 1024


@pytest.mark.unsanitized
def test_a_caller_without_a_token_is_refused_before_its_payload_is_buffered(start_server, tokens):
    server = start_server(
        f"--token_file={tokens}", "--memory_budget_bytes=1000000000", device="cpu"
    )
    size = 96 * MIB
    # The server reads all of this before it can tell that it is no request.
    payload = bytes(size)
    assert status_of(server, token=FIRST) == "OK"
    before = peak_resident_bytes(server)

    def send(path, token=None):
        with Service(server.address, token=token) as service:
            return exchange(service, path, payload, service.metadata)[0].code().name

    for path in [f"/{SERVICE_NAME}/Fft", STREAM, REFLECTION.format("v1")]:
        assert send(path) == send(path, WRONG) == "UNAUTHENTICATED"
    # The methods that anybody may call are no way around it.
    assert send(f"/{HEALTH}/Check") == send(f"/{HEALTH}/Watch") == "RESOURCE_EXHAUSTED"
    assert send(f"/{SERVICE_NAME}/NoSuchMethod") == "UNIMPLEMENTED"
    assert peak_resident_bytes(server) - before < size / 3

    # The measure does see a payload that is buffered.
    assert send(f"/{SERVICE_NAME}/Fft", FIRST) == "INVALID_ARGUMENT"
    assert peak_resident_bytes(server) - before > size * 2 / 3


# TLS


def test_tls_serves_only_clients_that_use_it(tls_server, ours, theirs):
    assert status_of(tls_server) == "UNAVAILABLE"
    assert status_of(tls_server, theirs.trust()) == "UNAVAILABLE"
    assert status_of(tls_server, ours.trust()) == "OK"


def test_a_large_request_crosses_tls_unchanged(tls_server, ours):
    samples = np.random.default_rng(0).standard_normal((2**20, 1))
    with Service(tls_server.address, ours.trust()) as service:
        np.testing.assert_array_equal(service.run(samples, top_k(1)).output, samples)


def test_mutual_tls_needs_a_certificate_from_the_client_ca(closed_server, ours, theirs):
    assert status_of(closed_server, ours.trust(), FIRST) == "UNAVAILABLE"
    assert status_of(closed_server, ours.trust(theirs.client), FIRST) == "UNAVAILABLE"
    assert status_of(closed_server, ours.trust(ours.client), FIRST) == "OK"


def test_a_client_certificate_does_not_stand_in_for_a_token(closed_server, ours):
    assert status_of(closed_server, ours.trust(ours.client)) == "UNAUTHENTICATED"


@pytest.fixture
def tls_files(ours, tmp_path):
    """Copies to change, by the name of their flag."""
    files = {"tls_cert": ours.server.cert, "tls_key": ours.server.key, "tls_client_ca": ours.cert}
    return {flag: Path(shutil.copy(path, tmp_path / flag)) for flag, path in files.items()}


def flags_for(files):
    return [f"--{flag}={path}" for flag, path in files.items()]


def test_changed_tls_files_apply_to_new_connections(start_server, tls_files, ours, theirs):
    server = start_server(*flags_for(tls_files))
    with Service(server.address, ours.trust(ours.client)) as old:
        old.assert_serving()
        replace(tls_files["tls_cert"], theirs.server.cert.read_text())
        replace(tls_files["tls_key"], theirs.server.key.read_text())
        replace(tls_files["tls_client_ca"], theirs.cert.read_text())
        wait_until(lambda: status_of(server, theirs.trust(theirs.client)) == "OK")
        assert status_of(server, ours.trust(theirs.client)) == "UNAVAILABLE"
        assert status_of(server, theirs.trust(ours.client)) == "UNAVAILABLE"
        old.assert_serving()


def test_unfit_tls_files_keep_the_old_ones_in_use(start_server, tls_files, ours, theirs):
    server = start_server(*flags_for(tls_files))
    changes = [
        ("tls_client_ca", "", "--tls_client_ca"),
        # Half of a renewal.
        ("tls_cert", theirs.server.cert.read_text(), "--tls_key"),
    ]
    for count, (flag, contents, named) in enumerate(changes, 1):
        replace(tls_files[flag], contents)
        wait_until(lambda count=count: len(warnings_of(server)) >= count)
        assert named in warnings_of(server)[-1]
        assert status_of(server, ours.trust(ours.client)) == "OK"
        assert status_of(server, ours.trust()) == "UNAVAILABLE"
    replace(tls_files["tls_key"], theirs.server.key.read_text())
    replace(tls_files["tls_client_ca"], ours.cert.read_text())
    wait_until(lambda: status_of(server, theirs.trust(ours.client)) == "OK")


def install(identity, tls_files):
    replace(tls_files["tls_key"], identity.key.read_text())
    replace(tls_files["tls_cert"], identity.cert.read_text())


def test_a_certificate_is_taken_up_only_between_its_dates(start_server, tls_files, ours, theirs):
    server = start_server(*flags_for(tls_files))
    for start, end, words in [(-2 * DAY, -DAY, "expired on"), (DAY, 2 * DAY, "not valid until")]:
        install(theirs.issue_for("dated", start, end), tls_files)
        wait_until(lambda words=words: words in server.stderr)
        assert status_of(server, ours.trust(ours.client)) == "OK"

    # A renewal from an authority whose clock is ahead needs no second change.
    install(theirs.issue_for("early", 2, DAY), tls_files)
    wait_until(lambda: status_of(server, theirs.trust(ours.client)) == "OK")


def test_a_certificate_that_expires_in_use_is_logged(start_server, tls_files, ours):
    server = start_server(*flags_for(tls_files), device="cpu")
    install(ours.issue_for("brief", -DAY, 2), tls_files)
    wait_until(lambda: warnings_of(server))
    assert re.search("--tls_cert .* expired on", warnings_of(server)[0])


def test_a_removed_client_ca_is_revoked_even_if_the_certificate_is_unfit(
    start_server, tls_files, ours, theirs
):
    server = start_server(*flags_for(tls_files))
    replace(tls_files["tls_cert"], "")
    # An expired authority beside a valid one does no harm.
    expired = ours.issue_for("expired", -2 * DAY, -DAY)
    replace(tls_files["tls_client_ca"], expired.cert.read_text() + theirs.cert.read_text())
    wait_until(lambda: status_of(server, ours.trust(theirs.client)) == "OK")
    assert status_of(server, ours.trust(ours.client)) == "UNAVAILABLE"


# The start


@pytest.fixture(scope="module")
def files(tmp_path_factory, ours, theirs, shared_tokens):
    """A folder of fit and unfit files."""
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


@pytest.fixture
def run_to_end(build_dir, files):
    """Runs a server that will not start, among `files`."""
    return lambda *flags: subprocess.run(
        [build_dir / "bin/spectrad", "--listen=127.0.0.1:0", "--device=cpu", *flags],
        cwd=files,
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
    )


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
def test_an_unfit_file_stops_the_start_and_is_named(run_to_end, flags, words):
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


# Client text


def test_errors_that_a_client_causes_are_rationed_and_forge_no_line(start_server):
    server = start_server(device="cpu")
    with Service(server.address) as service:
        # Protobuf logs an error for each string that is not UTF-8.
        message = field(1, b"a\nspectrad: forged\x1b[2J\xff")
        for _ in range(50):
            call, _ = exchange(service, f"/{HEALTH}/Check", message, [])
            assert call.code().name == "INVALID_ARGUMENT"
    lines = server.stderr.splitlines()
    assert all(re.fullmatch(r"spectrad: \w+\.cc: [ -~]*UTF-8[ -~]*", line) for line in lines)
    # Ten a minute, and the calls may straddle two.
    assert 10 <= len(lines) <= 20


def test_the_log_escapes_all_but_printable_ascii(run_to_end):
    # No known error quotes a client, so a file's name takes the same way.
    ended = run_to_end(b"--token_file=a\nspectrad: forged\x1b[2J\\\xff")
    (line,) = ended.stderr.splitlines()
    assert r"'a\x0aspectrad: forged\x1b[2J\x5c\xff'" in line


def test_client_text_reaches_no_metric(token_server):
    text = "intruder"
    metadata = [("authorization", f"Bearer {FIRST}"), (text, text)]
    with Service(token_server.address) as service:
        for path, message in [
            (f"/{text}/{text}", b""),
            (f"/{SERVICE_NAME}/{text}", b""),
            (f"/{SERVICE_NAME}/Fft", text.encode()),
            (f"/{HEALTH}/Check", field(1, text.encode())),
            (REFLECTION.format("v1"), field(4, text.encode())),
        ]:
            exchange(service, path, message, metadata)
    assert status_of(token_server, token=text) == "UNAUTHENTICATED"
    page = metrics_page(token_server)
    assert text not in page
    assert set(re.findall(r'(\w+)="', page)) <= {"method", "code", "le", "quantile"}


# The spectra command


@pytest.fixture
def spectra(build_dir, files):
    """spectra(server, "ARGUMENTS") runs among `files`, checks the exit code, and gives the text."""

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


def test_spectra_computes_with_mutual_tls_and_a_token(spectra, closed_server, tmp_path):
    spectra(closed_server, f"fft pair.npy {MUTUAL} --token_file token -o {tmp_path}/out.npy")
    assert np.load(tmp_path / "out.npy").tolist() == [4, 2]
    assert spectra(closed_server, f"{MUTUAL} describe", SPECTRAD_TOKEN=SECOND)
    assert spectra(closed_server, f"health {MUTUAL}") == "serving\n"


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
        ("closed", "--tls_ca ca.pem", "may need a client certificate"),
        ("closed", "--tls_ca ca.pem --tls_cert their.pem --tls_key their.key", "not trust the cl"),
        ("closed", MUTUAL, "needs a token"),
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
def test_spectra_names_an_unfit_file(spectra, token_server, flags, code, words):
    assert words in spectra(token_server, f"describe {flags}", code)


def test_the_secured_commands_in_the_manual_run(spectra, tls_server, closed_server):
    manual = (ROOT / "docs/spectra.md").read_text()
    (block,) = re.findall(r"```bash\n(.*?)```", manual, re.DOTALL)
    commands = block.replace("\\\n", "").splitlines()
    for server, command in zip([tls_server, closed_server], commands, strict=True):
        assert spectra(server, command.removeprefix("spectra "))
