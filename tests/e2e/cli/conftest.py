"""The fixture that runs the spectra command."""

import os
import shlex
import subprocess

import pytest


@pytest.fixture
def spectra(build_dir, server, tmp_path, monkeypatch):
    """spectra("ARGUMENTS") runs in an empty folder, checks the exit code, and returns the text.

    A command that fails prints nothing on standard output, unless it `saves` what it has.
    """
    monkeypatch.chdir(tmp_path)

    def run(arguments, *, code=0, env=None, wrap=(), stdin=b"", note="", saves=False):
        done = subprocess.run(
            [*wrap, build_dir / "bin/spectra", *shlex.split(arguments)],
            env=os.environ | {"SPECTRAD_SERVER": server.address} | (env or {}),
            input=stdin,
            capture_output=True,
            timeout=120,
        )
        assert done.returncode == code, done.stderr.decode()
        assert note in done.stderr.decode()
        assert bool(done.stdout) == saves if code else note or not done.stderr
        return (done.stderr if code else done.stdout).decode()

    return run
