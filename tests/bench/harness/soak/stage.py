"""What the soak gives each of its activities."""

import ctypes
import dataclasses
import enum
import random
import time
from collections.abc import Mapping
from pathlib import Path

from harness.checked.client import Client, Target, excuse_overload
from harness.checked.tally import Tally
from harness.soak.credentials import Credentials


class Phase(enum.IntEnum):
    RUNNING = 0
    # The activities that would hold up a drain, or need the server to stay, come to an end.
    ENDING = 1
    # The server has been sent SIGTERM, or is about to be.
    STOPPING = 2
    OVER = 3


@dataclasses.dataclass(frozen=True)
class Setting:
    """The same in all processes."""

    target: Target
    credentials: Credentials
    socket_path: Path
    metrics_url: str
    budget_bytes: int
    faulty: bool
    # A Phase, in shared memory.
    phase: ctypes.c_int


@dataclasses.dataclass
class Stage:
    """Belongs to one thread."""

    setting: Setting
    # The activity is to end when this phase comes.
    until: Phase
    rng: random.Random
    tally: Tally = dataclasses.field(default_factory=Tally)
    _turned_away: bool = False

    def going(self) -> bool:
        return self.setting.phase.value < self.until and not self._turned_away

    def rest(self, seconds: float) -> bool:
        """Sleeps, unless the activity is to end. Returns going()."""
        end = time.monotonic() + seconds
        while self.going() and (left := end - time.monotonic()) > 0:
            time.sleep(min(left, 0.05))
        return self.going()

    def connect(self, address: str = "", options: Mapping[str, int] | None = None) -> Client:
        """A new connection to the server, or to a relay in front of it."""
        target = self.setting.target
        target = dataclasses.replace(target, address=address or target.address)
        return Client(target, self.tally, self.excuse, options)

    def excuse(self, code: str, message: str) -> str:
        """The failures that any request may meet."""
        injected = ("INTERNAL", "injected"), ("UNAVAILABLE", "cannot allocate")
        if self.setting.faulty and any(code == c and words in message for c, words in injected):
            return "injected"
        if kind := excuse_overload(code, message):
            return kind
        if self.setting.phase.value >= Phase.STOPPING and code in ("UNAVAILABLE", "CANCELLED"):
            self._turned_away = True
            if "server is stopping" in message:
                return "stopping"
            # Once no call is open, gRPC cancels those that have just come, and closes the port.
            return "stopped" if code == "UNAVAILABLE" else "cancelled by the stop"
        return ""
