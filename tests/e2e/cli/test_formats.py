"""What spectra makes of raw I/Q, SigMF, audio and tables. tests/client/table_test.cc has more."""

import bz2
import gzip
import hashlib
import json
import lzma
import re
import shutil
import struct
import subprocess
import tarfile
from pathlib import Path

import numpy as np
import pytest
import scipy.signal
from scipy.io import savemat, wavfile

from support.cli import (
    FILE_ERROR,
    USAGE_ERROR,
    as_read,
    assert_agrees,
    columns,
    contents,
    noise,
    numbers,
    saved,
    spectrogram,
)

# The type of each part, its zero and its full scale.
RAW = {
    "cu8": ("u1", 127.5, 127.5),
    "cs8": ("i1", 0, 128),
    "cs16": ("<i2", 0, 32768),
    "cf32": ("<f4", 0, 1),
}


@pytest.mark.parametrize("name", RAW)
def test_raw_iq_is_relative_to_full_scale_in_every_command(spectra, name):
    stored, zero, full_scale = RAW[name]
    parts = (np.tanh(noise(2000)) * full_scale + zero).astype(stored)
    parts.tofile(f"x.{name.upper()}")
    x = ((parts.astype(float) - zero) / full_scale).view(complex).astype("c8")
    assert_agrees(as_read(spectra, f"x.{name.upper()}", 1000), x)
    power = np.fft.fftshift(spectrogram(x, fs=2.4e6, return_onesided=False)[2], axes=-1)
    assert_agrees(saved(spectra, f"spectrogram x.{name.upper()} --rate 2.4M"), power)
    spectra(f"psd - --format {name} --rate 2400k -o y.npy", stdin=parts.tobytes())
    assert_agrees(np.load("y.npy"), power.mean(axis=0))


def test_the_center_is_added_to_every_frequency(spectra):
    np.exp(-2j * np.pi * np.arange(1024) / 8).astype("c8").tofile("x.cf32")
    for command in ("peaks -k 1", "fft --top 1"):
        text = spectra(f"{command} x.cf32 --rate 2M --center 1.09G")
        assert numbers(text, "hertz") == pytest.approx([1089.75e6], abs=1)


def test_raw_samples_that_cannot_be_what_is_said_are_refused(spectra):
    Path("x.cs16").write_bytes(bytes(1030))
    assert "middle of sample 257" in spectra("psd x.cs16", code=FILE_ERROR)
    text = spectra("fft - --format cs16", stdin=bytes(1030), code=FILE_ERROR)
    assert "standard input: it ends in the middle of sample 257" in text
    wavfile.write("x.wav", 8000, noise(300))
    assert "leave out --format" in spectra("psd x.wav --format cs16", code=FILE_ERROR)


@pytest.mark.parametrize("promised", [0, 0x7FFFF000, 0xFFFFFFFF])
def test_a_wav_from_a_recorder_in_a_pipe_is_read_to_its_end(spectra, promised):
    x = (3000 * noise(1000)).astype("i2")
    file = contents(wavfile.write, 8000, x)
    spectra("psd - -o y.npy", stdin=file[:40] + struct.pack("<I", promised) + file[44:])
    assert_agrees(np.load("y.npy"), scipy.signal.welch((x / 32768).astype("f4"), 8000)[1])


def write_sigmf(data, datatype, captures=(), **fields):
    fields = {"datatype": datatype, "sample_rate": 1000} | fields
    meta = {
        "global": {f"core:{key}": value for key, value in fields.items()},
        "captures": [{f"core:{key}": value for key, value in c.items()} for c in captures],
    }
    Path("x.sigmf-meta").write_text(json.dumps(meta))
    Path("x.sigmf-data").write_bytes(data)


@pytest.mark.parametrize(
    ("datatype", "stored", "zero", "full_scale"),
    [
        ("ri16_le", "<i2", 0, 2**15),
        ("ru8", "u1", 128, 128),
        ("rf64_be", ">f8", 0, 1),
        ("ci16_be", ">i2", 0, 2**15),
        ("cu16_le", "<u2", 2**15, 2**15),
        ("ci32_le", "<i4", 0, 2**31),
    ],
)
def test_sigmf_channels_are_rows(spectra, datatype, stored, zero, full_scale):
    parts = (np.tanh(noise(10, 6)) * full_scale + zero).astype(stored)
    x = (parts.astype(float) - zero) / full_scale
    x = (x.view(complex) if datatype[0] == "c" else x).T
    write_sigmf(parts.tobytes(), datatype, num_channels=len(x))
    np.testing.assert_array_equal(as_read(spectra, "x.sigmf-meta", 10), x)


