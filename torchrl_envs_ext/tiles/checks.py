"""Refuses tiles that cannot have come from a given atlas."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch.utils.weak import WeakIdKeyDictionary

from torchrl_envs_ext._compat import assert_on_device

_FIX = "Use the tile_renderer() of the substrate and settings that made these tiles."


_origins: Any = WeakIdKeyDictionary()


def note_origin(tiles: torch.Tensor, sprites: np.ndarray) -> None:
    """Remembers what the ids in an env's own tensor mean. Ids alone cannot tell."""
    _origins[tiles] = sprites


def check_origin(tiles: torch.Tensor, sprites: torch.Tensor) -> None:
    """Refuses tiles that are known to come from an env whose ids mean other sprites."""
    if torch.compiler.is_compiling() or (theirs := _origins.get(tiles)) is None:
        return
    # A scenario adds ids after those of its substrate.
    if not np.array_equal(theirs[: len(sprites)], sprites[: len(theirs)].numpy(force=True)):
        raise ValueError(
            "These tiles come from an env whose tile ids mean other sprites: ids depend on the "
            "substrate, its roles and its settings. Use the env that this module was made for. "
            "`evaluate` and a scenario's `background` give a policy its own ids in any game."
        )


def check_layout(shape: Sequence[int], dtype: torch.dtype, own: torch.dtype) -> None:
    """Checks what is known without reading any id. Any depth will do, since zeros only pad."""
    if len(shape) < 3 or not shape[-1]:
        raise ValueError(
            f"Expected tiles of shape (..., rows, columns, depth), got {tuple(shape)}. {_FIX}"
        )
    if dtype != own:
        raise ValueError(
            f"Expected tiles of dtype {own}, got {dtype}. If they were cast, cast them back. {_FIX}"
        )


def check_tensor(tiles: object, own: torch.dtype) -> None:
    if not isinstance(tiles, torch.Tensor):
        raise TypeError(f'Expected a tensor, such as td["TILES"], got {type(tiles).__name__}.')
    check_layout(tiles.shape, tiles.dtype, own)


def assert_ids(stacks: torch.Tensor, count: int) -> None:
    """Makes the device check what `check_ids` does."""
    ids, filled = stacks.int(), stacks.bool()
    wrong = ((ids < 0) | (ids >= count)).any() | (filled[..., 1:] > filled[..., :-1]).any()
    assert_on_device(~wrong, "These are not this module's tiles. On the CPU, the error says more.")


def check_ids(stacks: torch.Tensor, count: int) -> None:
    """Checks that stacks (the last dimension) hold ids below `count`, then only zeros."""
    if not stacks.numel():
        return
    low, high = torch.stack(stacks.aminmax()).tolist()
    if low < 0 or high >= count:
        raise ValueError(
            f"The tiles hold id {low if low < 0 else high}; valid ids are 0 to {count - 1}. {_FIX}"
        )
    filled = stacks.bool()
    gaps = filled[..., 1:] > filled[..., :-1]
    if gaps.any():
        raise ValueError(
            f"The stack {stacks[gaps.any(-1)][0].tolist()} has a gap: a cell lists its sprites "
            "from the bottom up, and only then zeros. These tiles were edited or are not tiles."
        )
