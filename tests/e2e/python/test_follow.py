"""The joined results of `follow` are those of the joined signal, and a seam raises."""

import asyncio
import itertools
from signal import SIGKILL

import numpy as np
import pytest
import scipy.signal
import spectrad
from spectrad import signal

from support.pressure import answered

from .lazy_checks import assert_same, noise, pick

SOS = scipy.signal.ellip(6, 1, 60, 0.2, output="sos")
TAPS = noise(23, "f4")
NAMES = {"np": np, "spectrad": spectrad, "SOS": SOS, "TAPS": TAPS, "noise": noise} | {
    name: getattr(signal, name) for name in signal.__all__
}


def function_of(code):
    return eval(f"lambda x: {code}", NAMES)


def receive(x):
    channel = signal.upfirdn(TAPS, signal.mix(x, -0.1234), 2, 3)
    swing = (channel * np.conj(signal.delay(channel, 2))).imag
    spectra = signal.stft(signal.sosfilt(SOS, swing), 1, "hamming", 16, boundary=None)[2]
    return signal.istft(spectra * np.hanning(9)[:, None], 1, "hamming", boundary=False)[1]


def any_blocks(rng, x):
    """Some are empty, some have one sample, and some are longer than any filter."""
    longest = pick(rng, 8, 40, 200)
    sizes = (pick(rng, 0, 1, *rng.integers(longest, size=3)) for _ in itertools.count())
    ends = itertools.takewhile(lambda end: end < x.shape[-1], itertools.accumulate(sizes))
    return np.split(x, list(ends), axis=-1)


@pytest.mark.filterwarnings("ignore:.*(complex|NOLA).*:UserWarning")
@pytest.mark.parametrize(
    "code",
    [
        "abs(x) ** 2 + 1",
        "mix(x, 1234.5, 8000)",
        "mix(x[..., None, :], [[0.1], [-0.3]])",
        "x - delay(x) + delay(x, 50) + delay(x, 0)",
        "lfilter(TAPS, 2, x)",
        "lfilter(noise(1100), 1, x)",
        "lfilter([1, 2, 1], [2, -1, 0.5], x)",
        "sosfilt(SOS, x)",
        "sosfilt(SOS, x.T, axis=0).T",
        "upfirdn(TAPS, x, 1, 10)",
        "upfirdn(TAPS, x, 6, 4)",
        "upfirdn(TAPS[:2], x, 5, 3)",
        "upfirdn(TAPS[:3], upfirdn(TAPS, x, 3), 1, 7)",
        "spectrogram(x, 100, nperseg=32)[2]",
        "spectrogram(x, 100, nperseg=32, noverlap=29)[1]",
        "spectrogram(x, nperseg=9, noverlap=0, nfft=16, mode='magnitude')[2].mean(axis=-2)",
        "stft(x, nperseg=32, boundary=None)[2]",
        "stft(x, nperseg=32, boundary=None)[1]",
        "stft(x, nperseg=31, noverlap=7, boundary=None, padded=False)[2]",
        "istft(stft(x.real, 1, 'hamming', 32, 24, boundary=None)[2], 1, 'hamming', 32, 24, None, "
        "True, False)[1]",
        "istft(stft(x, 1, 'boxcar', 15, 0, None, False, False, None)[2], 1, 'boxcar', 15, 0, None, "
        "False, False)[1]",
        "np.stack([x, delay(x)]).sum(0) * np.where(x.real > 0, 1, np.zeros_like(x))",
        "noise((3, 2)) @ np.stack([x, lfilter(TAPS, 1, x)], -2)",
        "np.fft.fft(np.stack([delay(x, i) for i in range(4)]), axis=0)[1:]",
    ],
)
def test_any_blocks_give_the_results_of_the_joined_signal(client, code):
    function, rng = function_of(code), np.random.default_rng(len(code))
    for shape, dtype in [(150, "f8"), ((2, 181), "c8"), ((2, 1, 96), "f4")]:
        x = noise(shape, dtype)
        blocks = any_blocks(rng, x)
        results = list(client.follow(function, blocks))
        case = f"{dtype}{shape} in blocks of {[block.shape[-1] for block in blocks]}"
        assert len(results) - len(blocks) in (0, 1), case
        tolerance = 1e-12 if dtype == "f8" else 1e-5
        assert_same(np.concatenate(results, -1), function(x), case, tolerance)


@pytest.mark.parametrize("shared_memory", [False, True])
def test_a_restart_of_the_server_leaves_no_seam(restartable, connect, shared_memory):
    restartable.server.stop()
    restartable.start(exit_status=-SIGKILL, wrap=False)
    client, x = connect(restartable.address, shared_memory=shared_memory), noise(600, "c16")

    def blocks():
        yield from np.split(x[:301], [100])
        restartable.server.stop(SIGKILL)
        restartable.start()
        yield from np.split(x[301:], [7])

    assert_same(np.concatenate(list(client.follow(receive, blocks()))), receive(x))
    # One trip for each block, and one for the tails.
    assert answered(restartable.server, "Compute", "OK") == 3


def test_the_async_client_follows_either_kind_of_source(server):
    x = noise(300, "c16")

    async def source():
        for block in np.split(x, 3):
            yield block

    async def joined(blocks):
        async with spectrad.AsyncClient(server.address) as client:
            return np.concatenate([result async for result in client.follow(receive, blocks)])

    for blocks in source(), np.split(x, 5):
        assert_same(asyncio.run(joined(blocks)), receive(x))


