"""Finds ghz, the gRPC load tester, and runs it briefly."""

import json
import shutil
import subprocess

from support.paths import ROOT
from support.server_process import PATIENCE_SECONDS

GHZ = shutil.which(ROOT / ".toolchain/bin/ghz") or shutil.which("ghz")
SCENARIOS = ["mixed-shapes", "small-fft", "stream", "top-k", "welch"]


def run(*command, **options):
    return subprocess.run(
        command, capture_output=True, text=True, timeout=PATIENCE_SECONDS, **options
    )


def assert_every_call_succeeds(ghz, *flags, **options):
    """Cuts a run of plain ghz down to 16 calls, of 4 requests each if they are streams."""
    short = ["--duration=0", "--total=16", "--concurrency=8", "--stream-call-count=4"]
    ended = run(ghz, *flags, *short, "--format=json", **options)
    assert ended.returncode == 0, ended.stderr
    report = json.loads(ended.stdout)
    assert report["statusCodeDistribution"] == {"OK": 16}, report["errorDistribution"]
