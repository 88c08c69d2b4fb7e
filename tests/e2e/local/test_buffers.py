"""Shared buffers: what a place may name, and what a client can do to the pages."""

import contextlib
import dataclasses
import fcntl
import mmap
import os
import threading

import numpy as np
import pytest

from support.local_socket import Kind, Place
from support.pressure import KIB, MIB, endless, noise, wait_until
from support.scrape import scrape
from support.service import assert_same_results, compute_request
from support.steps import convolve, fft, peaks, reduce, top_k, welch

# Not every build of Python has these.
F_ADD_SEALS, F_SEAL_WRITE = 1033, 8

SIZE = 64 * KIB
# Its input and its output have 1,024 bytes each.
REQUEST = compute_request(noise([128]), fft())


def shared_bytes(server):
    return scrape(server)["spectrad_shared_bytes"]


def assert_refused_harmlessly(session, placed, *words, **changes):
    """The call fails with these changes and writes nothing, and works without them."""
    before = placed.buffer.view().copy()
    answer = session.wait(session.start(dataclasses.replace(placed, **changes)))
    answer.assert_refused("INVALID_ARGUMENT", *words)
    np.testing.assert_array_equal(placed.buffer.view(), before)
    assert session.run(placed).output.any()


@pytest.mark.parametrize("side", ["inputs", "outputs"])
@pytest.mark.parametrize(
    ("offset", "size"),
    [
        (SIZE - 1023, 1024),
        (SIZE, 1024),
        (2**32, 1024),
        (2**63 - 1, 1024),
        (2**63, 1024),
        (2**64 - 1024, 1024),
        (2**64 - 512, 1024),
        (1024, 2**64 - 1024),
        (0, 2**63),
        (0, 2**32 + 1024),
        (0, 1023),
        (0, 1032),
        (0, 0),
    ],
)
def test_a_place_must_lie_in_its_buffer_and_have_its_tensors_size(session, side, offset, size):
    placed = session.place(REQUEST, session.new_buffer(SIZE))
    place = Place(placed.buffer.number, offset, size)
    assert_refused_harmlessly(session, placed, "place", **{side: [place]})


def test_a_place_may_end_where_its_buffer_does(session, over_grpc):
    placed = session.place(REQUEST, session.new_buffer(SIZE + 8))
    placed.outputs = [Place(placed.buffer.number, SIZE + 8 - 1024, 1024)]
    assert_same_results(session.run(placed), over_grpc.call(REQUEST))


@pytest.mark.parametrize("side", ["inputs", "outputs"])
def test_a_place_cannot_name_a_buffer_that_is_unknown_freed_or_another_sessions(open_session, side):
    session, other = open_session(), open_session()
    placed, freed = session.place(REQUEST), session.new_buffer(SIZE)
    session.free(freed)
    *_, theirs = (other.new_buffer(SIZE) for _ in range(20))
    for number in 2**64 - 1, freed.number, theirs.number:
        assert_refused_harmlessly(session, placed, "buffer", **{side: [Place(number, 0, 1024)]})
        for kind in Kind.PIN, Kind.FREE:
            session.ask(kind, inputs=[Place(number, 0, SIZE)]).assert_refused("INVALID_ARGUMENT")
    assert not theirs.view().any()


def test_the_places_must_be_as_many_as_the_request_needs(session):
    placed = session.place(compute_request(noise([128]), top_k(4)))
    values, indices = placed.outputs
    for outputs in [values], [values, indices, indices], [values] * 255:
        assert_refused_harmlessly(session, placed, "places", outputs=outputs)
    assert_refused_harmlessly(session, placed, "input.place", inputs=[])


@pytest.mark.parametrize(
    ("change", "word"),
    [
        (lambda tensor: setattr(tensor, "place", 1), "place"),
        (lambda tensor: setattr(tensor, "place", -1), "place"),
        (lambda tensor: setattr(tensor, "data", bytes(1024)), "data"),
        (lambda tensor: tensor.values.extend([0] * 256), "values"),
        (lambda tensor: tensor.ClearField("dtype"), "dtype"),
        (lambda tensor: tensor.ClearField("shape"), "shape"),
        (lambda tensor: tensor.shape.insert(0, 2), "place"),
    ],
)
def test_a_tensor_in_a_place_must_describe_that_place(session, change, word):
    placed = session.place(REQUEST)
    request = type(REQUEST).FromString(placed.request.SerializeToString())
    change(request.input)
    assert_refused_harmlessly(session, placed, word, request=request)


def test_grpc_takes_no_place(session, over_grpc):
    over_grpc.assert_refuses(session.place(REQUEST).request, "INVALID_ARGUMENT", "input.place")


@pytest.mark.parametrize("kind", [Kind.NEW, Kind.PIN, Kind.FREE], ids=lambda kind: kind.name)
def test_a_call_about_a_buffer_needs_one_place(session, kind):
    for inputs in [], [Place(1, 0, SIZE), Place(2, 0, SIZE)]:
        session.ask(kind, inputs=inputs).assert_refused("INVALID_ARGUMENT")
    session.assert_serving()


def test_a_new_buffer_needs_a_free_number_and_a_size_that_could_fit(session):
    placed = session.place(REQUEST)
    session.ask(Kind.NEW, inputs=[placed.buffer.whole]).assert_refused("INVALID_ARGUMENT")
    session.ask_for_buffer(0)[1].assert_refused("INVALID_ARGUMENT")
    for size in 2**30, 2**63 - 1, 2**63, 2**64 - 1:
        _, answer = session.ask_for_buffer(size)
        answer.assert_refused("RESOURCE_EXHAUSTED")
        assert answer.reason == "MEMORY_LIMIT"
    assert session.run(placed).output.any()