def test_sigmf_gives_rate_and_center_by_either_name_or_as_an_archive(spectra):
    data = np.exp(2j * np.pi * np.arange(64) / 4).astype("c8").tobytes()
    write_sigmf(data, "cf32_le", [{"frequency": 5e6}], sha512=hashlib.sha512(data).hexdigest())
    for name, kind in [("pax.sigmf", tarfile.PAX_FORMAT), ("gnu.sigmf", tarfile.GNU_FORMAT)]:
        with tarfile.open(name, "w", format=kind) as archive:
            for member in ("x.sigmf-data", "x.sigmf-meta"):
                archive.add(member, "long" * 30 + "/" + member)
    for name in ("x.sigmf-meta", "x.sigmf-data", "pax.sigmf", "gnu.sigmf"):
        assert numbers(spectra(f"fft {name} --top 1"), "hertz") == [5_000_250]


def test_sigmf_may_describe_parts_of_another_file_even_in_an_archive(spectra):
    captures = [{"sample_start": start, "header_bytes": 4} for start in (0, 2)]
    extensions = [{"name": "antenna", "optional": True}]
    write_sigmf(b"", "ri8", captures, dataset="other.bin", trailing_bytes=3, extensions=extensions)
    Path("other.bin").write_bytes(b"head\x40\x20head\x10end")
    with tarfile.open("x.sigmf", "w") as archive:
        for member in ("x.sigmf-meta", "other.bin"):
            archive.add(member, "x/" + member)
    for name in ("x.sigmf-meta", "x.sigmf"):
        assert as_read(spectra, name, 3).tolist() == [0.5, 0.25, 0.125]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"datatype": "ci16"}, 'core:datatype is "ci16"'),
        ({"sample_rate": "1k"}, 'core:sample_rate is "1k"'),
        ({"num_channels": 3}, "middle of sample 2"),
        ({"sha512": "0" * 128}, "do not match core:sha512"),
        ({"dataset": "../x"}, "same folder"),
        ({"dataset": "gone"}, "gone: No such file"),
        (
            {"extensions": [{"name": "zip", "optional": False}]},
            'SigMF extension "zip"',
        ),
        ({"captures": [{"frequency": 1}, {"frequency": 2}]}, "capture 1 is tuned to 2"),
    ],
)
def test_sigmf_that_cannot_be_followed_is_refused_with_the_cause(spectra, fields, cause):
    write_sigmf(bytes(16), **{"datatype": "cu8"} | fields)
    assert cause in spectra("psd x.sigmf-meta", code=FILE_ERROR)


@pytest.mark.parametrize(("header", "trailer"), [(4, 0), (0, 2), (4, 2)])
def test_the_sigmf_sum_covers_header_and_trailer(spectra, header, trailer):
    data = b"h" * header + b"\x40\x20" + b"t" * trailer
    digest = hashlib.sha512(data).hexdigest()
    write_sigmf(data, "ri8", [{"header_bytes": header}], trailing_bytes=trailer, sha512=digest)
    assert as_read(spectra, "x.sigmf-meta", 2).tolist() == [0.5, 0.25]
    Path("x.sigmf-data").write_bytes(data.replace(b"\x20", b"\x21"))
    assert "do not match core:sha512" in spectra("fft x.sigmf-meta", code=FILE_ERROR)


def encode(extension, rate=8000):
    """Two seconds of noise, in the format of `extension`."""
    wavfile.write("source.wav", rate, (3000 * noise(2 * rate)).astype("i2"))
    tool = ["lame", "--quiet", "-b", "64"] if extension == "mp3" else ["sndfile-convert"]
    if not shutil.which(tool[0]):
        pytest.skip(f"{tool[0]} is not installed")
    subprocess.run([*tool, "source.wav", f"x.{extension}"], check=True, capture_output=True)
    return Path(f"x.{extension}").read_bytes()


@pytest.mark.parametrize("extension", ["wav", "ogg", "mp3", "flac", "aiff", "au", "caf", "w64"])
def test_audio_reads_from_a_pipe_but_not_joined_to_more(spectra, extension):
    file = encode(extension)
    spectra("fft - -o y.npy", stdin=file)
    assert np.load("y.npy").shape == (16000,)
    Path(f"x.{extension}").write_bytes(file + file)
    assert "several files joined" in spectra(f"fft x.{extension}", code=FILE_ERROR)
    assert "several files joined" in spectra("fft -", stdin=file + file, code=FILE_ERROR)


@pytest.mark.parametrize("rate", [8000, 22050, 44100])
def test_an_mp3_may_end_in_a_tag(spectra, rate):
    spectra("fft - -o y.npy", stdin=encode("mp3", rate) + b"TAG" + bytes(125))
    assert np.load("y.npy").shape == (2 * rate,)


