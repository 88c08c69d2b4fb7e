"""Runs the soak's activities, each on a thread, in several processes, and gathers their tallies."""

import contextlib
import dataclasses
import multiprocessing
import multiprocessing.connection
import random
import threading
import time
import traceback
from collections.abc import Callable, Iterator

from harness.checked.tally import Tally
from harness.soak import sharing, traffic, unruly, unruly_local, upkeep
from harness.soak.stage import Phase, Setting, Stage

Activity = Callable[[Stage], None]

# These keep a process busy, and go on until the server turns them away.
_STEADY: list[Activity] = [traffic.small_calls, traffic.streams]
# These mostly wait, so they share a few processes.
_OCCASIONAL: dict[Activity, Phase] = {
    traffic.large_calls: Phase.OVER,
    traffic.pipelines: Phase.OVER,
    traffic.bursts: Phase.OVER,
    traffic.new_keys: Phase.OVER,
    traffic.bad_requests: Phase.OVER,
    traffic.doomed_requests: Phase.OVER,
    traffic.cancellations: Phase.OVER,
    traffic.deadlines: Phase.OVER,
    unruly.stalling: Phase.ENDING,
    unruly.not_reading_a_stream: Phase.ENDING,
    unruly.not_reading_a_socket: Phase.ENDING,
    unruly.vanishing: Phase.ENDING,
    # These end early, so that the server can be seen to let go of all that they held.
    sharing.local_calls: Phase.ENDING,
    sharing.shared_arrays: Phase.ENDING,
    sharing.kept_tensors: Phase.ENDING,
    unruly_local.killed_clients: Phase.ENDING,
    unruly_local.local_garbage: Phase.ENDING,
    unruly_local.not_reading_locally: Phase.ENDING,
    upkeep.tokens: Phase.ENDING,
    upkeep.certificates: Phase.ENDING,
    upkeep.scrapes: Phase.ENDING,
}


@dataclasses.dataclass(frozen=True)
class Report:
    """Where one thread stands."""

    activity: str
    until: Phase
    running: bool
    tally: Tally


def _perform(activity: Activity, stage: Stage) -> None:
    try:
        activity(stage)
    except Exception:
        stage.tally.complain(traceback.format_exc())


def _work(
    setting: Setting,
    activities: dict[Activity, Phase],
    seed: int,
    parent: multiprocessing.connection.Connection,
) -> None:
    """Reports until all threads have ended, or the parent has."""
    threads = []
    for activity, until in activities.items():
        stage = Stage(setting, until, random.Random(f"{seed} {activity.__name__}"))
        thread = threading.Thread(target=_perform, args=(activity, stage), daemon=True)
        thread.start()
        threads.append((activity.__name__.replace("_", " "), stage, thread))
    while True:
        reports = [
            Report(name, stage.until, thread.is_alive(), Tally.sum([stage.tally]))
            for name, stage, thread in threads
        ]
        parent.send(reports)
        if not any(report.running for report in reports):
            return
        time.sleep(0.1)


def _shares(processes: int, faulty: bool) -> list[dict[Activity, Phase]]:
    occasional = [each for each in _OCCASIONAL if faulty or each is not traffic.doomed_requests]
    few = max(1, processes // 3)
    shares = [{each: _OCCASIONAL[each] for each in occasional[i::few]} for i in range(few)]
    return shares + [dict.fromkeys(_STEADY, Phase.OVER)] * (processes - few)


class Crew:
    """The latest reports of the processes. They are read only during follow()."""

    def __init__(self, pipes: list[multiprocessing.connection.Connection]) -> None:
        self._open = list(pipes)
        self._reports: dict[object, list[Report]] = {pipe: [] for pipe in pipes}

    def follow(self, seconds: float, until: Callable[[], bool] = lambda: False) -> None:
        end = time.monotonic() + seconds
        while not until() and (left := end - time.monotonic()) > 0:
            time.sleep(min(left, 0.02))
            for pipe in list(self._open):
                try:
                    while pipe.poll():
                        self._reports[pipe] = pipe.recv()
                except (EOFError, OSError):
                    self._open.remove(pipe)

    def reports(self) -> list[Report]:
        return [report for reports in self._reports.values() for report in reports]

    def has_started(self) -> bool:
        return all(self._reports.values())

    def has_lost_a_process(self) -> bool:
        return len(self._open) < len(self._reports)

    def running(self, until: Phase) -> list[str]:
        """The activities that still run, of those that end with this phase or before."""
        return [each.activity for each in self.reports() if each.running and each.until <= until]


@contextlib.contextmanager
def started(setting: Setting, processes: int, seed: int) -> Iterator[Crew]:
    context = multiprocessing.get_context("spawn")
    with contextlib.ExitStack() as stack:
        pipes = []
        for i, share in enumerate(_shares(processes, setting.faulty)):
            ours, theirs = context.Pipe(duplex=False)
            process = context.Process(target=_work, args=(setting, share, seed << 16 | i, theirs))
            process.start()
            stack.callback(process.join)
            stack.callback(process.kill)
            theirs.close()
            pipes.append(stack.enter_context(ours))
        yield Crew(pipes)
