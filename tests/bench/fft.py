"""Times single FFTs through the Python client, beside scipy.fft and beside torch on the same GPU.
Checks the results."""

import argparse
import sys
from typing import Any

import scipy.fft  # type: ignore[import-untyped]

from harness import callers, programs, servers
from harness.serve.calls import Array, check_transform, noise

# A short row, a long one, and one of a prime length, which is slow on a CPU.
LENGTHS = 1024, 2**19, 131_071


def compare(
    length: int, server: servers.Server, client: Any, runs: int, seconds: float
) -> callers.Times:
    x = noise("complex64", [length], seed=0)
    expected = scipy.fft.fft(x)
    ways = {
        callers.name_of(server): lambda: client.fft(x),
        # Its workers share out rows, so more of them would not speed up a single row.
        "scipy.fft, one core": lambda: scipy.fft.fft(x),
    }
    if torch := callers.torch_beside(server):
        ways[callers.TORCH] = lambda: torch.fft.fft(torch.from_numpy(x).cuda()).cpu().numpy()

    def check(result: Array, who: str) -> None:
        check_transform(result, expected, who)

    return callers.measure(f"FFT of complex64[{length}]", ways, check, runs, seconds)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench fft", description=__doc__)
    callers.add_flags(parser)
    arguments = parser.parse_args()
    runs, seconds = arguments.runs, arguments.seconds
    with servers.spectrad(arguments.device) as server, callers.client_of(server.address) as client:
        jobs = [compare(length, server, client, runs, seconds) for length in LENGTHS]
        callers.print_table(jobs, server, runs, seconds)


if __name__ == "__main__":
    try:
        main()
    except programs.BenchmarkError as error:
        sys.exit(f"bench fft: {error}")
