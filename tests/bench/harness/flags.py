"""Command-line flags that several benchmarks have."""

import argparse
from collections.abc import Mapping


def add_parts(parser: argparse.ArgumentParser, parts: Mapping[str, str]) -> None:
    """Adds --parts. `parts` says, for the name of each, what it measures."""
    parser.add_argument(
        "--parts",
        nargs="+",
        choices=parts,
        default=list(parts),
        help="; ".join(f"{name}: {what}" for name, what in parts.items()) + " (default: all)",
    )
