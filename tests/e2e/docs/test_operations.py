"""docs/operations.md lists exactly the server's flags and metrics."""

import re
import subprocess

from support.paths import ROOT
from support.scrape import metrics_page

PAGE = (ROOT / "docs/operations.md").read_text()


def test_the_page_lists_every_flag(build_dir):
    usage = subprocess.check_output([build_dir / "bin/spectrad", "--help"], text=True)
    flags = set(re.findall(r"--\w+", usage)) - {"--help", "--version"}
    assert set(re.findall(r"`(--\w+)`", PAGE)) == flags


def test_the_page_lists_every_metric(start_server):
    served = metrics_page(start_server("--metrics_listen=127.0.0.1:0"))
    names = set(re.findall(r"^# TYPE (?!exposer_)(\w+)", served, re.MULTILINE))
    assert set(re.findall(r"`((?:spectrad|process)_\w+)`", PAGE)) == names
