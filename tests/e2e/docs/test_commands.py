"""The commands in the README, the API page and the recipes, typed as they stand."""

import json
import re
import shlex
import shutil
import subprocess

import numpy as np
import pytest
from scipy.io import wavfile

from support.paths import ROOT

PAGES = "\n".join(
    (ROOT / page).read_text() for page in ["README.md", "docs/api.md", "docs/recipes.md"]
)
# A grpcurl call at the end of a block, and the paragraph after it.
CALLS = re.findall(r"^\$ (grpcurl [^`]*?)\n```\n\n(.*?)\n\n", PAGES, re.MULTILINE | re.DOTALL)


def output_of(command, server, **options):
    words = shlex.split(command.replace("\\\n", "").replace("127.0.0.1:50051", server.address))
    return subprocess.check_output(words, text=True, timeout=120, **options)


def test_every_grpcurl_call_is_found():
    assert len(CALLS) == PAGES.count("$ grpcurl") > 0


@pytest.mark.skipif(not shutil.which("grpcurl"), reason="grpcurl is not installed")
@pytest.mark.parametrize(("command", "text"), CALLS, ids=range(len(CALLS)))
def test_a_grpcurl_call_returns_what_the_text_says(server, command, text):
    response = json.loads(output_of(command, server))
    promises = re.findall(r"the\s+(values|indices|shape)\s+`(.*?)`", text)
    assert promises
    for name, numbers in promises:
        if name == "shape":
            assert list(map(int, response["results"][0]["output"]["shape"])) == json.loads(numbers)
            continue
        actual = response["output" if name == "values" else name]["values"]
        np.testing.assert_allclose(actual, json.loads(numbers), atol=1e-12)


def test_the_spectra_commands_in_the_readme_run(server, build_dir, tmp_path):
    tone = np.sin(2 * np.pi * 440 / 8000 * np.arange(8000)).astype("f4")
    wavfile.write(tmp_path / "speech.wav", 8000, tone)
    outputs = [
        output_of(f"{build_dir}/{command}", server, cwd=tmp_path, env=environment)
        for environment in [{"SPECTRAD_SERVER": server.address}]
        for command in re.findall(r"^\$ build/(bin/spectra .*)", PAGES, re.MULTILINE)
    ]
    assert outputs[0] == "serving\n"
    assert re.search(r"^\s*440\s+440\b", outputs[1], re.MULTILINE)
