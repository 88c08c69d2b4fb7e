"""Each recipe in docs/recipes.md prints what the page shows, in one trip that sends little."""

import json
import os
import re
import subprocess
import sys
import textwrap

import pytest

from support.client_manual import needs_sources
from support.paths import ROOT
from support.pressure import METRICS, answered, received_bytes
from support.server_process import ServerProcess

PAGE = (ROOT / "docs/recipes.md").read_text()
SECTIONS = dict(section.split("\n", 1) for section in PAGE.split("\n## ")[1:])
SET_UP, OTHER_LANGUAGES = SECTIONS.pop("Set-up"), SECTIONS.pop("In other languages")
PAGE_ADDRESS = "127.0.0.1:50051"

# For each recipe, the arrays that are its signal, and how many calls it makes.
RECIPES = {
    "Log-mel features and MFCCs, from forked workers": ("batches", 4),
    "Denoising by a mask on the STFT": ("noisy", 1),
    # Four blocks, and the end of the source.
    "An FM receiver with a waterfall": ("cu8", 5),
    "A polyphase channelizer": ("wideband", 1),
    "Range-Doppler with CFAR": ("cube", 1),
    "GPS acquisition": ("sky", 1),
    "A whitened matched filter with a bank": ("strain", 1),
    "A potential applied to plane waves": ("bands", 1),
    "A spectrum monitor": ("iq", 1),
    "Time delay by GCC-PHAT": ("heard", 1),
    "Image registration by phase correlation": ("fixed, moved", 1),
}

# Runs each line of its input as a main program, which forked workers need, and answers with a line.
INTERPRETER = """
import contextlib, io, json, sys, traceback, types

for line in sys.stdin:
    sys.modules["__main__"] = main = types.ModuleType("__main__")
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        try:
            exec(json.loads(line), vars(main))
        except Exception:
            traceback.print_exc(file=printed)
    print(json.dumps(printed.getvalue()), flush=True)
"""


def block(section, language):
    (text,) = re.findall(rf"^```{language}\n(.*?)^```$", section, re.MULTILINE | re.DOTALL)
    return text


@pytest.fixture(scope="module")
def metered(build_dir, device_option):
    with ServerProcess(build_dir, [f"--device={device_option}", METRICS]) as server:
        yield server


@pytest.fixture(scope="module")
def printed_by(build_dir):
    """One process serves all recipes, since importing SciPy takes longer than most of them."""
    with subprocess.Popen(
        [sys.executable, "-c", INTERPRETER],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | {"PYTHONPATH": str(build_dir / "python")},
    ) as process:

        def run(program):
            print(json.dumps(program), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        yield run
        process.kill()


@pytest.mark.parametrize("title", SECTIONS)
def test_a_recipe_prints_what_the_page_shows_and_sends_only_its_signal(metered, printed_by, title):
    (arrays, calls), set_up = RECIPES[title], block(SET_UP, "python")
    assert PAGE_ADDRESS in set_up
    program = set_up.replace(PAGE_ADDRESS, metered.address) + block(SECTIONS[title], "python")
    program += f"client.close()\nprint(sum(x.nbytes for x in [{arrays}]))"
    # The first run leaves the constants with the server.
    for _ in range(2):
        before, sent = answered(metered, "Compute"), received_bytes(metered, "Compute")
        *lines, size = printed_by(program).splitlines(keepends=True)
        assert "".join(lines) == block(SECTIONS[title], "text"), size
    assert answered(metered, "Compute") - before == calls
    assert 1 <= (received_bytes(metered, "Compute") - sent) / int(size) <= 1.1


@needs_sources
def test_the_cpp_on_the_page_is_that_of_the_example():
    source = (ROOT / "client/examples/log_mel.cc").read_text()
    for part in block(OTHER_LANGUAGES, "cpp").split("\n\n"):
        assert part.strip("\n") in source or textwrap.indent(part.strip("\n"), "  ") in source
