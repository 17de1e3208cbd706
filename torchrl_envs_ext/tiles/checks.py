"""Refuses tiles that cannot have come from a given atlas."""

from __future__ import annotations

from collections.abc import Sequence

import torch

_FIX = "Use the tile_renderer() of the substrate and settings that made these tiles."


def check_layout(shape: Sequence[int], dtype: torch.dtype, depth: int, own: torch.dtype) -> None:
    """Checks what is known without reading any id."""
    if len(shape) < 3 or shape[-1] != depth:
        raise ValueError(
            f"Expected tiles of shape (..., rows, columns, {depth}), got {tuple(shape)}. {_FIX}"
        )
    if dtype != own:
        raise ValueError(
            f"Expected tiles of dtype {own}, got {dtype}. If they were cast, cast them back. {_FIX}"
        )


def check_tensor(tiles: object, depth: int, own: torch.dtype) -> None:
    if not isinstance(tiles, torch.Tensor):
        raise TypeError(f'Expected a tensor, such as td["TILES"], got {type(tiles).__name__}.')
    check_layout(tiles.shape, tiles.dtype, depth, own)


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
