"""The `buf breaking` command of scripts/lint.sh, on edited copies of the proto."""

import re
import shutil
import subprocess

import pytest

from support.paths import ROOT

LINT = ROOT / "scripts/lint.sh"

pytestmark = pytest.mark.skipif(
    not (LINT.exists() and shutil.which("buf")), reason="needs the sources and buf"
)


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("bool column_major = 5;", "bool column_major = 5; bool added = 99;", None),
        ("bool column_major = 5;", "bool column_major = 99;", "column_major"),
        ("bool column_major = 5;", "bool fortran = 5;", "column_major"),
        ("bytes data = 3;", "string data = 3;", "changed type"),
        ('java_package = "', 'java_package = "org.', "java_package"),
    ],
    ids=["added", "renumbered", "renamed", "retyped", "moved"],
)
def test_only_additions_pass(tmp_path, old, new, complaint):
    shutil.copy(ROOT / "buf.yaml", tmp_path)
    proto = shutil.copytree(ROOT / "proto", tmp_path / "proto") / "spectrad/v1/spectral.proto"
    assert old in proto.read_text()
    proto.write_text(proto.read_text().replace(old, new))
    command = re.search(r"^buf breaking .*", LINT.read_text(), re.MULTILINE)[0]
    done = subprocess.run(
        command.split(), cwd=tmp_path, capture_output=True, text=True, timeout=120
    )
    assert (done.returncode != 0) == bool(complaint), done.stdout + done.stderr
    assert (complaint or "") in done.stdout
