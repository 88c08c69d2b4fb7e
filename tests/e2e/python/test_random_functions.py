"""Seeded random functions give through `run` what they give on NumPy, with Explain's shapes."""

import re

import numpy as np
import pytest
import scipy.fft
from numpy.lib.stride_tricks import sliding_window_view
from spectrad._lazy import tracing
from spectrad._lazy.array import tensor

from .lazy_checks import assert_explained, noise, pick

DTYPES = ["?", "i1", "u1", "i2", "u2", "i4", "i8", *["f4", "f8", "c8", "c16"] * 2]
REFUSED = r" in (u?int\d+|bool): use astype|of complex numbers|two stacks|power of integers"


def assigned(x, key, values):
    x = x.copy()
    x[key] = values
    return x


NAMES = {"np": np, "scipy": scipy} | {f.__name__: f for f in [sliding_window_view, noise, assigned]}


def any_index(rng, n):
    start, stop = (pick(rng, None, int(rng.integers(-n - 1, n + 2))) for _ in range(2))
    part = f"slice({start}, {stop}, {pick(rng, None, None, 1, 2, 3, -1, -2)})"
    listed = rng.integers(-n, max(n, 1), pick(rng, 2, 2, 1, (2, 1))).tolist()
    mask = (rng.random(n) < 0.6).tolist()
    return pick(rng, part, part, "slice(None)", rng.integers(-n, max(n, 1)), listed, mask)


def any_key(rng, shape):
    count = rng.integers(len(shape) + 1)
    from_end = rng.random() < 0.4
    lengths = shape[len(shape) - count :] if from_end else shape[:count]
    items = ["..."] * from_end + [str(any_index(rng, n)) for n in lengths]
    if rng.random() < 0.3:
        items.insert(rng.integers(len(items) + 1), "None")
    return f"({''.join(f'{item}, ' for item in items)})"


def any_expression(rng, x):
    """Code in `x` and `y`, and whether it rounds, or would turn a rounding into a jump."""
    axis = int(rng.integers(-x.ndim, x.ndim)) if x.ndim else None
    n = x.shape[axis] if x.ndim else 1
    order = tuple(rng.permutation(x.ndim).tolist())
    axes = pick(rng, None, axis, axis, order[:2])
    folded = f"axis={axes}, keepdims={pick(rng, True, False)}"
    small, dtype = int(rng.integers(1, 5)), pick(rng, *DTYPES)
    number = pick(rng, 2, 3, 0.5, 1j, True, "np.float32(1.5)", "np.float64(2)", "np.int64(3)")
    other = pick(rng, "y", "y", number, f"noise({x.shape[-1:]}, 'i1').astype('{dtype}')")
    a, b = pick(rng, ("x", other), (other, "x"))
    key, widths = any_key(rng, x.shape), rng.integers(0, 4, (x.ndim, 2)).tolist()
    kind = pick(rng, "fft", "ifft", "rfft", "irfft", "hfft", "ihfft")
    norm = f"norm={pick(rng, None, 'ortho', 'forward')!r}"
    exact = [
        f"{a} {pick(rng, '+', '-', '*')} {b}",
        f"np.{pick(rng, 'maximum', 'minimum')}({a}, {b})",
        f"np.{pick(rng, 'negative', 'conj', 'real', 'imag', 'square', 'zeros_like')}(x)",
        f"np.clip(x, {pick(rng, None, -1, 'y')}, {pick(rng, 2, 2.5)})",
        f"x.astype('{pick(rng, 'f4', 'f8', 'c8', 'c16')}')",
        f"np.{pick(rng, 'sum', 'max', 'min', 'median')}(x, {folded})",
        f"x[{key}]",
        f"x[{key}]",
        f"assigned({pick(rng, 'x', 'np.zeros_like(x)')}, {key}, {pick(rng, 3, f'x[{key}] * 2')})",
        f"np.pad(x, {widths}, '{pick(rng, 'constant', 'edge', 'reflect', 'symmetric', 'wrap')}')",
        f"np.roll(x, {rng.integers(-7, 8)}, {axes})",
        f"np.diff(x, {small % 3}, {axis})",
        f"np.{pick(rng, 'concatenate', 'stack')}([x, {pick(rng, 'y', 'x')}, x], {axis})",
        f"x.reshape({pick(rng, -1, (n, -1), (-1, 1, n), x.shape[::-1])})",
        pick(rng, "x.T", f"x.transpose({order})", f"np.moveaxis(x, {axis}, 0)"),
        f"sliding_window_view(x, {small}, {axis})[{pick(rng, '...', '::2', '..., 1::3, :')}]",
        f"np.fft.{pick(rng, 'fftshift', 'ifftshift')}(x, {axes})",
        pick(rng, "x @ y", "x @ x.T", f"x @ noise({(*x.shape[-1:], small)}, 'i1').astype('f4')"),
    ]
    rounding = [
        pick(rng, f"{a} / (abs({b}) + 1)", f"(abs({a}) + 1) ** np.cos(abs({b}))"),
        pick(rng, "abs(x)", "abs(x) ** 2", "np.exp(-abs(x))", "np.sin(x / (abs(x) + 1))"),
        f"np.{pick(rng, 'sqrt', 'log', 'log10', 'log2')}(abs(x) + 1)",
        f"np.{pick(rng, 'mean', 'std', 'var')}(x, {folded})",
        f"{pick(rng, 'np', 'scipy')}.fft.{kind}(x, {pick(rng, None, small + 2)}, {axis}, {norm})",
        f"{'scipy' if 'h' in kind else 'np'}.fft.{kind}n(x, axes={order[:2]}, {norm})",
        f"scipy.fft.{pick(rng, 'dct', 'idct')}(x, {pick(rng, 2, 3)}, axis={axis}, {norm})",
    ]
    jumping = [
        f"{a} {pick(rng, '<', '<=', '>', '>=', '==', '!=')} {b}",
        f"np.where({pick(rng, 'x > 1', 'x != y', 'x')}, {a}, {b})",
        f"np.{pick(rng, 'argmax', 'argmin')}(x, {pick(rng, None, axis)})",
        f"np.{pick(rng, 'any', 'all')}(x, {folded})",
        pick(rng, "x // 3", "x % -4", "np.floor(x)", "np.ceil(x)"),
        f"x.astype('{pick(rng, '?', 'i4', 'i8')}')",
    ]
    code = pick(rng, *exact, *rounding, *jumping)
    return code, code in rounding, code in jumping