def test_a_buffer_is_sealed(session):
    descriptor = session.new_buffer(SIZE).descriptor
    for size in 0, SIZE - 1, 2 * SIZE:
        with pytest.raises(PermissionError):
            os.ftruncate(descriptor, size)
    with pytest.raises(PermissionError):
        fcntl.fcntl(descriptor, F_ADD_SEALS, F_SEAL_WRITE)
    assert os.fstat(descriptor).st_size == SIZE


def test_a_buffer_holds_zeros_and_is_never_one_that_was_given_out_before(open_session):
    given = []
    for session in open_session(), open_session():
        for _ in range(3):
            given.append(session.new_buffer(MIB))
            assert not given[-1].view().any()
            given[-1].view()[:] = len(given)
            session.free(given[-1])
        session.close()
    assert [set(buffer.view()[::999]) for buffer in given] == [{n} for n in range(1, 7)]


def test_a_buffer_that_is_freed_in_use_lasts_until_its_call_ends(host, session):
    before, placed = shared_bytes(host), session.place(endless())
    output = placed.buffer.view(placed.outputs[0])
    output[:] = 0xA5
    call = session.start(placed)
    session.send(Kind.FREE, inputs=[placed.buffer.whole])
    session.wait(session.start(placed)).assert_refused("INVALID_ARGUMENT", "buffer")
    wait_until(lambda: output[0] != 0xA5)
    assert shared_bytes(host) >= before + len(placed.buffer.memory)
    session.send(Kind.CANCEL, call=call)
    assert session.wait(call).code == "CANCELLED"
    wait_until(lambda: shared_bytes(host) == before)


def test_a_call_is_right_though_its_buffer_is_freed_while_it_is_pinned_and_used(session, over_grpc):
    request = compute_request(noise([256, 1024]), fft())
    placed = session.place(request, pin=False)
    pinning = session.send(Kind.PIN, inputs=[placed.buffer.whole])
    call = session.start(placed)
    session.free(placed.buffer)
    assert_same_results(placed.result(session.wait(call)), over_grpc.call(request))
    session.wait(pinning)


@pytest.mark.parametrize(("size", "most"), [(16 * MIB, 32), (1, 4096)], ids=["large", "many"])
def test_asking_for_buffers_without_end_is_refused_and_leaves_room_for_others(
    open_session, over_grpc, size, most
):
    greedy, numbers = open_session(), []
    for _ in range(most + 1):
        number, answer = greedy.ask_for_buffer(size)
        if answer.code != "OK":
            break
        numbers.append(number)
        greedy.close_descriptors()
    assert 4 < len(numbers) <= most
    assert answer.code in ("UNAVAILABLE", "RESOURCE_EXHAUSTED") and answer.message
    if size > 1:
        assert (answer.code, answer.reason) == ("UNAVAILABLE", "SERVER_BUSY")
    other, request = open_session(), compute_request(noise([128, 1024]), fft())
    assert_same_results(other.run(other.place(request)), over_grpc.call(request))
    greedy.ask(Kind.FREE, inputs=[Place(numbers[0], 0, size)]).ok()
    wait_until(lambda: greedy.ask_for_buffer(size)[1].code == "OK")


def rewrite(placed):
    """Every value rises, falls, ties or turns to NaN between two reads."""
    samples = placed.buffer.view(placed.inputs[0]).view("f4")
    for fill in np.inf, np.arange(len(samples), dtype="f4"), -np.inf, np.nan, 0:
        samples[:] = fill


def punch_out(placed):
    placed.buffer.memory.madvise(mmap.MADV_REMOVE)
    placed.buffer.view(placed.inputs[0])[::64] = 0x7F


@contextlib.contextmanager
def repeating(action):
    done = threading.Event()

    def repeat():
        while not done.is_set():
            action()

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


@pytest.mark.parametrize("spoil", [rewrite, punch_out])
@pytest.mark.parametrize("shape", [(4, 4096), (1, 2**19)], ids=["short", "long"])
@pytest.mark.parametrize(
    "step",
    [
        top_k(100),
        top_k(2000, unsorted=True),
        peaks(20, distance=5),
        reduce("median"),
        welch(256, "median"),
        convolve(np.ones(9, "f4")),
    ],
    ids=["top_k", "unsorted", "peaks", "median", "welch", "convolve"],
)
def test_changing_the_pages_during_a_run_spoils_only_that_result(open_session, step, shape, spoil):
    session, neighbour = open_session(), open_session()
    request = compute_request(noise(shape, name="float32"), step)
    placed, beside = session.place(request), neighbour.place(request)
    expected = neighbour.run(beside)
    try:
        spoil(placed)
    except OSError as error:
        pytest.skip(f"this kernel cannot punch out pages: {error}")
    with repeating(lambda: spoil(placed)):
        for _ in range(4):
            calls = [session.start(placed) for _ in range(2)]
            assert_same_results(neighbour.run(beside), expected)
            for call in calls:
                session.wait(call).ok()
    assert_same_results(session.run(session.place(request)), expected)


def test_an_output_over_its_input_spoils_only_that_result(session, over_grpc):
    request = compute_request(noise([2**16], name="float64"), top_k(2**16))
    placed = session.place(request)
    session.ask(Kind.COMPUTE, placed.request, placed.inputs, placed.inputs * 2).ok()
    assert_same_results(session.run(session.place(request)), over_grpc.call(request))
