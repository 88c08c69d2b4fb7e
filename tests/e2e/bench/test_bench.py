"""The benchmarks report what they measured, and nothing when a call goes wrong."""

import importlib.util
import json
import os
import re
import subprocess
import sys

import numpy as np
import pytest
from spectrad.v1 import spectral_pb2 as pb

from support.paths import ROOT
from support.server_process import PATIENCE_SECONDS
from support.service import compute_request
from support.steps import fft

SUITES = ROOT / "tests/bench"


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


@pytest.fixture
def run_serve(run_suite, device_option):
    flags = f"--device={device_option}", "--seconds=0.05", "--runs=1"
    return lambda *more, **variables: run_suite("serve", *flags, *more, **variables)


@pytest.fixture
def record(tmp_path):
    def record(rpc, request, response):
        (tmp_path / "call.request").write_bytes(request)
        (tmp_path / "call.response").write_bytes(response)
        return f"--recordings={rpc}:{tmp_path / 'call'}"

    return record


def figure(cell):
    return float(cell.split()[0].replace(",", ""))


def test_serve_prints_each_ratio_and_the_figures_behind_it(run_serve, server, tmp_path):
    loads = ["small", "serial", "mixed", "grid36"]
    ended = run_serve(f"--json={tmp_path / 'saved'}", "--loads", *loads)
    assert ended.returncode == 0, ended.stderr
    assert f"device: {server.device} (" in ended.stdout

    ratios, series = map(rows_of, ended.stdout.split("\n\n")[1:3])
    assert [(row["load"], row["unit"], row["peer"]) for row in ratios] == [
        ("complex64[1024], 8 x 32", "calls/s", "echo"),
        ("complex64[1024], 8 x 32", "p99, ms", "echo"),
        ("complex64[1024], 1 x 1", "p50, ms", "echo"),
        ("50 shapes and kinds, 8 x 32", "calls/s", "echo"),
        ("complex128[36, 36, 36], 8 x 1", "GB/s", "echo"),
    ]
    saved = json.loads((tmp_path / "saved").read_text())["loads"]
    (echo,), (spectrad,) = (each["runs"] for each in saved["small"]["series"])
    for row, name in (ratios[0], "calls_per_second"), (ratios[1], "p99_micros"):
        assert figure(row["ratio"]) == pytest.approx(spectrad[name] / echo[name], abs=0.0051)

    assert [row["server"] for row in series] == ["echo", "spectrad"] * len(loads)
    for row in series:
        assert 0 < figure(row["p50, ms"]) <= figure(row["p99, ms"])
        assert figure(row["CPU us/call"]) >= 0
        assert figure(row["mean batch"]) >= 1
    assert series[3]["mean batch"] == "1.0"


def test_serve_runs_a_baseline_in_turns_with_our_build(run_serve, build_dir, tmp_path):
    (tmp_path / "bin").mkdir()
    program = tmp_path / "bin/spectrad"
    program.write_text(f'#!/bin/sh\necho >>"$0.starts"\nexec "{build_dir}/bin/spectrad" "$@"\n')
    program.chmod(0o755)
    ended = run_serve(f"--baseline={tmp_path}", "--loads", "serial", "connections")
    assert ended.returncode == 0, ended.stderr

    ratios = rows_of(ended.stdout.split("\n\n")[1])
    assert [(row["load"], row["unit"]) for row in ratios if row["peer"] == "baseline"] == [
        ("complex64[1024], 1 x 1", "p50, ms"),
        *((f"complex64[1024], {n} x 1", unit) for n in (8, 80) for unit in ("p50, ms", "peak MiB")),
    ]
    # The load "connections" starts servers of its own.
    assert (tmp_path / "bin/spectrad.starts").read_text() == "\n\n"


def test_serve_can_compare_with_the_baseline_alone(run_serve, build_dir):
    ended = run_serve(f"--baseline={build_dir}", "--only_baseline", "--loads", "stream")
    assert ended.returncode == 0, ended.stderr
    (ratio,), series = map(rows_of, ended.stdout.split("\n\n")[1:3])
    assert ratio["peer"] == "baseline"
    assert [row["server"] for row in series] == ["spectrad", "baseline"]


