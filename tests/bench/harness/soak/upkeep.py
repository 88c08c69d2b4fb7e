"""What an operator does to a running server: new tokens, new certificates, and scrapes."""

import dataclasses
import time
from collections.abc import Callable

from harness import metrics
from harness.checked.client import PATIENCE_SECONDS, excusing
from harness.checked.tally import RIGHT
from harness.soak import catalogue, credentials
from harness.soak.stage import Stage


def _await_reload(stage: Stage, what: str, has_happened: Callable[[], bool]) -> bool:
    end = time.monotonic() + PATIENCE_SECONDS
    while stage.rest(0.1):
        if has_happened():
            stage.tally.chores[what] += 1
            return True
        if time.monotonic() > end:
            stage.tally.complain(f"one of the {what} did not happen in {PATIENCE_SECONDS} s")
            break
    return False


def tokens(stage: Stage) -> None:
    """Once a new token works, the one before it must not, and neither must none."""
    welcome = catalogue.small(stage.rng, "Fft")[0]
    unwelcome = dataclasses.replace(welcome, name="no valid token", refusal="UNAUTHENTICATED")
    not_yet = excusing(UNAUTHENTICATED="unauthenticated")
    old = credentials.new_token()
    with stage.connect() as client:
        while stage.going():
            new = client.token = credentials.new_token()
            stage.setting.credentials.allow(new)
            if _await_reload(
                stage, "token reloads", lambda: client.call(welcome, not_yet) == RIGHT
            ):
                for token in old, "":
                    client.token = token
                    client.call(unwelcome)
            old = new
            stage.rest(1)


def certificates(stage: Stage) -> None:
    files, address = stage.setting.credentials, stage.setting.target.address
    case = catalogue.small(stage.rng, "Fft")[0]

    def shows_new() -> bool:
        return files.certificate_shown(address) == new

    while files.tls and stage.going():
        new = files.renew_certificate()
        if _await_reload(stage, "certificate reloads", shows_new):
            with stage.connect() as client:
                client.call(case)
        stage.rest(2)


def scrapes(stage: Stage) -> None:
    before: dict[str, float] = {}
    while stage.rest(0.2):
        page = metrics.scrape(stage.setting.metrics_url)
        stage.tally.chores["scrapes"] += 1
        for name, value in before.items():
            if name.partition("{")[0].endswith("_total") and page.get(name, -1) < value:
                stage.tally.complain(f"the counter {name} fell")
        before = page
