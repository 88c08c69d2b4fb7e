"""What spectra makes of raw I/Q, SigMF and tables of text."""

import hashlib
import json
import re
import struct
import tarfile
from pathlib import Path

import numpy as np
import pytest
import scipy.signal
from scipy.io import wavfile

import test_cli
from test_cli import FILE_ERROR, as_read, columns, contents, noise, numbers
from test_cli_signals import assert_agrees, saved, spectrogram

spectra = test_cli.spectra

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
    text = spectra("psd - --format cs16", stdin=bytes(1030), code=FILE_ERROR)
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


def test_sigmf_may_describe_part_of_another_file(spectra):
    write_sigmf(b"", "ri8", [{"header_bytes": 4}], dataset="other.bin", trailing_bytes=3)
    Path("other.bin").write_bytes(b"head\x40\x20end")
    assert as_read(spectra, "x.sigmf-meta", 2).tolist() == [0.5, 0.25]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"datatype": "ci16"}, 'core:datatype is "ci16"'),
        ({"sample_rate": "1k"}, 'core:sample_rate is "1k"'),
        ({"num_channels": 3}, "middle of sample 2"),
        ({"sha512": "0" * 128}, "do not match core:sha512"),
        ({"dataset": "../x"}, "same folder"),
        ({"dataset": "gone"}, "gone: No such file"),
        ({"captures": [{"frequency": 1}, {"frequency": 2}]}, "capture 1 is tuned to 2"),
    ],
)
def test_sigmf_that_cannot_be_followed_is_refused_with_the_cause(spectra, fields, cause):
    write_sigmf(bytes(16), **{"datatype": "cu8"} | fields)
    assert cause in spectra("psd x.sigmf-meta", code=FILE_ERROR)


LEFT = [1.5, -2.25, 1234.5, 0.125, 7, -0.5, 3, 0.75]
RIGHT = [0.5, 0.25, -1, 2, 0, 8.5, -3, 4]


def rows(template, end="\n"):
    """A line for each sample, a millisecond apart."""
    lines = (template.format(i=i, t=i / 1000, a=LEFT[i], b=RIGHT[i]) for i in range(8))
    return end.join(lines) + end


CLEAN = "time,left,right\n" + rows("{t},{a},{b}")
GERMAN = "Zeit;links;rechts\r\n" + rows("{t};{a};{b}", "\r\n").replace(".", ",")
ORDINARY = {
    "clean": CLEAN,
    "decimal commas": "\ufeff" + GERMAN,
    "thousands": GERMAN.replace("1234", "1.234"),
    "quoted decimal commas": re.sub(r"[^;\r\n]+", r'"\g<0>"', GERMAN).replace(";", ","),
    "titles and blank rows": "Run 3, bench 2\nPoints,8\n\n" + CLEAN.replace("\n", "\n,,\n\n"),
    "utf-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "latin-1 microseconds": ("t [µs],a,b\r" + rows("{i}000,{a},{b},", "\r")).encode("latin-1"),
    "spaces": "# Time (ms)  left  right\n" + rows("  {i}  {a:+e}\t{b}  # ok"),
    "units row": "x-axis,1,2\nsecond,Volt,Volt\n" + rows("{t:+E},{a},{b}"),
    "numbered channels": "Model,X\nTime (ms),1,2\n" + rows("{i},{a},{b}"),
    "increment": "X,CH1,CH2,Start,Increment\nSequence,Volt,Volt,0,1e-3\n" + rows("{i},{a},{b}"),
    "index, words and total": ",a,note,b,time\n" + rows("{i},{a},ok,{b},{t}") + "Total,1,,2,3\n",
    "dates": "when;a;b\n" + rows("2024-03-01T10:00:00.00{i}Z;{a};{b}"),
    "dates in words": "when,a,b\n" + rows("1 Mar 2024 10:00:00.00{i},{a},{b}"),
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
    ("table", "values"),
    [
        ("1\n2.5\n3", [1, 2.5, 3]),
        ("1, 2.5, 3\n", [1, 2.5, 3]),
        ("volts\n1,5\n0,05\n3\n", [1.5, 0.05, 3]),
        ("sep=;\n1,5\n2,5\n3,5\n", [1.5, 2.5, 3.5]),
        ("a,b\n1,5\n2,6\n3,7\n", [1, 2, 3, 5, 6, 7]),
        ("T (C),p\n20,5\n21,4\n22,6\n", [20, 21, 22, 5, 4, 6]),
    ],
)
def test_a_table_without_time_has_no_rate(spectra, table, values):
    write_table(table)
    assert read_table(spectra, 3) == (None, values)


