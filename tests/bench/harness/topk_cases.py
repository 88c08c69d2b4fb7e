"""The selections that the top-k benchmark times."""

import dataclasses
import math
import random


@dataclasses.dataclass(frozen=True)
class Case:
    """The k largest along axis 1."""

    shape: tuple[int, ...]
    k: int
    dtype: str = "float32"

    def __str__(self) -> str:
        shape = " x ".join(f"{length:,}" for length in self.shape)
        return f"{shape}, k = {self.k:,}" + ("" if self.dtype == "float32" else f", {self.dtype}")


HEADLINE = [
    Case((1, 104_903), 5_000),
    Case((1, 136_480), 5_000),
    Case((1, 2**24), 100),
    Case((1, 2**24), 65_536),
    Case((64, 131_072), 50),
    Case((256, 131_072), 2_048),
    Case((4_096, 4_096), 16),
    Case((16_384, 1_024), 8),
    Case((1_024, 32_768), 1_024),
    Case((64, 2**20), 262_144),
]


def sweep(seed: int, count: int) -> list[Case]:
    """Random sizes up to 2^25 elements: odd n, k = 1, k = n, a middle axis, and four types."""
    rng = random.Random(seed)

    def up_to(high: int, low: int = 1) -> int:
        return min(high, round(math.exp(rng.uniform(math.log(low), math.log(high)))))

    cases = []
    for i in range(count):
        n = up_to(2**24, 3) | 1
        runs = up_to(2**25 // n)
        inner = up_to(runs, 2) if runs > 1 and i % 5 == 0 else 1
        shape = (runs, n) if inner == 1 else (runs // inner, n, inner)
        dtype = ["float32", "float16", "float64", "int64"][i % 4]
        cases.append(Case(shape, [1, up_to(n), n][i % 3], dtype))
    return cases
