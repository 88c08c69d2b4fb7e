"""Each recipe in docs/recipes.md runs as it stands, in one trip, and prints what the page shows."""

import re
from unittest import mock

import pytest
from spectrad import _procedures

from support.paths import ROOT

PAGE = (ROOT / "docs/recipes.md").read_text()
SECTIONS = dict(section.split("\n", 1) for section in PAGE.split("\n## ")[1:])
SET_UP = SECTIONS.pop("Set-up")
PAGE_ADDRESS = "127.0.0.1:50051"


def block(section, language):
    (text,) = re.findall(rf"^```{language}\n(.*?)^```$", section, re.MULTILINE | re.DOTALL)
    return text


@pytest.mark.parametrize("section", SECTIONS.values(), ids=SECTIONS)
def test_a_recipe_prints_what_the_page_shows(server, section, capsys, monkeypatch):
    calls = mock.Mock(wraps=_procedures.Rpc)
    monkeypatch.setattr("spectrad._retrying_call.Rpc", calls)
    set_up = block(SET_UP, "python")
    assert PAGE_ADDRESS in set_up
    names = {}
    exec(set_up.replace(PAGE_ADDRESS, server.address), names)
    with names["client"]:
        exec(block(section, "python"), names)
    assert capsys.readouterr().out == block(section, "text")
    assert [call.args[0] for call in calls.call_args_list].count("Compute") == 1
