"""Checks the sizes that Crafter takes, which it does not check itself."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from torchrl_envs_ext import _checks

Size = int | Sequence[int]
MOST_PIXELS = 4096
"""On a side."""
MOST_CELLS = 1024
"""On a side of the world. The time that a reset takes grows with the area."""
MOST_ENVS = 4096
MOST_STACKED = 1024
MOST_TOKENS = 65_536
_MOST_CELLS_IN_VIEW = 256
_MOST_BYTES_A_STEP = 2**31


def pair(
    name: str, value: Any, minimum: Sequence[int] = (1, 1), maximum: float = math.inf
) -> tuple[int, int]:
    """Returns two integers, given two or one."""
    sides = list(value) if isinstance(value, tuple | list | np.ndarray) else [value, value]
    if len(sides) != 2:
        raise ValueError(f"{name} must be an integer or a pair of integers, got {value!r}.")
    first, second = (
        _checks.integer(name, side, minimum=least, maximum=maximum)
        for side, least in zip(sides, minimum, strict=True)
    )
    return first, second


def picture_size(name: str, value: Any, view: Sequence[int]) -> tuple[int, int]:
    """Returns (height, width). The inventory's digits need two pixels a cell."""
    return pair(name, value, (2 * view[1], 2 * view[0]), MOST_PIXELS)


def check_pictures_fit(rows: int, bytes_a_row: int) -> None:
    if rows * bytes_a_row > _MOST_BYTES_A_STEP:
        raise ValueError(
            f"One step's pictures would take {rows * bytes_a_row / 2**30:,.1f} GiB, and the limit "
            f"is {_MOST_BYTES_A_STEP // 2**30} GiB. Lower size, frame_stack or num_envs."
        )


def view_size(value: Any, items: int) -> tuple[int, int]:
    """Returns (columns, rows), if the inventory leaves the player's neighbours in view."""
    columns, rows = pair("view", value, (3, 3), _MOST_CELLS_IN_VIEW)
    needed = -(-items // columns) + 3
    if rows < needed:
        raise ValueError(
            f"view={value!r} leaves no room beside the inventory: "
            f"{columns} columns need at least {needed} rows."
        )
    return columns, rows
