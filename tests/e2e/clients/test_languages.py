"""The Go, Node and Java examples, run by the commands of docs/clients.md."""

import os

import pytest

from support.client_manual import blocks, follow, needs_sources, version_of
from support.paths import ROOT

CACHES = ROOT / ".toolchain"

# For each program: the argument that makes it print its version, and the least that will do.
TOOLCHAINS = {
    "Go": {"go": ("version", (1, 24)), "protoc": ("--version", (3, 15))},
    "Node": {"node": ("--version", (18, 0)), "npm": ("--version", (8, 0))},
    "Java": {"javac": ("-version", (17,)), "mvn": ("--version", (3, 8))},
}

ENVIRONMENT = {
    # As for ghz in scripts/toolchain.sh, so that gRPC is already compiled.
    "CGO_ENABLED": "0",
    "GOCACHE": f"{CACHES}/go/cache",
    "GOFLAGS": "-modcacherw -buildvcs=false -gcflags=all=-dwarf=false",
    "GOMODCACHE": f"{CACHES}/go/pkg/mod",
    "GOPATH": f"{CACHES}/go",
    "MAVEN_OPTS": os.environ.get("MAVEN_OPTS", "")
    + f" -Dmaven.repo.local={CACHES}/maven -XX:TieredStopAtLevel=1 -XX:+UseSerialGC",
    "npm_config_audit": "false",
    "npm_config_cache": f"{CACHES}/npm",
    "npm_config_prefer_offline": "true",
}


@needs_sources
@pytest.mark.unsanitized
@pytest.mark.parametrize("language", TOOLCHAINS)
def test_the_example_gets_the_right_answer_of_more_than_4_mb(language, server, tmp_path):
    for program, (argument, least) in TOOLCHAINS[language].items():
        if version_of(program, argument) < least:
            stop = pytest.fail if os.environ.get("SPECTRAD_ALL_LANGUAGES") == "1" else pytest.skip
            stop(f"needs {program} {'.'.join(map(str, least))} or newer")
    printed = follow(blocks(language, "sh")[0], tmp_path, server, **ENVIRONMENT)
    assert f"tone in bin 12345; {8 << 20} bytes from {server.device}\n" in printed
