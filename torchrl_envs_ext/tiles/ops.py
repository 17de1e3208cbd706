"""Wraps the steps that branch on data as torch operators, for `torch.compile` and `vmap`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from torchrl_envs_ext.tiles import checks, drawing


def _operator(name: str, schema: str, run: Callable[..., Any], fake: Callable[..., Any]) -> Any:
    op = torch.library.custom_op(f"torchrl_envs_ext::{name}", run, mutates_args=(), schema=schema)
    op.register_fake(fake)

    def batched(info: Any, dims: Any, tiles: torch.Tensor, other: Any) -> Any:
        if dims[1] is None:
            return op(tiles.movedim(dims[0], 0), other), 0
        # An ensemble stacks its members' buffers, and so their sprites.
        others = other.unbind(dims[1])
        parts = [tiles] * len(others) if dims[0] is None else tiles.unbind(dims[0])
        return torch.stack(list(map(op, parts, others))), 0

    if hasattr(op, "register_vmap"):  # Before torch 2.5, vmap loops instead.
        op.register_vmap(batched)
    return op


def _checked_ids(tiles: torch.Tensor, count: int) -> torch.Tensor:
    (checks.check_ids if tiles.is_cpu else checks.assert_ids)(tiles, count)
    return tiles.to(torch.int32, memory_format=torch.contiguous_format)


draw = _operator(
    "draw_tiles",
    "(Tensor tiles, Tensor sprites) -> Tensor",
    drawing.draw,
    lambda tiles, sprites: sprites.new_empty(drawing.picture_shape(tiles.shape, sprites.shape)),
)
checked_ids = _operator(
    "checked_tile_ids",
    "(Tensor tiles, int count) -> Tensor",
    _checked_ids,
    lambda tiles, count: tiles.new_empty(tiles.shape, dtype=torch.int32),
)
