"""Tensors that the server keeps by their digests, as a client without our libraries uses them."""

import contextlib
import copy
import hashlib
import itertools

import grpc
import numpy as np
import pytest
from spectrad.v1 import spectral_pb2 as pb

from support import tensors
from support.batching import BatchSender
from support.certificates import Authority
from support.pressure import METRICS, MIB, held_by_calls, noise, wait_until
from support.random_pipelines import pipeline_case
from support.reference import assert_same_bits, describe
from support.scrape import scrape
from support.security import FIRST, SECOND
from support.server_process import PATIENCE_SECONDS, ServerProcess
from support.service import (
    SERVICE_NAME,
    Service,
    assert_same_results,
    compute_request,
    kept,
    step_request,
    tensors_in,
)
from support.steps import convolve, fft, make_complex, multiply, sliced, top_k, welch

BUDGET = 128 * MIB

# The shared server remembers, so each test needs numbers that no other has sent.
seeds = itertools.count(1000)


def fresh(*shape, name="complex64"):
    return noise(shape, next(seeds), name)


def missing_digests(service, request):
    """What the server says that it lacks; nothing if it computes the request."""
    try:
        service.call(request)
    except grpc.RpcError as error:
        assert error.code().name == "NOT_FOUND", error.details()
        details = dict(error.trailing_metadata())["grpc-status-details-bin"]
        (detail,) = pb.StatusDetails.FromString(details).details
        assert detail.value.reason == pb.Refusal.REASON_NOT_KEPT
        assert detail.value.missing_digests
        return list(detail.value.missing_digests)
    return []


def keep(service, array):
    assert_same_bits(service.compute(kept(array), sliced(stop=1)).output, array[..., :1])


def has(service, array):
    return not missing_digests(service, compute_request(kept(array, False), sliced(stop=1)))


def with_digests(request):
    """The request with a digest beside each tensor's data, and the same with the digests alone."""
    both = copy.deepcopy(request)
    for tensor in tensors_in(both):
        if tensor.data and tensor.shape:
            tensor.digest = hashlib.sha256(tensor.data).digest()
    alone = copy.deepcopy(both)
    for tensor in tensors_in(alone):
        if tensor.digest:
            tensor.ClearField("data")
    return both, alone


def assert_same_kept_or_sent(service, request, case=""):
    expected = service.call(request)
    for each in with_digests(request):
        assert_same_results(service.call(each), expected, case)


def test_a_digest_alone_works_once_its_payload_has_been_sent_with_it(server, service):
    x = fresh(4, 64)
    service.compute(x, fft())
    assert not has(service, x)
    keep(service, x)
    with Service(server.address) as other_connection:
        for step in fft(), top_k(3):
            assert_same_results(other_connection.run(kept(x, False), step), service.run(x, step))


def test_not_found_lists_each_missing_digest_once(service):
    x, known, lacking = fresh(64), fresh(64), fresh(64)
    keep(service, known)
    factors = [multiply(kept(array, False)) for array in (lacking, known, lacking)]
    missing = missing_digests(service, compute_request(kept(x, False), *factors))
    assert sorted(missing) == sorted(kept(array).digest for array in (x, lacking))


def test_a_miss_fails_only_its_own_request_of_a_stream(service):
    x = fresh(64)
    requests = [compute_request(kept(x, False), fft()), compute_request(kept(x), fft())]
    stream = service.channel.stream_stream(
        f"/{SERVICE_NAME}/ComputeStream",
        pb.ComputeStreamRequest.SerializeToString,
        pb.ComputeStreamResponse.FromString,
    )
    messages = (pb.ComputeStreamRequest(request=request) for request in requests)
    miss, hit = stream(messages, timeout=PATIENCE_SECONDS)
    assert miss.failure.code == grpc.StatusCode.NOT_FOUND.value[0]
    assert miss.failure.refusal.missing_digests == [kept(x).digest]
    assert_same_bits(tensors.decode(hit.response.output), service.compute(x, fft()).output)


@pytest.mark.parametrize("length", [64, 2**17])
def test_a_wrong_digest_is_refused_and_changes_nothing_that_is_kept(service, length):
    known, unknown, forged = fresh(length), fresh(length), fresh(length)
    keep(service, known)
    for victim in known, unknown:
        tensor = kept(victim)
        tensor.data = forged.tobytes()
        service.assert_refuses(step_request(tensor, fft()), "INVALID_ARGUMENT", "input.digest")
    assert_same_bits(service.compute(kept(known, False), sliced()).output, known)
    assert not has(service, unknown) and not has(service, forged)


@pytest.mark.parametrize(
    ("fields", "word"),
    [
        ({"dtype": "DTYPE_COMPLEX64", "shape": [63]}, "digest"),
        ({"dtype": "DTYPE_COMPLEX64", "shape": [2, 64]}, "digest"),
        ({"dtype": "DTYPE_COMPLEX128", "shape": [64]}, "digest"),
        ({"dtype": "DTYPE_COMPLEX64", "shape": [0]}, "digest"),
        ({"dtype": "DTYPE_COMPLEX64"}, "shape"),
        ({"shape": [64]}, "dtype"),
        ({"dtype": "DTYPE_FLOAT64", "values": [0] * 64}, "values"),
        ({"dtype": "DTYPE_COMPLEX64", "shape": [64], "digest": bytes(31)}, "32"),
    ],
)
def test_a_digest_must_fit_its_tensor(service, fields, word):
    x = fresh(64)
    keep(service, x)
    request = compute_request(pb.Tensor(**{"digest": kept(x).digest, **fields}), sliced())
    service.assert_refuses(request, "INVALID_ARGUMENT", word)


