"""The serve benchmark reports what it measured, and nothing when a call goes wrong."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from server_process import PATIENCE_SECONDS

SERVE = Path(__file__).resolve().parents[1] / "bench/serve.py"


def run(*command, **options):
    return subprocess.run(
        command, capture_output=True, text=True, timeout=PATIENCE_SECONDS, **options
    )


@pytest.fixture
def generate_load(build_dir):
    program = build_dir / "libexec/spectrad_load_generator"
    return lambda *flags: run(program, "--connections=2", "--seconds=0.1", *flags)


def test_serve_prints_a_row_of_figures_for_each_load(build_dir, server, device_option):
    flags = [f"--device={device_option}", "--seconds=0.1", "--runs=1", "--loads", "small", "serial"]
    ended = run(
        sys.executable, SERVE, *flags, env=os.environ | {"SPECTRAD_BUILD_DIR": str(build_dir)}
    )
    assert ended.returncode == 0, ended.stderr
    assert f"device: {server.device} (" in ended.stdout

    headings, _, *cells = (
        [cell.strip() for cell in line.split("|")[1:-1]]
        for line in ended.stdout.splitlines()
        if line.startswith("|")
    )
    rows = [dict(zip(headings, row, strict=True)) for row in cells]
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


def test_a_wrong_response_fails_the_run(generate_load, server):
    ended = generate_load(f"--server={server.address}", "--echo")
    assert (ended.returncode, ended.stdout) == (1, "")
    assert "a response is wrong" in ended.stderr


def test_a_failed_call_fails_the_run(generate_load, start_server):
    ended = generate_load(f"--server={start_server('--max_request_cost=100').address}")
    assert (ended.returncode, ended.stdout) == (1, "")
    assert "RESOURCE_EXHAUSTED" in ended.stderr
