"""Useful throughput and memory when ten times as many requests arrive as the server can compute."""

import concurrent.futures
import dataclasses
import math
import statistics
import time

from harness import programs, servers
from harness.checked import pool
from harness.checked.client import Client, Target
from harness.checked.tally import RIGHT, SENT, Tally
from harness.memory import MIB
from harness.serve import overload_clients
from harness.serve.bench import Bench
from harness.serve.findings import Comparison, Findings
from harness.serve.overload_clients import DEADLINE_SECONDS, Event, Offer

_FACTOR = 10
_BUDGET_MIB = 64
# Enough to fill the lanes, and few enough for the budget to admit.
_IN_FLIGHT = min(16, 4 * pool.cores())
# The capacity to aim for. The clients can send ten times this with time to spare.
_AIM = 10 * pool.cores()


@dataclasses.dataclass(frozen=True)
class _Phase:
    """Calls that were sent for `seconds` to a server that had no work before."""

    seconds: float
    tally: Tally
    events: list[Event]
    peak_mib: float
    server_cpu_seconds: float

    def rate(self, outcome: str) -> float:
        return self.tally.counts[outcome] / self.seconds

    def useful(self, peak: float | None = None) -> float:
        """Useful answers a second, until the last: they come in waves, which a window would cut.

        Given the `peak` rate, this leaves out the time after the last call was sent, and as many
        answers as the peak rate gives in that time.
        """
        took = max(e.ended for e in self.events) - min(e.sent for e in self.events)
        if peak is None:
            # At least one, so that the rate can divide.
            return max(1, self.tally.counts[RIGHT]) / took
        return max(0, self.tally.counts[RIGHT] - peak * max(0, took - self.seconds)) / self.seconds

    def cells(self, name: str, peak: float | None = None) -> dict[str, str]:
        def median_ms(outcome: str) -> str:
            times = [e.ended - e.sent for e in self.events if e.outcome == outcome]
            return f"{1000 * statistics.median(times):,.1f}" if times else ""

        answers = max(1, self.tally.counts[RIGHT])
        return {
            "overload": name,
            "sent/s": f"{self.rate(SENT):,.0f}",
            "useful/s": f"{self.useful(peak):,.0f}",
            "refused/s": f"{self.rate('full'):,.0f}",
            "late/s": f"{self.rate('late'):,.0f}",
            "answer p50, ms": median_ms(RIGHT),
            "refusal p50, ms": median_ms("full"),
            "server CPU ms/answer": f"{1000 * self.server_cpu_seconds / answers:,.1f}",
            "peak resident MiB": f"{self.peak_mib:,.0f}",
        }


def _nearer_the_aim(hop: int, capacity: float) -> int:
    """A request's work is inversely proportional to its hop."""
    return min(max(1, round(hop * _AIM / capacity)), overload_clients.MOST_SEGMENTS)


def _guess_hop(server: servers.Server) -> int:
    """From the time of a few calls. The first ones wait for plans."""
    hop, tally = 128, Tally()
    with Client(Target(server.address), tally) as client:
        client.call(overload_clients.welch(hop, 0))
        for _ in range(3):
            request = overload_clients.welch(hop, 0)
            start = time.monotonic()
            futures = [client.start(request) for _ in range(2)]
            for future in futures:
                client.finish(request, future)
            hop = _nearer_the_aim(hop, len(futures) / (time.monotonic() - start))
    if tally.complaints:
        raise programs.BenchmarkError(tally.complaints[0])
    return hop


def _run(
    server: servers.Server,
    clients: concurrent.futures.Executor,
    connections: int,
    hop: int,
    seconds: float,
    rate: float = 0,
) -> _Phase:
    """A closed loop, unless there is a `rate`."""
    in_flight = 0 if rate else math.ceil(_IN_FLIGHT / connections)
    offer = Offer(server.address, hop, seconds, rate / connections, in_flight)
    cpu_before = server.cpu_seconds()
    futures = [clients.submit(overload_clients.make, offer, seed) for seed in range(connections)]
    peak = server.resident_bytes()
    while concurrent.futures.wait(futures, timeout=0.005).not_done:
        peak = max(peak, server.resident_bytes())
    tallies, events = zip(*(future.result() for future in futures), strict=True)
    cpu = server.cpu_seconds() - cpu_before
    return _Phase(seconds, Tally.sum(tallies), sum(events, []), peak / MIB, cpu)


def at_ten_times_capacity(bench: Bench) -> Findings:
    """A baseline gets the same requests at the same rate."""
    connections = min(8, max(2, pool.cores() // 2))
    # A shorter phase would hold too few answers for a rate.
    seconds = max(0.3, bench.runs * bench.seconds)
    budget = f"--memory_budget_bytes={_BUDGET_MIB * MIB}"
    with (
        pool.started(connections) as clients,
        servers.each_build(bench.device, bench.baseline, budget) as builds,
    ):
        ours = builds["spectrad"]
        hop = _guess_hop(ours)
        idle_mib = ours.resident_bytes() / MIB

        def run(server: servers.Server, share: float = 1, rate: float = 0) -> _Phase:
            return _run(server, clients, connections, hop, share * seconds, rate)

        def warm_rate() -> float:
            """Off the clock: a GPU gets faster as its plans and kernels are built."""
            run(ours, 0.25)
            ours.await_kernels()
            return run(ours, 0.25).useful()

        while (rate := warm_rate()) > 2 * _AIM and hop > 1:
            hop = _nearer_the_aim(hop, rate)
        for server in builds.values():
            run(server, 0.5)
            server.await_kernels()
        before = {name: run(server) for name, server in builds.items()}
        rate = _FACTOR * before["spectrad"].useful()
        floods = {name: run(server, 2, rate) for name, server in builds.items()}
        after = {name: run(server) for name, server in builds.items()}

    peaks = {who: max(before[who].useful(), after[who].useful()) for who in builds}
    useful = {who: [flood.useful(peaks[who])] for who, flood in floods.items()}
    resident = {who: [flood.peak_mib] for who, flood in floods.items()}
    name = f"{floods['spectrad'].rate(SENT) / peaks['spectrad']:.1f} times capacity"
    useful["its peak"] = [peaks["spectrad"]]
    resident[f"idle, plus a {_BUDGET_MIB} MiB budget"] = [idle_mib + _BUDGET_MIB]
    request = overload_clients.welch(hop, 0)
    phases = [*before.values(), *floods.values(), *after.values()]
    return Findings(
        [
            Comparison(name, unit, peer, theirs, figures["spectrad"])
            for unit, figures in [("useful calls/s", useful), ("resident MiB", resident)]
            for peer, theirs in figures.items()
            if peer != "spectrad"
        ],
        details=[
            row
            for who in builds
            for row in [
                before[who].cells(f"{who} at capacity"),
                floods[who].cells(f"{who} flooded", peaks[who]),
                after[who].cells(f"{who} at capacity again"),
            ]
        ],
        notes=[
            f"overload: a request is a {request.name}, of {len(request.request) >> 10} KiB.",
            f"Capacity, the peak, is the higher of two rates of answers with {_IN_FLIGHT} calls "
            "in flight.",
            f"Ten times means that {connections} connections send at random times, at {_FACTOR} "
            "times the first of those rates, answered or not.",
            f"A useful answer is right, and within its {DEADLINE_SECONDS} s deadline.",
        ],
        failures=Tally.sum(phase.tally for phase in phases).complaints,
    )
