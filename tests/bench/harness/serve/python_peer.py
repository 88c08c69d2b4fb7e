"""spectrad beside python_server.py, in as many processes as serve that best."""

import contextlib
import math
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from harness import load, programs, servers
from harness.serve.bench import Bench
from harness.serve.closed_loop import LOADS
from harness.serve.findings import Findings, Series, compare

_SMALL = LOADS["small"]


@contextlib.contextmanager
def _started(library: str, count: int) -> Iterator[list[servers.Server]]:
    """Starts all at once, since importing CuPy and opening the GPU take seconds."""
    command = [sys.executable, str(Path(__file__).with_name("python_server.py")), library]
    paths = filter(None, [str(programs.find("python")), os.environ.get("PYTHONPATH")])
    # PYTHONSAFEPATH keeps this folder's modules from hiding those of a library.
    env = os.environ | {"PYTHONPATH": os.pathsep.join(paths), "PYTHONSAFEPATH": "1"}
    with contextlib.ExitStack() as stack:
        processes = []
        for _ in range(count):
            process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=env
            )
            processes.append(stack.enter_context(process))
        for process in processes:
            stack.callback(process.kill)
        addresses = [programs.ready_address(each, f"grpcio + {library}") for each in processes]
        yield [
            stack.enter_context(servers.connected(address, process.pid))
            for address, process in zip(addresses, processes, strict=True)
        ]


def compare_with_best(bench: Bench) -> Findings:
    """Each process has its own port and an equal share of the connections."""
    library, counts = bench.array_library, bench.python_processes
    with _started(library, max(counts)) as peers:
        recordings = bench.record(_SMALL.requests[:4], peers[0])

        def run(count: int, share: float = 1) -> load.Run:
            connections = count * math.ceil(_SMALL.connections / count)
            in_flight = max(1, _SMALL.connections * _SMALL.in_flight // connections)
            return load.generate_load(
                peers[:count],
                share * bench.seconds,
                recordings=recordings,
                connections=connections,
                in_flight=in_flight,
            )

        # Off the clock: each thread builds its own plan.
        run(max(counts), 0.4)
        sweep = {n: Series("the sweep", f"grpcio + {library} x {n}", [run(n)]) for n in counts}
        best = max(sweep, key=lambda count: sweep[count].median("calls_per_second"))
        theirs, ours = Series(str(_SMALL), sweep[best].server), Series(str(_SMALL), "spectrad")
        for _ in range(bench.runs):
            theirs.runs.append(run(best))
            ours.runs.append(_SMALL.run(bench, bench.servers["spectrad"]))
    return Findings(compare([theirs, ours], "calls/s"), [*sweep.values(), theirs, ours])
