"""What the Python package says of itself: help(), repr and its version."""

import inspect
import pydoc
import re

import numpy as np
import pytest
import spectrad
from spectrad import Steps

CLASSES = [spectrad.Client, spectrad.AsyncClient, Steps]
PUBLIC = {
    name: getattr(module, name)
    for module in [spectrad, spectrad.signal]
    for name in module.__all__
    if name not in ("Error", "signal")
} | {
    f"{owner.__name__}.{name}": method
    for owner in CLASSES
    for name, method in inspect.getmembers(owner, inspect.isfunction)
    if not name.startswith("_")
}


def test_help_has_a_short_signature_and_the_meaning_of_each_argument():
    assert len(PUBLIC) > 80
    for name, thing in PUBLIC.items():
        signature = inspect.signature(thing)
        text = pydoc.render_doc(thing, renderer=pydoc.plaintext)
        assert inspect.getdoc(thing), name
        assert not re.search(r"numpy\.|typing\.|spectrad\._", str(signature)), name
        for parameter in signature.parameters.keys() - {"self"}:
            assert re.search(rf"^[ |]+{parameter}: \S", text, re.MULTILINE), (name, parameter)


@pytest.mark.parametrize(
    "text",
    [
        "Steps()",
        "Steps().rfft(n=(4, 8), axis=(0, 1)).abs().topk(k=3, largest=False)",
        "Steps().welch(fs=8000.0, window=('tukey', 0.25)).peaks(k=2, distance=2.5)",
        "Steps().multiply(factor=[1, 2], steps=Steps().fft(n=8).conj()).reduce(reduction='max')",
    ],
)
def test_the_repr_of_steps_is_the_code_that_makes_them(text):
    assert repr(eval(text)) == text


def test_the_repr_of_steps_names_arguments_and_shortens_arrays():
    steps = Steps().fft(np.int64(8), 0).convolve(np.ones((2, 500), np.float32), mode="same")
    assert repr(steps) == "Steps().fft(n=8, axis=0).convolve(kernel=<float32[2, 500]>, mode='same')"
    assert len(repr(Steps().multiply(list(range(1000))))) < 80


def test_the_version_is_that_of_the_server_from_the_same_source(client):
    assert spectrad.__version__ == client.describe().version
