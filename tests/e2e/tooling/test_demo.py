"""scripts/demo.sh, which `./dev demo` runs once it has built the programs."""

import concurrent.futures
import os
import re
import signal
import subprocess
from pathlib import Path

import grpc
import numpy as np
import pytest
from scipy.io import wavfile
from spectrad.v1 import spectral_pb2 as pb
from spectrad.v1 import spectral_pb2_grpc as pb_grpc

from support.paths import ROOT

SCRIPT = ROOT / "scripts/demo.sh"


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def demo(build_dir, *arguments, code=0):
    """Runs the script, and checks that nothing it started outlives it."""
    with subprocess.Popen(
        [SCRIPT, build_dir, *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            text, _ = process.communicate(timeout=180)
        finally:
            try:
                os.killpg(process.pid, signal.SIGKILL)
            except ProcessLookupError:
                pass
            else:
                pytest.fail("the demo left a process running")
    assert process.returncode == code, text
    return text


def test_every_planted_tone_is_found_and_the_traffic_is_shown(build_dir):
    text = demo(build_dir)
    assert re.search(r"Found ([1-9]\d*) of \1 tones", text)
    rows = [line.split() for line in re.findall(r"^ +\d+((?: +\d+\.\d){6})$", text, re.MULTILINE)]
    assert rows
    assert all(row[:3] == row[3:] for row in rows)
    histogram = re.findall(r"(\d+)  #+$", text, re.MULTILINE)
    assert f"Requests: {sum(map(int, histogram))} on " in text


def test_a_missed_tone_fails_the_demo(build_dir):
    class Deaf(pb_grpc.SpectralServiceServicer):
        def Compute(self, request, context):
            return pb.ComputeResponse(
                output=pb.Tensor(dtype=pb.DTYPE_COMPLEX64, shape=[3], data=bytes(24)),
                indices=pb.Tensor(dtype=pb.DTYPE_INT64, shape=[3], data=bytes(24)),
            )

    deaf = grpc.server(concurrent.futures.ThreadPoolExecutor(1))
    pb_grpc.add_SpectralServiceServicer_to_server(Deaf(), deaf)
    address = f"127.0.0.1:{deaf.add_insecure_port('127.0.0.1:0')}"
    deaf.start()
    try:
        program = build_dir / "libexec/spectrad_demo"
        done = subprocess.run([program, address], capture_output=True, text=True, timeout=180)
    finally:
        deaf.stop(0).wait()
    assert done.returncode == 1
    assert "MISSED" in done.stdout
    assert "tones were missed" in done.stderr


def test_a_recording_shows_its_frequencies_over_time(build_dir):
    time = np.arange(32000) / 8000
    melody = 0.5 * np.sin(2 * np.pi * np.where(time < 2, 500, 1250) * time)
    wavfile.write("my song.wav", 8000, np.stack([melody, np.zeros_like(melody)], axis=1))
    lines = re.findall(r"([\d.]+) s +([\d.]+) Hz +(-?\d+) dB", demo(build_dir, "my song.wav"))
    assert {line[1:] for line in lines if float(line[0]) < 1.7} == {("500.0", "-6")}
    assert {line[1:] for line in lines if float(line[0]) > 2} == {("1250.0", "-6")}


def test_a_complex_array_shows_negative_frequencies_in_cycles_a_sample(build_dir):
    first_row = np.exp(-2j * np.pi * 0.125 * np.arange(256))
    np.save("iq.npy", np.asfortranarray([first_row, first_row.conj()], np.complex64))
    assert re.search(r"^ +0 +-0\.1250 +-?0 dB$", demo(build_dir, "iq.npy"), re.MULTILINE)


@pytest.mark.parametrize(
    ("samples", "shown"), [([0.5], "silence"), ([1, -1] * 3, "4000.0 Hz"), ([np.nan, 1], "finite")]
)
def test_a_very_short_recording_is_one_segment(build_dir, samples, shown):
    wavfile.write("short.wav", 8000, np.array(samples, np.float32))
    text = demo(build_dir, "short.wav")
    assert shown in text
    assert "Requests: 1 on " in text


def test_a_missing_file_fails_the_demo_and_stops_the_server(build_dir):
    assert "gone.wav: No such file" in demo(build_dir, "gone.wav", code=1)


def test_a_server_that_cannot_start_fails_the_demo(tmp_path):
    write_script(tmp_path / "bin/spectrad", "echo out of luck >&2; exit 1")
    assert demo(tmp_path, code=1) == "out of luck\ndemo: the server did not start\n"


def test_terminating_the_demo_stops_the_server(build_dir, tmp_path):
    write_script(tmp_path / "bin/spectrad", f'echo $$ >pid; exec "{build_dir}/bin/spectrad" "$@"')
    write_script(tmp_path / "libexec/spectrad_demo", "kill $PPID")
    done = subprocess.run([SCRIPT, tmp_path], stdout=subprocess.DEVNULL, timeout=180)
    assert done.returncode == -signal.SIGTERM
    with pytest.raises(ProcessLookupError):
        os.kill(int(Path("pid").read_text()), 0)
