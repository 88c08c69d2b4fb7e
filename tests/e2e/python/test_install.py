"""pip installs the package, which works with the oldest and the newest of its dependencies."""

import shutil
import sys
import tomllib
import venv
import zipfile

import pytest

from python.test_docs import assert_page_holds, output_of
from python.test_processes import assert_forks_are_safe
from python.test_scipy_backend import METRICS, assert_scipys_tests_pass
from support.paths import ROOT

pytestmark = [
    pytest.mark.downloads,
    pytest.mark.skipif(not (ROOT / "client/python").exists(), reason="needs the package's source"),
]


def pip(*arguments):
    output_of(sys.executable, "-m", "pip", "--quiet", *arguments)


def environment_with(folder, *requirements):
    """The python of a new virtual environment."""
    venv.create(folder, symlinks=True)
    python = folder / "bin/python"
    pip("--python", python, "install", "--no-compile", "--only-binary=:all:", *requirements)
    return python


def test_a_wheel_works_with_the_oldest_dependencies(server, client, tmp_path):
    pip("wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT)
    (wheel,) = tmp_path.glob("spectrad-*-py3-none-any.whl")
    with zipfile.ZipFile(wheel) as archive:
        assert "spectrad/py.typed" in archive.namelist()

    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    oldest = [requirement.replace(">=", "==") for requirement in declared]
    python = environment_with(tmp_path / "environment", wheel, *oldest)
    for page in ["python.md", "recipes.md"]:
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
    for page in ["python.md", "recipes.md"]:
        assert_page_holds(python, page, server, tmp_path)
    assert_scipys_tests_pass(python, start_server(METRICS), tmp_path)
    assert_forks_are_safe(python, server)

    # A program's own stubs stay within reach.
    (tmp_path / "spectrad/v1").mkdir(parents=True)
    (tmp_path / "spectrad/v1/spectral_pb2.py").touch()
    output_of(
        python, "-c", "from spectrad import Client; import spectrad.v1.spectral_pb2", cwd=tmp_path
    )
