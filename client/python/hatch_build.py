"""Compiles spectral.proto into the descriptor that the package reads its messages from.

Unlike generated code, a descriptor is not tied to the version of protobuf that made it.
"""

import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

DESCRIPTOR = "spectrad/spectral.binpb"


class DescriptorHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self._scratch = tempfile.TemporaryDirectory()
        if version == "editable":
            output = Path(__file__).parent / DESCRIPTOR
        else:
            output = Path(self._scratch.name, "descriptor")
            build_data["force_include"][str(output)] = DESCRIPTOR
        flags = ["-Iproto", f"--descriptor_set_out={output}", "spectrad/v1/spectral.proto"]
        subprocess.check_call([sys.executable, "-m", "grpc_tools.protoc", *flags], cwd=self.root)

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self._scratch.cleanup()