def test_serve_goes_on_after_a_load_that_fails(run_serve, tmp_path):
    (tmp_path / "cupy.py").write_text("raise ImportError('no GPU')")
    ended = run_serve("--python_processes=1", "--loads", "cupy", "idle", PYTHONPATH=str(tmp_path))
    assert ended.returncode == 1
    assert "bench serve: cupy: grpcio + cupy did not start" in ended.stderr
    assert [row["idle"] for row in rows_of(ended.stdout)] == ["spectrad"]


def test_serve_compares_with_the_best_of_each_sweep(run_serve):
    flags = "--array_library=numpy", "--python_processes", "1", "2"
    ended = run_serve(*flags, "--loads", "cupy", "batcher")
    assert ended.returncode == 0, ended.stderr

    ratios, series, sizes = map(rows_of, ended.stdout.split("\n\n")[1:4])
    python, single, *fixed = (row["peer"] for row in ratios)
    swept = {row["server"]: figure(row["calls/s"]) for row in series if row["load"] == "the sweep"}
    assert len(swept) == 2
    assert swept[python] == max(swept.values())
    assert single == "the batcher, 1 a batch"
    for peer in fixed:
        driver, size = peer.removesuffix(" a batch").split(", ")
        rates = {row["fixed batch size"]: figure(row[f"{driver}, calls/s"]) for row in sizes}
        assert rates[size] == max(rates.values())


@pytest.mark.unsanitized
def test_serve_times_the_worst_cpu_transform_again(run_serve):
    ended = run_serve("--loads", "cpu")
    if "no CPU back end" in ended.stderr:
        pytest.skip("this build has no CPU back end")
    assert ended.returncode == 0, ended.stderr
    (_, worst), cases = map(rows_of, ended.stdout.split("\n\n")[1:3])
    ratios = {f"worst: {row['on the CPU']}": figure(row["ratio"]) for row in cases}
    assert ratios[worst["load"]] == max(ratios.values())


def test_serve_draws_the_curve_from_saved_figures(run_suite, tmp_path):
    pytest.importorskip("matplotlib")
    figures = {"calls": 9, "calls_per_second": 9, "p50_micros": 400, "p99_micros": 900}
    series = [
        {"load": "a", "server": server, "offered": rate, "runs": [figures | {"mean_batch": 1}]}
        for server in ("echo", "spectrad")
        for rate in (1000, 2000)
    ]
    curve = {"comparisons": [], "series": series, "details": []}
    saved = {"device": "cpu", "host": "h", "runs": 1, "seconds": 1, "loads": {"curve": curve}}
    (tmp_path / "saved").write_text(json.dumps(saved))
    ended = run_suite("serve", f"--from_json={tmp_path / 'saved'}", f"--plot={tmp_path / 'a.svg'}")
    assert ended.returncode == 0, ended.stderr
    drawn = (tmp_path / "a.svg").read_text()
    assert ">spectrad, p99</text>" in drawn
    assert "<metadata" not in drawn


def assert_ratio(ratio, over, under):
    """Allows for the rounding of all three cells to hundredths."""
    ratio, over, under = map(figure, (ratio, over, under))
    assert (ratio - 0.005) * (under - 0.005) <= over + 0.005
    assert (ratio + 0.005) * (under + 0.005) >= over - 0.005


@pytest.mark.parametrize(
    ("suite", "jobs", "peers"),
    [
        (["fft"], 3, ["scipy.fft, one core"]),
        (
            ["pipeline", "--parts=caller"],
            1,
            [
                "scipy.signal.welch, one core",
                "blocked scipy.fft, one core",
                "blocked scipy.fft, all cores",
            ],
        ),
    ],
    ids=["fft", "pipeline"],
)
def test_a_job_is_timed_through_the_client_beside_its_peers(
    run_suite, device_option, suite, jobs, peers
):
    ended = run_suite(*suite, f"--device={device_option}", "--seconds=0.01", "--runs=1")
    assert ended.returncode == 0, ended.stderr

    rows = rows_of(ended.stdout)
    names = {row["job"] for row in rows}
    assert len(names) == jobs
    for name in names:
        ours, *others = (row for row in rows if row["job"] == name)
        assert ours["computed by"].startswith("spectrad on the ")
        assert set(peers) <= {row["computed by"] for row in others}
        for row in others:
            assert_ratio(row["time / spectrad's"], row["ms"], ours["ms"])


