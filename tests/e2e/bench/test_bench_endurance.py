"""The soak and the loads of overload, metrics and keys run, and notice a wrong or lost answer."""

import concurrent.futures
import contextlib
import importlib
import os
import re
import sys

import grpc
import numpy as np
import pytest
from spectrad.v1 import spectral_pb2 as pb

from bench.test_bench import SUITES, figure, rows_of, run
from support import tensors
from support.service import SERVICE_NAME

pytestmark = pytest.mark.unsanitized


@pytest.fixture
def paragraphs_of(build_dir, device_option):
    def paragraphs_of(suite, *flags):
        command = sys.executable, SUITES / f"{suite}.py", f"--device={device_option}", *flags
        ended = run(*command, env=os.environ | {"SPECTRAD_BUILD_DIR": str(build_dir)})
        assert ended.returncode == 0, ended.stdout + ended.stderr
        return ended.stdout.split("\n\n")

    return paragraphs_of


@pytest.fixture
def harness(build_dir, monkeypatch):
    monkeypatch.setenv("SPECTRAD_BUILD_DIR", str(build_dir))
    monkeypatch.syspath_prepend(SUITES)
    return lambda module: importlib.import_module(f"harness.{module}")


@pytest.fixture
def client_of_impostor(harness):
    """A checking client of a server that gives each stream these outputs, whatever it is asked."""
    client, tally = harness("checked.client"), harness("checked.tally")
    with contextlib.ExitStack() as stack:

        def start(*outputs):
            answers = [
                pb.ComputeStreamResponse(response={"output": tensors.encode(x)}) for x in outputs
            ]
            method = grpc.stream_stream_rpc_method_handler(
                lambda *_: (answer.SerializeToString() for answer in answers)
            )
            handler = grpc.method_handlers_generic_handler(SERVICE_NAME, {"ComputeStream": method})
            server = grpc.server(concurrent.futures.ThreadPoolExecutor(1), [handler])
            target = client.Target(f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}")
            server.start()
            stack.callback(server.stop, None)
            return stack.enter_context(client.Client(target, tally.Tally()))

        yield start


def test_serve_reports_on_overload_metrics_and_keys(paragraphs_of):
    flags = "--seconds=0.05", "--runs=1", "--keys=300", "--keys_lengths=280", "--keys_seconds=3"
    _, ratios, series, overload, _, memory, keys, _ = paragraphs_of(
        "serve", *flags, "--loads", "overload", "metrics", "keys"
    )
    assert [(row["unit"], row["peer"]) for row in rows_of(ratios)][:4] == [
        ("useful calls/s", "its peak"),
        ("resident MiB", "idle, plus a 64 MiB budget"),
        ("calls/s", "without metrics"),
        ("resident MiB", "the middle third"),
    ]
    assert [row["server"] for row in rows_of(series)] == ["without metrics", "spectrad"]
    assert all(figure(row["peak resident MiB"]) > 0 for row in rows_of(overload))

    done, lengths = map(int, re.match(r"keys: (\d+) of 300 keys, with (\d+) of", keys).groups())
    last = rows_of(memory)[-1]
    assert figure(last["answered"]) >= done
    # The cache holds 256 plans.
    assert figure(last["plans evicted"]) >= lengths - 256


def test_soak_accounts_for_every_request(paragraphs_of):
    flags = "--seconds=2", "--processes=2", f"--memory_budget_bytes={128 << 20}", "--fault_every=97"
    _, activities, *_, summary = paragraphs_of("soak", *flags)
    rows = rows_of(activities)
    names = {row["activity"] for row in rows}
    assert {"small calls", "streams", "bursts", "doomed requests", "local calls"} <= names
    for row in rows:
        expected = re.findall(r"[\d,]+", row["refused or failed as expected"])
        assert figure(row["sent"]) == figure(row["right"]) + sum(map(figure, expected))
    for words in "0 wrong, 0 lost", " injected", " of garbage", "exit code 0", "passed":
        assert words in summary


def test_a_checking_client_notices_wrong_bits_and_missing_answers(harness, client_of_impostor):
    case = harness("checked.case").padded((8,), 8, seed=0)
    right = case.expected["output"]
    nearly = np.nextafter(right.view("f4"), np.float32(9)).view("c8")
    client = client_of_impostor(right[::-1], right * np.nan, right[:4], right, nearly, right)
    client.stream([case] * 7)
    assert client.tally.counts == {"sent": 7, "right": 2, "wrong": 4, "lost": 1}
    assert client.tally.lost() == 1


def test_a_checking_client_takes_an_unexpected_status_for_wrong(harness, client_of_impostor):
    assert client_of_impostor().call(harness("checked.case").padded((8,), 8, seed=0)) == "wrong"


def test_jobs_notices_one_wrong_element_or_index(harness):
    check, error = harness("jobs.answers").check, harness("programs").BenchmarkError
    x = np.arange(100_000, dtype="f4")
    check(x, np.nextafter(x, np.float32(0)), x)
    check(x, (x[:3], np.arange(3)), (x[:3], None))
    for wrong in np.r_[x[:-1], 0], np.r_[np.nan, x[1:]], x[:-1]:
        with pytest.raises(error):
            check(x, wrong, x)
    with pytest.raises(error):
        check(x, (x[:3], np.array([0, 1, 3])), (x[:3], None))


@pytest.mark.parametrize(
    ("mebibytes", "flat"),
    [
        ([100, 400, 500, 510, 505, 515], True),
        ([100, 400, 400, 500, 490, 500], True),
        ([500, 540, 580, 620, 660, 700], False),
    ],
)
def test_memory_may_grow_only_in_the_first_third_of_a_run(harness, mebibytes, flat):
    memory = harness("memory")
    samples = [memory.Sample(0, 300, device, 0, 0, 0, 0) for device in mebibytes]
    assert [trend.flat for trend in memory.trends(samples)] == [True, flat]
