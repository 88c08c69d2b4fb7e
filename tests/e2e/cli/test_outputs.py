"""The tables and pictures that spectra saves, and the plots that it prints."""

import base64
import csv
import io
import json
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
import scipy.signal
from PIL import Image
from scipy.io import wavfile

from support.cli import FILE_ERROR, USAGE_ERROR, as_read, assert_agrees, columns, noise, tone


def read_csv(name, **options):
    with open(name, newline="", encoding="utf-8") as file:
        return list(csv.reader(file, **options))


def svg_elements(name, tag):
    return list(ElementTree.parse(name).iter(f"{{http://www.w3.org/2000/svg}}{tag}"))


def svg_texts(name):
    """The position of each text in the picture."""
    return {
        text.text: [float(at) for at in re.findall(r"[\d.]+", text.get("transform"))[:2]]
        for text in svg_elements(name, "text")
    }


def test_csv_and_json_hold_every_line_in_full(spectra):
    wavfile.write("x.wav", 44100, noise(1000, 2))
    hertz, power = scipy.signal.welch(noise(1000, 2).T, 44100)
    spectra("psd x.wav -o y.csv")
    heading, *lines = read_csv("y.csv")
    assert heading == ["row", "bin", "hertz", "power"]
    expected = np.c_[np.repeat([0, 1], 129), [*range(129)] * 2, [*hertz] * 2, power.ravel()]
    np.testing.assert_allclose(np.array(lines, float), expected, rtol=1e-11)
    spectra("psd x.wav -o y.JSON")
    table = [dict(zip(heading, map(float, line), strict=True)) for line in lines]
    result = json.loads(Path("y.JSON").read_text())
    assert result == {"source": "x.wav", "rate": 44100, "center": None, "table": table}


def test_json_has_null_for_what_is_not_finite(spectra):
    np.save("x.npy", [np.nan, -np.inf, 1])
    spectra("topk x.npy -k 3 -o y.json")
    table = json.loads(Path("y.json").read_text())["table"]
    assert [line["value"] for line in table] == [None, 1, None]


def test_a_row_among_several_axes_is_named_by_its_index(spectra):
    np.save("x.npy", np.arange(8).reshape(2, 2, 2))
    table = columns(spectra("topk x.npy -k 1 --axis 1"))
    assert table["row"] == ["[0,:,0]", "[0,:,1]", "[1,:,0]", "[1,:,1]"]
    assert table["value"] == ["2", "3", "6", "7"]


