"""The job in eager PyTorch, and our kernels beside it on signals that are already on the GPU."""

import functools
import math

import numpy as np
import torch

from harness import callers, gpu_timing, programs, report, resident, timing
from harness import pipeline_job as job

SIGNALS = 64
# These are checked against SciPy, and all of them against torch.
SCIPY_SIGNALS = 4
CALLS_PER_RUN = 11


def has_gpu() -> bool:
    return bool(torch.cuda.is_available())


@functools.cache
def _window() -> torch.Tensor:
    """Scaled for a density."""
    window = torch.hann_window(job.SEGMENT, device="cuda")
    return window / window.square().sum().sqrt()


def _with_torch(samples: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """The norm squares and sums the spectra in one pass."""
    segments = torch.view_as_complex(samples.float()).unfold(1, job.SEGMENT, job.SEGMENT // 2)
    spectra = torch.fft.fft((segments - segments.mean(2, keepdim=True)).mul_(_window()))
    norms = torch.linalg.vector_norm(torch.view_as_real(spectra), dim=1)
    density = norms.square().sum(2) / segments.shape[1]
    inner = density[:, 1:-1]
    is_peak = (inner > density[:, :-2]) & (inner > density[:, 2:])
    values, indices = torch.where(is_peak, inner, -math.inf).topk(job.PEAKS)
    return values, indices + 1


def _rows(values: torch.Tensor, indices: torch.Tensor) -> list[job.Peaks]:
    return list(map(job.Peaks, values.cpu().numpy(), indices.cpu().numpy()))


def with_torch_and_copies(samples: job.Signal) -> job.Peaks:
    return _rows(*_with_torch(torch.from_numpy(samples).cuda().unsqueeze(0)))[0]


def print_table(runs: int) -> None:
    samples = torch.from_numpy(np.stack([job.signal(seed) for seed in range(SIGNALS)])).cuda()
    welch, peaks = {"welch": {"segments": {"length": job.SEGMENT}}}, {"peaks": {"k": job.PEAKS}}
    program = resident.Program("complex_int16", (SIGNALS, job.SAMPLES), welch, peaks)
    size, _, values_at, indices_at, positions_at = program.put_on_gpu(outputs=3)
    block = torch.full((size,), -1, dtype=torch.int8, device="cuda")
    stream = torch.cuda.current_stream().cuda_stream

    def ours() -> None:
        program.enqueue(samples.data_ptr(), block.data_ptr(), stream)

    def theirs() -> tuple[torch.Tensor, torch.Tensor]:
        return _with_torch(samples)

    def output(at: int, dtype: torch.dtype) -> torch.Tensor:
        return block[at : at + SIGNALS * job.PEAKS * dtype.itemsize].view(dtype).view(SIGNALS, -1)

    resident.warm_up(ours)
    millis = timing.in_turns(
        {"spectrad": ours, "eager torch": theirs},
        runs,
        lambda work: gpu_timing.micros(work, CALLS_PER_RUN) / 1000,
    )

    indices = output(indices_at, torch.int64)
    found = _rows(output(values_at, torch.float32), indices)
    for seed, by_torch in enumerate(_rows(*theirs())):
        if seed < SCIPY_SIGNALS:
            by_torch.check(job.expected(seed), "torch")
        found[seed].check(by_torch, "spectrad")
    if not ((output(positions_at, torch.float64) - indices).abs() <= 0.5).all():
        raise programs.BenchmarkError("a peak's position is not within its bin")
    print(f"On the device only, with no upload, download or gRPC; {gpu_timing.describe_gpu()}\n")
    print(report.table(callers.Times(f"{SIGNALS} signals on the device", millis).rows()))
    print(f"\nMedians of {runs} runs of {CALLS_PER_RUN} launches, ± half their range.\n")
