"""spectra on recordings that take many requests, and on live pipes."""

import contextlib
import fcntl
import os
import pty
import shlex
import signal
import struct
import subprocess
import termios
import time
from pathlib import Path

import numpy as np
import pytest
import scipy.signal
from scipy.io import wavfile

from support.cli import (
    FILE_ERROR,
    SERVER_ERROR,
    USAGE_ERROR,
    assert_agrees,
    contents,
    noise,
    numbers,
    saved,
    spectrogram,
    tone,
)
from support.server_process import ServerProcess


@pytest.fixture(scope="module")
def small(build_dir, device_option):
    """The flag for a server whose messages are so small that a short recording takes many."""
    flags = [f"--device={device_option}", "--max_message_bytes=65536", "--local_socket=off"]
    with ServerProcess(build_dir, flags) as process:
        yield f"--server {process.address}"


@pytest.fixture
def follow(build_dir, server, spectra):
    """follow("ARGUMENTS") starts spectra with pipes, and kills it when the test ends."""
    with contextlib.ExitStack() as stack:

        def start(arguments, **streams):
            process = subprocess.Popen(
                [build_dir / "bin/spectra", *shlex.split(arguments)],
                **dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE) | streams,
                env=os.environ | {"SPECTRAD_SERVER": server.address},
                bufsize=0,
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        yield start


def iq_tone(cycles_per_sample, length):
    return np.exp(2j * np.pi * cycles_per_sample * np.arange(length)).astype("c8").tobytes()


@pytest.mark.parametrize("order", "CF")
def test_blocks_give_the_spectrogram_of_the_whole(spectra, small, order):
    x = noise(2, 3, 5000)
    np.save("x.npy", np.asarray(x, order=order))
    expected = spectrogram(x, 100, noverlap=37)[2]
    arguments = f"spectrogram x.npy {small} --length 100 --overlap 37"
    assert_agrees(saved(spectra, arguments), expected)
    saved(spectra, f"{arguments} --top 1")
    np.testing.assert_array_equal(np.load("y.indices.npy")[..., 0], expected.argmax(axis=-1))


@pytest.mark.parametrize("reduction", ["mean", "max", "min", "sum"])
def test_blocks_give_the_fold_of_the_whole(spectra, small, reduction):
    x = noise(2, 20_000) * np.linspace(1, 9, 20_000)
    wavfile.write("x.wav", 1000, x.T)
    power = saved(spectra, f"psd x.wav {small} --reduction {reduction}")
    assert_agrees(power, getattr(np, reduction)(spectrogram(x, fs=1000)[2], axis=1))


@pytest.mark.parametrize("rows", [(), (2,)])
def test_a_result_becomes_double_if_a_later_block_needs_that(spectra, rows):
    x = (noise(*rows, 1024) * np.repeat([1, 1e-25], 512)).astype("f4")
    np.save("x.npy", x)
    power = saved(spectra, "psd x.npy --rate 512 --every 1s")
    expected = scipy.signal.welch(x.astype(float).reshape(*rows, 2, 512), 512)[1]
    np.testing.assert_allclose(power, expected, rtol=1e-3)


def test_a_median_is_never_put_together_from_blocks(spectra, small):
    arguments = f"psd - {small} --format cf32 --reduction median"
    assert "--every" in spectra(arguments, stdin=bytes(100_000), code=USAGE_ERROR)


@pytest.mark.parametrize(("average", "seconds"), [("mean", 9), ("median", 2)])
def test_every_gives_the_estimate_of_each_stretch(spectra, small, average, seconds):
    x = noise(2, 18_300)
    wavfile.write("x.wav", 1000, x.T)
    stretches = np.split(x, range(1000 * seconds, 18_300, 1000 * seconds), axis=1)
    expected = [scipy.signal.welch(part, 1000, average=average)[1] for part in stretches]
    arguments = f"psd x.wav {small} --reduction {average} --every {seconds}s"
    assert_agrees(saved(spectra, arguments), np.stack(expected, axis=1))


def test_every_loses_no_segment_of_a_spectrogram(spectra):
    np.save("x.npy", noise(3000))
    expected = spectrogram(noise(3000), fs=1000)[2]
    assert_agrees(saved(spectra, "spectrogram x.npy --rate 1k --every 700ms"), expected)