@pytest.fixture
def run_jobs(run_suite, device_option):
    flags = f"--device={device_option}", "--seconds=0.02", "--runs=1", "--processes=2", "--mib=1"
    return lambda *more: run_suite("jobs", *flags, *more)


@pytest.mark.unsanitized
def test_jobs_prints_each_jobs_times_their_ratios_and_the_worst(run_jobs):
    ended = run_jobs("--parts=calls", "--jobs", "fft_128_rows", "fft_2048_rows", "spectrogram")
    assert ended.returncode == 0, ended.stderr
    times, ratios, summary = map(rows_of, ended.stdout.split("\n\n")[2:5])
    assert len(times) == 3
    for millis, row in zip(times, ratios, strict=True):
        for heading, ratio in list(row.items())[1:]:
            assert_ratio(ratio, *(millis[way] for way in heading.split(" / ")))
    at_1_mib, *above = (figure(row["SciPy, one core / spectrad"]) for row in ratios)
    assert [figure(row["figure"]) for row in summary[-2:]] == [at_1_mib, min(above)]


@pytest.mark.unsanitized
def test_jobs_compares_the_transports_with_their_ceilings(run_jobs):
    parts = "processes", "socket", "grpc_python", "grpc_cpp", "pinning", "idle"
    ended = run_jobs("--buffer_mib=8", "--parts", *parts)
    assert ended.returncode == 0, ended.stderr
    tables = ended.stdout.split("\n\n")[1:7]
    (many,), (small,), (python,), (cpp,), pinning, idle, *_ = map(rows_of, tables)
    assert figure(many["spectrad, calls/s"]) > 0 and figure(small["spectrad, us"]) > 0
    assert_ratio(python["bare / Client"], python["bare grpcio, ms"], python["Client, ms"])
    assert_ratio(cpp["ratio"], cpp["spectrad, GB/s"], cpp["echo on 8 connections, GB/s"])
    assert all(0 < figure(row["median, us"]) <= figure(row["slowest, us"]) for row in pinning)
    assert [row["idle for 0.2 s"] for row in idle] == ["client", "server"]


@pytest.mark.unsanitized
def test_jobs_checks_and_times_functions_beside_numpy(run_jobs):
    ended = run_jobs("--shrink=64", "--parts", "recipes", "filters", "workers", "tracing")
    assert ended.returncode == 0, ended.stderr
    recipes, filters, (workers,), tracing = map(rows_of, ended.stdout.split("\n\n")[1:5])
    assert (len(recipes), len(filters), len(tracing)) == (8, 2, 2)
    for row in recipes + filters:
        assert_ratio(row["NumPy, one core / spectrad"], row["NumPy, one core"], row["spectrad"])
    assert figure(workers["spectrad, clips/s"]) > 0


@pytest.mark.unsanitized
def test_jobs_goes_on_after_a_part_that_fails(run_suite, device_option):
    flags = f"--device={device_option}", "--seconds=0.02", "--runs=1", "--mib=1", "--jobs=fft_1k"
    ended = run_suite(
        "jobs", *flags, "--parts", "calls", "grpc_python", SPECTRAD_LOCAL_SOCKET="off"
    )
    assert ended.returncode == 1
    assert "bench jobs: fft of complex64[1024]: the client has stayed on gRPC" in ended.stderr
    assert "1 MiB over gRPC from Python" in ended.stdout


def test_pipeline_compares_its_throughput_with_a_bare_upload(run_suite, device_option):
    flags = f"--device={device_option}", "--connections=2", "--seconds=0.05", "--runs=1"
    ended = run_suite("pipeline", *flags, "--parts=load")
    assert ended.returncode == 0, ended.stderr
    (row,) = rows_of(ended.stdout)
    assert row["connections x calls in flight"] == "2 x 2"
    assert_ratio(row["ratio"], row["spectrad, GB/s"], row["upload-only echo, GB/s"])


