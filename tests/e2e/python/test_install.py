"""pip installs the package, which works with the oldest and the newest of its dependencies."""

import re
import shutil
import tomllib
import zipfile

import pytest

from support.paths import ROOT
from support.pressure import METRICS
from support.python_checks import (
    assert_forks_are_safe,
    assert_page_holds,
    assert_scipys_tests_pass,
    calls_served,
)
from support.python_programs import environment_with, output_of, pip

pytestmark = [
    pytest.mark.downloads,
    pytest.mark.skipif(not (ROOT / "client/python").exists(), reason="needs the package's source"),
]
PAGES = ["python.md", "functions.md", "recipes.md"]


def assert_scipys_signal_tests_pass(python, server, folder):
    program = ROOT / "tests/e2e/python/scipys_signal_tests.py"
    printed = output_of(python, program, server.address, cwd=folder, PYTEST_ADDOPTS="")
    assert int(re.search(r"(\d+) passed", printed)[1]) >= 1500
    assert calls_served(server) >= 3000


def test_a_wheel_works_with_the_oldest_dependencies(server, client, tmp_path):
    pip("wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT)
    (wheel,) = tmp_path.glob("spectrad-*-py3-none-any.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert "spectrad/py.typed" in archive.namelist()

    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    oldest = [requirement.replace(">=", "==") for requirement in declared]
    python = environment_with(tmp_path / "environment", wheel, *oldest)
    for page in PAGES:
        assert_page_holds(python, page, server, tmp_path, has_scipy=False)
    version = output_of(python, "-c", "import spectrad; print(spectrad.__version__)", cwd=tmp_path)
    assert version.strip() == client.describe().version
    assert_forks_are_safe(python, server)


def test_a_repository_works_with_the_newest_dependencies(server, start_server, tmp_path):
    # A repository of its own, so that changes not yet committed count.
    source = tmp_path / "source"
    for folder in ["client/python", "docs", "proto"]:
        shutil.copytree(ROOT / folder, source / folder)
    for file in [".gitignore", "CMakeLists.txt", "pyproject.toml"]:
        shutil.copy(ROOT / file, source)
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    for command in [["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message=All"]]:
        output_of(*git, *command, cwd=source)

    python = environment_with(tmp_path / "environment", f"git+{source.as_uri()}", "scipy", "pytest")
    for page in PAGES:
        assert_page_holds(python, page, server, tmp_path)
    assert_scipys_tests_pass(python, start_server(METRICS), tmp_path)
    assert_scipys_signal_tests_pass(python, start_server(METRICS), tmp_path)
    assert_forks_are_safe(python, server)

    # The package does not hide stubs that a program has generated for itself.
    (tmp_path / "spectrad/v1").mkdir(parents=True)
    (tmp_path / "spectrad/v1/spectral_pb2.py").touch()
    output_of(
        python, "-c", "from spectrad import Client; import spectrad.v1.spectral_pb2", cwd=tmp_path
    )
