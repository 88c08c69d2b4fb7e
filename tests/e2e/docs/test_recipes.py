"""Each recipe in docs/recipes.md runs as it stands, in one trip, and prints what the page shows."""

import re

import pytest

from support.paths import ROOT
from support.pressure import METRICS, answered
from support.server_process import ServerProcess

PAGE = (ROOT / "docs/recipes.md").read_text()
SECTIONS = dict(section.split("\n", 1) for section in PAGE.split("\n## ")[1:])
SET_UP = SECTIONS.pop("Set-up")
PAGE_ADDRESS = "127.0.0.1:50051"


def block(section, language):
    (text,) = re.findall(rf"^```{language}\n(.*?)^```$", section, re.MULTILINE | re.DOTALL)
    return text


@pytest.fixture(scope="module")
def metered(build_dir, device_option):
    with ServerProcess(build_dir, [f"--device={device_option}", METRICS]) as server:
        yield server


@pytest.mark.parametrize("section", SECTIONS.values(), ids=SECTIONS)
def test_a_recipe_prints_what_the_page_shows(metered, section, capsys):
    before = answered(metered, "Compute", "OK")
    set_up = block(SET_UP, "python")
    assert PAGE_ADDRESS in set_up
    names = {}
    exec(set_up.replace(PAGE_ADDRESS, metered.address), names)
    with names["client"]:
        exec(block(section, "python"), names)
    assert capsys.readouterr().out == block(section, "text")
    assert answered(metered, "Compute", "OK") == before + 1
