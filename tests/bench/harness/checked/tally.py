"""Counts what became of requests."""

import collections
import dataclasses
from collections.abc import Iterable

SENT = "sent"
RIGHT = "right"
# A result that is not the reference's, or a status that the request must not get.
WRONG = "wrong"
# No answer in time, or a stream that ended well without one.
LOST = "lost"

_MOST_COMPLAINTS = 20


@dataclasses.dataclass
class Tally:
    """Any outcome but those above names a refusal or a failure that was to be expected.

    One thread counts, but any may copy it with sum().
    """

    counts: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    # What was done besides requests, by name.
    chores: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    # The first few things that went wrong.
    complaints: list[str] = dataclasses.field(default_factory=list)

    @classmethod
    def sum(cls, parts: Iterable["Tally"]) -> "Tally":
        total = cls()
        for part in parts:
            total.counts.update(dict(part.counts))
            total.chores.update(dict(part.chores))
            for complaint in part.complaints:
                total.complain(complaint)
        return total

    def count(self, outcome: str, complaint: str = "", times: int = 1) -> None:
        self.counts[outcome] += times
        if complaint and times:
            self.complain(f"{outcome}: {complaint}")

    def complain(self, complaint: str) -> None:
        if len(self.complaints) < _MOST_COMPLAINTS and complaint not in self.complaints:
            self.complaints.append(complaint)

    def expected(self) -> dict[str, int]:
        """The refusals and failures by kind, the most frequent first."""
        others = SENT, RIGHT, WRONG, LOST
        return {kind: n for kind, n in self.counts.most_common() if n and kind not in others}

    def lost(self) -> int:
        """With the requests that have no outcome yet."""
        settled = self.counts[RIGHT] + self.counts[WRONG] + sum(self.expected().values())
        return self.counts[SENT] - settled
