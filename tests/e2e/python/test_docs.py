"""The Python client's pages print what they show."""

import sys

import pytest

from support.python_checks import assert_page_holds


@pytest.mark.parametrize("page", ["python.md", "functions.md"])
def test_the_examples_print_what_the_page_shows(server, build_dir, tmp_path, page):
    path = str(build_dir / "python")
    assert_page_holds(sys.executable, page, server, tmp_path, PYTHONPATH=path)
