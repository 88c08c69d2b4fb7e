"""Runs Python programs as child processes, and makes virtual environments for them."""

import os
import subprocess
import sys
import venv

from support.server_process import PATIENCE_SECONDS


def output_of(*command, cwd=None, **variables):
    done = subprocess.run(
        command,
        capture_output=True,
        text=True,
        cwd=cwd,
        env=os.environ | variables,
        timeout=10 * PATIENCE_SECONDS,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def pip(*arguments):
    output_of(sys.executable, "-m", "pip", "--quiet", *arguments)


def environment_with(folder, *requirements):
    """The python of a new virtual environment."""
    venv.create(folder, symlinks=True)
    python = folder / "bin/python"
    pip("--python", python, "install", "--no-compile", "--only-binary=:all:", *requirements)
    return python
