"""Real ghz runs the scenarios in deploy/ghz, alone and under ./dev bench ghz."""

import os
import re
import shlex
import sys

import pytest

from support.ghz import GHZ, SCENARIOS, assert_every_call_succeeds, run
from support.paths import ROOT

PAGE = (ROOT / "docs/load-testing.md").read_text()
EXAMPLES = re.findall(r"^```console\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)

pytestmark = pytest.mark.skipif(
    not GHZ and not (ROOT / "dev").exists(), reason="a packaged build has no ghz: put one on PATH"
)


def rows_of(table):
    headings, _, *cells = (
        [cell.strip() for cell in line.split("|")[1:-1]]
        for line in table.splitlines()
        if line.startswith("|")
    )
    return [dict(zip(headings, row, strict=True)) for row in cells]


@pytest.fixture
def ghz():
    assert GHZ, "ghz is not installed: run the tests with ./dev test"
    return GHZ


@pytest.fixture
def bench(build_dir):
    command = [sys.executable, ROOT / "tests/bench/ghz.py"]
    environment = os.environ | {"SPECTRAD_BUILD_DIR": str(build_dir)}
    return lambda *flags, **options: run(
        *command, *flags, "--seconds=0.25", "--runs=1", env=environment, **options
    )


@pytest.mark.parametrize("name", SCENARIOS)
def test_plain_ghz_runs_a_scenario_from_any_folder(ghz, server, name, tmp_path):
    config = ROOT / f"deploy/ghz/{name}.toml"
    assert_every_call_succeeds(ghz, "--config", config, server.address, cwd=tmp_path)


def test_the_suite_prints_figures_for_every_scenario(bench, device_option):
    ended = bench(f"--device={device_option}")
    assert ended.returncode == 0, ended.stderr
    rows = rows_of(ended.stdout)
    assert [row["scenario"] for row in rows] == SCENARIOS
    for row in rows:
        assert int(row["requests/s"].split()[0].replace(",", "")) > 0
        assert 0 < float(row["p50"]) <= float(row["p90"]) <= float(row["p99"])
        assert float(row["ghz cores"]) >= 0 and float(row["server cores"]) >= 0


def test_the_suite_gives_no_cores_for_a_server_that_it_did_not_start(bench, server):
    ended = bench(f"--server={server.address}", "--scenarios=welch", "--templates")
    assert ended.returncode == 0, ended.stderr
    [row] = rows_of(ended.stdout)
    assert "ghz cores" in row and "server cores" not in row


def test_a_call_that_fails_under_ghz_fails_the_run(bench, ghz, server, tmp_path):
    without_input = tmp_path / "ghz"
    without_input.write_text(f'#!/bin/sh\nexec {shlex.quote(str(ghz))} --data="{{}}" "$@"\n')
    without_input.chmod(0o755)
    ended = bench(f"--server={server.address}", f"--ghz={without_input}", "--scenarios=welch")
    assert (ended.returncode, "|" in ended.stdout) == (1, False)
    assert re.search(r"welch: \d+ of \d+ calls failed.*InvalidArgument", ended.stderr)


def test_a_request_that_fails_inside_the_stream_fails_the_run(bench, start_server):
    strict = start_server("--max_request_cost=100")
    ended = bench(f"--server={strict.address}", "--scenarios=stream")
    assert (ended.returncode, "|" in ended.stdout) == (1, False)
    assert "inside the stream failed with RESOURCE_EXHAUSTED" in ended.stderr


def test_the_suite_names_a_ghz_that_is_missing(bench, tmp_path):
    ended = bench(f"--ghz={tmp_path / 'ghz'}")
    assert (ended.returncode, ended.stdout) == (1, "")
    assert f"--ghz is '{tmp_path / 'ghz'}'" in ended.stderr


def test_the_commands_in_the_manual_run(bench, ghz, server, tmp_path):
    for folder in "deploy", "proto":
        (tmp_path / folder).symlink_to(ROOT / folder)
    lines = "".join(EXAMPLES).replace("127.0.0.1:50051", server.address).splitlines()
    assert lines
    for line in lines:
        match shlex.split(re.sub(r" --duration \S+", "", line)):
            case ["$", "ghz", *flags]:
                assert_every_call_succeeds(ghz, *flags, cwd=tmp_path)
            case ["$", "./dev", "bench", "ghz", *flags]:
                ended = bench("--scenarios=small-fft", *flags, cwd=tmp_path)
                assert ended.returncode == 0, ended.stderr
            case _:
                pytest.fail(f"this test cannot run '{line}'")
