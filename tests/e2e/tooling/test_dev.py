"""What ./dev builds for each kind of GPU, with stand-ins for nvidia-smi and the toolchain."""

import os
import re
import shutil
import subprocess
from dataclasses import dataclass

import pytest

from support.paths import ROOT
from support.server_process import PATIENCE_SECONDS

pytestmark = pytest.mark.skipif(not (ROOT / "dev").exists(), reason="an archive has no ./dev")

RECORDER = '#!/bin/bash\necho "${0##*/} $*" >>"$CALLS"\nmkdir -p build .toolchain/env\n'


def nvidia_smi(*capabilities, driver="580.95.05", cuda="13.0"):
    """A fake nvidia-smi script. Without `capabilities` it rejects that query, as old ones do."""
    unknown = """echo 'Field "compute_cap" is not a valid field to query.'; exit 2"""
    answer = f"printf '%s\\n' {' '.join(capabilities)}" if capabilities else unknown
    return f"""#!/bin/bash
        case $* in
          *=compute_cap*) {answer} ;;
          *=driver_version*) yes {driver} | head -n {len(capabilities) or 1} ;;
          "") echo '| NVIDIA-SMI {driver}   Driver Version: {driver}   CUDA Version: {cuda}   |' ;;
        esac
    """


PASCAL, HOPPER = nvidia_smi("6.1"), nvidia_smi("9.0")


@dataclass
class Outcome:
    # The architectures as CMake gets them: "" for all of them, and None without CUDA.
    architectures: str | None
    installs_cuda: bool
    uses_torch: bool
    said: str


@pytest.fixture
def dev(tmp_path):
    """dev(nvidia_smi, *arguments, **variables) runs a copy of ./dev, and gives its Outcome."""
    for file in ROOT / "dev", *ROOT.glob("environment*.yml"):
        shutil.copy(file, tmp_path)
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")

    def write(name, text):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)

    for name in "micromamba", "cmake", "python":
        write(f"bin/{name}", RECORDER)
    for name in "scripts/package.sh", "scripts/image.sh", "tests/bench/topk.py":
        write(name, RECORDER)

    def run(nvidia_smi, *arguments, **variables):
        write("bin/nvidia-smi", nvidia_smi)
        path = f"{tmp_path}/bin:{os.environ['PATH']}"
        ended = subprocess.run(
            ["./dev", *arguments],
            cwd=tmp_path,
            env={"PATH": path, "CALLS": tmp_path / "calls", **variables},
            capture_output=True,
            text=True,
            timeout=PATIENCE_SECONDS,
        )
        assert ended.returncode == 0, ended.stderr
        calls = (tmp_path / "calls").read_text()
        architectures = re.search(r"-DSPECTRAD_CUDA_ARCH=(\S*)", calls)
        assert f"-DSPECTRAD_CUDA={int(bool(architectures))}" in calls
        return Outcome(
            architectures and architectures[1],
            installs_cuda="cuda-nvcc" in calls,
            uses_torch="import torch" in calls,
            said="\n".join(re.findall(r"^\./dev: (.*)", ended.stderr, re.MULTILINE)),
        )

    return run


@pytest.mark.parametrize(
    ("machine", "reason"),
    [
        (PASCAL, "(sm_61) is older than Turing"),
        (nvidia_smi("7.0", "5.2", "7.0"), "(sm_52 sm_70) is older than Turing"),
        (nvidia_smi("6.1", driver="535.54.03", cuda="12.2"), "older than Turing"),
        (nvidia_smi("9.0", "9.0", driver="575.57.08", cuda="12.9"), "is 575.57.08, but CUDA 13"),
        (nvidia_smi(driver="470.256.02", cuda="11.4"), "is 470.256.02, but CUDA 13 needs 580"),
    ],
    ids=["old GPU", "old GPUs", "old GPU and driver", "old driver", "no compute_cap"],
)
def test_where_cuda_cannot_run_dev_builds_for_the_cpu_and_says_why(dev, machine, reason):
    outcome = dev(machine, "build")
    assert (outcome.architectures, outcome.installs_cuda) == (None, False)
    assert outcome.said.startswith("building for the CPU, because") and reason in outcome.said


@pytest.mark.parametrize(
    ("machine", "architectures"),
    [
        (nvidia_smi("7.5"), "75"),
        (nvidia_smi("12.0", "8.6", "8.6"), "86;120"),
        (nvidia_smi("9.0", driver="535.54.03", cuda="13.0"), "90"),
        (nvidia_smi("'[N/A]'"), ""),
    ],
    ids=["Turing", "several", "forward compatibility", "unknown"],
)
def test_dev_builds_for_the_gpus_that_cuda_can_use(dev, machine, architectures):
    outcome = dev(machine, "build")
    assert (outcome.architectures, outcome.installs_cuda, outcome.said) == (architectures, True, "")


def test_an_old_gpu_beside_a_new_one_is_left_out(dev):
    outcome = dev(nvidia_smi("6.1", "8.9"), "build")
    assert outcome.architectures == "89"
    assert "older than Turing: sm_61" in outcome.said


@pytest.mark.parametrize(
    ("variables", "architectures"),
    [({"SPECTRAD_CUDA": "1"}, ""), ({"SPECTRAD_CUDA_ARCH": "90"}, "90")],
)
def test_cuda_can_be_asked_for_beside_an_old_gpu(dev, variables, architectures):
    outcome = dev(PASCAL, "build", **variables)
    assert outcome.architectures == architectures
    assert "cannot run here, because the GPU (sm_61)" in outcome.said


@pytest.mark.parametrize("machine", [PASCAL, HOPPER], ids=["old", "new"])
def test_a_package_is_for_every_architecture_whatever_the_gpu(dev, machine):
    outcome = dev(machine, "package")
    assert (outcome.architectures, outcome.said) == ("", "")


def test_the_demo_that_checks_the_images_builds_beside_an_old_gpu(dev):
    assert dev(PASCAL, "image", "gpu").architectures is None


@pytest.mark.parametrize(
    ("machine", "cuda", "uses_torch"),
    [(HOPPER, "", True), (HOPPER, "0", False), (PASCAL, "", False), (PASCAL, "1", False)],
    ids=["new", "new without CUDA", "old", "old with CUDA"],
)
def test_a_benchmark_gets_pytorch_only_if_it_can_use_the_gpu(dev, machine, cuda, uses_torch):
    assert dev(machine, "bench", "topk", SPECTRAD_CUDA=cuda).uses_torch == uses_torch
