"""The server's command line: start-up, choice of device, limits and shutdown."""

import os
import re
import signal
import socket
import subprocess

import numpy as np
import pytest

from support import tensors
from support.peer import Peer
from support.pressure import METRICS, answered, download, wait_until
from support.reference import assert_selected, assert_transformed
from support.server_process import PATIENCE_SECONDS
from support.service import Service, compute_request, step_request
from support.steps import fft, top_k

EXHAUSTED = "RESOURCE_EXHAUSTED"
MIB = 2**20
NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}


@pytest.fixture
def run_to_end(build_dir):
    def run(*flags, listen="127.0.0.1:0", env=None):
        return subprocess.run(
            [build_dir / "bin/spectrad", *[f"--listen={listen}"] * bool(listen), *flags],
            env=os.environ | (env or {}),
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
        )

    return run


def assert_did_not_start(ended, *words):
    assert ended.returncode > 0, ended.stderr  # A crash gives a negative code.
    assert ended.stdout == ""
    for word in words:
        assert word in ended.stderr


def signal_of(shape, name="complex64"):
    return tensors.random_array(np.random.default_rng(1), shape, name)


def test_version_is_printed_without_starting(run_to_end):
    ended = run_to_end("--version")
    assert ended.returncode == 0
    assert re.fullmatch(r"spectrad \d+\.\d+\.\d+\n", ended.stdout)


def test_help_lists_the_flags(run_to_end):
    text = run_to_end("--help").stdout
    for flag in [
        "listen",
        "device",
        "max_message_bytes",
        "memory_budget_bytes",
        "max_request_cost",
        "drain_timeout",
    ]:
        assert f"--{flag}" in text


def test_the_ready_line_gives_the_port_and_the_device(server, device_option):
    assert re.fullmatch(r"127\.0\.0\.1:[1-9]\d*", server.address)
    devices = {"cpu": "cpu", "cuda": r"cuda:\d+", "auto": r"cpu|cuda:\d+"}
    assert re.fullmatch(devices[device_option], server.device)


def test_a_given_port_is_used(start_server):
    # Bound but not listening, with SO_REUSEADDR: the port is kept from others, but not from us.
    with socket.socket() as reservation:
        reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reservation.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reservation.getsockname()[1]}"
        assert start_server(listen=address).address == address
    with Service(address) as service:
        service.assert_serving()


def test_a_port_that_another_server_holds_stops_the_start(run_to_end, server, service):
    assert_did_not_start(run_to_end("--device=cpu", listen=server.address), server.address)
    service.assert_serving()


@pytest.mark.parametrize("listen", ["127.0.0.1", "127.0.0.1:port", "127.0.0.1:65536", "unix:"])
def test_an_address_without_a_valid_port_stops_the_start(run_to_end, listen):
    assert_did_not_start(run_to_end("--device=cpu", listen=listen), "--listen")


BAD_VALUES = [
    "--device=tpu",
    "--device=cuda:",
    "--device=cuda:first",
    "--device=cuda:-1",
    "--device=cuda:0,",
    "--device=cuda:0,cpu",
    "--max_message_bytes=plenty",
    "--max_message_bytes=-1",
    "--memory_budget_bytes=plenty",
    "--memory_budget_bytes=-1",
    "--max_request_cost=plenty",
    "--max_request_cost=-1",
    "--max_request_cost=1.5",
    "--max_request_cost=1e19",
    "--max_message_bytes=2GiB",
    "--memory_budget_bytes=2",
    "--drain_delay=soon",
    "--drain_timeout=soon",
    "--drain_timeout=-1s",
    "--drain_timeout=25h",
    "--drain_timeout=inf",
]


@pytest.mark.parametrize("flag", ["--no_such_flag", "stray_argument", *BAD_VALUES])
def test_a_bad_flag_stops_the_start_and_is_named(run_to_end, flag):
    assert_did_not_start(run_to_end(flag), flag.removeprefix("--").partition("=")[0])


@pytest.mark.parametrize("flag", BAD_VALUES)
def test_a_bad_variable_stops_the_start_and_is_named(run_to_end, flag):
    name, _, value = flag.removeprefix("--").partition("=")
    variable = f"SPECTRAD_{name.upper()}"
    ended = run_to_end(env={variable: value})
    assert_did_not_start(ended, variable)
    assert ended.returncode == 2


def test_every_flag_has_a_variable_that_may_not_be_empty(run_to_end):
    flags = set(re.findall(r"--(\w+)", run_to_end("--help").stdout)) - {"help", "version"}
    assert {"listen", "token_file", "tls_client_ca"} < flags
    for flag in flags:
        variable = f"SPECTRAD_{flag.upper()}"
        listen = None if flag == "listen" else "127.0.0.1:0"
        assert_did_not_start(run_to_end(listen=listen, env={variable: ""}), f"{variable} is empty")