def test_an_mp3_of_variable_rate_without_a_length_header_is_read_to_its_end(spectra):
    encode("wav")
    wavfile.write("source.wav", 44100, np.pad(3000 * noise(9000), (0, 79_200)).astype("i2"))
    subprocess.run(["lame", "--quiet", "-V2", "-t", "source.wav", "x.mp3"], check=True)
    assert 88_200 <= len(saved(spectra, "fft x.mp3")) < 88_200 + 3 * 1152


@pytest.mark.parametrize(
    ("extension", "sizes"),
    [
        ("aiff", {b"FORM": (4, bytes(4)), b"COMM": (10, bytes(4)), b"SSND": (4, bytes(4))}),
        ("w64", {b"riff": (16, b"\xff" * 8), b"data": (16, b"\xff" * 7 + b"\x7f")}),
        ("caf", {b"data": (4, b"\xff" * 8)}),
    ],
    ids=["aiff", "w64", "caf"],
)
def test_audio_whose_sizes_were_left_open_is_read_to_its_end(spectra, extension, sizes):
    file = bytearray(encode(extension))
    for chunk, (offset, size) in sizes.items():
        at = file.index(chunk) + offset
        file[at : at + len(size)] = size
    Path("x").write_bytes(file)
    expected = wavfile.read("source.wav")[1] / 32768
    np.testing.assert_array_equal(as_read(spectra, "x", 16000), expected)


def test_two_channels_are_one_complex_signal_only_when_that_is_said(spectra):
    x = np.exp(-2j * np.pi * np.arange(512) / 8).view(float).reshape(-1, 2)
    wavfile.write("x.wav", 8000, x)
    assert "--iq" in spectra("peaks x.wav --center 1M", code=USAGE_ERROR)
    assert numbers(spectra("peaks x.wav --center 1M --iq -k 1"), "hertz") == [999_000]
    assert numbers(spectra("peaks x.wav --center 1M --no-iq -k 1"), "hertz") == [1_001_000] * 2
    np.savetxt("x.csv", x, delimiter=",", header="I,Q", comments="")
    assert numbers(spectra("peaks x.csv -k 1"), "cycles/sample") == [-0.125]


@pytest.mark.parametrize(("order", "channels"), [("C", 1), ("C", 3), ("F", 3)])
def test_a_tall_array_is_samples_by_channels(spectra, order, channels):
    x = noise(300, channels)
    np.save("x.npy", np.asarray(x, order=order))
    spectra("psd x.npy -o y.npy", note="taken as [samples, channels]")
    assert_agrees(np.load("y.npy"), scipy.signal.welch(x.T.squeeze())[1])
    assert_agrees(saved(spectra, "fft x.npy --time-axis 1"), np.fft.fft(x))


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("turn", [False, True])
def test_columns_of_time_and_counts_in_an_array_are_no_signals(spectra, order, turn):
    x = noise(2, 600)
    table = np.c_[np.arange(600), np.arange(600) / 250, x.T]
    np.save("x.npy", np.asarray(table.T if turn else table, order=order))
    spectra("psd x.npy -o y.npy", note="2 is taken as time in seconds")
    assert_agrees(np.load("y.npy"), scipy.signal.welch(x, 250)[1])
    spectra("psd - -o y.npy", stdin=Path("x.npy").read_bytes(), note="250 Hz")
    assert_agrees(np.load("y.npy"), scipy.signal.welch(x, 250)[1])
    axis = f"--time-axis {int(turn)}"
    assert saved(spectra, f"psd x.npy {axis} --time none").shape == (4, 129)
    power = saved(spectra, f"psd x.npy {axis} --time 2 --columns 4")
    assert_agrees(power, scipy.signal.welch(x[1], 250)[1])


def test_a_long_array_in_an_npz_keeps_its_type_without_its_column_of_time(spectra):
    x = noise(600_000).astype("f4")
    np.savez("x.npz", gain=2, log=np.c_[np.arange(600_000, dtype="f4") / 1024, x, -x])
    spectra("psd x.npz --columns log,2 -o y.npy", note="1024 Hz")
    assert_agrees(np.load("y.npy"), scipy.signal.welch(x.astype(float), 1024)[1].astype("f4"))


def test_a_tall_array_that_breaks_off_in_a_pipe_is_saved_as_far_as_it_goes(spectra):
    file = contents(np.save, np.c_[np.arange(600) / 250, noise(600)])[: -16 * 88]
    assert "cut short" in spectra("psd - -o y.npy", stdin=file, code=FILE_ERROR, saves=True)
    assert_agrees(np.load("y.npy"), scipy.signal.welch(noise(512), 250)[1])


