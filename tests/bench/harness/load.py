"""Runs the load generator."""

import dataclasses
import json

from harness import programs

ECHO_SERVER = "libexec/spectrad_echo_server"
LOAD_GENERATOR = "libexec/spectrad_load_generator"


@dataclasses.dataclass(frozen=True)
class Run:
    """What the load generator prints."""

    calls_per_second: float
    p50_micros: float
    p99_micros: float
    mean_batch: float


def generate_load(address: str, seconds: float, **flags: object) -> Run:
    flags |= {"server": address, "seconds": seconds, "warm_up_seconds": min(seconds / 4, 1)}
    arguments = [f"--{name}={value}" for name, value in flags.items()]
    return Run(**json.loads(programs.output_of(LOAD_GENERATOR, *arguments, seconds=seconds)))
