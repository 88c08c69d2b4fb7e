"""What --metrics_listen shows of known work, and that the log stays quiet."""

import itertools
import queue
import re
import socket
import subprocess
import time
import urllib.error
import urllib.request

import grpc
import numpy as np
import pytest
from spectrad.v1 import spectral_pb2 as pb

from support.deploy_tools import find_tool
from support.pressure import ANY_COST, endless, held_by_calls
from support.scrape import metrics_page, metrics_url, scrape
from support.server_process import PATIENCE_SECONDS, ServerProcess
from support.service import SERVICE_NAME, Service, compute_request, step_request
from support.steps import fft, top_k
from support.wire import field

MIB = 2**20
BUDGET = 1024 * MIB
FLAGS = ["--metrics_listen=127.0.0.1:0", f"--memory_budget_bytes={BUDGET}"]
STREAM = f"/{SERVICE_NAME}/ComputeStream"
SAMPLES = np.arange(12, dtype=np.complex64)
HITS, MISSES, EVICTIONS = (
    f"spectrad_plan_cache_{what}_total" for what in ["hits", "misses", "evictions"]
)
# The plans that the server builds at its start, and the most that it keeps.
WARM_PLANS, KEPT_PLANS = 6, 256


def scrape_when(server, condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition(samples := scrape(server)):
        assert time.monotonic() < deadline, samples
        time.sleep(0.01)
    return samples


def scrape_idle(server):
    return scrape_when(server, lambda samples: samples["spectrad_busy_lanes"] == 0)


def rises(before, after, prefix):
    """The change in each sample whose name starts with `prefix`. Omits the unchanged ones."""
    return {
        name.removeprefix(prefix): value - before.get(name, 0)
        for name, value in after.items()
        if name.startswith(prefix) and value != before.get(name, 0)
    }


def exchange(service, path, *messages):
    """The responses of a method of any kind to `messages`; none if the call fails."""
    call = service.channel.stream_stream(path)
    try:
        return list(call(iter(messages), metadata=service.metadata, timeout=PATIENCE_SECONDS))
    except grpc.RpcError:
        return []


@pytest.fixture(scope="module")
def measured(build_dir, device_option):
    """A server that only this file's tests use, one at a time."""
    with ServerProcess(build_dir, [f"--device={device_option}", *FLAGS]) as server:
        # The plans built at start-up count as cache misses, so wait for them.
        scrape_when(server, lambda samples: samples[MISSES] == WARM_PLANS)
        yield server


@pytest.fixture
def client(measured):
    with Service(measured.address) as service:
        yield service


def test_the_second_line_gives_the_address_of_the_page(measured):
    _, line = measured.stdout.splitlines()
    assert re.fullmatch(r"spectrad metrics on http://127\.0\.0\.1:[1-9]\d*/metrics", line)


def test_without_the_flag_there_is_no_second_line(server):
    assert "metrics" not in server.stdout


def test_the_port_serves_nothing_but_the_page(measured):
    without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with without_proxy.open(metrics_url(measured), timeout=PATIENCE_SECONDS) as response:
        assert response.headers.get_content_type() == "text/plain"
    with pytest.raises(urllib.error.HTTPError, match="404"):
        without_proxy.open(metrics_url(measured).removesuffix("metrics"), timeout=PATIENCE_SECONDS)


def test_a_metrics_port_in_use_stops_the_start(build_dir):
    with socket.create_server(("127.0.0.1", 0)) as held:
        flag = f"--metrics_listen=127.0.0.1:{held.getsockname()[1]}"
        ended = subprocess.run(
            [build_dir / "bin/spectrad", "--listen=127.0.0.1:0", "--device=cpu", flag],
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
        )
    assert (ended.returncode, ended.stdout) == (1, "")
    assert f"{flag}: the port is in use" in ended.stderr


def test_promtool_accepts_the_page(measured, client):
    client.assert_refuses(step_request(SAMPLES, top_k(99)), "INVALID_ARGUMENT")
    checked = subprocess.run(
        [find_tool("promtool"), "check", "metrics"],
        input=metrics_page(measured),
        capture_output=True,
        text=True,
        timeout=PATIENCE_SECONDS,
    )
    assert (checked.returncode, checked.stdout + checked.stderr) == (0, "")


def test_requests_and_bytes_are_counted_by_method(measured, client):
    good, bad = (compute_request(SAMPLES, step) for step in [fft(), top_k(99)])
    transform = step_request(SAMPLES, fft()).SerializeToString()
    selection, too_many = (step_request(SAMPLES, top_k(k)).SerializeToString() for k in [2, 99])
    too_long = step_request(SAMPLES, fft(lengths=[2**40])).SerializeToString()
    # For each label, a path and the messages of each call.
    traffic = {
        "Fft": (f"/{SERVICE_NAME}/Fft", [[transform]] * 3 + [[too_long]]),
        "TopK": (f"/{SERVICE_NAME}/TopK", [[selection], [too_many], [too_many]]),
        "Compute": (f"/{SERVICE_NAME}/Compute", [[good.SerializeToString()]] * 2),
        "ComputeStream": (STREAM, [[field(1, request) for request in [good, bad, good, good]]]),
        "Describe": (f"/{SERVICE_NAME}/Describe", [[b""]]),
        "Health": ("/grpc.health.v1.Health/Check", [[b""], [field(1, b"other")]]),
        "Reflection": (
            "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo",
            [[field(7, b"")] * 2],
        ),
    }
    before = scrape(measured)
    received, sent = {}, {}
    for method, (path, calls) in traffic.items():
        label = f'{{method="{method}"}}'
        received[label] = sum(len(message) for call in calls for message in call)
        sent[label] = sum(len(answer) for call in calls for answer in exchange(client, path, *call))
    after = scrape(measured)

    assert rises(before, after, "spectrad_requests_total") == {
        '{code="OK",method="Fft"}': 3,
        '{code="RESOURCE_EXHAUSTED",method="Fft"}': 1,
        '{code="OK",method="TopK"}': 1,
        '{code="INVALID_ARGUMENT",method="TopK"}': 2,
        '{code="OK",method="Compute"}': 2,
        '{code="OK",method="ComputeStream"}': 3,
        '{code="INVALID_ARGUMENT",method="ComputeStream"}': 1,
        '{code="OK",method="Describe"}': 1,
        '{code="OK",method="Health"}': 1,
        '{code="NOT_FOUND",method="Health"}': 1,
        '{code="OK",method="Reflection"}': 2,
    }
    assert received.pop('{method="Describe"}') == 0
    assert rises(before, after, "spectrad_received_bytes_total") == received
    assert rises(before, after, "spectrad_sent_bytes_total") == sent


def test_a_call_without_a_token_is_counted_but_not_its_bytes(start_server, tmp_path):
    (tmp_path / "tokens").write_text("token\n")
    server = start_server(*FLAGS, f"--token_file={tmp_path / 'tokens'}", device="cpu")
    with Service(server.address) as service:
        assert not exchange(service, f"/{SERVICE_NAME}/Fft", bytes(100))
    samples = scrape(server)
    assert rises({}, samples, "spectrad_requests_total") == {
        '{code="UNAUTHENTICATED",method="Fft"}': 1
    }
    assert rises({}, samples, "spectrad_received_bytes_total") == {}
    # An alert can see the first rise only of a series that was there before.
    for code in ["OK", "UNAVAILABLE", "INTERNAL"]:
        assert samples[f'spectrad_requests_total{{code="{code}",method="Fft"}}'] == 0


def test_the_histograms_hold_what_the_responses_report(measured, client):
    before = scrape(measured)
    results = client.call_all([step_request(SAMPLES, fft())] * 200)
    assert not exchange(client, f"/{SERVICE_NAME}/Fft", b"")
    after = scrape(measured)
    for name, reported, per_unit, powers in [
        ("spectrad_queue_seconds", "queue_micros", 10**6, range(3, 25)),
        ("spectrad_compute_seconds", "compute_micros", 10**6, range(3, 25)),
        ("spectrad_batch_requests", "batch_requests", 1, range(13)),
    ]:
        values = np.array([getattr(result.execution, reported) for result in results])
        rise = {key: after[key] - before[key] for key in after if key.startswith(name)}
        assert rise.pop(f"{name}_count") == len(results)
        assert rise.pop(f"{name}_sum") * per_unit == pytest.approx(values.sum(), abs=0.1)
        buckets = {float(key.split('"')[1]): count for key, count in rise.items()}
        bounds = [*(2**power for power in powers), np.inf]
        assert buckets == {bound / per_unit: np.sum(values <= bound) for bound in bounds}


def test_a_new_length_is_one_miss_and_each_repeat_one_hit(measured, client):
    request = step_request(np.ones(77, np.complex64), fft())
    before = scrape(measured)
    client.call(request)
    first = scrape_idle(measured)
    assert (first[HITS] - before[HITS], first[MISSES] - before[MISSES]) == (0, 1)
    for _ in range(5):
        client.call(request)
        last = scrape_idle(measured)
    assert (last[HITS] - first[HITS], last[MISSES] - first[MISSES]) == (5, 0)


def test_a_running_request_shows_as_a_busy_lane_and_as_memory(start_server):
    server = start_server(*FLAGS, ANY_COST)
    with Service(server.address) as client:
        call = client.start(endless())
        busy = scrape_when(
            server, lambda now: now["spectrad_busy_lanes"] and held_by_calls(now) >= 20 * MIB
        )
        call.cancel()
    assert busy["spectrad_busy_lanes"] <= busy["spectrad_lanes"]
    assert busy["spectrad_memory_used_bytes"] <= busy["spectrad_memory_budget_bytes"] == BUDGET
    scrape_when(server, lambda now: now["spectrad_busy_lanes"] == held_by_calls(now) == 0)


def test_an_open_stream_shows_as_a_connection_and_as_memory_until_it_ends(measured):
    def is_empty(samples):
        return samples["spectrad_connections"] == held_by_calls(samples) == 0

    scrape_when(measured, is_empty)
    outbox = queue.SimpleQueue()
    with Service(measured.address) as service:
        call = service.channel.stream_stream(STREAM)(
            iter(outbox.get, None), timeout=PATIENCE_SECONDS
        )
        outbox.put(field(1, compute_request(SAMPLES, top_k(1))))
        assert pb.ComputeStreamResponse.FromString(next(call)).HasField("response")
        during = scrape(measured)
        outbox.put(None)
        assert not list(call)
    assert during["spectrad_connections"] == 1
    assert held_by_calls(during) > 0
    scrape_when(measured, is_empty)


@pytest.mark.unsanitized
def test_many_distinct_keys_evict_plans_and_leave_memory_on_a_plateau(start_server):
    # cuFFT takes up to half a second over each new length.
    # With one arena, memory does not depend on which of the planning threads take part.
    server = start_server(*FLAGS, device="cpu", env={"MALLOC_ARENA_MAX": "1"})
    warm = scrape_when(server, lambda samples: samples[MISSES] == WARM_PLANS)
    start = warm["process_resident_memory_bytes"]
    rounds = 4
    resident = []
    with Service(server.address) as service:
        for number in range(rounds):
            # Each round has its own lengths, of like sizes. They are odd, so none is warm.
            lengths = range(3 + 2 * number, 3 + 2 * rounds * KEPT_PLANS, 2 * rounds)
            for length, k in itertools.product(lengths, [1, 2]):
                assert service.compute(SAMPLES, fft(lengths=[length]), top_k(k)).output.size == k
            samples = scrape_idle(server)
            built = WARM_PLANS + (number + 1) * KEPT_PLANS
            assert (samples[MISSES], samples[EVICTIONS]) == (built, built - KEPT_PLANS)
            resident.append(samples["process_resident_memory_bytes"])
    # The first round fills the cache. If plans stayed, each of the others would add as much again.
    assert resident[-1] - resident[0] < (resident[0] - start) / 2


def test_the_log_is_quiet_when_all_is_well(start_server):
    server = start_server(*FLAGS)
    # With --device=auto, one line says which it is.
    at_start = server.stdout, server.stderr
    assert all(line.startswith("spectrad: using ") for line in server.stderr.splitlines())
    with Service(server.address) as service:
        service.call_all([step_request(SAMPLES, fft())] * 50)
        assert exchange(service, STREAM, field(1, compute_request(SAMPLES, fft())))
        # Neither a client's mistake nor a probe of the port is the operator's concern.
        service.assert_refuses(step_request(SAMPLES, top_k(99)), "INVALID_ARGUMENT")
        socket.create_connection(tuple(server.address.split(":")), PATIENCE_SECONDS).close()
        scrape(server)
    assert server.stop() == 0
    assert (server.stdout, server.stderr) == at_start