def test_an_endless_source_may_reuse_its_buffer_and_the_caller_its_results(client):
    def blocks():
        buffer = np.empty(2)
        for number in itertools.count(1):
            buffer[:] = number
            yield buffer

    seen = []
    for same, late in itertools.islice(
        client.follow(lambda x: (x, signal.delay(x, 2)), blocks()), 3
    ):
        seen += late.tolist()
        same[:] = late[:] = -1
    assert seen == [0, 0, 1, 1, 2, 2]


def test_radio_samples_are_followed_as_they_come(client):
    cu8 = np.random.default_rng(0).integers(0, 256, 1000).astype("u1")
    results = client.follow(receive, map(spectrad.iq, np.split(cu8, [0, 2, 300])))
    assert_same(np.concatenate(list(results)), receive(spectrad.iq(cu8)), tolerance=1e-5)


def test_folding_time_away_works_on_each_block(client):
    def function(x):
        return x.mean(-1), x.argmax(-1), abs(np.fft.rfft(x, 8)), signal.welch(x, nperseg=8)[1]

    blocks = [noise((2, 20)), noise((2, 3)), noise((2, 0))]
    whole, short, empty = client.follow(function, blocks)
    assert_same(whole, function(blocks[0]))
    assert_same(short[0], blocks[1].mean(-1))
    assert np.isnan(short[3]).all() and np.isnan(empty[0]).all() and (empty[1] == -1).all()


def test_one_more_result_comes_only_if_a_filter_has_a_tail(client):
    def peaks(taps):
        blocks = [np.array([0.0, 1]), np.array([0.0, 2])]
        return list(client.follow(lambda x: signal.upfirdn(taps, x).max(), blocks))

    assert peaks([1]) == [1, 2]
    assert peaks([0, 1]) == [0, 1, 2]


def on_a_grid(x):
    grid = np.zeros_like(x, shape=(4, x.shape[-1]))
    grid[[0, 2]] = x
    grid[3] = x[1]
    return signal.delay(grid)


def state_across_channels(x):
    return signal.delay(signal.lfilter([1, 1], [1, 0.5], x, axis=0, zi=np.ones((1, 1)))[1])


@pytest.mark.parametrize("function", [on_a_grid, state_across_channels])
def test_time_is_tracked_through_an_empty_block(client, function):
    x = noise((2, 20))
    results = client.follow(function, np.split(x, [0, 5, 5], axis=-1))
    assert_same(np.concatenate(list(results), -1), function(x))


def test_no_blocks_give_no_results(client):
    assert list(client.follow(receive, [])) == []


@pytest.mark.parametrize(
    ("code", "words"),
    [
        *[
            (code, "seam.*delay")
            for code in [
                "x[..., 1:]",
                "x[..., ::5]",
                "x[..., 0]",
                "x[..., [0, 1]]",
                "x.T[::-1]",
                "np.diff(x)",
                "np.roll(x, 1)",
                "np.pad(x, 1)",
                "np.concatenate([x, x], -1)",
                "np.fft.fftshift(x)",
                "x.reshape(2, -1, 4)",
                "x.ravel()",
                "np.lib.stride_tricks.sliding_window_view(x, 4, -1)",
                "spectrogram(x, nperseg=8)[2][..., ::2]",
            ]
        ],
        ("x - x.mean(-1, keepdims=True)", "sums up one block"),
        ("np.fft.irfft(np.fft.rfft(x)) + x", "sums up one block"),
        ("x * np.hanning(64)", "start again with each block"),
        ("x[0] + x[0][:, None]", "out of step"),
        ("x + upfirdn([1], x, 1, 64)", "out of step"),
        ("sosfilt(SOS, x, zi=np.zeros((3, 2, 2)))", "leave out zi"),
        ("lfilter([1, 1], 1, x, zi=np.zeros((2, 1)))", "leave out zi"),
        ("stft(x, nperseg=8)", "boundary=None"),
        ("istft(stft(x, nperseg=8, boundary=None)[2])", "boundary=False"),
        ("upfirdn(TAPS, x, mode='edge')", "whole signal"),
        ("hilbert(x)", "hilbert needs the whole signal"),
        ("resample(x, 8, axis=-1)", "resample needs the whole signal"),
        ("resample_poly(x, 2, 3, axis=-1)", "resample_poly needs the whole signal"),
        ("decimate(x, 2)", "decimate needs the whole signal"),
        ("sosfiltfilt(SOS, x)", "sosfiltfilt needs the whole signal"),
        ("fftconvolve(x, TAPS[None])", "fftconvolve needs the whole signal"),
    ],
)
def test_what_needs_the_future_or_would_leave_a_seam_raises(client, code, words):
    with pytest.raises(ValueError, match=words):
        next(client.follow(function_of(code), [noise((2, 64))]))


@pytest.mark.parametrize(
    ("code", "second"),
    [
        ("delay(x, x.shape[-1])", noise(5)),
        ("delay(x) if len(x) > 5 else x", noise(5)),
        ("delay(x) if len(x) < 6 else x", noise(5)),
        ("sosfilt(SOS, x)", noise((2, 8))),
        ("delay(x)", noise(8, "c16")),
    ],
)
def test_filters_or_blocks_that_change_their_form_raise(client, code, second):
    with pytest.raises(ValueError, match="the same calls of spectrad.signal for each block"):
        list(client.follow(function_of(code), [noise(8), second]))
