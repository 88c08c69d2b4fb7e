"""The Python client's page prints what it shows."""

import sys

from support.python_checks import assert_page_holds


def test_the_examples_print_what_the_page_shows(server, build_dir, tmp_path):
    path = str(build_dir / "python")
    assert_page_holds(sys.executable, "python.md", server, tmp_path, PYTHONPATH=path)
