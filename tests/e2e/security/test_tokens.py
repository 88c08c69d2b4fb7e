"""Which calls need a token, and how a change to the token file takes effect."""

import queue
import re

import grpc
import pytest
from spectrad.v1 import spectral_pb2 as pb

from support.pressure import highest_resident_bytes, wait_until
from support.security import (
    FIRST,
    HEALTH,
    PAIR,
    REFLECTION,
    SECOND,
    SECRET,
    STREAM,
    WRONG,
    exchange,
    replace,
    status_of,
    warnings_of,
)
from support.server_process import PATIENCE_SECONDS
from support.service import SERVICE_NAME, Service, compute_request, step_request
from support.steps import fft, top_k
from support.wire import field

MIB = 2**20
SERVING = field(1, 1)
# A valid request for each method that needs a token.
GUARDED = {
    f"/{SERVICE_NAME}/Fft": step_request(PAIR, fft()).SerializeToString(),
    f"/{SERVICE_NAME}/TopK": step_request(PAIR, top_k(1)).SerializeToString(),
    f"/{SERVICE_NAME}/Compute": compute_request(PAIR, fft()).SerializeToString(),
    f"/{SERVICE_NAME}/Explain": field(1, compute_request(pb.Tensor(shape=[2]), fft())),
    f"/{SERVICE_NAME}/Describe": b"",
    f"/{SERVICE_NAME}/ShareMemory": b"",
    STREAM: field(1, compute_request(PAIR, fft())),
    REFLECTION.format("v1"): field(7, b""),
    REFLECTION.format("v1alpha"): field(7, b""),
}


@pytest.fixture
def tokens(tmp_path):
    """A token file that the test may change."""
    path = tmp_path / "tokens"
    path.write_text(f"{FIRST}\n")
    return path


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


@pytest.mark.unsanitized
def test_a_caller_without_a_token_is_refused_before_its_payload_is_buffered(start_server, tokens):
    server = start_server(
        f"--token_file={tokens}", "--memory_budget_bytes=1000000000", device="cpu"
    )
    size = 96 * MIB
    # The server reads all of this before it can tell that it is no request.
    payload = bytes(size)
    assert status_of(server, token=FIRST) == "OK"
    before = highest_resident_bytes(server)

    def send(path, token=None):
        with Service(server.address, token=token) as service:
            return exchange(service, path, payload, service.metadata)[0].code().name

    for path in [f"/{SERVICE_NAME}/Fft", STREAM, REFLECTION.format("v1")]:
        assert send(path) == send(path, WRONG) == "UNAUTHENTICATED"
    # The methods that anybody may call are no way around it.
    assert send(f"/{HEALTH}/Check") == send(f"/{HEALTH}/Watch") == "RESOURCE_EXHAUSTED"
    assert send(f"/{SERVICE_NAME}/NoSuchMethod") == "UNIMPLEMENTED"
    assert highest_resident_bytes(server) - before < size / 3

    # As a control, check that a buffered payload does raise the peak.
    assert send(f"/{SERVICE_NAME}/Fft", FIRST) == "INVALID_ARGUMENT"
    assert highest_resident_bytes(server) - before > size * 2 / 3
