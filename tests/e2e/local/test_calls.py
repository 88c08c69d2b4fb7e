"""Calls through the local socket do what they do over gRPC."""

import os
import signal

import numpy as np
import pytest
from spectrad.v1 import spectral_pb2 as pb

from support import tensors
from support.local_socket import (
    MAX_TENSOR_BYTES,
    Kind,
    Place,
    Session,
    frame,
    session_by_grant,
    session_by_path,
    share_memory,
)
from support.pressure import ANY_COST, MIB, answered, endless, noise, numbered, wait_until
from support.random_pipelines import pipeline_case
from support.reference import assert_same_bits, describe
from support.scrape import scrape
from support.service import (
    Result,
    assert_same_results,
    compute_request,
    kept,
    step_request,
    tensors_in,
)
from support.steps import fft, multiply, peaks, reduce, sliced, top_k, welch

GIB = 2**30


@pytest.mark.parametrize(("seed", "name"), list(enumerate(tensors.DTYPES)))
def test_random_pipelines_have_the_bits_that_grpc_gives(session, over_grpc, seed, name):
    rng = np.random.default_rng(100 + seed)
    buffers = [session.new_buffer(4 * MIB, pin) for pin in (True, True, False)]
    for i in range(6):
        array, trunk, branches = pipeline_case(rng, name)
        source = tensors.encode(array, column_major=rng.random() < 0.5)
        request = compute_request(source, *trunk, branches=branches)
        for tensor in tensors_in(request):
            if len(tensor.values) > 256:
                tensor.CopyFrom(tensors.encode(tensors.decode(tensor)))
        result = session.run(session.place(request, buffers[i % 3]))
        assert_same_results(result, over_grpc.call(request), describe(array, *trunk))


@pytest.mark.parametrize("rows", [1, 64, 900])
@pytest.mark.parametrize("gap", [0, 1, 4, 8])
def test_a_place_may_start_anywhere_and_nothing_beside_it_is_written(session, over_grpc, gap, rows):
    request = compute_request(noise([rows, 512]), fft(), branches=[[], [top_k(3)]])
    buffer = session.new_buffer(8 * MIB)
    buffer.view()[:] = 0xA5
    placed = session.place(request, buffer, gap)
    assert_same_results(session.run(placed), over_grpc.call(request))
    assert buffer.view(placed.inputs[0]).tobytes() == request.input.data
    for place in placed.inputs + placed.outputs:
        buffer.view(place)[:] = 0xA5
    assert (buffer.view() == 0xA5).all()


def test_tensors_may_lie_in_the_frames_on_either_side(session, over_grpc):
    request = compute_request(noise([3, 100], name="float32"), multiply(np.float32([2])), peaks(2))
    expected, placed = over_grpc.call(request), session.place(request)
    assert_same_results(session.call(request), expected)
    assert_same_results(session.run(session.place(request, with_outputs=False)), expected)
    answer = session.ask(Kind.COMPUTE, request, outputs=placed.outputs)
    assert_same_results(placed.result(answer), expected)


def test_an_empty_result_needs_no_buffer(session):
    request = compute_request(np.float32([3, 1]), sliced(0, 0))
    answer = session.ask(Kind.COMPUTE, request, outputs=[Place(999, 0, 0)])
    assert pb.ComputeResponse.FromString(answer.ok()).output.shape == [0]


def test_the_socket_serves_every_rpc(session, over_grpc):
    x = noise([2, 64])
    for kind, request, response in [
        (Kind.FFT, step_request(x, fft()), pb.FftResponse),
        (Kind.TOP_K, step_request(x, top_k(3)), pb.TopKResponse),
        (Kind.STREAM, compute_request(x, welch(16)), pb.ComputeResponse),
    ]:
        result = Result.of(request, response.FromString(session.ask(kind, request).ok()))
        assert_same_results(result, over_grpc.call(request))
    remote = over_grpc.describe()
    local = pb.DescribeResponse.FromString(session.ask(Kind.DESCRIBE).ok())
    assert (local.shared_memory, remote.shared_memory) == (True, False)
    assert (local.version, local.devices) == (remote.version, remote.devices)
    assert session.ask(Kind.HEALTH).ok() == b""


