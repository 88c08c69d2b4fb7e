"""A program that runs SciPy's tests of scipy.signal on the client's methods of the same names.

python scipys_signal_tests.py ADDRESS [PYTEST_FLAGS]
"""

import re
import sys
import types

import numpy as np
import pytest
import scipy.signal
import spectrad
from scipy.signal.tests import _scipy_spectral_test_shim as shim

# By module, the tests of the functions that spectrad.signal has.
CHOSEN = {
    "test_result_type": "test_decimate",
    "test_signaltools": "TestFFTConvolve|TestAllFreqConvolves|TestResample|TestLinearFilter"
    "|test_lfilter_|TestSOSFilt|TestDecimate|TestHilbert::",
    "test_spectral": "TestWelch|TestCSD|TestCoherence|TestSpectrogram|TestSTFT|TestSampledSpectral",
    "test_upfirdn": "TestUpfirdn",
}
# Each is a pattern for the tests' names, with the reason. A pattern that matches none is an error.
LEFT_OUT = {
    "Extended::": "The server has no long doubles.",
    "test_zi_pseudobroadcast": "It gives lfilter an IIR filter of order 8, which we refuse.",
    "test_complex_iir_dlti": "We refuse an IIR filter with complex coefficients.",
    "test_lfilter_notimplemented_input|TestLinearFilter.*::test_invalid_params": "They need "
    "lfilter to refuse integers, which ours filters in double precision.",
    "Test(Welch|CSD)::test_window_external": "They allow 1 ULP between a Hann window that the "
    "server makes and one that SciPy makes.",
    "TestSTFT::test_roundtrip_scaling": "It needs exact zeros where a round trip gives 1e-17.",
}


def without_wording(expect):
    """Our errors and warnings have SciPy's types, but words of their own."""
    return lambda *args, match=None, **options: expect(*args, **options)


class Plugin:
    def __init__(self, client):
        names = [name for name in spectrad.signal.__all__ if hasattr(scipy.signal, name)]
        self._ours = ours = {name: getattr(client, name) for name in names}
        self._stand_ins = [
            *[(getattr(scipy.signal, name), method) for name, method in ours.items()],
            (scipy.signal, types.SimpleNamespace(**vars(scipy.signal) | ours)),
            # These two call SciPy's function, and also compare it with ShortTimeFFT.
            (shim.stft_compare, client.stft),
            (shim.istft_compare, client.istft),
            (pytest.raises, without_wording(pytest.raises)),
        ]

    def _replace_in(self, names):
        for name, value in names.items():
            names[name] = next((ours for theirs, ours in self._stand_ins if value is theirs), value)

    def pytest_collection_modifyitems(self, items):
        """Only the tests' own names change, so that SciPy's other functions stay as they are."""
        items[:] = [item for item in items if re.search(CHOSEN[item.path.stem], item.nodeid)]
        for pattern in LEFT_OUT:
            assert any(re.search(pattern, item.nodeid) for item in items), pattern
        items[:] = [
            item for item in items if not any(re.search(it, item.nodeid) for it in LEFT_OUT)
        ]
        for name, module in sys.modules.copy().items():
            if name.startswith("scipy.signal.tests."):
                self._replace_in(vars(module))
        for item in items:
            if hasattr(item, "callspec"):
                self._replace_in(item.callspec.params)
        pytest.raises, pytest.warns = map(without_wording, (pytest.raises, pytest.warns))

    def pytest_runtest_setup(self, item):
        # The tests of sosfilt take lfilter of a high order as their reference.
        is_reference = "TestSOSFilt" in item.nodeid
        item.module.lfilter = scipy.signal.lfilter if is_reference else self._ours["lfilter"]


if __name__ == "__main__":
    np.random.seed(0)
    modules = [f"scipy.signal.tests.{name}" for name in CHOSEN]
    flags = ["-q", "--tb=short", "-p", "no:cacheprovider", *sys.argv[2:], "--pyargs", *modules]
    with spectrad.Client(sys.argv[1]) as client:
        sys.exit(pytest.main(flags, [Plugin(client)]))
