"""The work that is timed on the device: each case as our steps, and as torch does it."""

import dataclasses
import functools
import math
import random
from collections.abc import Callable, Sequence

import scipy.fft  # type: ignore[import-untyped]
import torch

from harness.resident import Step, fft_step, tensor

Way = Callable[..., torch.Tensor]

SIGNAL = 2**20
DECIBELS: Step = {"elementwise": "ELEMENTWISE_DECIBELS"}


@dataclasses.dataclass(frozen=True)
class Case:
    name: str
    dtype: str
    row: Sequence[int]
    steps: Sequence[Step]
    # Each takes the rows, and the operand if there is one. The fastest is the peer.
    in_torch: Sequence[Way]
    operand: tuple[str, Sequence[int]] | None = None


def transform(dtype: str, *lengths: int) -> Case:
    kind = "fft" if dtype.startswith("complex") else "rfft"
    peer = functools.partial(getattr(torch.fft, f"{kind}n"), dim=list(range(-len(lengths), 0)))
    name = f"{kind} of {dtype} {' x '.join(f'{n:,}' for n in lengths)}"
    return Case(name, dtype, lengths, [fft_step(kind, len(lengths))], [peer])


def convolution(taps: int) -> Case:
    def whole(x: torch.Tensor, kernel: torch.Tensor) -> torch.Tensor:
        n = scipy.fft.next_fast_len(SIGNAL, real=True)
        spectrum = torch.fft.rfft(x, n).mul_(torch.fft.rfft(kernel, n, norm="forward"))
        return torch.fft.irfft(spectrum, n, norm="forward")[:, taps - 1 : SIGNAL]

    def in_blocks(x: torch.Tensor, kernel: torch.Tensor) -> torch.Tensor:
        n, kept = max(4096, 4 * (taps - 1)), SIGNAL - taps + 1
        hop = n - taps + 1
        blocks = torch.nn.functional.pad(x, (0, -kept % hop)).unfold(1, n, hop)
        spectra = torch.fft.rfft(blocks).mul_(torch.fft.rfft(kernel, n, norm="forward"))
        return torch.fft.irfft(spectra, norm="forward")[..., taps - 1 :].flatten(1)[:, :kept]

    operand = "float32", [taps]
    step = {"convolve": {"kernel": {"tensor": tensor(*operand)}, "mode": "MODE_VALID"}}
    name = f"Convolution with {taps:,} taps"
    return Case(name, "float32", [SIGNAL], [step], [whole, in_blocks], operand)


def potential(n: int) -> Case:
    def peer(x: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
        grids = torch.fft.ifftn(x, dim=(1, 2, 3), norm="forward").mul_(values)
        return torch.fft.fftn(grids, dim=(1, 2, 3))

    operand = "float64", [n] * 3
    unscaled = {"fft": fft_step("ifft", 3)["fft"] | {"norm": "NORM_FORWARD"}}
    steps = [unscaled, {"multiply": {"tensor": tensor(*operand)}}, fft_step("fft", 3)]
    return Case(f"A potential on {n}^3", "complex128", [n] * 3, steps, [peer], operand)


@functools.cache
def _window(n: int) -> torch.Tensor:
    """Scaled for a density."""
    window = torch.hann_window(n, device="cuda")
    return window / window.square().sum().sqrt()


@functools.cache
def _doubling(n: int) -> torch.Tensor:
    """What a one-sided density does to the amplitude of each bin."""
    return torch.tensor([1, *[math.sqrt(2)] * (n // 2 - 1), 1], device="cuda")


def _segments(x: torch.Tensor, n: int) -> torch.Tensor:
    segments = x.unfold(1, n, n // 2)
    return (segments - segments.mean(2, keepdim=True)).mul_(_window(n))


def spectrogram(n: int) -> Case:
    def peer(x: torch.Tensor) -> torch.Tensor:
        return torch.fft.rfft(_segments(x, n)).abs().mul_(_doubling(n)).log10_().mul_(20)

    steps = [{"spectrogram": {"segments": {"length": n}}}, DECIBELS]
    return Case(f"A spectrogram in decibels at {n:,}", "float32", [SIGNAL], steps, [peer])


def welch(n: int) -> Case:
    def peer(x: torch.Tensor) -> torch.Tensor:
        # The norm squares and sums the spectra in one pass.
        spectra = torch.view_as_real(torch.fft.fft(_segments(x, n)))
        return torch.linalg.vector_norm(spectra, dim=1).square().sum(2) / spectra.shape[1]

    steps = [{"welch": {"segments": {"length": n}}}]
    return Case(f"Welch at {n:,}", "complex64", [SIGNAL], steps, [peer])


def matched_filter(n: int) -> Case:
    def peer(x: torch.Tensor, template: torch.Tensor) -> torch.Tensor:
        return torch.fft.ifft(torch.fft.fft(x).mul_(template), norm="forward").abs().amax(1)

    operand = "complex64", [n]
    steps = [
        fft_step("fft"),
        {"multiply": {"tensor": tensor(*operand)}},
        {"fft": {"kind": "KIND_IFFT", "norm": "NORM_FORWARD"}},
        {"elementwise": "ELEMENTWISE_ABS"},
        {"reduce": {"reduction": "REDUCTION_MAX"}},
    ]
    name = f"A matched filter with its maximum at {n:,}"
    return Case(name, "complex64", [n], steps, [peer], operand)


def power_in_decibels(n: int) -> Case:
    def peer(x: torch.Tensor) -> torch.Tensor:
        return torch.fft.rfft(x).abs().log10_().mul_(20)

    steps = [fft_step("rfft"), {"elementwise": "ELEMENTWISE_POWER"}, DECIBELS]
    return Case(f"rfft, power and decibels at {n:,}", "float32", [n], steps, [peer])


_COMPLEX_LENGTHS = 256, 1000, 1024, 1536, 3000, 4096, 10_000, 10_007, 44_100, 48_000, 2**16, 2**20
TRANSFORMS = [
    *(transform("complex64", n) for n in _COMPLEX_LENGTHS),
    *(transform("float32", n) for n in (400, 1024, 4096, 16_000, 2**20)),
    transform("float32", 1024, 1024),
    transform("complex128", 4096),
    *(transform("complex128", n, n, n) for n in (24, 45, 72, 120)),
]
PIPELINES = [
    *map(convolution, (257, 4097)),
    potential(72),
    *map(spectrogram, (400, 1024)),
    *map(welch, (1000, 4096, 16_384, 65_536)),
    *map(matched_filter, (4096, 131_072)),
    power_in_decibels(4096),
]


def sweep(seed: int, count: int) -> list[Case]:
    """Transforms of one to three axes, in all four types, with up to 2^21 points. The lengths are
    spread evenly in their logarithm. In every other case they are rounded up to fast ones."""
    generator = random.Random(seed)
    cases = []
    for i in range(count):
        rank = generator.choice([1, 1, 2, 3])
        lengths = [round(2 ** generator.uniform(3, 21 / rank)) for _ in range(rank)]
        if i % 2 == 0:
            lengths = [scipy.fft.next_fast_len(n) for n in lengths]
        dtype = generator.choice(["complex64", "complex128", "float32", "float64"])
        cases.append(transform(dtype, *lengths))
    return cases
