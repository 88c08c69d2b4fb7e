"""Reads the ghz configurations in deploy/ghz, and checks a server's answers to their requests."""

import base64
import dataclasses
import itertools
import json
import random
import re
import string
import tomllib
from pathlib import Path
from typing import Any

import grpc  # type: ignore[import-untyped]
import numpy as np
from google.protobuf import json_format  # type: ignore[import-untyped]

from harness import programs, servers

READY = {
    path.stem: path
    for path in sorted(Path(__file__).resolve().parents[3].glob("deploy/ghz/*.toml"))
}

_TEMPLATE = re.compile(r"\{\{randomString (\d+)( \| upper)? \| b64enc\}\}")
_FLOAT_PARTS = {
    "DTYPE_FLOAT32": np.float32,
    "DTYPE_COMPLEX64": np.float32,
    "DTYPE_FLOAT64": np.float64,
    "DTYPE_COMPLEX128": np.float64,
}


@dataclasses.dataclass(frozen=True)
class Scenario:
    """A ghz configuration with fixed payloads, which ghz parses once instead of on every call."""

    name: str
    config: dict[str, Any]

    @classmethod
    def read(cls, path: Path) -> "Scenario":
        generator = random.Random(0)

        def fill(template: re.Match[str]) -> str:
            alphabet = string.ascii_letters + string.digits
            text = "".join(generator.choices(alphabet, k=int(template[1])))
            return base64.b64encode((text.upper() if template[2] else text).encode()).decode()

        config = tomllib.loads(_TEMPLATE.sub(fill, path.read_text()))
        return cls(path.stem, config | {"disable-template-data": True})

    def write(self, folder: Path) -> Path:
        path = folder / f"{self.name}.json"
        path.write_text(json.dumps(self.config, indent=2) + "\n")
        return path

    @property
    def requests_per_call(self) -> int:
        return int(self.config.get("stream-call-count", 1))


def _call_stream(address: str, call: str, requests: list[bytes]) -> list[Any]:
    parse = servers.messages().ComputeStreamResponse.FromString
    with grpc.insecure_channel(address, options=[("grpc.enable_http_proxy", 0)]) as channel:
        method = channel.stream_stream(f"/{call}", response_deserializer=parse)
        try:
            outcomes = list(method(iter(requests), timeout=programs.PATIENCE_SECONDS))
        except grpc.RpcError as error:
            raise programs.BenchmarkError(f"{error.code().name}: {error.details()}") from error
    if len(outcomes) != len(requests):
        raise programs.BenchmarkError(f"{len(requests)} requests got {len(outcomes)} responses")
    for outcome in outcomes:
        if outcome.HasField("failure"):
            code = next(code for code in grpc.StatusCode if code.value[0] == outcome.failure.code)
            raise programs.BenchmarkError(
                f"a request inside the stream failed with {code.name}: {outcome.failure.message}"
            )
    return [outcome.response for outcome in outcomes]


def check(scenario: Scenario, server: servers.Server) -> None:
    """Sends each request once, or one whole stream. All must succeed, with finite results.

    ghz looks into no response, so only this sees a request that fails inside a stream.
    """
    messages = servers.messages()
    call, data = scenario.config["call"], scenario.config["data"]
    rpc = call.rpartition("/")[2]
    requests = [
        json_format.ParseDict(fields, getattr(messages, f"{rpc}Request")()).SerializeToString()
        for fields in (data if isinstance(data, list) else [data])
    ]
    if rpc == "ComputeStream":
        stream = itertools.islice(itertools.cycle(requests), scenario.requests_per_call)
        responses = _call_stream(server.address, call, list(stream))
    else:
        parse = getattr(messages, f"{rpc}Response").FromString
        responses = [parse(server.call(rpc, request)) for request in requests]

    for response in responses:
        part = _FLOAT_PARTS[messages.Dtype.Name(response.output.dtype)]
        numbers = np.frombuffer(response.output.data, part)
        if not numbers.size or not np.isfinite(numbers).all():
            raise programs.BenchmarkError("a result is empty or not finite")
