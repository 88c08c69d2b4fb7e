"""Clients that keep to the protocol, though not all of their requests can succeed."""

import contextlib
import itertools
import time

from harness.checked.case import Case, padded
from harness.checked.client import Client, excusing
from harness.checked.tally import RIGHT
from harness.soak import catalogue
from harness.soak.stage import Stage

# More than the plan cache holds, but few enough to have come up early in a run: cuFFT keeps the
# kernels that it loads for a length.
_NEW_LENGTHS = range(100, 420)


def _together(stage: Stage, client: Client, cases: list[Case]) -> None:
    futures = [client.start(case) for case in cases]
    outcomes = [client.finish(case, future) for case, future in zip(cases, futures, strict=True)]
    if RIGHT not in outcomes:
        stage.rest(0.05)


def small_calls(stage: Stage) -> None:
    cases = catalogue.small(stage.rng, "Fft") + catalogue.selections(stage.rng)
    with stage.connect() as client:
        while stage.going():
            _together(stage, client, stage.rng.choices(cases, k=32))


def streams(stage: Stage) -> None:
    """A bad request among the others must fail alone, and in its place."""
    good = catalogue.small(stage.rng, "Compute") * 8 + catalogue.pipelines(stage.rng)
    cases = good * 8 + catalogue.bad(stage.rng)
    with stage.connect() as client:
        while stage.going():
            if client.stream(stage.rng.choices(cases, k=stage.rng.randint(1, 1000))) != "OK":
                stage.rest(0.05)


def pipelines(stage: Stage) -> None:
    cases = catalogue.pipelines(stage.rng) + catalogue.pipelines(stage.rng)
    with stage.connect() as client:
        while stage.rest(0.01):
            _together(stage, client, cases)


def large_calls(stage: Stage) -> None:
    cases = catalogue.large(stage.rng)
    with stage.connect() as client:
        while stage.rest(0.1):
            _together(stage, client, stage.rng.sample(cases, 2))


def new_keys(stage: Stage) -> None:
    """A key is a length of the transform and one of the input."""
    lengths = itertools.cycle(stage.rng.sample(_NEW_LENGTHS, len(_NEW_LENGTHS)))
    with stage.connect() as client:
        while stage.rest(0.01):
            cases = [
                padded((stage.rng.randint(1, 4096),), length, stage.rng.getrandbits(64))
                for length in itertools.islice(lengths, 2)
            ]
            _together(stage, client, cases)


def bad_requests(stage: Stage) -> None:
    cases = [
        *catalogue.bad(stage.rng),
        Case("no such method", "None", b"", refusal="UNIMPLEMENTED"),
    ]
    with stage.connect() as client:
        while stage.rest(0.05):
            _together(stage, client, cases)


def doomed_requests(stage: Stage) -> None:
    """A failed plan empties the plan cache, so that one comes seldom."""
    *frequent, plan = catalogue.doomed(stage.rng)
    with stage.connect() as client:
        for turn in itertools.count():
            _together(stage, client, frequent + [plan] * (turn % 200 == 0))
            if not stage.rest(0.2):
                return


def _short_and_long(stage: Stage) -> list[Case]:
    small = catalogue.small(stage.rng, "Compute")[:4]
    return [*small, catalogue.mebibyte(stage.rng), catalogue.swelling(stage.rng)]


def cancellations(stage: Stage) -> None:
    """Every other call is left to finish, and must not suffer."""
    cases, cancelled = _short_and_long(stage), excusing(CANCELLED="cancelled")
    with stage.connect() as client:
        while stage.rest(0.05):
            calls = [(case, client.start(case)) for case in stage.rng.choices(cases, k=8)]
            time.sleep(stage.rng.uniform(0, 0.002))
            for case, future in calls[::2]:
                future.cancel()
                client.finish(case, future, cancelled)
            for case, future in calls[1::2]:
                client.finish(case, future)
            client.stream(cases, cancelled, lambda call: stage.rng.random() < 0.3 and call.cancel())


def deadlines(stage: Stage) -> None:
    """The server cancels a call whose time is up, which its client may see first."""
    cases = _short_and_long(stage)
    expired = excusing(DEADLINE_EXCEEDED="expired", CANCELLED="expired")
    with stage.connect() as client:
        while stage.rest(0.01):
            case = stage.rng.choice(cases)
            client.finish(case, client.start(case, 10 ** stage.rng.uniform(-4, -1.5)), expired)


def bursts(stage: Stage) -> None:
    """Four new connections at once ask for four times the budget, and upload a quarter of it."""
    mebibytes = stage.setting.budget_bytes >> 20
    cases = [catalogue.swelling(stage.rng, 8)] * (mebibytes // 2)
    cases += [catalogue.mebibyte(stage.rng)] * (mebibytes // 4)
    while stage.going():
        stage.rng.shuffle(cases)
        with contextlib.ExitStack() as stack:
            clients = itertools.cycle([stack.enter_context(stage.connect()) for _ in range(4)])
            calls = [(it, case, it.start(case)) for case, it in zip(cases, clients, strict=False)]
            while calls:
                client, case, future = calls.pop()
                client.finish(case, future)
        stage.rest(8)