@pytest.mark.parametrize(
    ("flags", "named"),
    [("--every 1s", "--rate"), ("--every 1ms --rate 1k", "--length"), ("--every 0", "--every")],
)
def test_every_needs_a_stretch_that_holds_a_segment(spectra, flags, named):
    np.save("x.npy", tone(1))
    assert named in spectra(f"peaks x.npy {flags}", code=USAGE_ERROR)


def test_each_stretch_of_a_pipe_is_reported_before_the_next_arrives(follow):
    process = follow("peaks - --format cf32 --rate 1024 --every 1s -k 1")
    for second, hertz in enumerate([128, -256, 64]):
        process.stdin.write(iq_tone(hertz / 1024, 1024))
        lines = b"".join(process.stdout.readline() for _ in range(3 if second else 2))
        report = lines.decode().lstrip("\n")
        assert numbers(report, "seconds") == [second]
        assert numbers(report, "hertz") == pytest.approx([hertz], abs=0.01)
    assert process.communicate(timeout=120) == (b"", b"")
    assert process.returncode == 0


def test_a_pipe_without_a_rate_is_reported_by_the_clock(follow):
    process = follow("peaks - --format cf32 --every 50ms -k 1")
    process.stdin.write(iq_tone(0.25, 256))
    report = (process.stdout.readline() + process.stdout.readline()).decode()
    assert numbers(report, "cycles/sample") == pytest.approx([0.25])


def wait_for_a_draft(process):
    while not list(Path().glob(".spectra-*")):
        assert process.poll() is None
        time.sleep(0.01)


@pytest.mark.parametrize(
    ("end", "cause"),
    [(b"odd", "middle of sample 2500"), (np.array([np.nan], "c8").tobytes(), "2500 is NaN")],
    ids=["cut", "nan"],
)
def test_a_fault_in_a_pipe_is_reported_after_what_has_come_is_saved(spectra, end, cause):
    arguments = "psd - --format cf32 --rate 1k --every 1s -o y.npy"
    assert cause in spectra(arguments, stdin=iq_tone(0.25, 2500) + end, code=FILE_ERROR, saves=True)
    assert np.load("y.npy").argmax(axis=1).tolist() == [192] * 3


def follow_until_a_peak_is_drafted(follow, flags):
    process = follow(f"peaks - {flags} --format cf32 --rate 1k --every 1s -k 1 -o y.csv")
    process.stdin.write(iq_tone(0.25, 1000))
    while not any(draft.stat().st_size for draft in Path().glob(".spectra-*")):
        assert process.poll() is None
        time.sleep(0.01)
    return process


def test_a_failing_server_is_reported_after_what_has_come_is_saved(follow, start_server):
    server = start_server()
    process = follow_until_a_peak_is_drafted(follow, f"--server {server.address} --timeout 1")
    server.stop()
    process.communicate(iq_tone(0.25, 1000), timeout=120)
    assert process.returncode == SERVER_ERROR
    assert np.loadtxt("y.csv", delimiter=",", skiprows=1)[:3] == pytest.approx([0, 192, 250])


def kept_input(error):
    return Path(error.split("the input is kept in ")[1].strip()).read_bytes()


@pytest.mark.parametrize("output", ["", "-o y.npy"])
@pytest.mark.parametrize(
    "capture",
    [
        contents(np.savetxt, noise(9000)),
        b".snd" + struct.pack(">5I", 24, 600, 3, 8000, 1) + bytes(600),
    ],
    ids=["text", "audio"],
)
def test_a_pipe_that_is_read_whole_is_kept_if_the_server_is_away(
    spectra, start_server, capture, output
):
    server = start_server()
    server.stop()
    arguments = f"psd - --server {server.address} --timeout 0.2 {output}"
    assert kept_input(spectra(arguments, stdin=capture, code=SERVER_ERROR)) == capture
    assert len(os.listdir()) == 1


