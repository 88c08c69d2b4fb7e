"""The spectra command against the real server, and the examples in its help and its manual."""

import gzip
import json
import os
import re
import socket
import subprocess
from pathlib import Path

import numpy as np
import pytest
import scipy.fft
from scipy.io import wavfile

from support.cli import (
    FILE_ERROR,
    SERVER_ERROR,
    USAGE_ERROR,
    as_read,
    assert_agrees,
    columns,
    contents,
    noise,
    numbers,
    saved,
    tone,
)
from support.paths import ROOT

MANUAL = (ROOT / "docs/spectra.md").read_text()
TABLES = re.findall(r"```console\n\$ spectra (.*?)\n(.*?)```", MANUAL, re.DOTALL)


@pytest.fixture
def dead_address():
    """A port that refuses connections, and that nobody else can take."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


def assert_close(actual, expected):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    tolerance = 20 * np.finfo(expected.dtype).eps
    assert np.linalg.norm(actual - expected) <= tolerance * np.linalg.norm(expected)


@pytest.mark.parametrize("kind", ["fft", "ifft", "rfft", "irfft", "hfft", "ihfft"])
def test_each_kind_matches_scipy(spectra, kind):
    x = noise(3, 20) if kind in ("rfft", "ihfft") else noise(3, 40).view(complex)
    np.save("x.npy", x)
    spectra(f"fft x.npy --kind {kind} -o y.npy")
    assert_close(np.load("y.npy"), getattr(scipy.fft, kind)(x))


@pytest.mark.parametrize("order", "CF")
def test_axes_lengths_and_norm_match_scipy(spectra, order):
    x = np.asarray(noise(5, 6, 7), np.float32, order=order)
    np.save("x.npy", x)
    spectra("fft --kind rfft --axes -1,0 --lengths -1,8 x.npy --norm ortho -o y.npy")
    assert_close(np.load("y.npy"), scipy.fft.rfftn(x, s=(7, 8), axes=(-1, 0), norm="ortho"))


def test_arrays_may_exceed_the_default_limit_of_grpc(spectra):
    x = noise(640, 1024)
    np.save("x.npy", x)
    spectra("fft x.npy -o y.npy")
    assert_close(np.load("y.npy"), scipy.fft.fft(x))


def test_an_empty_array_gives_an_empty_result(spectra):
    np.save("x.npy", np.zeros((0, 8)))
    assert spectra("fft x.npy").startswith("complex128 [0, 8]")
    spectra("fft x.npy -o y.npy")
    assert np.load("y.npy").shape == (0, 8)


@pytest.mark.parametrize(
    ("flags", "axis", "select"),
    [
        ("", 1, lambda x: np.argsort(-x)[:, :3]),
        ("--smallest", 1, lambda x: np.argsort(x)[:, :3]),
        ("--unsorted", 1, lambda x: np.sort(np.argsort(-x)[:, :3])),
        ("--axis -2", 0, lambda x: np.argsort(-x, axis=0)[:3]),
    ],
)
def test_topk_saves_values_and_beside_them_indices(spectra, flags, axis, select):
    x = noise(6, 9)
    np.save("x.npy", x)
    assert "top.npy and top.indices.npy" in spectra(f"topk x.npy -k 3 {flags} -o top.npy")
    np.testing.assert_array_equal(np.load("top.indices.npy"), select(x), strict=True)
    np.testing.assert_array_equal(np.load("top.npy"), np.take_along_axis(x, select(x), axis))


@pytest.mark.parametrize("order", "CF")
def test_a_table_lists_each_row_in_turn(spectra, order):
    np.save("x.npy", np.array([[1, 2**62 + 1], [7, 5], [3, 6]], order=order))
    assert columns(spectra("topk x.npy -k 2 --axis 0")) == {
        "row": ["0", "0", "1", "1"],
        "index": ["1", "2", "0", "2"],
        "value": ["7", "3", str(2**62 + 1), "6"],
    }


def test_a_printed_spectrum_names_the_device_and_gives_the_numbers(spectra, server):
    np.save("x.npy", noise(6))
    text = spectra("fft x.npy")
    assert text.splitlines()[0] == f"complex128 [6], computed on {server.device}"
    assert "hertz" not in columns(text)
    printed = np.array(numbers(text, "real")) + 1j * np.array(numbers(text, "imaginary"))
    assert_close(printed, scipy.fft.fft(noise(6)))
    assert_close(np.array(numbers(text, "magnitude")), abs(printed))


def test_a_long_result_is_printed_without_its_middle(spectra):
    np.save("x.npy", noise(1000))
    text = spectra("fft x.npy")
    assert columns(text)["bin"] == [*map(str, range(8)), "...", *map(str, range(992, 1000))]
    assert "984 of 1000 lines left out" in text


def test_top_gives_the_strongest_bins_of_each_channel_in_hertz(spectra):
    left, right = 0.5 * tone(440) + 0.2 * tone(3000), 0.1 * tone(50) + 0.3 * tone(1234)
    wavfile.write("x.wav", 8000, (np.stack([left, right], axis=1) * 32768).astype(np.int16))
    text = spectra("fft x.wav --kind rfft --top 2")
    assert numbers(text, "hertz") == [440, 3000, 1234, 50]
    assert numbers(text, "magnitude") == pytest.approx([2000, 800, 1200, 400], rel=1e-3)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("", scipy.fft.fftfreq(10)),
        ("--lengths 15", scipy.fft.fftfreq(15)),
        ("--lengths -1 --axes 0", scipy.fft.fftfreq(10)),
        ("--kind rfft", scipy.fft.rfftfreq(10)),
        ("--kind rfft --lengths 7", scipy.fft.rfftfreq(7)),
    ],
)
def test_hertz_follow_scipy_for_negative_bins_and_other_lengths(spectra, flags, expected):
    wavfile.write("x.wav", 44100, noise(10))
    for top in ("", "--top 4"):
        text = spectra(f"fft x.wav {flags} {top}")
        bins = np.array(numbers(text, "bin"), int)
        assert numbers(text, "hertz") == pytest.approx(44100 * expected[bins], abs=0.006)


@pytest.mark.parametrize("flags", ["--axes 0", "--kind ifft"])
def test_hertz_are_left_out_where_the_axis_is_not_frequency(spectra, flags):
    wavfile.write("x.wav", 8000, noise(10, 2))
    assert "hertz" not in columns(spectra(f"fft x.wav {flags} --top 1"))


def test_top_selects_along_the_last_listed_axis(spectra):
    np.save("x.npy", noise(16, 5))
    spectra("fft x.npy --kind rfft --axes 0 --top 2 -o y.npy")
    expected = np.argsort(-abs(scipy.fft.rfft(noise(16, 5), axis=0)), axis=0)[:2]
    np.testing.assert_array_equal(np.load("y.indices.npy"), expected)


@pytest.mark.parametrize(
    ("stored", "read"),
    [(code, code) for code in ["f2", "f4", "f8", "c8", "c16", "i1", "i2", "i4", "i8", "u1"]]
    + [("b1", "u1"), ("u2", "i4"), ("u4", "i8"), ("u8", "i8")],
)
def test_npy_of_every_numeric_dtype_keeps_its_values(spectra, stored, read):
    x = (noise(2, 10).view(complex) if stored[0] == "c" else abs(noise(2, 5))) * 50
    x = x.astype(">" + stored)
    if x.dtype.kind in "iu":
        x[0, 0] = min(np.iinfo(stored).max, 2**63 - 1)
    np.save("x.npy", x)
    np.testing.assert_array_equal(as_read(spectra, "x.npy", 5), x.astype(read), strict=True)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_npy_of_every_version_is_read(spectra, version):
    with open("x.npy", "wb") as file:
        np.lib.format.write_array(file, np.asfortranarray(noise(2, 3, 4)), version)
    np.testing.assert_array_equal(as_read(spectra, "x.npy", 4), noise(2, 3, 4))


@pytest.mark.parametrize(
    ("stored", "zero", "full_scale", "read"),
    [
        ("u1", 128, 128, "f4"),
        ("i2", 0, 2**15, "f4"),
        ("i4", 0, 2**31, "f8"),
        ("f4", 0, 1, "f4"),
        ("f8", 0, 1, "f8"),
    ],
)
def test_wav_channels_are_rows_relative_to_full_scale(spectra, stored, zero, full_scale, read):
    x = (np.tanh(noise(5001, 3)) * full_scale + zero).astype(stored)
    wavfile.write("x.wav", 8000, x)
    expected = ((x.T.astype(float) - zero) / full_scale).astype(read)
    np.testing.assert_array_equal(as_read(spectra, "x.wav", 5001), expected, strict=True)


def test_the_input_may_be_a_pipe(spectra):
    text = spectra("topk /dev/stdin -k 1", stdin=contents(np.save, np.arange(100_000)))
    assert numbers(text, "value") == [99_999]


UNREADABLE = {
    "pickled": contents(np.save, np.array([{}, 1])),
    "structured": contents(np.save, np.zeros(2, "f4,i4")),
    "not a type of number": contents(np.save, np.array(["text"])),
    "long doubles": contents(np.save, np.zeros(2, np.longdouble)),
    "single number": contents(np.save, 1.5),
    "follow its array": contents(np.save, noise(4)) * 2,
    "promises 32 bytes of samples, but 31": contents(np.save, noise(4))[:-1],
    "promises 800 bytes": contents(wavfile.write, 8000, noise(100))[:-80],
    "archive is damaged": contents(np.savez, noise(4))[:-30],
    "HDF5": b"\x89HDF\r\n\x1a\n" + bytes(99),
    "give --format": bytes(range(32)) * 8,
    "no column of numbers": b"words",
    "gzip": gzip.compress(b"1"),
    "empty": b"",
}


@pytest.mark.parametrize("cause", UNREADABLE)
def test_a_file_that_cannot_be_read_is_refused_with_the_cause(spectra, cause):
    Path("input").write_bytes(UNREADABLE[cause])
    assert re.match(f"spectra: input: .*{cause}", spectra("fft input", code=FILE_ERROR))


def test_a_path_that_cannot_be_opened_is_a_file_error(spectra):
    np.save("x.npy", noise(4))
    assert "gone.npy: No such file" in spectra("fft gone.npy", code=FILE_ERROR)
    assert "Is a directory" in spectra("fft .", code=FILE_ERROR)
    assert "gone/y.npy: No such file" in spectra("fft x.npy -o gone/y.npy", code=FILE_ERROR)


def test_a_failed_write_leaves_the_old_file_and_nothing_else(spectra):
    np.save("x.npy", noise(4096))
    Path("y.npy").write_text("old")
    small_files = ["sh", "-c", 'ulimit -f 8 && exec "$@"', "sh"]
    assert "File too large" in spectra("fft x.npy -o y.npy", code=FILE_ERROR, wrap=small_files)
    assert Path("y.npy").read_text() == "old"
    assert sorted(os.listdir()) == ["x.npy", "y.npy"]


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("", "give a command"),
        ("ftt x.npy", "ftt"),
        ("fft", "FILE"),
        ("fft x.npy --kind dct", "dct"),
        ("fft x.npy --lengths 1.5", "1.5"),
        ("fft x.npy --axes 4294967296", "4294967296"),
        ("fft x.npy --axes 7", "7"),
        ("fft x.npy -o y.jpg", ".png"),
        ("fft x.npy -o ./x.npy", "replace the input"),
        ("fft x.npy --format cu4", "cu4"),
        ("fft x.npy --center 1M", "--rate"),
        ("fft x.npy --rate 2m", "2m"),
        ("fft x.npy --start 1s", "--rate"),
        ("fft x.npy --start 8s --rate 1", "past its end"),
        ("fft x.npy --band 0.6:0.7", "holds no bin"),
        ("fft x.npy --band 2:1", "--band"),
        ("fft x.npy --log-frequency", "--band 0:"),
        ("fft x.npy --iq", "pairs"),
        ("fft x.npy --columns a", "not a table"),
        ("topk x.npy", "-k"),
        ("topk x.npy -k ''", "-k"),
        ("topk x.npy -k 99", "99"),
        ("health --server no-port", "HOST:PORT"),
        ("health --timeout 0", "timeout"),
    ],
)
def test_a_usage_error_names_what_is_wrong(spectra, arguments, named):
    np.save("x.npy", noise(8))
    assert named in spectra(arguments, code=USAGE_ERROR)


def test_a_request_over_a_limit_is_a_server_error(spectra):
    np.save("x.npy", noise(8))
    assert "--max_" in spectra(f"fft x.npy --lengths {2**40}", code=SERVER_ERROR)


@pytest.mark.parametrize("command", ["health", "describe", "fft x.npy -o y.npy"])
def test_an_absent_server_is_reported_plainly(spectra, dead_address, command):
    np.save("x.npy", noise(8))
    text = spectra(f"{command} --server {dead_address}", code=SERVER_ERROR)
    assert text.startswith(f"spectra: no spectrad server answers at {dead_address}")
    assert os.listdir() == ["x.npy"]


def test_a_silent_server_is_given_up_at_the_timeout(spectra):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        assert "200ms" in spectra(f"health --server {address} --timeout 0.2", code=SERVER_ERROR)


def test_the_server_flag_wins_over_the_environment_on_either_side(spectra, server, dead_address):
    for arguments in (f"health --server {server.address}", f"--server {server.address} health"):
        assert spectra(arguments, env={"SPECTRAD_SERVER": dead_address}) == "serving\n"


def test_a_local_server_is_not_sought_through_a_proxy(spectra, dead_address):
    env = {"grpc_proxy": f"http://{dead_address}", "no_grpc_proxy": "", "no_proxy": ""}
    assert spectra("health", env=env) == "serving\n"


def test_describe_gives_the_version_and_the_device(spectra, server):
    version = re.fullmatch(r"spectra (\d+\.\d+\.\d+)\n", spectra("--version"))[1]
    assert spectra("describe").startswith(f"version: {version}\ndevice: {server.device} (")


@pytest.mark.parametrize("scheme", ["unix", "local"])
def test_a_socket_path_leads_to_shared_memory(spectra, start_server, tmp_path_factory, scheme):
    folder = tmp_path_factory.mktemp("s")
    flags = f"--local_socket={folder}/local", "--max_message_bytes=4096"
    server = start_server(*flags, listen=f"unix:{folder}/unix")
    address = f"--server {scheme}:{folder}/{scheme}"
    assert spectra(f"health {address}") == "serving\n"
    assert spectra(f"describe {address}").endswith("shared memory: yes\n")
    x = noise(100_000)
    np.save("x.npy", x)
    assert_agrees(saved(spectra, f"fft x.npy {address}"), scipy.fft.fft(x))
    server.stop()
    assert "no spectrad server answers" in spectra(f"health {address}", code=SERVER_ERROR)


def test_describe_says_whether_memory_is_shared(spectra, start_server):
    assert spectra("describe").endswith("shared memory: yes\n")
    address = start_server("--local_socket=off").address
    assert spectra(f"describe --server {address}").endswith("shared memory: no\n")


@pytest.fixture
def example_files(spectra):
    chord = 0.5 * tone(440, 16000) + 0.25 * tone(554, 16000) + 0.125 * tone(660, 16000)
    for name in ("speech.wav", "chord.wav"):
        wavfile.write(name, 16000, chord.astype(np.float32))
    np.save("image.npy", noise(48, 64))
    np.save("scores.npy", noise(4, 10))
    np.save("iq.npy", noise(8192).view(complex))
    np.save("taps.npy", np.hanning(31))
    np.savetxt("taps.txt", np.hanning(31))
    scope = np.c_[np.arange(500) / 8, tone(1000, length=500), tone(2500, length=500)]
    np.savetxt("scope.csv", scope, delimiter=",", header="Time (ms),CH1,CH2", comments="")
    for name in ("capture.cu8", "capture.sigmf-data"):
        (128 + 20 * noise(8192)).astype("u1").tofile(name)
    meta = {"global": {"core:datatype": "cu8", "core:sample_rate": 2e6}}
    Path("capture.sigmf-meta").write_text(json.dumps(meta))


def run_example(spectra, command):
    """Runs an example. If it pipes from a radio, a recorded capture replaces the radio."""
    program, arguments = command.split(" | ")[-1].split(" ", 1)
    assert program == "spectra"
    assert spectra(arguments, stdin=Path("capture.cu8").read_bytes() if "|" in command else b"")


@pytest.mark.usefixtures("example_files")
@pytest.mark.parametrize(
    "command", ["", "fft", "topk", "psd", "spectrogram", "peaks", "convolve", "describe", "health"]
)
def test_each_help_has_examples_that_run(spectra, command):
    examples = re.findall(
        r"^  ((?:rtl_sdr|spectra) .*)", spectra(f"{command} --help"), re.MULTILINE
    )
    assert examples
    for example in examples:
        assert f"spectra {command}" in example
        run_example(spectra, example)


@pytest.mark.usefixtures("example_files")
def test_the_commands_in_the_manual_run(spectra, server):
    commands = "".join(re.findall(r"```sh\n(.*?)```", MANUAL, re.DOTALL)).splitlines()
    assert commands
    for command in commands:
        run_example(spectra, command.replace("127.0.0.1:50051", server.address))


@pytest.mark.usefixtures("example_files")
@pytest.mark.parametrize(("arguments", "shown"), TABLES, ids=range(len(TABLES)))
def test_a_table_in_the_manual_is_what_its_command_prints(spectra, arguments, shown):
    printed = spectra(arguments)
    assert list(columns(printed)) == list(columns(shown))
    assert columns(printed).get("name") == columns(shown).get("name")
    for heading in columns(shown).keys() - {"name"}:
        assert numbers(printed, heading) == pytest.approx(numbers(shown, heading), abs=0.01)


def test_the_program_in_the_manual_finds_its_tones(build_dir, server):
    program = build_dir / "libexec/spectrad_strongest_bin"
    printed = subprocess.check_output([program, server.address], text=True, timeout=120)
    assert printed.splitlines() == [
        f"bin 50, computed on {server.device}",
        "peak near bin 20",
        "peak near bin 70",
    ]


def test_the_program_in_the_manual_is_the_one_that_is_built():
    source = ROOT / "client/examples/strongest_bin.cc"
    if not source.exists():
        pytest.skip("a packaged build has no sources")
    excerpts = re.findall(r"```cpp\n(.*?)```", (ROOT / "docs/clients.md").read_text(), re.DOTALL)
    assert excerpts
    for excerpt in excerpts:
        assert excerpt in source.read_text()
