"""A network torso that reads tiles without drawing them."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import nn

from torchrl_envs_ext import _checks
from torchrl_envs_ext.tiles import ops
from torchrl_envs_ext.tiles.checks import check_origin, check_tensor
from torchrl_envs_ext.tiles.renderer import TileRenderer, check_renderer

__all__ = ["TileEncoder"]


class TileEncoder(nn.Module):
    """Maps tiles `(..., rows, columns, depth)` to features `(..., out_features)`.

    A cell is the sum of its sprites' embeddings. Then come 3x3 convolutions that
    keep the grid's size and a linear layer, each followed by a ReLU.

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
        self.linear: nn.Linear
        if grid is None:
            self.linear = nn.LazyLinear(self.out_features)
        elif isinstance(grid, Sequence) and len(grid) == 2:
            rows, columns = (_checks.integer("Each of grid", size, minimum=1) for size in grid)
            self.linear = nn.Linear(rows * columns * width, self.out_features)
        else:
            raise ValueError(f"grid must be (rows, columns), like tiles.shape[-3:-1]; got {grid}.")

    def forward(self, tiles: torch.Tensor) -> torch.Tensor:
        return self.linear(self.cells(tiles)).relu().reshape(*tiles.shape[:-3], self.out_features)

    def cells(self, tiles: torch.Tensor) -> torch.Tensor:
        """Returns the linear layer's input: for each view, the features of all its cells."""
        check_tensor(tiles, self.tile_dtype)
        check_origin(tiles, self._sprites)
        rows, columns = tiles.shape[-3:-1]
        cells = self.linear.in_features // self._width
        if cells and cells != rows * columns:
            raise ValueError(
                f"This encoder takes grids of {cells} cells, got {rows}x{columns}. "
                "Player views and the world view each need their own TileEncoder."
            )
        ids = ops.checked_ids(tiles, self.embedding.num_embeddings)
        embedded = self.embedding(ids.reshape(-1, rows, columns, tiles.shape[-1])).sum(-2)
        if missing := self.depth - tiles.shape[-1]:  # The padding counts, if it was given weights.
            embedded = embedded + missing * self.embedding.weight[0].detach()
        return self.convolutions(embedded.movedim(-1, 1)).movedim(1, -1).flatten(1)
