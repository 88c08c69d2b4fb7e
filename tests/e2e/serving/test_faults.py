"""Failed plans, batches and allocations, a lost device, and poisoned memory.

The server here is tests/faults/faulty_server.cc, which says what sets each fault off.
"""

import collections
import concurrent.futures

import grpc
import numpy as np
import pytest
from spectrad.v1 import spectral_pb2 as pb

from support import tensors
from support.batching import busy_work
from support.pressure import METRICS, answered, noise, received_bytes, wait_until
from support.random_cases import random_layout
from support.random_pipelines import pipeline_case
from support.reference import assert_same_bits
from support.server_process import PATIENCE_SECONDS
from support.service import SERVICE_NAME, Result, Service, compute_request
from support.steps import convolve, fft, peaks, reduce, spectrogram, top_k, welch

FAULTY = "libexec/spectrad_faulty"


def marked(mark):
    row = noise([64])
    row[:2] = np.frombuffer(mark, np.complex64)
    return compute_request(row, fft())


def without_execution(response):
    response.ClearField("execution")
    return response.SerializeToString()


@pytest.fixture
def faulty(start_service):
    return start_service(program=FAULTY)


def test_a_small_request_that_is_cancelled_while_it_waits_for_its_plan_never_runs(start_server):
    server = start_server(METRICS, program=FAULTY)
    with Service(server.address) as service:
        call = service.start(compute_request(noise([1013]), fft()))
        wait_until(lambda: received_bytes(server, "Compute") > 0)
        call.cancel()
        wait_until(lambda: answered(server, "Compute") > 0)
    assert answered(server, "Compute", "CANCELLED") == 1


def test_the_shipped_server_has_no_faults_to_set_off(start_service):
    shipped = start_service(env={"SPECTRAD_FAULT_EVERY": "1"})
    for request in marked(b"lose the device."), compute_request(noise([1009]), fft()):
        assert shipped.call(request).output.dtype == np.complex64


def test_a_failed_plan_fails_only_its_requests(faulty):
    for _ in range(2):
        faulty.assert_refuses(compute_request(noise([1009]), fft()), "INTERNAL", "injected")


def test_a_response_that_cannot_be_allocated_is_unavailable(faulty):
    request = compute_request(noise([777, 128]), fft())
    faulty.assert_refuses(request, "UNAVAILABLE", "cannot allocate")


def test_a_row_whose_memory_cannot_be_allocated_is_unavailable(faulty):
    # On any back end, its buffers take 77 to 80 MiB at one of these sizes.
    codes = collections.Counter()
    for mebibytes in range(78, 10, -2):
        request = compute_request(np.zeros(mebibytes << 18, np.float32), reduce("max"))
        codes[faulty.start(request).code().name] += 1
        if codes["UNAVAILABLE"]:
            break
    assert set(codes) - {"OK"} == {"UNAVAILABLE"}
    faulty.assert_serving()


def test_a_request_that_fails_its_batch_fails_alone(faulty, service):
    innocent = [compute_request(noise([64], seed), fft()) for seed in range(8)]
    expected = [service.call(request).output for request in innocent]
    for rows in [8 << min(attempt, 7) for attempt in range(40)]:
        busy = [faulty.start(busy_work(rows)) for _ in range(4)]
        requests = [*innocent[:4], marked(b"fail this batch."), *innocent[4:]]
        futures = [faulty.start(request) for request in requests]
        assert futures.pop(4).code() == grpc.StatusCode.INTERNAL
        results = [Result.of(r, f.result()) for r, f in zip(innocent, futures, strict=True)]
        for result, output in zip(results, expected, strict=True):
            assert_same_bits(result.output, output)
        assert all(future.result() for future in busy)
        if any(result.execution.batch_requests == len(requests) for result in results):
            return
    pytest.fail("the requests never shared a batch")


