"""Memory that is kept between calls, because touching new pages takes longer than filling them."""

import contextlib
import time
from collections.abc import Callable

from spectrad import _threads
from spectrad._arrays import Array

# Less than the default of `retry_for`, so that a caller whom this memory keeps out gets its turn.
_KEEP_SECONDS = 4.0


class Spares:
    """Blocks of bytes that are not in use, by size. Thread-safe, and a finalizer may call it.

    Those that have lain unused for a few seconds are passed to `release`.
    """

    def __init__(self, release: Callable[[Array], None] = lambda _: None) -> None:
        self._release = release
        # Each block with the time when it came, the latest last.
        self._blocks: dict[int, list[tuple[Array, float]]] = {}
        self._will_trim = False

    def take(self, size: int) -> Array | None:
        try:
            return self._blocks[size].pop()[0]
        except LookupError:
            return None

    def put(self, block: Array) -> None:
        self._blocks.setdefault(len(block), []).append((block, time.monotonic()))
        if not self._will_trim:
            self._trim_later()

    def count(self, size: int) -> int:
        return len(self._blocks.get(size, ()))

    def bytes(self) -> int:
        return sum(size * len(blocks) for size, blocks in self._blocks.copy().items())

    def trim(self, most_bytes: int = 0, unused_for: float = 0) -> bool:
        """Returns whether it got down to `most_bytes`."""
        held, latest = self.bytes(), time.monotonic() - unused_for
        for size, blocks in sorted(self._blocks.copy().items(), reverse=True):
            with contextlib.suppress(IndexError):
                while held > most_bytes and blocks[0][1] <= latest:
                    self._release(blocks.pop(0)[0])
                    held -= size
        return held <= most_bytes

    def _trim_later(self) -> None:
        self._will_trim = True
        _threads.post(self._trim_after_pause)

    def _trim_after_pause(self) -> None:
        time.sleep(_KEEP_SECONDS / 4)
        self._will_trim = False
        if not self.trim(0, _KEEP_SECONDS) and not self._will_trim:
            self._trim_later()
