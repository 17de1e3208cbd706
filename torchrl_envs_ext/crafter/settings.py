"""Checks the sizes that Crafter takes, which it does not check itself."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from torchrl_envs_ext import _checks

Size = int | Sequence[int]


def pair(name: str, value: Any, minimum: Sequence[int] = (1, 1)) -> tuple[int, int]:
    """Returns two integers, given two or one."""
    sides = list(value) if isinstance(value, tuple | list | np.ndarray) else [value, value]
    if len(sides) != 2:
        raise ValueError(f"{name} must be an integer or a pair of integers, got {value!r}.")
    first, second = (
        _checks.integer(name, side, minimum=least)
        for side, least in zip(sides, minimum, strict=True)
    )
    return first, second


def picture_size(name: str, value: Any, view: Sequence[int]) -> tuple[int, int]:
    """Returns (height, width). The inventory's digits need two pixels a cell."""
    return pair(name, value, (2 * view[1], 2 * view[0]))


def view_size(value: Any, items: int) -> tuple[int, int]:
    """Returns (columns, rows), if the inventory leaves the player's neighbours in view."""
    columns, rows = pair("view", value, (3, 3))
    needed = -(-items // columns) + 3
    if rows < needed:
        raise ValueError(
            f"view={value!r} leaves no room beside the inventory: "
            f"{columns} columns need at least {needed} rows."
        )
    return columns, rows