def test_amid_random_faults_each_request_gets_its_own_answer_or_an_error(start_service, service):
    faulty = start_service(program=FAULTY, env={"SPECTRAD_FAULT_EVERY": "7"})
    requests = [compute_request(noise([1 + i % 3, 16 + i % 9], i), fft()) for i in range(300)]
    expected = [without_execution(service.start(request).result()) for request in requests]
    stream = faulty.channel.stream_stream(
        f"/{SERVICE_NAME}/ComputeStream",
        pb.ComputeStreamRequest.SerializeToString,
        pb.ComputeStreamResponse.FromString,
    )((pb.ComputeStreamRequest(request=r) for r in requests), timeout=PATIENCE_SECONDS)
    futures = [faulty.start(request) for request in requests]
    outcomes = collections.Counter()
    for future, streamed, answer in zip(futures, stream, expected, strict=True):
        for response, error in [
            (None, future.details()) if future.exception() else (future.result(), ""),
            (streamed.response, streamed.failure.message),
        ]:
            outcomes[bool(error)] += 1
            if error:
                assert "injected" in error or "cannot allocate" in error
            else:
                assert without_execution(response) == answer
    assert outcomes[True] > 50
    assert outcomes[False] > 200


def test_plans_that_are_dropped_and_built_again_at_once_give_the_same_bits(faulty, service):
    requests = [compute_request(noise([3, n], n), fft()) for n in (200, 256, 1000, 1024, 4096)]
    expected = [service.call(request).output for request in requests]
    # Its plan fails, which empties the cache.
    doomed = compute_request(noise([1009]), fft())
    for _ in range(20):
        failing = faulty.start(doomed)
        for _ in range(3):
            for result, output in zip(faulty.call_all(requests), expected, strict=True):
                assert_same_bits(result.output, output)
        assert failing.code() == grpc.StatusCode.INTERNAL


def test_a_lost_device_fails_health_answers_all_and_exits_with_1(start_server):
    server = start_server(program=FAULTY, exit_status=1)
    with Service(server.address) as client:
        watch = client.channel.unary_stream("/grpc.health.v1.Health/Watch")
        health = watch(b"", timeout=PATIENCE_SECONDS)
        assert next(health) == b"\x08\x01"  # SERVING
        futures = [client.start(busy_work(8)) for _ in range(8)]
        fatal = client.start(marked(b"lose the device."))
        assert fatal.code().name in ("INTERNAL", "UNAVAILABLE")
        assert next(health) == b"\x08\x02"  # NOT_SERVING
        assert {future.code().name for future in futures} <= {"OK", "INTERNAL", "UNAVAILABLE"}
    assert server.wait() == 1
    assert "the device has failed" in server.stderr


def test_poisoned_memory_changes_no_byte_of_any_response(faulty, service):
    rng = np.random.default_rng(5)
    long = noise([3, 300_001], name="float32")
    requests = [
        compute_request(long, *steps)
        for steps in [
            [fft("rfft", lengths=[1 << 20])],
            [top_k(5000)],
            [welch(1024), peaks(2000)],
            [spectrogram(100, fft_length=251)],
            [convolve(noise([33], name="float32"))],
        ]
    ]
    for name in [*tensors.DTYPES] * 8:
        array, trunk, branches = pipeline_case(rng, name)
        source = tensors.encode(array, **random_layout(rng))
        requests.append(compute_request(source, *trunk, branches=branches))

    def answers(client):
        with concurrent.futures.ThreadPoolExecutor(8) as pool:
            return list(pool.map(lambda r: without_execution(client.start(r).result()), requests))

    for i, (poisoned, clean) in enumerate(zip(answers(faulty), answers(service), strict=True)):
        assert poisoned == clean, i


@pytest.mark.usefixtures("needs_gpu")
def test_a_gpu_without_memory_pools_gives_the_same_bits(service, start_service):
    unpooled = start_service(program=FAULTY, env={"SPECTRAD_FAULT_GPU": "no_pools"})
    assert unpooled.describe().devices[0].id == "cuda:0"
    for shape in [1024], [300, 4096], [2**23], [3_000_017]:
        request = compute_request(noise(shape), fft())
        for result in unpooled.call_all([request] * 3):
            assert_same_bits(result.output, service.call(request).output)


@pytest.mark.usefixtures("needs_gpu")
def test_a_gpu_on_which_cufft_cannot_plan_is_not_chosen(start_server):
    server = start_server(program=FAULTY, device="auto", env={"SPECTRAD_FAULT_GPU": "no_plans"})
    assert server.device == "cpu"
    assert "cuFFT failed while planning" in server.stderr
