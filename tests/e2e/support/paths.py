"""Where the project's files lie."""

from pathlib import Path

# The root of the checkout, or of an unpacked archive.
ROOT = Path(__file__).resolve().parents[3]
