"""`extra_observations=` and `downsample=`: their checks, and how the Lua engine works them out."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from torchrl_envs_ext import _checks
from torchrl_envs_ext.meltingpot.stock.values import as_python

NAMES = ("POSITION", "ORIENTATION", "ON_MAP", "VISIBLE_PLAYERS")
PLACE = NAMES[:3]


def checked_names(given: Any) -> tuple[str, ...]:
    given = as_python(given)
    if isinstance(given, str) or not isinstance(given, Sequence | set | frozenset):
        raise ValueError(
            f"extra_observations must be a list of names from {', '.join(NAMES)}; got {given!r}."
        )
    return tuple(sorted({_checks.one_of("extra observation", name, NAMES) for name in given}))


def form(name: str, players: int) -> tuple[tuple[int, ...], Any]:
    """Returns the shape and dtype of one player's observation."""
    shape = {"POSITION": (2,), "VISIBLE_PLAYERS": (players,)}.get(name, ())
    return shape, np.int32 if name in ("POSITION", "ORIENTATION") else np.bool_


def from_places(places: np.ndarray, sights: np.ndarray, wraps: Any) -> dict[str, np.ndarray]:
    """Returns all of `NAMES`, for every player.

    Args:
        places: Each player's x, y, orientation, and whether it is on a layer.
        sights: How far each sees to the left, to the right, forward and backward.
        wraps: The map's width and height if it is a torus, or else None.
    """
    position, facing = places[:, :2], places[:, 2]
    on_map = (places[:, 3] > 0) & (position >= 0).all(1)
    ahead = np.array([[0, -1], [1, 0], [0, 1], [-1, 0]])[facing]
    right = ahead[:, ::-1] * [-1, 1]
    near = position - ahead * sights[:, 3:] - right * sights[:, :1]
    far = position + ahead * sights[:, 2:3] + right * sights[:, 1:2]
    offsets = position - np.minimum(near, far)[:, None]
    if wraps is not None:
        offsets %= wraps
    within = ((offsets >= 0) & (offsets <= abs(far - near)[:, None])).all(2)
    visible = within & on_map & on_map[:, None]
    return dict(zip(NAMES, (position, facing, on_map, visible), strict=True))


def check_factor(factor: int, sprite_size: int) -> None:
    if sprite_size % factor:
        fitting = [each for each in range(1, sprite_size + 1) if sprite_size % each == 0]
        raise ValueError(
            f"downsample must divide the {sprite_size} pixels of a cell's side, but it is "
            f"{factor}. Pass one of {fitting}."
        )


def shrunk(picture: np.ndarray, factor: int) -> np.ndarray:
    """Returns the mean of each square. Ties round as in OpenCV: up when halving, else to even."""
    height, width, _ = picture.shape
    means = picture.reshape(height // factor, factor, width // factor, factor, 3).mean((1, 3))
    return np.floor(means + 0.5) if factor == 2 else np.rint(means)
