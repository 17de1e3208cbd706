"""A network torso that reads tiles without drawing them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

from torchrl_envs_ext import _checks
from torchrl_envs_ext.tiles import ops
from torchrl_envs_ext.tiles.cell_encoder import CellEncoder
from torchrl_envs_ext.tiles.checks import check_ids, check_origin, check_tensor
from torchrl_envs_ext.tiles.renderer import TileRenderer, check_renderer

__all__ = ["TileEncoder"]


class TileEncoder(CellEncoder):
    """Maps tiles `(..., rows, columns, depth)` to features `(..., out_features)`.

    A cell is the sum of its sprites' embeddings. Then come 3x3 convolutions that
    keep the grid's size and a linear layer, each followed by a ReLU. With no convolution, it runs
    many times faster on the CPU.

    Args:
        renderer: From `env.tile_renderer()`; says which ids exist.
        out_features: The size of the output.
        grid: The tiles' `(rows, columns)`. If None, the first call sets it: make that
            call before giving the parameters to a loss or an optimizer.
        embedding_dim: The size of a sprite's embedding.
        channels: The output channels of each convolution; may be empty.
    """

    def __init__(
        self,
        renderer: TileRenderer,
        out_features: int = 256,
        *,
        grid: Sequence[int] | None = None,
        embedding_dim: int = 16,
        channels: Sequence[int] = (32,),
    ) -> None:
        super().__init__()
        renderer = check_renderer(renderer)
        self.depth, self.tile_dtype = renderer.depth, renderer.tile_dtype
        self._sprites = renderer.sprites.cpu()
        self.out_features = _checks.integer("out_features", out_features, minimum=1)
        width = _checks.integer("embedding_dim", embedding_dim, minimum=1)
        self.embedding = nn.Embedding(len(renderer.names), width, padding_idx=0)
        self.convolutions = nn.Sequential()
        for size in channels:
            size = _checks.integer("Each of channels", size, minimum=1)
            self.convolutions.extend([nn.Conv2d(width, size, 3, padding=1), nn.ReLU()])
            width = size
        self._width = width
        if grid is None:
            self.linear = nn.LazyLinear(self.out_features)
        elif isinstance(grid, Sequence) and len(grid) == 2:
            rows, columns = (_checks.integer("Each of grid", size, minimum=1) for size in grid)
            self.linear = nn.Linear(rows * columns * width, self.out_features)
        else:
            raise ValueError(f"grid must be (rows, columns), like tiles.shape[-3:-1]; got {grid}.")

    def forward(self, tiles: torch.Tensor) -> torch.Tensor:
        self._check(tiles)
        return self._encode(tiles)

    def _check(self, tiles: torch.Tensor) -> None:
        check_tensor(tiles, self.tile_dtype)
        check_origin(tiles, self._sprites)
        rows, columns = tiles.shape[-3:-1]
        cells = self.linear.in_features // self._width
        if cells and cells != rows * columns:
            raise ValueError(
                f"This encoder takes grids of {cells} cells, got {rows}x{columns}. "
                "Player views and the world view each need their own TileEncoder."
            )

    def cells(self, tiles: torch.Tensor) -> torch.Tensor:  # type: ignore[override]
        """Returns the linear layer's input: for each view, the features of all its cells."""
        self._check(tiles)
        rows, columns = tiles.shape[-3:-1]
        ids = ops.checked_ids(tiles, self.embedding.num_embeddings)
        embedded = self.embedding(ids.reshape(-1, rows, columns, tiles.shape[-1])).sum(-2)
        if missing := self.depth - tiles.shape[-1]:  # The padding counts, if it was given weights.
            embedded = embedded + missing * self.embedding.weight[0].detach()
        return self.convolutions(embedded.movedim(-1, 1)).movedim(1, -1).flatten(1)

    def _has_only_cell_layers(self) -> bool:
        embedding = self.embedding
        return not (self.convolutions or embedding.max_norm or embedding.weight[0].any())

    def _describe(self, cells: np.ndarray, **_: Any) -> np.ndarray:
        """Counts each stack's sprites."""
        stacks, count = torch.from_numpy(cells).view(self.tile_dtype), self.embedding.num_embeddings
        check_ids(stacks, count)
        offsets = np.arange(0, len(stacks) * count, count)[:, None]
        counts = np.bincount((stacks.numpy() + offsets).ravel(), minlength=len(stacks) * count)
        counts[::count] = 0
        return counts.astype(np.float32).reshape(-1, count)

    def _first_layer(self) -> tuple[torch.Tensor, None]:
        return self.embedding.weight, None