def test_a_bad_request_gets_the_error_that_grpc_gives(session, over_grpc):
    request = compute_request(noise([4, 8]), top_k(9))
    answer = session.ask(Kind.COMPUTE, request)
    assert (answer.code, answer.reason) == ("INVALID_ARGUMENT", "INVALID_REQUEST")
    assert answer.message == over_grpc.assert_refuses(request, "INVALID_ARGUMENT")


def test_frames_may_come_many_at_once_or_byte_by_byte(session):
    numbers = range(1000, 1900)
    session.socket.sendall(b"".join(frame(Kind.STREAM, n, numbered(n)) for n in numbers))
    for byte in frame(Kind.COMPUTE, 7, numbered(7)):
        session.socket.sendall(bytes([byte]))
    for number in 7, *numbers:
        response = pb.ComputeResponse.FromString(session.wait(number).ok())
        assert tensors.decode(response.output).tolist() == [number]


def test_the_message_limit_does_not_apply_to_places(session, over_grpc):
    x = noise([1100, 1024])
    assert x.nbytes > over_grpc.describe().max_message_bytes
    output = session.run(session.place(compute_request(x, fft()))).output
    halves = [over_grpc.compute(half, fft()).output for half in np.split(x, 2)]
    assert_same_bits(output, np.concatenate(halves))


