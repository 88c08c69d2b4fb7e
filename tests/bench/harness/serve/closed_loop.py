"""Loads that keep a fixed number of calls in flight, on each server in turn."""

import dataclasses

from harness import load, timing
from harness.serve import calls
from harness.serve.bench import Bench
from harness.serve.findings import Findings, compare, series_of
from harness.servers import Server


@dataclasses.dataclass(frozen=True)
class ClosedLoop:
    what: str
    requests: list[calls.Call]
    connections: int
    in_flight: int
    # The figures to compare.
    units: list[str]

    def __str__(self) -> str:
        return f"{self.what}, {self.connections} x {self.in_flight}"

    def run(self, bench: Bench, server: Server, share: float = 1) -> load.Run:
        flags = {"connections": self.connections, "in_flight": self.in_flight}
        return bench.run(server, self.requests, share, **flags)

    def __call__(self, bench: Bench) -> Findings:
        # Off the clock: heaps grow, and plans and kernels are built.
        for server in bench.servers.values():
            self.run(bench, server, 0.7)
            server.await_kernels()
        runs = timing.in_turns(bench.servers, bench.runs, lambda server: self.run(bench, server))
        series, size = series_of(str(self), runs), self.requests[0].input_bytes
        return Findings([c for unit in self.units for c in compare(series, unit, size)], series)


def _large(mebibytes: int, inputs: int, in_flight: int) -> ClosedLoop:
    requests = calls.variants(calls.rows_of_1024(128 * mebibytes), inputs)
    return ClosedLoop(f"{mebibytes} MiB", requests, 8, in_flight, ["GB/s"])


def _grid(*shape: int) -> ClosedLoop:
    requests = calls.variants(calls.Call("complex128", shape, axes=3), 2)
    return ClosedLoop(f"complex128{list(shape)}", requests, 8, 1, ["GB/s"])


SMALL_CALLS = calls.variants(calls.SMALL, 32)
_STREAMED = [dataclasses.replace(call, streamed=True) for call in SMALL_CALLS]

LOADS = {
    "small": ClosedLoop("complex64[1024]", SMALL_CALLS, 8, 32, ["calls/s", "p99, ms"]),
    "stream": ClosedLoop("complex64[1024] on streams", _STREAMED, 8, 32, ["calls/s"]),
    "serial": ClosedLoop("complex64[1024]", SMALL_CALLS, 1, 1, ["p50, ms"]),
    "1mib": _large(1, inputs=8, in_flight=4),
    "16mib": _large(16, inputs=2, in_flight=2),
    "mixed": ClosedLoop("50 shapes and kinds", calls.mixed(), 8, 32, ["calls/s"]),
    "grid36": _grid(36, 36, 36),
    "grid120": _grid(120, 120, 120),
    "grid192": _grid(192, 54, 54),
}