def test_the_pipe_of_a_median_is_kept_if_the_server_goes_away(follow, start_server):
    server = start_server()
    flags = f"--server {server.address} --timeout 1 --format cf32 --reduction median"
    process = follow(f"psd - {flags} -o y.npy")
    process.stdin.write(iq_tone(0.25, 1000))
    wait_for_a_draft(process)
    server.stop()
    error = process.communicate(iq_tone(0.5, 1000), timeout=120)[1].decode()
    assert process.returncode == SERVER_ERROR
    assert kept_input(error) == iq_tone(0.25, 1000) + iq_tone(0.5, 1000)


def test_a_pipe_that_is_refused_is_kept_only_beside_an_output(spectra):
    capture = b"1.5\n2.5\noverload\n3.5\n"
    assert "kept" not in spectra("psd -", stdin=capture, code=FILE_ERROR)
    assert os.listdir() == []
    assert kept_input(spectra("psd - -o y.npy", stdin=capture, code=FILE_ERROR)) == capture


def test_a_server_that_hangs_is_given_up_on_and_what_has_come_is_saved(follow, start_server):
    server = start_server()
    process = follow_until_a_peak_is_drafted(follow, f"--server {server.address}")
    with server.frozen():
        process.communicate(iq_tone(0.25, 1000), timeout=120)
    assert process.returncode == SERVER_ERROR
    assert np.loadtxt("y.csv", delimiter=",", skiprows=1)[:3] == pytest.approx([0, 192, 250])


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_during_the_reading_of_a_pipe_saves_what_has_come(follow, number):
    process = follow("psd - --format cf32 -o y.npy")
    process.stdin.write(iq_tone(0.25, 1000) + b"odd")
    wait_for_a_draft(process)
    process.send_signal(number)
    assert process.wait(timeout=120) == 0
    assert b"interrupted after" in process.stderr.read()
    assert np.load("y.npy").argmax() == 192


def test_a_signal_ends_a_pipe_of_text_at_its_last_whole_line(follow):
    process = follow("psd - --rate 1k --every 1s -o y.npy")
    x = noise(20_000)
    # This is more than a pipe holds, so spectra is reading by the time that it is written.
    process.stdin.write("".join(f"{value}\n" for value in x).encode() + b"12345")
    while fcntl.ioctl(process.stdin, termios.FIONREAD, bytes(4)) != bytes(4):
        time.sleep(0.01)
    process.send_signal(signal.SIGHUP)
    assert process.wait(timeout=120) == 0
    assert b"interrupted after 20000 samples" in process.stderr.read()
    assert_agrees(np.load("y.npy"), scipy.signal.welch(x.reshape(20, 1000), 1000)[1])


def test_a_signal_that_ends_the_work_leaves_no_file(follow):
    with open("x.cu8", "wb") as sparse:
        sparse.truncate(1 << 34)
    process = follow("psd x.cu8 -o y.csv")
    wait_for_a_draft(process)
    process.terminate()
    assert process.wait(timeout=120) == -signal.SIGTERM
    assert os.listdir() == ["x.cu8"]


def test_a_terminal_gets_a_progress_bar_and_a_plot(follow, small):
    np.save("x.npy", noise(20_000))
    screen, terminal = pty.openpty()
    process = follow(f"peaks x.npy {small} -k 1", stdout=terminal, stderr=terminal)
    os.close(terminal)
    shown = b""
    with contextlib.closing(os.fdopen(screen, "rb", 0)) as file, contextlib.suppress(OSError):
        while block := file.read(4096):
            shown += block
    assert process.wait(timeout=120) == 0
    assert shown.startswith(b"\r[#")
    assert b"Frequency (cycles/sample)" in shown


@pytest.mark.unsanitized
@pytest.mark.parametrize("command", ["peaks", "spectrogram -o y.png"])
def test_memory_does_not_grow_with_the_recording(follow, command):
    process = follow(f"{command} - --format cf32 --overlap 0")
    block = bytes(8 << 20)

    def peak_after(blocks):
        for _ in range(blocks):
            process.stdin.write(block)
        status = Path(f"/proc/{process.pid}/status").read_text()
        if "VmHWM:" not in status:
            pytest.skip("the kernel does not report peak memory")
        return int(status.split("VmHWM:")[1].split()[0]) << 10

    early = peak_after(10)
    assert peak_after(20) - early < 80 << 20
    process.communicate(timeout=120)
    assert process.returncode == 0
