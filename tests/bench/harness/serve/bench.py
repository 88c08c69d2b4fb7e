"""What the loads share: the settings, the servers, and the calls recorded so far."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from harness import load
from harness.serve.calls import Call
from harness.servers import Server


@dataclasses.dataclass(frozen=True)
class Keys:
    """The size of the load "keys", and its time limit."""

    keys: int = 100_000
    lengths: int = 2_000
    seconds: float = 180


@dataclasses.dataclass
class Bench:
    device: str
    runs: int
    seconds: float
    # For the server in Python: "cupy" or "numpy", and the numbers of processes to try.
    array_library: str
    python_processes: list[int]
    # The folder of another build, to compare ours with.
    baseline: Path | None
    # "spectrad", and one or both of "echo" and "baseline".
    servers: dict[str, Server]
    folder: Path
    keys: Keys = Keys()
    # spectrad has seen no length from here on, short of those of the largest requests.
    new_length: int = 8193
    _recordings: dict[tuple[int, Call], str] = dataclasses.field(default_factory=dict)

    def record(self, calls: Sequence[Call], server: Server) -> list[str]:
        """Checks each answer once. The load generator then requires the same bits."""
        for call in calls:
            if (server.pid, call) not in self._recordings:
                x = call.input()
                request = call.request(x)
                answer = server.call(call.rpc, request)
                call.check(x, answer)
                stem = self.folder / str(len(self._recordings))
                self._recordings[server.pid, call] = load.save(stem, call.rpc, request, answer)
        return [self._recordings[server.pid, call] for call in calls]

    def expectations(self, server: Server, calls: Sequence[Call]) -> dict[str, object]:
        """The load generator's flags for the echo or a spectrad. Each build has its own bits."""
        recorded = self.record(calls, self.servers["baseline" if server.build else "spectrad"])
        return {"recordings": recorded, "echo": server is self.servers.get("echo")}

    def run(
        self, server: Server, calls: Sequence[Call], share: float = 1, **flags: object
    ) -> load.Run:
        """Loads a server for this `share` of a run's time. Only a warm-up takes less than all."""
        flags |= self.expectations(server, calls)
        return load.generate_load([server], share * self.seconds, **flags)
