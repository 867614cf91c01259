"""Rows of cells as text."""

import sys
from collections.abc import Sequence


def aligned(rows: Sequence[Sequence[str]], widest: int = sys.maxsize) -> str:
    """A cell longer than `widest` stays whole, and pushes only its own row along."""
    widths = [min(widest, max(map(len, column))) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