@pytest.mark.parametrize("flag", ["--help", "--version"])
def test_an_empty_variable_does_not_stand_in_the_way_of_help(run_to_end, flag):
    ended = run_to_end(flag, env={"SPECTRAD_TOKEN_FILE": ""})
    assert (ended.returncode, ended.stderr) == (0, "")
    assert "spectrad" in ended.stdout


def test_a_variable_sets_its_flag_unless_the_flag_is_given(start_service):
    env = {"SPECTRAD_MAX_MESSAGE_BYTES": str(MIB), "SPECTRAD_LISTEN": "invalid"}
    env |= {"SPECTRAD_VERSION": "1.0", "SPECTRAD_HELP": "1"}  # The server ignores these.
    assert start_service(env=env).describe().max_message_bytes == MIB
    for flags in [f"--max_message_bytes={2 * MIB}"], ["--max_message_bytes", str(2 * MIB)]:
        assert start_service(*flags, env=env).describe().max_message_bytes == 2 * MIB


@pytest.mark.parametrize(
    ("slip", "meant"),
    [
        ("SPECTRAD_TOKENFILE", "TOKEN_FILE"),
        ("SPECTRAD_TOKEN_PATH", "TOKEN_FILE"),
        ("SPECTRAD_TOKENS", "TOKEN_FILE"),
        ("SPECTRAD_TOKEN-FILE", "TOKEN_FILE"),
        ("spectrad_token_file", "TOKEN_FILE"),
        ("SPECTRA_TOKEN_FILE", "TOKEN_FILE"),
        ("SPECTRAD_TOKENS_FILES", "TOKEN_FILE"),
        ("SPECTRAD_TSL_CERT", "TLS_CERT"),
        ("SPECTRAD_TLS_KEY_FILE", "TLS_KEY"),
        ("SPECTRAD_CLIENT_CA", "TLS_CLIENT_CA"),
        ("SPECTRAD_MEMORY_BUDGET", "MEMORY_BUDGET_BYTES"),
        ("SPECTRAD_DEVICES", "DEVICE"),
    ],
)
def test_a_variable_that_is_a_slip_for_a_flags_stops_the_start(run_to_end, slip, meant):
    ended = run_to_end(env={slip: "value"})
    assert_did_not_start(ended, f"{slip} sets no flag: rename it to SPECTRAD_{meant},")
    assert ended.returncode == 2


def test_variables_that_are_for_others_do_not_stop_the_start(start_service):
    ours = "SERVER TOKEN CUDA CUDA_ARCH BUILD_DIR NAMESERVER REPLICAS STOP_GRACE_PERIOD TESTS"
    balancer = "BALANCER_LISTEN BALANCER_METRICS_LISTEN REPLICA_PORT"
    # Kubernetes sets these for Services named spectrad, spectrad-tls and so on.
    injected = [
        service + name
        for service in ["", "HEADLESS_", "METRICS_", "TLS_"]
        for name in [
            *["SERVICE_HOST", "SERVICE_PORT", "SERVICE_PORT_GRPC", "PORT", "PORT_50051_TCP"],
            *["PORT_50051_TCP_ADDR", "PORT_50051_TCP_PORT", "PORT_50051_TCP_PROTO"],
        ]
    ]
    names = [*ours.split(), *balancer.split(), *injected, "SERVICE"]
    env = {f"SPECTRAD_{name}": "value" for name in names} | {"SPECTRUM_TLS_CERT": "value"}
    start_service(env=env, device="cpu").assert_serving()


def test_numbers_are_taken_as_the_manual_spells_them(start_service):
    service = start_service("--max_request_cost=2e12", "--memory_budget_bytes=2GiB")
    assert service.describe().max_message_bytes == 512 * MIB
    service = start_service("--max_request_cost=1e3", env={"SPECTRAD_MAX_MESSAGE_BYTES": "1.5MB"})
    assert service.describe().max_message_bytes == 1_500_000
    service.assert_refuses(step_request(signal_of([1024]), fft()), EXHAUSTED, "cost is 1000")


@pytest.mark.parametrize("timeout", ["0", "30", "1.5", "250ms", "1m30s", "24h"])
def test_drain_timeout_takes_seconds_or_units_and_does_not_delay_an_idle_server(
    start_server, timeout
):
    assert start_server(f"--drain_timeout={timeout}", device="cpu", wrap=False).stop() == 0


