"""Loads that keep a fixed number of calls in flight, on spectrad and on the echo."""

import dataclasses

from harness.serve import calls
from harness.serve.bench import Bench
from harness.serve.findings import Findings, Series, compare


@dataclasses.dataclass(frozen=True)
class ClosedLoop:
    what: str
    requests: list[calls.Call]
    connections: int
    in_flight: int
    # Bounds on spectrad's figure over the echo's, by unit.
    at_least: dict[str, float] = dataclasses.field(default_factory=dict)
    at_most: dict[str, float] = dataclasses.field(default_factory=dict)

    def __str__(self) -> str:
        return f"{self.what}, {self.connections} x {self.in_flight}"

    def __call__(self, bench: Bench) -> Findings:
        """The servers take turns, so that a drift of the machine hits both."""
        flags = {"connections": self.connections, "in_flight": self.in_flight}
        echoed, served = Series(str(self), "echo"), Series(str(self), "spectrad")
        # Off the clock: heaps grow, and plans for larger batches are built.
        for server in bench.spectrad, bench.echo:
            bench.run(server, self.requests, 0.4, warm_up_seconds=0, **flags)
        for _ in range(bench.runs):
            echoed.runs.append(bench.run(bench.echo, self.requests, 1, **flags))
            served.runs.append(bench.run(bench.spectrad, self.requests, 1, **flags))
        size = self.requests[0].input_bytes
        return Findings(
            [compare(echoed, served, unit, size, at_least=x) for unit, x in self.at_least.items()]
            + [compare(echoed, served, unit, size, at_most=x) for unit, x in self.at_most.items()],
            [echoed, served],
        )


def _large(mebibytes: int, inputs: int, in_flight: int) -> ClosedLoop:
    requests = calls.variants(calls.rows_of_1024(128 * mebibytes), inputs)
    return ClosedLoop(f"{mebibytes} MiB", requests, 8, in_flight, {"GB/s": 0.8})


def _grid(*shape: int) -> ClosedLoop:
    requests = calls.variants(calls.Call("complex128", shape, axes=3), 2)
    return ClosedLoop(f"complex128{list(shape)}", requests, 8, 1, {"GB/s": 0.75})


SMALL_CALLS = calls.variants(calls.SMALL, 32)
_STREAMED = [dataclasses.replace(call, streamed=True) for call in SMALL_CALLS]

LOADS = {
    "small": ClosedLoop("complex64[1024]", SMALL_CALLS, 8, 32, {"calls/s": 0.85}, {"p99, ms": 1.5}),
    "stream": ClosedLoop("complex64[1024] on streams", _STREAMED, 8, 32, {"calls/s": 0.8}),
    "serial": ClosedLoop("complex64[1024]", SMALL_CALLS, 1, 1, at_most={"p50, ms": 1.25}),
    "1mib": _large(1, inputs=8, in_flight=4),
    "16mib": _large(16, inputs=2, in_flight=2),
    "mixed": ClosedLoop("50 shapes and kinds", calls.mixed(), 8, 32, {"calls/s": 0.75}),
    "grid36": _grid(36, 36, 36),
    "grid120": _grid(120, 120, 120),
    "grid192": _grid(192, 54, 54),
}
