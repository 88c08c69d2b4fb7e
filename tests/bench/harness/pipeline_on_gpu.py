"""The pipeline on device-resident signals, beside the same job in eager PyTorch."""

import math
import time

import numpy as np
import torch

from harness import gpu_timing, programs, resident
from harness import pipeline_job as job

SIGNALS = 64
# These are checked against SciPy, and all of them against torch.
SCIPY_SIGNALS = 4
CALLS_PER_RUN = 11


def has_gpu() -> bool:
    return bool(torch.cuda.is_available())


def _with_torch(samples: torch.Tensor, window: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """`window` carries the scaling. The norm squares and sums the spectra in one pass."""
    segments = torch.view_as_complex(samples.float()).unfold(1, job.SEGMENT, job.SEGMENT // 2)
    spectra = torch.fft.fft((segments - segments.mean(2, keepdim=True)).mul_(window))
    norms = torch.linalg.vector_norm(torch.view_as_real(spectra), dim=1)
    density = norms.square().sum(2) / segments.shape[1]
    inner = density[:, 1:-1]
    is_peak = (inner > density[:, :-2]) & (inner > density[:, 2:])
    values, indices = torch.where(is_peak, inner, -math.inf).topk(job.PEAKS)
    return values, indices + 1


def _rows(values: torch.Tensor, indices: torch.Tensor) -> list[job.Peaks]:
    return list(map(job.Peaks, values.cpu().numpy(), indices.cpu().numpy()))


def compare(runs: int) -> job.Comparison:
    samples = torch.from_numpy(np.stack([job.signal(seed) for seed in range(SIGNALS)])).cuda()
    window = torch.hann_window(job.SEGMENT, device="cuda")
    window /= window.square().sum().sqrt()
    program = resident.WelchPeaks("complex_int16", (SIGNALS, job.SAMPLES), job.SEGMENT, job.PEAKS)
    size, _, values_at, indices_at, positions_at = program.layout()
    block = torch.full((size,), -1, dtype=torch.int8, device="cuda")
    stream = torch.cuda.current_stream().cuda_stream

    def ours() -> None:
        program.enqueue(samples.data_ptr(), block.data_ptr(), stream)

    def theirs() -> tuple[torch.Tensor, torch.Tensor]:
        return _with_torch(samples, window)

    def output(at: int, dtype: torch.dtype) -> torch.Tensor:
        return block[at : at + SIGNALS * job.PEAKS * dtype.itemsize].view(dtype).view(SIGNALS, -1)

    ours()
    while resident.plans_pending():
        time.sleep(0.05)
        ours()
    millis = [
        (
            gpu_timing.micros(ours, CALLS_PER_RUN) / 1000,
            gpu_timing.micros(theirs, CALLS_PER_RUN) / 1000,
        )
        for _ in range(runs)
    ]

    indices = output(indices_at, torch.int64)
    found = _rows(output(values_at, torch.float32), indices)
    for seed, by_torch in enumerate(_rows(*theirs())):
        if seed < SCIPY_SIGNALS:
            by_torch.check(job.expected(seed), "torch")
        found[seed].check(by_torch, "spectrad")
    if not ((output(positions_at, torch.float64) - indices).abs() <= 0.5).all():
        raise programs.BenchmarkError("a peak's position is not within its bin")
    work = f"{SIGNALS} resident signals"
    return job.Comparison(work, gpu_timing.describe_gpu(), "eager torch", "ms", millis)