def test_a_digest_covers_only_the_bytes(service):
    x = fresh(64)
    keep(service, x)
    other = x.view("i2").reshape(16, 16)
    assert_same_bits(service.compute(kept(other, False), sliced()).output, other)


def test_callers_with_different_tokens_or_certificates_share_nothing(start_server, tmp_path):
    authority = Authority(tmp_path)
    (tmp_path / "tokens").write_text(f"{FIRST}\n{SECOND}\n")
    flags = f"--tls_client_ca={authority.cert}", f"--token_file={tmp_path / 'tokens'}"
    server = start_server(*authority.server.flags, *flags)
    ours, theirs = authority.client, authority.issue("other", "DNS:client.test")

    def caller(identity, token):
        return Service(server.address, authority.trust(identity), token)

    x = fresh(64)
    for identity, token in itertools.product([ours, theirs], [FIRST, SECOND]):
        with caller(identity, token) as first, caller(identity, token) as again:
            assert not has(first, x)
            keep(first, x)
            assert has(again, x)


@pytest.fixture(scope="module")
def small(build_dir, device_option):
    """A server with a small budget, and a connection to it."""
    flags = [f"--device={device_option}", METRICS, f"--memory_budget_bytes={BUDGET}"]
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(ServerProcess(build_dir, flags))
        yield server, stack.enter_context(Service(server.address))


def test_the_least_recently_used_go_when_the_cache_is_full(small):
    server, service = small
    favourite, arrays = fresh(MIB // 8), [fresh(MIB // 8) for _ in range(BUDGET // MIB // 6)]
    keep(service, favourite)
    for array in arrays:
        keep(service, array)
        assert has(service, favourite)
        assert scrape(server)["spectrad_kept_bytes"] <= BUDGET / 8
    assert scrape(server)["spectrad_kept_bytes"] >= BUDGET / 16
    found = [has(service, array) for array in arrays]
    assert found == sorted(found) and not found[0] and found[-1]
    keep(service, arrays[0])
    assert has(service, arrays[0])

    def only_the_cache_holds_memory():
        samples = scrape(server)
        return held_by_calls(samples) == samples["spectrad_kept_bytes"]

    wait_until(only_the_cache_holds_memory)


def test_a_payload_never_fails_for_want_of_room_in_the_cache(small):
    _, service = small
    too_large = fresh(17, MIB // 8)
    keep(service, too_large)
    assert not has(service, too_large)
    # Each of these fits, but one request holds them all.
    x, *factors = (fresh(32, MIB // 64) for _ in range(4))
    assert_same_results(
        service.compute(kept(x), *(multiply(kept(factor)) for factor in factors), top_k(1)),
        service.compute(x, *map(multiply, factors), top_k(1)),
    )


@pytest.mark.parametrize(
    "shape", [(1,), (256,), (5, 1), (5, 256), (3, 1, 256), (3, 5, 256), (2, 1, 1, 256)], ids=str
)
@pytest.mark.parametrize("step", [multiply, make_complex, convolve])
@pytest.mark.parametrize("column_major", [False, True])
def test_an_operand_has_the_same_bits_kept_or_sent(service, step, shape, column_major):
    x, operand = fresh(3, 5, 256, name="float32"), fresh(*shape, name="float32")
    operand = tensors.encode(operand, column_major=column_major)
    assert_same_kept_or_sent(service, compute_request(x, step(operand), fft()))


def test_a_window_and_an_operand_with_steps_have_the_same_bits_kept_or_sent(service):
    steps = multiply(fresh(1000, name="int16"), fft()), welch(100, taps=fresh(100, name="float64"))
    assert_same_kept_or_sent(service, compute_request(fresh(4, 1000), *steps))


@pytest.mark.parametrize(("rows", "length"), [(1500, 1024), (2, 2**20)], ids=["many", "long"])
def test_a_request_of_several_batches_has_the_same_bits_kept_or_sent(service, rows, length):
    steps = fft(), multiply(fresh(length)), multiply(fresh(rows, 1)), fft("ifft")
    assert_same_kept_or_sent(service, compute_request(fresh(rows, length), *steps))


@pytest.mark.parametrize(("seed", "name"), list(enumerate(tensors.DTYPES)))
def test_random_pipelines_have_the_same_bits_kept_or_sent(service, seed, name):
    rng = np.random.default_rng(200 + seed)
    for _ in range(5):
        array, trunk, branches = pipeline_case(rng, name)
        request = compute_request(array, *trunk, branches=branches)
        assert_same_kept_or_sent(service, request, describe(array, *trunk))


@pytest.mark.parametrize("step", [multiply, convolve])
def test_requests_that_keep_different_operands_have_the_same_bits_in_one_batch(service, step):
    """Some keep the same operand, some another, and some send theirs."""
    operands = [fresh(256) for _ in range(3)]
    plain = [compute_request(fresh(1 + i % 3, 256), step(operands[i // 4])) for i in range(12)]
    alone = [service.call(with_digests(request)[0]) for request in plain]
    requests = [it if i % 4 == 3 else with_digests(it)[1] for i, it in enumerate(plain)]

    def mixed(results):
        return max(result.execution.batch_requests for result in results) > 4

    for results in BatchSender(service).results_until(requests, mixed):
        for result, expected in zip(results, alone, strict=True):
            assert_same_results(result, expected)
