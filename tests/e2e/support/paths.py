"""The location of the project's files."""

from pathlib import Path

# The root of the checkout, or of an unpacked archive.
ROOT = Path(__file__).resolve().parents[3]