def test_text_from_the_input_stays_text_in_every_output(spectra):
    names = ["=1+1", "a;@b", "<b>&amp;</b>", "\x1b[2J\x9b", '"\\\u202e']
    shown = [*names[:3], r"\x1b[2J\x9b", '"\\' + r"\u202e"]
    with open("<i>\x1b.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([names, *noise(40, 5)])
    command = "topk '<i>\x1b.csv' -k 1"
    assert columns(spectra(command))["name"] == shown
    for kind in ("csv", "json", "svg"):
        spectra(f"{command} -o y.{kind}")
    assert [line[1] for line in read_csv("y.csv")[1:]] == ["'=1+1", "a;'@b", *shown[2:]]
    assert [line["name"] for line in json.loads(Path("y.json").read_text())["table"]] == shown
    assert {*shown, r"<i>\x1b.csv"} <= svg_texts("y.svg").keys()

    Path("\x1b.csv").write_text("1\n2\n\x1b]0;title\a\n3\n")
    assert spectra("fft \x1b.csv", code=FILE_ERROR).rstrip().isprintable()


def test_a_peak_is_drawn_above_the_tick_of_its_frequency(spectra):
    wavfile.write("x.wav", 8000, tone(1500) + noise(8000) / 100)
    spectra("psd x.wav -o y.svg")
    texts = svg_texts("y.svg")
    caption = "Hann window of length 256; resolution 46.88 Hz; bins 31.25 Hz apart"
    assert {"x.wav", caption, "Frequency (Hz)", "Power density (dB/Hz)"} <= texts.keys()
    assert texts["1500 Hz"][0] == pytest.approx(texts["1500"][0], abs=1)
    curve = max((path.get("d") for path in svg_elements("y.svg", "path")), key=len)
    points = np.array([point.split(",") for point in curve.split()[1:]], float)
    x, y = points[points[:, 1].argmin()]
    assert x == pytest.approx(texts["1500"][0], abs=1)
    level = 10 * np.log10(scipy.signal.welch(tone(1500), 8000)[1].max())
    per_decibel = (texts["-30"][1] - texts["-40"][1]) / 10
    assert y == pytest.approx(texts["-30"][1] + (level + 30) * per_decibel, abs=3)

    spectra("psd x.wav -o y.png")
    red, _, blue = np.array(Image.open("y.png").convert("RGB"), int).transpose(2, 0, 1)
    assert np.argwhere(blue - red > 50)[0] == pytest.approx([y, x], abs=2)


def brightest_pixel(name):
    """The middle of the brightest part of a picture's first colour map."""
    image = svg_elements(name, "image")[0]
    png = base64.b64decode(image.get("{http://www.w3.org/1999/xlink}href").split(",")[1])
    brightness = np.array(Image.open(io.BytesIO(png)).convert("L"))
    y, x = np.argwhere(brightness == brightness.max()).mean(axis=0)
    return x + int(image.get("x")), y + int(image.get("y"))


def test_a_logarithmic_axis_gives_each_decade_the_same_room(spectra):
    wavfile.write("x.wav", 8000, tone(1000))
    spectra("psd x.wav --length 2000 --log-frequency -o y.svg")
    ten, hundred, thousand, peak = map(svg_texts("y.svg").get, ["10", "100", "1000", "1000 Hz"])
    assert hundred[0] - ten[0] == pytest.approx(thousand[0] - hundred[0], abs=1.5)
    assert peak[0] == pytest.approx(thousand[0], abs=1)

    spectra("spectrogram x.wav --log-frequency --levels -25:5 -o y.svg")
    texts = svg_texts("y.svg")
    assert brightest_pixel("y.svg")[1] == pytest.approx(texts["1000"][1], abs=2)
    assert "-25" in texts and "-30" not in texts


def test_a_short_burst_in_a_long_spectrogram_is_drawn_at_its_time_and_frequency(spectra):
    x = noise(400_000) / 100
    x[240_000:240_064] += tone(3000, length=64)
    wavfile.write("x.wav", 8000, x.astype("f4"))
    spectra("spectrogram x.wav --length 64 -o y.svg")
    texts = svg_texts("y.svg")
    assert {"Time (s)", "Frequency (Hz)"} <= texts.keys()
    assert brightest_pixel("y.svg") == pytest.approx((texts["30"][0], texts["3000"][1]), abs=2)


@pytest.mark.parametrize(
    ("command", "x"),
    [
        ("fft", np.zeros((0, 4))),
        ("fft", noise(20, 16)),
        ("fft --axes 0 --top 2", noise(16, 12)),
        ("psd", np.zeros(300)),
        ("peaks", np.zeros((2, 300))),
        ("topk -k 2", np.array([1e308, -1e308, 5e-324])),
        ("spectrogram --length 1 --top 1", noise(6, 3)),
    ],
)
def test_any_result_can_be_drawn(spectra, command, x):
    np.save("x.npy", x)
    spectra(f"{command} x.npy -o y.png")
    assert Image.open("y.png").convert("L").getextrema()[0] < 100
    spectra(f"{command} x.npy -o y.svg")
    assert not re.search(r"\b(nan|inf)\b", re.sub("base64.*", "", Path("y.svg").read_text()))


@pytest.mark.parametrize(("locale", "marks"), [("C", ".#"), ("C.UTF-8", "▄█")])
def test_a_long_table_comes_with_a_plot_in_the_characters_of_the_locale(spectra, locale, marks):
    wavfile.write("x.wav", 8000, tone(2000) + noise(8000) / 100)
    plot = spectra("psd x.wav", env={"LC_ALL": locale}).split("\n\n")[1].splitlines()
    assert plot[-1].strip() == "Frequency (Hz)"
    assert max(map(len, plot)) < 80
    assert re.search(f"[{marks}]", plot[1]).start() == pytest.approx(
        plot[-2].index("2000") + 2, abs=1
    )


def test_a_convolution_can_be_saved_as_a_wav(spectra):
    wavfile.write("x.wav", 8000, noise(50, 2))
    np.save("taps.npy", [3, 4])
    spectra("convolve x.wav taps.npy -o y.wav")
    rate, frames = wavfile.read("y.wav")
    expected = scipy.signal.convolve(noise(50, 2), [[3], [4]]).astype("f4")
    assert rate == 8000
    assert_agrees(frames, expected)

    spectra("convolve x.wav taps.npy --iq -o y.wav")
    assert_agrees(as_read(spectra, "y.wav", 51), expected.view("c8")[:, 0])
    assert "--rate" in spectra("convolve taps.npy taps.npy -o y.wav", code=USAGE_ERROR)
