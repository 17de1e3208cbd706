"""The maps of configs."""

from __future__ import annotations

import re
import warnings
from collections.abc import Sequence
from typing import Any

MOST_CELLS = 250_000
MOST_OBJECTS = 60_000
"""On either engine. The Lua takes gigabytes to build that many."""
_NOT_ONE_CELL = re.compile("[^\n -~]")


def as_on_unix(text: str) -> str:
    return re.sub("\r\n?", "\n", text.replace("\N{BYTE ORDER MARK}", ""))


def _tidy(text: str) -> str:
    return "\n" + as_on_unix(text).lstrip("\n")


def tidy_layout(config: Any) -> str | None:
    """Gives a config's map exactly one first newline, and returns the map as it was.

    The engines skip empty first lines, but the kitchens' configs count on there being one.
    """
    typed = getattr(getattr(config, "layout", None), "ascii_map", None)
    if not isinstance(typed, str):
        return None
    if typed != _tidy(typed):
        config.layout.ascii_map = _tidy(typed)
    return typed


def check_objects(count: int) -> None:
    if count > MOST_OBJECTS:
        raise ValueError(
            f"The map places {count:,} objects, counting each floor and each option of a random "
            f"choice, and the limit is {MOST_OBJECTS:,}. Make it smaller."
        )


def check_cells(rows: Sequence[str]) -> None:
    if (cells := len(rows) * max(map(len, rows))) > MOST_CELLS:
        raise ValueError(f"The map has {cells:,} cells, and the limit is {MOST_CELLS:,}.")


def checked(built: str, typed: str | None) -> str:
    """Returns the map for the settings. Saved states hold a hash of it, so it stays as typed."""
    text = as_on_unix(typed if typed and built == _tidy(typed) else built)
    for number, row in enumerate(text.strip("\n").split("\n"), 1):
        if odd := _NOT_ONE_CELL.search(row):
            warnings.warn(
                f"Row {number} of the map holds {odd[0]!r}. Each byte is one cell, so the map may "
                "not play as it looks. Use spaces and the symbols of ASCII alone.",
                stacklevel=2,
            )
            break
    return text
