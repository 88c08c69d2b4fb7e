"""Clients that stall, never read or vanish. The server must let go of them in bounded time."""

import time

import grpc  # type: ignore[import-untyped]

from harness.checked.client import PATIENCE_SECONDS, excusing
from harness.checked.tally import RIGHT
from harness.soak import catalogue
from harness.soak.relay import Relay, Trouble
from harness.soak.stage import Stage

# The server waits 20 s for a client, and 2 s more for its socket.
_DEAF_SECONDS = 30


def stalling(stage: Stage) -> None:
    """Sends a part of a message. Only the server's own status counts as its letting go."""
    case = catalogue.mebibyte(stage.rng)

    def excuse(code: str, message: str) -> str:
        if code == "DEADLINE_EXCEEDED" and "stalled" in message:
            return "cut off"
        return "cancelled" if code == "CANCELLED" and not stage.going() else ""

    while stage.rest(0.1):
        after = stage.rng.randint(50_000, 900_000)
        with (
            Relay(stage.setting.target.address, Trouble.STALL, after) as relay,
            stage.connect(relay.address) as client,
        ):
            future = client.start(case, PATIENCE_SECONDS)
            while not future.done() and stage.rest(0.1):
                pass
            future.cancel()
            client.finish(case, future, excuse)


def _never_read(stage: Stage, blocks_socket: bool) -> None:
    cases = [catalogue.swelling(stage.rng)] * 24
    # A window that stays small, or one so large that only the socket holds the server back.
    window = 1 << 30 if blocks_socket else 64 << 10
    options = {"grpc.http2.bdp_probe": 0, "grpc.http2.lookahead_bytes": window}

    def excuse(code: str, message: str) -> str:
        if code not in ("CANCELLED", "UNAVAILABLE") or time.monotonic() < wakes and stage.going():
            return ""
        return "cut off" if time.monotonic() >= wakes else "cancelled"

    def ignore(call: grpc.Call) -> None:
        if not stage.rest(wakes - time.monotonic()):
            call.cancel()
        relay.hear_again()

    while stage.rest(0.1):
        wakes, right = time.monotonic() + _DEAF_SECONDS, stage.tally.counts[RIGHT]
        after = 200_000 if blocks_socket else 1 << 40
        with (
            Relay(stage.setting.target.address, Trouble.DEAFEN, after) as relay,
            stage.connect(relay.address, options) as client,
        ):
            client.stream(cases, excuse, ignore)
        if stage.tally.counts[RIGHT] - right > len(cases) // 2:
            stage.tally.complain(f"the server kept responses that lay unread for {_DEAF_SECONDS} s")


def not_reading_a_stream(stage: Stage) -> None:
    _never_read(stage, blocks_socket=False)


def not_reading_a_socket(stage: Stage) -> None:
    _never_read(stage, blocks_socket=True)


def vanishing(stage: Stage) -> None:
    """Resets the connection anywhere from its handshake to its last response."""
    upload, download = catalogue.mebibyte(stage.rng), catalogue.swelling(stage.rng)
    vanished = excusing(UNAVAILABLE="vanished")
    while stage.rest(0.2):
        after = int(10 ** stage.rng.uniform(2, 6.7))
        with (
            Relay(stage.setting.target.address, Trouble.VANISH, after) as relay,
            stage.connect(relay.address) as client,
        ):
            future = client.start(upload)
            client.stream([download, upload, download], vanished)
            client.finish(upload, future, vanished)
