"""Prints what a soak found, and says whether the server passed."""

from collections.abc import Iterator

from harness import memory, report
from harness.checked.tally import RIGHT, SENT, WRONG, Tally
from harness.soak.course import Options, Record
from harness.soak.credentials import TOKEN_PREFIX

# In a shorter run, heaps and caches are still filling.
SECONDS_TO_JUDGE_MEMORY = 120
_LOG_LINES = 15


def _by_activity(record: Record) -> dict[str, Tally]:
    names = sorted({each.activity for each in record.reports})
    return {
        name: Tally.sum(each.tally for each in record.reports if each.activity == name)
        for name in names
    }


def _listed(counts: dict[str, int]) -> str:
    return "; ".join(f"{count:,} {name}" for name, count in counts.items())


def _cells(name: str, tally: Tally) -> dict[str, str]:
    return {
        "activity": name,
        "sent": f"{tally.counts[SENT]:,}",
        "right": f"{tally.counts[RIGHT]:,}",
        "wrong": f"{tally.counts[WRONG]:,}",
        "lost": f"{tally.lost():,}",
        "refused or failed as expected": _listed(tally.expected()),
    }


def paragraphs(options: Options, record: Record) -> Iterator[str]:
    tallies = _by_activity(record)
    total = Tally.sum(tallies.values())
    if record.device:
        faults = f"1 fault in {options.fault_every}" if options.fault_every else "no faults"
        security = "mutual TLS and tokens" if record.tls else "tokens, NO TLS (openssl is missing)"
        yield (
            f"server: {options.program} on {record.device}; {faults}; {security}; "
            f"a budget of {options.memory_budget_bytes >> 20:,} MiB\n"
            f"host:   {report.describe_cpu()}; {options.processes} client processes on loopback"
        )
    if rows := [_cells(name, tally) for name, tally in tallies.items() if tally.counts[SENT]]:
        yield report.table(rows)
    if record.samples:
        yield report.table(memory.rows(record.samples))
    if lines := record.log.splitlines():
        yield "\n".join([f"The server logged {len(lines)} lines:", *lines[:_LOG_LINES]])
    if record.device:
        judged = options.seconds >= SECONDS_TO_JUDGE_MEMORY
        yield "\n".join(
            [
                f"{total.counts[SENT]:,} requests in {record.seconds:.0f} s: "
                f"{total.counts[RIGHT]:,} right, {total.counts[WRONG]:,} wrong, "
                f"{total.lost():,} lost",
                f"as expected: {_listed(total.expected())}",
                f"meanwhile: {_listed(total.chores)}",
                *map(str, memory.trends(record.samples)),
                *([] if judged else [f"memory is judged from {SECONDS_TO_JUDGE_MEMORY} s on"]),
                f"SIGTERM under load: exit code {record.exit_code} "
                f"after {record.seconds_to_exit:.1f} s",
            ]
        )


def failures(options: Options, record: Record) -> Iterator[str]:
    yield from record.failures
    if not record.device:
        return
    tallies = _by_activity(record)
    for name, tally in tallies.items():
        yield from (f"{name}: {complaint}" for complaint in tally.complaints[:5])
    total = Tally.sum(tallies.values())
    if total.counts[WRONG] or total.lost():
        yield f"{total.counts[WRONG]:,} requests were answered wrongly, and {total.lost():,} lost"
    if not total.counts[RIGHT]:
        yield "no request was answered rightly"
    if options.seconds >= SECONDS_TO_JUDGE_MEMORY:
        trends = memory.trends(record.samples)
        yield from (f"{trend.what} memory is not flat" for trend in trends if not trend.flat)
        if not trends:
            yield "memory could not be measured"
    if record.exit_code != 0:
        yield f"the server's exit code is {record.exit_code}"
    if "cancelling the calls" in record.log:
        yield "the server did not finish its calls within --drain_timeout"
    if TOKEN_PREFIX in record.log:
        yield "the server logged a token"