@pytest.mark.parametrize(
    "table",
    [rows("{t} {a} {b}"), "Record Length,8" + rows(",,,{t},{a},{b}")[1:]],
    ids=["bare", "beside settings"],
)
def test_a_rising_column_without_a_heading_is_time_and_a_note_says_so(spectra, table):
    write_table(table)
    assert read_table(spectra, 8, note="taken as time in seconds") == (1000, LEFT + RIGHT)


def test_a_setting_above_one_column_gives_the_rate(spectra):
    write_table("Sample Rate,100\n1.5\n2.5\n")
    assert read_table(spectra, 2) == (100, [1.5, 2.5])


def test_rounded_times_give_the_round_rate(spectra):
    np.savetxt("x.csv", np.c_[np.arange(2000) / 44100, noise(2000)], "%.6f", header="t x")
    assert read_table(spectra, 1)[0] == 44100


def test_uneven_times_are_taken_only_with_a_rate(spectra):
    write_table(CLEAN.replace("0.007", "0.009"))
    assert re.search("line 9, column 1.*--rate", spectra("psd x.csv", code=FILE_ERROR))
    assert read_table(spectra, 8, "--rate 50") == (50, LEFT + RIGHT)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (CLEAN.replace("1234.5", ""), "line 4, column 2: the value is missing"),
        (CLEAN.replace("1234.5", "#N/A"), 'line 4, column 2: "#N/A"'),
        (CLEAN.replace("1234.5", "1234,5"), "line 4, column 4"),
        (CLEAN.replace("1.5,", "over,"), 'line 2, column 2: "over"'),
        (CLEAN + "0.008,1", "line 10, column 3: the value is missing"),
        (CLEAN + CLEAN, 'line 10, column 1: "time"'),
        (GERMAN.replace("8,5", "8.5"), 'line 7, column 3: "8.5" has a decimal point'),
        ("time,a,b\n" + rows("{t},{a} mV,{b}"), 'line 2, column 2: "1.5 mV"'),
        ("time (ticks),a\n" + rows("{i},{a}"), "unit of time in column 1"),
        ("timestamp,a\n" + rows("45352.{i},{a}"), "unit of time in column 1"),
        ("volts\nabout 1.5\n2.5\n3.5\n", 'line 2, column 1: "about 1.5"'),
        ("1,5\n2,25\n", 'line 1: "1,5" may be one number or two'),
        ("a;b\n1.234;5\n2.345;6\n", 'line 2, column 1: the mark in "1.234"'),
        ("time,volts\n0,1,1,5\n0,2,2,5\n", "4 cells under 2 headings"),
    ],
    ids=range(14),
)
def test_a_damaged_or_ambiguous_table_is_refused_with_the_place(spectra, table, message):
    write_table(table)
    assert message in spectra("fft x.csv", code=FILE_ERROR)


def test_columns_keep_their_names(spectra):
    write_table(CLEAN)
    assert columns(spectra("topk x.csv -k 1")) == {
        "row": ["0", "1"],
        "name": ["left", "right"],
        "index": ["2", "5"],
        "seconds": ["0.0020", "0.0050"],
        "value": ["1234.5", "8.5"],
    }
