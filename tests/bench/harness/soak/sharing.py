"""Clients of the local socket that keep to the protocol: the Python client, in each of its ways."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import scipy.fft  # type: ignore[import-untyped]

from harness import callers, servers
from harness.checked.case import Case, tensor
from harness.checked.client import PATIENCE_SECONDS
from harness.checked.tally import LOST, RIGHT, SENT, WRONG
from harness.serve.calls import Array, noise
from harness.soak.stage import Stage


@contextlib.contextmanager
def _client(stage: Stage) -> Iterator[Any]:
    """By the socket's path, or from gRPC. It does not retry, so that every refusal is counted."""
    spectrad, files = callers.package(), stage.setting.credentials
    address, tls = f"local:{stage.setting.socket_path}", None
    if stage.rng.random() < 0.5:
        address = stage.setting.target.address
        if files.tls:
            names = {
                "ca_file": "authority.pem",
                "cert_file": "client.pem",
                "key_file": "client.key",
            }
            tls = spectrad.Tls(**{option: files.folder / name for option, name in names.items()})
    options = {"timeout": PATIENCE_SECONDS, "retry_for": 0, "token": files.token, "tls": tls}
    with spectrad.Client(address, **options) as client:
        yield client


def _check(stage: Stage, case: Case, work: Callable[[], Array], may_expire: bool = False) -> None:
    stage.tally.count(SENT)
    try:
        output = work()
    except callers.package().Error as error:
        expired = may_expire and error.code == "DEADLINE_EXCEEDED"
        kind = "expired" if expired else stage.excuse(error.code, str(error))
        outcome = kind or (LOST if error.code == "DEADLINE_EXCEEDED" else WRONG)
        flaw = "" if kind else f"{error.code}: {error}"
    else:
        flaw = case.flaw_of(servers.messages().ComputeResponse(output=tensor(output)))
        outcome = WRONG if flaw else RIGHT
    stage.tally.count(outcome, flaw and f"{case.name}: {flaw}")
    if outcome != RIGHT:
        stage.rest(0.02)


def _noise(stage: Stage, *shape: int) -> Array:
    return noise("complex64", shape, stage.rng.getrandbits(64))


def _expecting(name: str, output: Array) -> Case:
    return Case(f"{name} of {list(output.shape)}", "Compute", b"", {"output": output})


def local_calls(stage: Stage) -> None:
    """Ordinary arrays. A call that expires must not write into a later result."""
    inputs = [_noise(stage, rows, 1024) for rows in (1, 1, 1, 1, 16, 128, 1024)]
    cases = [(x, _expecting("fft", scipy.fft.fft(x))) for x in inputs]
    while True:
        with _client(stage) as patient:
            for _ in range(stage.rng.randint(1, 200)):
                hasty = stage.rng.random() < 0.1
                seconds = 10 ** stage.rng.uniform(-4, -2) if hasty else PATIENCE_SECONDS
                client, (x, case) = patient.with_timeout(seconds), stage.rng.choice(cases)
                _check(stage, case, functools.partial(client.fft, x), hasty)
                if not stage.rest(0.002):
                    return


def shared_arrays(stage: Stage) -> None:
    """Each pair of arrays serves a few calls, and is dropped."""
    inputs = [_noise(stage, *shape) for shape in [(1024,), (3, 1000), (256, 1024), (1 << 18,)]]
    cases = [(x, _expecting("shared fft", scipy.fft.fft(x))) for x in inputs]

    def transform_thrice(client: Any, x: Array) -> Array:
        shared, out = (client.empty(x.shape, x.dtype) for _ in range(2))
        for source in x[::-1], -x, x:
            shared[...] = source
            client.fft(shared, out=out)
        return np.array(out)

    while stage.going():
        with _client(stage) as client:
            for x, case in stage.rng.choices(cases, k=50):
                if stage.rest(0.02):
                    _check(stage, case, functools.partial(transform_thrice, client, x))


def kept_tensors(stage: Stage) -> None:
    """The operands together are more than the server keeps, so they are evicted and come back."""
    x, steps = _noise(stage, 1 << 18), callers.package().Steps()
    count = stage.setting.budget_bytes // 8 // x.nbytes
    factors = [_noise(stage, len(x)) for _ in range(min(count, 64))]
    with _client(stage) as client:
        cases = [
            (steps.multiply(client.keep(factor)), _expecting("a kept product", x * factor))
            for factor in factors
        ]
        kept = client.keep(x)

        def multiply(product: Any) -> Any:
            return client.compute(kept, product).output

        while stage.rest(0.02):
            product, case = stage.rng.choice(cases)
            _check(stage, case, functools.partial(multiply, product))