def test_auto_without_a_gpu_takes_the_cpu_and_logs_why(start_server):
    server = start_server(device="auto", env=NO_GPU, wrap=False)
    assert server.device == "cpu"
    assert re.search("CUDA|GPU", server.stderr)
    with Service(server.address) as service:
        service.assert_serving()


@pytest.mark.parametrize("device", ["cuda", "cuda:0"])
def test_cuda_without_a_gpu_stops_the_start(run_to_end, device):
    ended = run_to_end(f"--device={device}", env=NO_GPU)
    assert_did_not_start(ended, "--device")
    assert re.search("CUDA|GPU", ended.stderr)


def test_cpu_can_be_chosen_whatever_the_machine_has(start_service):
    service = start_service(device="cpu", wrap=False)
    assert service.run(signal_of([8]), fft()).execution.device == "cpu"


@pytest.mark.usefixtures("needs_gpu")
@pytest.mark.parametrize("device", ["auto", "cuda:0"])
def test_the_first_gpu_is_taken_by_default_or_by_number(start_service, device):
    assert start_service(device=device).run(signal_of([8]), fft()).execution.device == "cuda:0"


@pytest.mark.usefixtures("needs_gpu")
def test_a_gpu_number_that_does_not_exist_stops_the_start(run_to_end):
    assert_did_not_start(run_to_end("--device=cuda:99"), "99")


def test_max_message_bytes_limits_the_tensors_of_requests_and_responses(start_service):
    service = start_service(f"--max_message_bytes={MIB}")
    assert service.describe().max_message_bytes == MIB

    at_the_limit = signal_of([128, 1024])
    assert_transformed(service.run(at_the_limit, fft()), at_the_limit, fft())

    real = np.ones([129, 1024], "f4")
    for request in (
        step_request(np.ones(MIB + 1, "i1"), top_k(1)),
        step_request(real, fft()),  # The response is twice the request.
        step_request(real[:100], top_k(1024)),  # Indices count too.
        step_request(tensors.encode(real[:65], as_values=True), fft()),  # Values take 8 bytes.
    ):
        service.assert_refuses(request, EXHAUSTED, "--max_message_bytes")
    # gRPC itself refuses this one, in its own words.
    service.assert_refuses(step_request(np.ones(8 * MIB, "i1"), top_k(1)), EXHAUSTED)

    small_result = service.compute(real, fft(), top_k(1))
    assert small_result.indices.tolist() == [[0]] * 129


def test_memory_budget_bytes_refuses_a_row_that_cannot_fit_in_the_host(start_service):
    service = start_service(f"--memory_budget_bytes={64 * MIB}", device="cpu")
    assert service.describe().max_message_bytes == 16 * MIB
    request = compute_request(signal_of([4]), fft(lengths=[2**24]), top_k(1))
    service.assert_refuses(request, EXHAUSTED, "--memory_budget_bytes")


def test_memory_budget_bytes_is_given_back_after_each_request(start_service):
    service = start_service(f"--memory_budget_bytes={64 * MIB}")
    array = signal_of([256, 1024], "float64")
    step = top_k(1)
    for _ in range(40):
        result = service.run(array, step)
    assert_selected(result, array, step)


def test_max_request_cost_counts_all_rows_and_steps_after_padding(start_service):
    service = start_service("--max_request_cost=1000000")
    row = signal_of([1024])
    assert_transformed(service.run(row, fft()), row, fft())
    for request in (
        step_request(np.ones([2048, 1024], "i1"), fft()),
        step_request(np.ones([2048, 1024], "i1"), top_k(1)),
        step_request(row, fft(lengths=[2**21])),
        compute_request(np.ones([32, 1024], "i1"), *[fft()] * 32),
    ):
        service.assert_refuses(request, EXHAUSTED, "--max_request_cost")


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGINT], ids=["term", "int"])
def test_a_signal_stops_the_server_cleanly_with_calls_open(start_server, signal_number):
    server = start_server()
    array = signal_of([16, 1024])
    request = step_request(array, fft())
    with Service(server.address) as service:
        futures = [service.start(request) for _ in range(32)]
        futures[0].result()
        assert server.stop(signal_number) == 0
        for future in futures:
            assert future.code().name in ("OK", "UNAVAILABLE", "CANCELLED")


@pytest.mark.parametrize("signal_number", [signal.SIGHUP, signal.SIGPIPE], ids=["hup", "pipe"])
def test_a_hangup_ends_neither_a_request_nor_the_server(start_server, signal_number):
    server = start_server(METRICS, wrap=False)
    with Peer(server.address) as peer:
        unread = peer.start_unread(download(MIB))
        wait_until(lambda: answered(server, "Compute") == 1)
        os.kill(server.pid, signal_number)
        assert len(list(unread)) == 1
    with Service(server.address) as service:
        service.assert_serving()
