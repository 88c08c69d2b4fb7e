"""Clients that die, do not read, or send what is no frame. The fixtures check after each test that
a bystander was not disturbed, and that all memory has come back."""

import contextlib
import os
import select
import socket
import subprocess

import numpy as np
import pytest
from spectrad.v1 import spectral_pb2 as pb

from support.local_socket import (
    MAX_BODY_BYTES,
    REQUEST_HEADER,
    Kind,
    Session,
    frame,
    session_by_path,
)
from support.pressure import KIB, METRICS, download, endless, noise, numbered, wait_until
from support.scrape import scrape
from support.server_process import PATIENCE_SECONDS
from support.service import compute_request
from support.steps import fft, multiply, top_k


def test_a_client_that_is_killed_in_mid_call_has_its_work_stopped(session):
    placed = session.place(endless())
    output = placed.buffer.view(placed.outputs[0])
    output[:] = 0xA5
    for _ in range(3):
        session.start(placed)
    with subprocess.Popen(["sleep", "600"], pass_fds=[session.socket.fileno()]) as heir:
        try:
            session.close()
            wait_until(lambda: output[0] != 0xA5)
        finally:
            heir.kill()


@pytest.mark.parametrize("sent", [1, 23, 24, 40, 75])
def test_a_client_may_leave_in_the_middle_of_a_frame(session, sent):
    placed = session.place(compute_request(noise([64]), fft()))
    session.socket.sendall(
        frame(Kind.COMPUTE, 99, placed.request, placed.inputs, placed.outputs)[:sent]
    )
    session.socket.shutdown(socket.SHUT_WR)
    assert session.last_answers() == []
    assert not placed.buffer.view(placed.outputs[0]).any()


def send_without_reading(session, request):
    """Sends calls until the server stops taking them. Returns the numbers of the whole ones."""
    session.socket.settimeout(0.3)
    numbers = range(1000, 100_000)
    for number in numbers:
        try:
            session.send(Kind.COMPUTE, request, call=number)
        except TimeoutError:
            session.socket.settimeout(PATIENCE_SECONDS)
            return range(numbers.start, number)
    pytest.fail("the server never stopped reading")


def test_a_client_that_does_not_read_is_not_read_either_and_loses_nothing(open_session):
    deaf, other = open_session(), open_session()
    numbers = send_without_reading(deaf, download(8 * KIB))
    other.assert_serving()
    assert {deaf.wait(number).code for number in numbers} == {"OK"}


def test_a_client_may_leave_with_its_answers_unread(open_session):
    assert send_without_reading(open_session(), download(64 * KIB))


def test_clients_that_stay_silent_or_deaf_are_cut_off_but_an_idle_one_is_not(
    start_server, path, device_option
):
    if device_option == "cuda":
        pytest.skip("it waits for 20 s, and no device has a part in it")
    server = start_server(METRICS, f"--local_socket={path}")
    with session_by_path(path) as idle, session_by_path(path) as deaf, Session(path) as silent:
        deaf.new_buffer(64 * KIB)
        for _ in range(100):
            deaf.send(Kind.COMPUTE, download(64 * KIB))
        assert not any(answer.code == "OK" for answer in silent.last_answers())
        wait_until(lambda: scrape(server)["spectrad_shared_bytes"] == 0)
        wait_until(lambda: scrape(server)["spectrad_local_connections"] == 1)
        idle.assert_serving()


@pytest.mark.parametrize("count", [1, 200])
def test_descriptors_that_a_client_sends_are_dropped(grant, open_session, count):
    """The pipe ends only when no process holds its other end."""
    reading, writing = os.pipe()
    with Session(f"\0{grant.socket}") as session, open(reading, "rb") as pipe:
        for kind, body in [
            (Kind.HELLO, pb.LocalHello(client_secret=grant.client_secret)),
            (Kind.COMPUTE, numbered(1)),
        ]:
            socket.send_fds(session.socket, [frame(kind, 77, body)], [writing] * count)
            session.wait(77).ok()
        os.close(writing)
        assert select.select([pipe], [], [], PATIENCE_SECONDS)[0]
        assert pipe.read() == b""
        session.assert_serving()


@pytest.mark.parametrize("size", [MAX_BODY_BYTES + 1, 2**31, 2**32 - 1])
def test_a_frame_that_is_too_long_ends_the_session_with_an_error(session, size):
    session.socket.sendall(REQUEST_HEADER.pack(size, Kind.COMPUTE, 0, 0, 5, 0))
    (answer,) = session.last_answers()
    assert answer.call == 5 and answer.code != "OK"
    assert str(MAX_BODY_BYTES) in answer.message


def test_reusing_the_number_of_an_open_call_ends_the_session_with_an_error(open_session):
    """The open call goes on until its timeout, or until its client leaves."""
    patient, leaving = open_session(), open_session()
    for session, seconds in (leaving, 0), (patient, 0.5):
        call = session.start(session.place(endless()), seconds=seconds)
        session.ask(Kind.DESCRIBE, call=call).assert_refused("INVALID_ARGUMENT", str(call))
    assert "OK" not in {answer.code for answer in patient.last_answers()}


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        (0, b""),
        (13, b""),
        (2**16 - 1, b""),
        (Kind.HELLO, b""),
        (Kind.COMPUTE, b""),
        (Kind.COMPUTE, b"\xff" * 100),
        (Kind.FFT, bytes(MAX_BODY_BYTES)),
        (Kind.EXPLAIN, b"\x0a\x7f"),
    ],
    ids=lambda value: str(value if isinstance(value, int) else len(value)),
)
def test_a_frame_that_makes_no_sense_gets_an_error(session, kind, body):
    answer = session.ask(kind, body)
    assert answer.code in ("INVALID_ARGUMENT", "UNIMPLEMENTED") and answer.message


def test_the_longest_timeout_is_not_taken_for_a_past_one(session):
    body = numbered(1).SerializeToString()
    for micros in 2**53, 2**63 - 1, 2**64 - 1:
        session.socket.sendall(REQUEST_HEADER.pack(len(body), Kind.COMPUTE, 0, 0, 9, micros) + body)
        assert session.wait(9).code == "OK"


def send_and_leave(session, data):
    with contextlib.suppress(ConnectionError):
        session.socket.sendall(data)
        session.socket.shutdown(socket.SHUT_WR)
    return session.last_answers()


def test_random_bytes_end_a_connection_before_or_after_its_hello(grant, open_session):
    rng = np.random.default_rng(0)
    for size in 3, 24, 1000, 300_000:
        for session in Session(f"\0{grant.socket}"), open_session():
            with session:
                assert "OK" not in {each.code for each in send_and_leave(session, rng.bytes(size))}


def test_frames_with_a_changed_byte_are_each_answered(session):
    """The places and the body change. The header stays, since it says where the next frame is."""
    rng = np.random.default_rng(1)
    request = compute_request(noise([4, 64]), multiply(noise([64])), fft(), top_k(3))
    placed = session.place(request)
    codes = set()
    for _ in range(500):
        data = bytearray(frame(Kind.COMPUTE, 99, placed.request, placed.inputs, placed.outputs))
        data[rng.integers(REQUEST_HEADER.size, len(data))] ^= 1 << rng.integers(8)
        session.socket.sendall(data)
        codes.add(session.wait(99).code)
    assert {"INVALID_ARGUMENT"} <= codes <= {"OK", "INVALID_ARGUMENT", "RESOURCE_EXHAUSTED"}