def test_an_array_of_nothing_but_ramps_is_read_as_it_is(spectra):
    x = np.arange(64.0).reshape(2, 32)
    np.save("x.npy", x)
    assert_agrees(saved(spectra, "fft x.npy"), np.fft.fft(x))


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize(
    "shape", [(300, 1, 1), (1, 300, 1), (300, 1, 2), (300, 2, 1), (2, 300, 1), (2, 3, 300, 1)]
)
def test_axes_of_length_1_do_not_make_tiny_signals(spectra, shape, order):
    x = noise(*shape)
    np.save("x.npy", np.asarray(x, order=order))
    spectra("psd x.npy -o y.npy", note="its shape")
    expected = scipy.signal.welch(np.moveaxis(x, shape.index(300), -1).squeeze())[1]
    assert_agrees(np.load("y.npy").squeeze(), expected)


def test_short_signals_in_an_array_of_three_long_axes_get_a_note(spectra):
    np.save("x.npy", noise(300, 2, 3))
    spectra("psd x.npy -o y.npy", note="save it with time last")
    assert np.load("y.npy").shape == (300, 2, 2)


@pytest.mark.parametrize(
    ("name", "head", "named"),
    [
        ("x", b"\xff\xf1\x50\x80\x02\x1f\xfc", "AAC.*ffmpeg"),
        ("x.aac", b"ID3\x04", "AAC.*ffmpeg"),
        ("x", bytes.fromhex("3026b2758e66cf11a6d900aa0062ce6c"), "WMA.*ffmpeg"),
        ("x", b"0".ljust(168) + b"05.03.2410.59.58512".ljust(88), "EDF.*pyedflib"),
        ("x", b"\xffBIOSEMI", "BDF.*pyedflib"),
        ("x", b"\0\0\0\x20ftypM4A ", "M4A.*ffmpeg"),
        ("x", b"\x89HDF\r\n\x1a\n", "HDF5.*h5py"),
        ("x", gzip.compress(b"1", mtime=0), "gzip.*zcat"),
        ("x", bz2.compress(b"1"), "bzip2.*bzcat"),
        ("x", lzma.compress(b"1"), "xz.*xzcat"),
        ("x", b"\x28\xb5\x2f\xfd", "zstd.*zstdcat"),
        ("x", b"\x04\x22\x4d\x18", "lz4.*lz4cat"),
        ("x", b"7z\xbc\xaf\x27\x1c", "7z.*unpack"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_format_that_is_not_read_is_named(spectra, name, head, named):
    Path(name).write_bytes(head + bytes(500))
    assert re.search(named, spectra(f"psd {name}", code=FILE_ERROR))


def test_raw_samples_may_start_as_aac_does(spectra):
    Path("x.cs8").write_bytes(b"\xff\xf1" * 8)
    assert as_read(spectra, "x.cs8", 8).tolist() == [(-1 - 15j) / 128] * 8


def test_an_npz_gives_its_only_array_or_the_one_that_is_named(spectra):
    np.savez("x.npz", noise(5))
    np.testing.assert_array_equal(as_read(spectra, "x.npz", 5), noise(5))
    np.savez_compressed("x.npz", rate=8000, signal=noise(5))
    assert "rate, signal: name one with --columns" in spectra("fft x.npz", code=USAGE_ERROR)
    np.testing.assert_array_equal(as_read(spectra, "x.npz --columns signal", 5), noise(5))


def test_a_matlab_file_is_named_even_with_a_raw_format(spectra):
    savemat("x", {"x": noise(64)}, appendmat=False)
    assert re.search("MATLAB.*loadmat", spectra("psd x --format cf32", code=FILE_ERROR))


def test_a_wav_behind_the_chunks_of_another_is_refused(spectra):
    file = encode("wav")
    chunk = b"LIST" + struct.pack("<I", 3 << 20) + bytes(3 << 20)
    assert "several files joined" in spectra("fft -", stdin=file + chunk + file, code=FILE_ERROR)


@pytest.mark.parametrize("extension", ["flac", "ogg"])
def test_encoded_audio_that_breaks_off_in_a_pipe_is_saved_as_far_as_it_goes(spectra, extension):
    file = encode(extension, rate=48000)
    whole = saved(spectra, f"psd x.{extension} --every 0.5s")
    cut = file[: len(file) * 3 // 4]
    arguments = "--every 0.5s -o part.npy"
    assert "cut short" in spectra(f"psd - {arguments}", stdin=cut, code=FILE_ERROR, saves=True)
    assert_agrees(np.load("part.npy")[:2], whole[:2])
    Path("cut").write_bytes(cut)
    assert "cut short" in spectra(f"psd cut {arguments}", code=FILE_ERROR)


@pytest.mark.parametrize(
    "name",
    [
        "g001_7.1M_8k_button2.cf32",
        "gqrx_20240305_105958_7100000_8000_fc (1).raw",
        "SDRuno_20240305_105958Z_7100kHz (2).wav",
        "SDRuno_20240305_105958Z_7100kHz_001.wav",
        "SDRconnect_IQ_20240305_105958_7100000HZ.wav",
    ],
)
def test_a_recorders_name_holds_for_a_numbered_or_labelled_copy(spectra, name):
    x = np.exp(-2j * np.pi * np.arange(512) / 8).astype("c8")
    if name.endswith(".wav"):
        wavfile.write(name, 8000, x.view("f4").reshape(-1, 2))
    else:
        x.tofile(name)
    text = spectra(f"peaks '{name}' -k 1", note="its name gives")
    assert numbers(text, "hertz") == pytest.approx([7_099_000])


def test_an_ogg_that_ends_within_a_page_is_refused(spectra):
    assert "cut short" in spectra("fft -", stdin=encode("ogg")[:-50], code=FILE_ERROR)


LEFT = [1.5, -2.25, 1234.5, 0.125, 7, -0.5, 3, 0.75]
RIGHT = [0.5, 0.25, -1, 2, 0, 8.5, -3, 4]


def rows(template, end="\n"):
    """A line for each sample, a millisecond apart."""
    lines = (template.format(i=i, t=i / 1000, a=LEFT[i], b=RIGHT[i]) for i in range(8))
    return end.join(lines) + end


CLEAN = "time,left,right\n" + rows("{t},{a},{b}")
GERMAN = "Zeit;links;rechts\r\n" + rows("{t};{a};{b}", "\r\n").replace(".", ",")
ORDINARY = {
    "decimal commas": "\ufeff" + GERMAN,
    "utf-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "latin-1 microseconds": ("t [µs],a,b\r" + rows("{i}000,{a},{b},", "\r")).encode("latin-1"),
}


def write_table(table):
    Path("x.csv").write_bytes(table if isinstance(table, bytes) else table.encode())


def read_table(spectra, length, flags="", note=""):
    spectra(f"topk x.csv -k {length} --unsorted {flags} -o y.json", note=note)
    result = json.loads(Path("y.json").read_text())
    return result["rate"], [line["value"] for line in result["table"]]


@pytest.mark.parametrize("form", ORDINARY)
def test_an_ordinary_table_reads_as_a_clean_one(spectra, form):
    write_table(ORDINARY[form])
    assert read_table(spectra, 8) == (1000, LEFT + RIGHT)


@pytest.mark.parametrize(
    "table",
    [rows("{t} {a} {b}"), "Record Length,8" + rows(",,,{t},{a},{b}")[1:]],
    ids=["bare", "beside settings"],
)
def test_a_rising_column_without_a_heading_is_time_and_a_note_says_so(spectra, table):
    write_table(table)
    assert read_table(spectra, 8, note="taken as time in seconds") == (1000, LEFT + RIGHT)


def test_signals_may_be_in_rows(spectra):
    note = "each line is taken as a signal"
    write_table("time,0,0.1,0.2,0.3\nCH1,1.5,2.5,1.5,0.5\n")
    assert read_table(spectra, 4, note=note) == (10, [1.5, 2.5, 1.5, 0.5])
    np.savetxt("x.csv", noise(2, 64), delimiter=",")
    assert read_table(spectra, 64, note=note) == (None, noise(2, 64).ravel().tolist())


def test_rounded_times_give_the_round_rate(spectra):
    np.savetxt("x.csv", np.c_[np.arange(2000) / 44100, noise(2000)], "%.6f", header="t x")
    assert read_table(spectra, 1)[0] == 44100


def test_uneven_times_are_taken_only_with_a_rate(spectra):
    write_table(CLEAN.replace("0.007", "0.009"))
    assert re.search("line 9, column 1.*--rate", spectra("psd x.csv", code=FILE_ERROR))
    assert read_table(spectra, 8, "--rate 50") == (50, LEFT + RIGHT)


def test_columns_keep_their_names(spectra):
    write_table(CLEAN)
    assert columns(spectra("topk x.csv -k 1")) == {
        "row": ["0", "1"],
        "name": ["left", "right"],
        "index": ["2", "5"],
        "seconds": ["0.0020", "0.0050"],
        "value": ["1234.5", "8.5"],
    }