def test_pipeline_says_which_part_needs_a_gpu(run_suite):
    ended = run_suite("pipeline", "--parts=device", CUDA_VISIBLE_DEVICES="")
    assert (ended.returncode, ended.stdout) == (1, "")
    assert "device: needs a GPU" in ended.stderr


def test_a_response_unlike_its_recording_fails_the_run(generate_load, record, service, server):
    sent, other = (compute_request(np.float32([3, n]), fft()).SerializeToString() for n in (1, 2))
    recording = record("Compute", sent, service.call_with_bytes("Compute", other))
    ended = generate_load(f"--servers={server.address}", recording)
    assert (ended.returncode, ended.stdout) == (1, "")
    assert "differs from the recorded one" in ended.stderr


def test_a_wrong_response_fails_the_run(generate_load, server):
    ended = generate_load(f"--servers={server.address}", "--first_length=64", "--echo")
    assert (ended.returncode, ended.stdout) == (1, "")
    assert "a response is wrong" in ended.stderr


def test_a_failed_call_fails_the_run(generate_load, start_server):
    address = start_server("--max_request_cost=100").address
    ended = generate_load(f"--servers={address}", "--first_length=1024")
    assert (ended.returncode, ended.stdout) == (1, "")
    assert "RESOURCE_EXHAUSTED" in ended.stderr


def test_the_stream_echo_returns_more_messages_than_it_queues(generate_load, record, build_dir):
    request = pb.ComputeStreamRequest(request=compute_request(np.float32([3, 1]), fft()))
    recording = record("ComputeStream", request.SerializeToString(), b"")
    with subprocess.Popen(
        build_dir / "libexec/spectrad_echo_server", stdout=subprocess.PIPE
    ) as echo:
        try:
            address = echo.stdout.readline().split()[-1].decode()
            ended = generate_load(f"--servers={address}", recording, "--echo", "--in_flight=1000")
        finally:
            echo.kill()
    assert ended.returncode == 0, ended.stderr
    assert json.loads(ended.stdout)["calls"] >= 4000


def test_an_open_loop_makes_no_more_calls_than_its_rate_allows(
    generate_load, record, service, server
):
    request = compute_request(np.float32([3, 1]), fft()).SerializeToString()
    recording = record("Compute", request, service.call_with_bytes("Compute", request))
    flags = "--rate=100", "--in_flight=1", "--warm_up_seconds=0"
    ended = generate_load(f"--servers={server.address}", recording, *flags)
    assert ended.returncode == 0, ended.stderr
    assert 4 <= json.loads(ended.stdout)["calls"] <= 30


@pytest.mark.unsanitized
def test_the_stalls_suite_times_stopping_turns_and_first_calls(run_suite, device_option):
    flags = ["--log2_size=18", "--runs=1", "--lengths=6", "--longest=100000", "--seconds=0.1"]
    finished = run_suite("stalls", f"--device={device_option}", *flags)
    assert finished.returncode == 0, finished.stderr
    stops, turns, first_calls, new_shapes = map(rows_of, finished.stdout.split("\n\n")[1:])
    assert all(float(row["Stops within, ms"]) >= 0 for row in stops)
    assert [int(row["Their live rows"]) > 0 for row in turns] == [False, True, True, True]
    assert all(float(row["First, ms"]) > 0 for row in first_calls)
    assert all(int(row["How many"]) > 0 for row in new_shapes)


@pytest.mark.unsanitized
def test_the_kernels_suite_compares_each_set_with_torch(run_suite, server):
    if not server.device.startswith("cuda") or not importlib.util.find_spec("torch"):
        pytest.skip("needs a GPU and PyTorch")
    finished = run_suite("kernels", "--mib=1", "--launches=1", "--cases=3")
    assert finished.returncode == 0, finished.stderr
    assert re.findall(r"(\d+) cases of 1 MiB", finished.stdout) == ["23", "12", "3"]