def whole_numbers(rng, shape):
    """They stay exact until an expression rounds, so their comparisons are beyond doubt."""
    dtype = np.dtype(pick(rng, *DTYPES))
    real, imag = rng.integers(0 if dtype.kind in "bu" else -6, 7, (2, *shape))
    return (real + 1j * imag if dtype.kind == "c" else real).astype(dtype)


class RandomFunction:
    """A list of expressions, each of two earlier values. It returns all of their results."""

    def __init__(self, seed, length):
        rng = np.random.default_rng(seed)
        shape = tuple(rng.integers(1, 7, rng.integers(1, 4)).tolist())
        self.arguments = [
            whole_numbers(rng, each) for each in (shape, pick(rng, shape, shape[-1:]))
        ]
        self.lines, self.values, is_exact = [], list(self.arguments), [True, True]
        # A bound on each value's error, from the largest numbers on the way and their precision.
        self.errors = [0.0, 0.0]
        while len(self.lines) < length:
            i, j = rng.integers(len(self.values), size=2).tolist()
            code, rounds, jumps = any_expression(rng, self.values[i])
            used = [i, j] if "y" in compile(code, "", "eval").co_names else [i]
            if jumps and not all(is_exact[each] for each in used):
                continue
            if (value := self._try(code, self.values[i], self.values[j])) is None:
                continue
            self.lines.append((code, i, j))
            self.values.append(value)
            is_exact.append(not rounds and all(is_exact[each] for each in used))
            involved = [value, *[self.values[each] for each in used]]
            is_single = any(x.dtype in ("u2", "f4", "c8") for x in involved)
            largest = max(float(np.abs(x).max(initial=1)) for x in involved)
            inherited = max(self.errors[each] for each in used)
            error = (1e-5 if is_single else 1e-12) * largest + inherited * largest
            self.errors.append(0.0 if is_exact[-1] else error)

    @staticmethod
    def _try(code, x, y):
        """None for what NumPy refuses, and for what the manual says that the server does."""
        try:
            with np.errstate(all="raise"):
                value = np.asarray(eval(code, NAMES, {"x": x, "y": y}))
        except (ValueError, TypeError, IndexError, ArithmeticError, Warning):
            return None
        try:
            tracing.trace(lambda: eval(code, NAMES, {"x": tensor(x), "y": tensor(y)}), [])
        except NotImplementedError as error:
            if not re.search(REFUSED, str(error)):
                raise
            return None
        is_tame = value.ndim < 6 and value.size < 2000 and np.abs(value).max(initial=0) < 1000
        return value if is_tame and value.dtype != "f2" else None

    def __call__(self, *arguments):
        values = list(arguments)
        for code, i, j in self.lines:
            values.append(eval(code, NAMES, {"x": values[i], "y": values[j]}))
        return values

    def __str__(self):
        types = [f"{x.dtype}{list(x.shape)}" for x in self.values]
        lines = [f"{code} with x = v{i}, y = v{j}" for code, i, j in self.lines]
        return "\n".join(
            f"v{i} {each} = {line}"
            for i, (each, line) in enumerate(zip(types, ["argument"] * 2 + lines, strict=True))
        )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("first_seed", range(0, 160, 40))
def test_a_random_function_agrees_with_numpy_and_with_explain(client, service, first_seed):
    for seed in range(first_seed, first_seed + 40):
        function = RandomFunction(seed, length=10)
        case = f"seed {seed}\n{function}"
        assert_explained(service, function, *function.arguments, case=case)
        results = client.run(function, *function.arguments)
        for i, (actual, expected) in enumerate(zip(results, function.values, strict=True)):
            where = f"v{i} of {case}"
            assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), where
            np.testing.assert_allclose(actual, expected, 0, function.errors[i], err_msg=where)
