"""Rows that are too long for a batch: their results, their memory, and how they share lanes.

Work that is never stopped or paused here lasts for minutes, so no test needs a tight clock.
`./dev bench stalls` measures how soon these things happen.
"""

import contextlib

import grpc
import numpy as np
import pytest
from spectrad.v1 import spectral_pb2_grpc

from support import reference
from support.pressure import (
    ANY_COST,
    METRICS,
    MIB,
    held_bytes,
    highest_resident_bytes,
    noise,
    resident_bytes,
    wait_until,
    wait_until_idle,
)
from support.scrape import scrape
from support.service import Service, compute_request
from support.steps import fft, peaks, spectrogram, welch


def endless_row(length=65536, n=2**23):
    """Two floats that become one row, whose one Welch estimate takes minutes on any device."""
    steps = fft("irfft", lengths=[n]), welch(length, overlap=length - 1)
    return compute_request(np.float32([1, 2]), *steps)


def fill_lanes(server, services, count):
    """Starts endless rows, and returns their calls once they have taken every lane they may."""
    calls = [services[i % len(services)].start(endless_row(2**19)) for i in range(count)]
    lanes = scrape(server)["spectrad_lanes"]
    long_lanes = lanes - (2 if server.device.startswith("cuda") else 1)
    wait_until(lambda: scrape(server)["spectrad_busy_lanes"] >= min(count, long_lanes))
    return calls


@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
@pytest.mark.parametrize(
    "shape",
    [
        [2, 2**18],
        [1, 3**12],
        [1, 360_360],  # Many small factors.
        [1, 509 * 521],
        [3, 58_080],  # Short, but slow for FFTW to plan.
        [3, 11 * 13 * 35],
        [3, 51_481],
        [3, 2 * 4099],
        [2, 5005, 6],
        [2, 6, 5005],
        [1, 3 * 60_013],
        [2, 70_001],  # A prime.
        [1, 2 * 70_001],
        [1, 600, 501],
        [1, 70_001, 3],
        [1, 3, 70_001],
        [1, 2**18, 2],
        [1, 61, 70, 66],
        [1, 2, 65_537, 2],
    ],
    ids=str,
)
def test_long_transforms_of_every_kind_match_scipy(service, shape, dtype):
    for kind in reference.KINDS:
        signal = noise(shape, name=dtype)
        signal = signal.real if kind in reference.REAL_INPUT_KINDS else signal
        step = fft(kind, range(1, len(shape)), shape[1:])
        output = service.run(signal, step).output
        expected = reference.transform(signal.astype(np.result_type(signal, "f8")), step.fft)
        reference.assert_close(output, expected, dtype == "complex128", kind)


def test_a_length_with_many_small_factors_is_served_at_once(service):
    # With threads, FFTW plans this one for about as long as any call here waits.
    output = service.compute(np.float32([17_297_280, 0]), fft("irfft", lengths=[17_297_280])).output
    np.testing.assert_allclose(output, 1, rtol=1e-5)


@pytest.mark.parametrize("start", [1, 1023, 1024, 5000])
def test_long_plateaus_peak_at_their_middles(check, start):
    heights = np.float32([0, 3, 1, 2, 0, 1, 4, 0, 5])
    row = np.repeat(heights, [start, 2**20, 7, 1024, 1, 2049, 3073, 2, 2**12])
    assert (check(np.stack([row, row[::-1]]), peaks(4)).indices[:, :3] > 0).all()


@pytest.mark.parametrize("length", [4096, 65536], ids=["fused", "in_tiles"])
@pytest.mark.parametrize("how", ["cancelled", "expired"])
def test_an_abandoned_row_stops_inside_its_primitive(start_server, how, length):
    server = start_server(METRICS, ANY_COST)
    with Service(server.address) as service:
        stub = spectral_pb2_grpc.SpectralServiceStub(service.channel)
        request = endless_row(length, 2**23 if length > 4096 else 2**26)
        call = stub.Compute.future(request, timeout=1 if how == "expired" else None)
        if how == "cancelled":
            wait_until(lambda: scrape(server)["spectrad_busy_lanes"])
            call.cancel()
        with contextlib.suppress(grpc.FutureCancelledError):
            call.exception()
        wait_until_idle(server)


@pytest.mark.parametrize("connections", [1, 3])
def test_long_rows_take_turns(start_server, connections):
    server = start_server(METRICS, ANY_COST)
    signal = noise([2**20])
    # It needs several turns of its own on a CPU.
    longer = compute_request(noise([2**19]), spectrogram(1000, overlap=900), welch(1000))
    with contextlib.ExitStack() as stack:
        other, *hogs = (
            stack.enter_context(Service(server.address)) for _ in range(connections + 1)
        )
        alone = other.call(longer).output
        calls = fill_lanes(server, hogs, int(scrape(server)["spectrad_lanes"]) + 1)
        for service in other, hogs[0]:
            output = service.run(signal, fft()).output
            reference.assert_close(output, np.fft.fft(signal.astype("c16")), False)
        reference.assert_same_bits(other.call(longer).output, alone)
        assert not any(call.done() for call in calls)
    wait_until_idle(server)


def test_a_row_of_16_million_points_is_served_on_a_budget_of_2_gib(start_service):
    signal = np.zeros(16_000_001, "c8")
    signal[1] = 1
    output = start_service(f"--memory_budget_bytes={2**31}").run(signal, fft()).output
    bins = np.arange(0, signal.size, 9973)
    np.testing.assert_allclose(output[bins], np.exp(-2j * np.pi * bins / signal.size), atol=1e-5)


# The multiples of a row's size that the manual advises as the budget.
@pytest.mark.parametrize(
    ("n", "dtype", "multiple"),
    [(2**22, "c8", 7), (3**14, "f4", 10), (4_000_037, "c8", 13), (8_000_009, "f4", 19)],
)
def test_the_advised_budget_serves_one_long_row(start_service, n, dtype, multiple):
    signal = np.ones(n, dtype)
    service = start_service(f"--memory_budget_bytes={multiple * signal.nbytes}")
    output = service.run(signal, fft("fft" if dtype == "c8" else "rfft", norm="forward")).output
    assert abs(output[0] - 1) < 1e-5


@pytest.mark.unsanitized
@pytest.mark.parametrize(
    ("n", "step"),
    [
        (2**24, fft("rfft")),
        (3**15, fft("rfft")),
        (8_000_009, fft("rfft")),
        (2**23, welch(2_000_003)),
    ],
    ids=["even", "odd", "prime", "prime_segments"],
)
def test_a_long_row_reserves_about_what_it_uses(start_server, n, step):
    server = start_server(METRICS, device="cpu", wrap=False)
    request = compute_request(np.float32([1, 2]), fft("irfft", lengths=[n]), step)
    with Service(server.address) as service:
        service.assert_serving()
        idle, reserved = resident_bytes(server), [0]

        def sees_its_reservation():
            call = service.start(request)
            wait_until(lambda: reserved.append(held_bytes(server)) or call.done())
            call.result()
            return max(reserved) > 16 * MIB

        wait_until(sees_its_reservation)
    peak = highest_resident_bytes(server)
    assert 0.55 * max(reserved) < peak - idle < max(reserved) + 16 * MIB
