"""The benchmarks report what they measured, and nothing when a call goes wrong."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from server_process import PATIENCE_SECONDS
from service import compute_request, fft

SUITES = Path(__file__).resolve().parents[1] / "bench"


def run(*command, **options):
    return subprocess.run(
        command, capture_output=True, text=True, timeout=PATIENCE_SECONDS, **options
    )


def rows_of(table):
    headings, _, *cells = (
        [cell.strip() for cell in line.split("|")[1:-1]]
        for line in table.splitlines()
        if line.startswith("|")
    )
    return [dict(zip(headings, row, strict=True)) for row in cells]


@pytest.fixture
def run_suite(build_dir):
    def run_suite(name, *flags, **variables):
        variables["SPECTRAD_BUILD_DIR"] = str(build_dir)
        return run(sys.executable, SUITES / f"{name}.py", *flags, env=os.environ | variables)

    return run_suite


@pytest.fixture
def generate_load(build_dir):
    program = build_dir / "libexec/spectrad_load_generator"
    return lambda *flags: run(program, "--connections=2", "--seconds=0.1", *flags)


def test_serve_prints_a_row_of_figures_for_each_load(run_suite, server, device_option):
    flags = [f"--device={device_option}", "--seconds=0.1", "--runs=1", "--loads", "small", "serial"]
    ended = run_suite("serve", *flags)
    assert ended.returncode == 0, ended.stderr
    assert f"device: {server.device} (" in ended.stdout

    rows = rows_of(ended.stdout)
    assert [row.pop("load") for row in rows] == [
        "complex64[1024], 8 x 32",
        "complex64[1024], 1 x 1",
    ]
    for row in rows:
        figures = {
            heading: [float(n) for n in re.findall(r"[\d.]+", cell.replace(",", ""))]
            for heading, cell in row.items()
        }
        # The table rounds the rates to whole calls, and the ratio to hundredths.
        echo, spectrad = figures["echo calls/s"][0], figures["spectrad calls/s"][0]
        low, high = (spectrad - 0.5) / (echo + 0.5), (spectrad + 0.5) / (echo - 0.5)
        assert low - 0.005 <= figures["ratio"][0] <= high + 0.005
        for p50, p99 in (figures["echo p50 / p99"], figures["spectrad p50 / p99"]):
            assert 0 < p50 <= p99
        assert figures["mean batch"][0] >= 1
    assert rows[1]["mean batch"] == "1.0"


def test_pipeline_prints_each_part_beside_its_peer(run_suite):
    flags = ["--load_device=cpu", "--connections=2", "--seconds=0.05", "--runs=1"]
    ended = run_suite("pipeline", *flags, "--parts", "load", "cpu")
    assert ended.returncode == 0, ended.stderr

    load, cpu = rows_of(ended.stdout)
    assert (load["part"], load["work"], load["unit"]) == ("load", "2 x 2 calls in flight", "GB/s")
    assert (cpu["part"], cpu["work"], cpu["unit"]) == ("cpu", "one call at a time", "ms")
    # More bytes a second are faster, and so are fewer milliseconds. Figures are in hundredths.
    for row, over, under in (load, "spectrad", "peer"), (cpu, "peer", "spectrad"):
        a, b, speed = (
            float(row[heading].split()[0].replace(",", ""))
            for heading in (over, under, "speed / peer's")
        )
        assert (speed - 0.005) * (b - 0.005) <= a + 0.005
        assert (speed + 0.005) * (b + 0.005) >= a - 0.005


def test_pipeline_says_which_parts_need_a_gpu(run_suite):
    ended = run_suite("pipeline", "--parts", "device", "serial", CUDA_VISIBLE_DEVICES="")
    assert (ended.returncode, ended.stdout) == (1, "")
    assert "device: needs a GPU" in ended.stderr
    assert "serial: needs a GPU" in ended.stderr


def test_a_response_unlike_its_recording_fails_the_run(generate_load, service, server, tmp_path):
    sent, other = (compute_request(np.float32([3, n]), fft()).SerializeToString() for n in (1, 2))
    (tmp_path / "call.request").write_bytes(sent)
    (tmp_path / "call.response").write_bytes(service.call_with_bytes("Compute", other))
    ended = generate_load(f"--server={server.address}", f"--recordings={tmp_path / 'call'}")
    assert (ended.returncode, ended.stdout) == (1, "")
    assert "differs from the recorded one" in ended.stderr


def test_a_wrong_response_fails_the_run(generate_load, server):
    ended = generate_load(f"--server={server.address}", "--echo")
    assert (ended.returncode, ended.stdout) == (1, "")
    assert "a response is wrong" in ended.stderr


def test_a_failed_call_fails_the_run(generate_load, start_server):
    ended = generate_load(f"--server={start_server('--max_request_cost=100').address}")
    assert (ended.returncode, ended.stdout) == (1, "")
    assert "RESOURCE_EXHAUSTED" in ended.stderr
