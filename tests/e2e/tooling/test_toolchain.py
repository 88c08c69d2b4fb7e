"""How ./dev gets micromamba on a machine that has no installer, with a stand-in for curl."""

import hashlib
import subprocess

import pytest

from support.paths import ROOT

SCRIPT = ROOT / "scripts/toolchain.sh"
PROGRAM = "stand-in"

pytestmark = pytest.mark.skipif(not SCRIPT.exists(), reason="a packaged build has no ./dev")


def fetch(root, checksum):
    script = f"""
        set -euo pipefail
        root={root}
        source {SCRIPT}
        curl() {{
          if [[ ${{@: -1}} == *.sha256 ]]; then echo {checksum}; else printf {PROGRAM}; fi \
            >"${{@: -2:1}}"
        }}
        fetch_micromamba {root}/micromamba
    """
    return subprocess.run(["bash", "-c", script], capture_output=True, text=True, check=False)


def test_micromamba_is_installed_when_its_checksum_matches(tmp_path):
    assert fetch(tmp_path, hashlib.sha256(PROGRAM.encode()).hexdigest()).returncode == 0
    assert (tmp_path / "micromamba").read_text() == PROGRAM


def test_micromamba_is_refused_when_its_checksum_differs(tmp_path):
    result = fetch(tmp_path, "0" * 64)
    assert result.returncode == 1
    assert "checksum" in result.stderr
    assert not (tmp_path / "micromamba").exists()