def test_a_frame_holds_a_limited_amount_of_tensors_each_way(session):
    most = np.ones(MAX_TENSOR_BYTES, "u1")
    assert session.call(compute_request(most, sliced())).output.tolist() == most.tolist()
    for request in (
        compute_request(np.ones(MAX_TENSOR_BYTES + 1, "u1"), reduce("max")),
        compute_request(np.float32([1]), fft(lengths=[MAX_TENSOR_BYTES // 8 + 1])),
    ):
        answer = session.ask(Kind.COMPUTE, request)
        assert (answer.code, answer.reason) == ("RESOURCE_EXHAUSTED", "MESSAGE_LIMIT")
        assert answer.refusal.size > answer.refusal.limit == MAX_TENSOR_BYTES


def test_one_row_of_4_gib(server, service, needs_gpu):
    """The signal is periodic but for its last sample, so every bin is known."""
    described = service.describe()
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE")
    if min(memory, described.devices[0].memory_bytes) < 64 * GIB:
        pytest.skip("it needs 64 GiB of memory, on the host and on the GPU")
    length, period, last = 2**29, noise([1024]), 2**18
    header = pb.Tensor(dtype="DTYPE_COMPLEX64", shape=[length], place=0)
    with session_by_grant(share_memory(service, server.address)) as session:
        source, target = (session.new_buffer(4 * GIB) for _ in range(2))
        signal = source.view().view("c8")
        signal.reshape(-1, len(period))[:] = period
        signal[-1] += last
        request = compute_request(header, fft())
        session.ask(Kind.COMPUTE, request, [source.whole], [target.whole]).ok()
    repeats = length // len(period)
    bins = np.r_[0:length:repeats, 1:length:100_003, length - 1]
    expected = last * np.exp(2j * np.pi * bins / length)
    expected += np.where(bins % repeats, 0, repeats * np.fft.fft(period)[bins // repeats])
    np.testing.assert_allclose(target.view().view("c8")[bins], expected, atol=1e-3 * last)


def test_a_tensor_kept_from_a_place_is_a_copy_that_grpc_finds_too(session, over_grpc):
    x, factor = noise([3, 20_000], seed=1), noise([20_000], seed=2)
    expected = over_grpc.compute(x, multiply(factor))
    placed = session.place(compute_request(x, multiply(kept(factor))))
    assert_same_results(session.run(placed), expected)
    placed.buffer.view(placed.inputs[1])[:] = 0
    session.wait(session.start(placed)).assert_refused("INVALID_ARGUMENT", "digest")
    by_digest = compute_request(x, multiply(kept(factor, payload=False)))
    assert_same_results(session.run(session.place(by_digest)), expected)
    assert_same_results(over_grpc.call(by_digest), expected)


def test_both_transports_count_in_the_same_metrics(host, session, over_grpc):
    def counts():
        return [
            answered(host, "TopK", "OK"),
            answered(host, "TopK", "INVALID_ARGUMENT"),
            answered(host, "ComputeStream", "OK"),
        ]

    before, x = counts(), noise([8])
    over_grpc.run(x, top_k(1))
    session.ask(Kind.TOP_K, step_request(x, top_k(1)))
    session.ask(Kind.TOP_K, step_request(x, top_k(9)))
    session.ask(Kind.STREAM, compute_request(x, top_k(1)))
    wait_until(lambda: np.subtract(counts(), before).tolist() == [2, 1, 1])


def test_both_transports_share_batches(open_session, over_grpc):
    """Only the two requests of a pair have their shape, so a batch of two holds one of each."""
    session = open_session()
    pairs = [
        [compute_request(noise([40 + i], seed), top_k(2)) for seed in (1, 2)] for i in range(4)
    ]
    placed = [session.place(local) for _, local in pairs]
    alone = [over_grpc.call_all(pair) for pair in pairs]
    for busy in [open_session() for _ in range(3)]:
        busy.start(busy.place(endless()))

    def a_pair_met():
        calls = [
            (over_grpc.start(pair[0]), session.start(it))
            for pair, it in zip(pairs, placed, strict=True)
        ]
        met = False
        for i, (future, call) in enumerate(calls):
            results = Result.of(pairs[i][0], future.result()), placed[i].result(session.wait(call))
            for result, expected in zip(results, alone[i], strict=True):
                assert_same_results(result, expected)
            met |= all(result.execution.batch_requests == 2 for result in results)
        return met

    wait_until(a_pair_met)


@pytest.mark.parametrize("code", ["DEADLINE_EXCEEDED", "CANCELLED"])
def test_a_call_that_is_ended_early_writes_nothing_after_its_answer(host, session, code):
    placed = session.place(endless())
    output = placed.buffer.view(placed.outputs[0])
    output[:] = 0xA5
    if code == "CANCELLED":
        call = session.start(placed)
        wait_until(lambda: output[0] != 0xA5)
        session.send(Kind.CANCEL, call=call)
    else:
        call = session.start(placed, seconds=0.05)
    assert session.wait(call).code == code
    output[:] = 0x5A
    wait_until(lambda: scrape(host)["spectrad_busy_lanes"] == 0)
    session.assert_serving()
    assert (output == 0x5A).all()


def test_a_cancel_of_no_open_call_is_ignored(session):
    done = session.ask(Kind.DESCRIBE).call
    session.send(Kind.CANCEL, call=done)
    session.send(Kind.CANCEL, call=999)
    session.send(Kind.COMPUTE, numbered(1), call=999)
    answer = session.receive()
    assert (answer.call, answer.code) == (999, "OK")


def test_sigterm_lets_open_calls_finish_and_refuses_new_ones(start_server, path):
    server = start_server(f"--local_socket={path}", ANY_COST, "--drain_timeout=1h")
    with session_by_path(path) as session, session_by_path(path) as idle:
        x = noise([256, 4096])
        finite, without_end = session.place(compute_request(x, fft())), session.place(endless())
        calls = session.start(without_end), session.start(finite)
        session.ask(Kind.DESCRIBE).ok()
        os.kill(server.pid, signal.SIGTERM)
        wait_until(lambda: idle.ask(Kind.HEALTH).code == "UNAVAILABLE")
        wait_until(lambda: idle.ask(Kind.COMPUTE, numbered(1)).code != "OK")
        refused = idle.ask(Kind.COMPUTE, numbered(1))
        assert (refused.code, refused.reason, refused.pause) == (
            "UNAVAILABLE",
            "SERVER_STOPPING",
            0,
        )

        answer = session.wait(calls[1])
        assert server.running
        session.send(Kind.CANCEL, call=calls[0])
        assert session.wait(calls[0]).code == "CANCELLED"
        assert server.wait() == 0
        assert idle.last_answers() == []
    assert not path.exists()
    # The mapping outlives the server.
    np.testing.assert_allclose(finite.result(answer).output, np.fft.fft(x), atol=1e-3)


def test_a_call_that_outlasts_the_drain_is_cancelled(start_server, path):
    server = start_server(f"--local_socket={path}", ANY_COST, "--drain_timeout=0.1s")
    with session_by_path(path) as session, Session(path):
        session.start(session.place(endless()))
        session.ask(Kind.DESCRIBE).ok()
        assert server.stop() == 0
        assert {answer.code for answer in session.last_answers()} <= {"CANCELLED"}
