"""A `TileEncoder` without convolutions, on the CPU: the same sums, in a quicker order.

Its embedding and its linear layer make one table, of what each sprite adds from each cell. A view
is then a sum of a few hundred rows, and no cell's features are ever stored.
"""

from __future__ import annotations

from typing import Any

import torch

from torchrl_envs_ext.meltingpot.native import _engine
from torchrl_envs_ext.tiles.encoder import TileEncoder


class TileSums:
    """Maps tiles `(views, rows, columns, depth)` to features. Call `refresh` after any update."""

    def __init__(self, encoder: TileEncoder) -> None:
        self._encoder = encoder
        ids, features = encoder.embedding.weight.shape
        cells, width = encoder.linear.in_features // features, encoder.out_features
        # Kept from call to call: fresh memory of this size costs more than filling it.
        self.by_feature = torch.empty(features, cells, width)
        self.table, self.gradient = torch.empty(2, ids, cells, width)
        self.refresh()

    @torch.no_grad()
    def refresh(self) -> None:
        embedding, weight = self._encoder.embedding.weight, self._encoder.linear.weight
        self.by_feature.copy_(weight.T.unflatten(0, (-1, len(self.by_feature))).transpose(0, 1))
        torch.mm(embedding, self.by_feature.flatten(1), out=self.table.flatten(1))

    @torch.compiler.disable
    def __call__(self, tiles: torch.Tensor) -> torch.Tensor:
        embedding, linear = self._encoder.embedding, self._encoder.linear
        sums = _Sums.apply(self, tiles.flatten(1, 2).contiguous(), embedding.weight, linear.weight)
        return sums.add_(linear.bias).relu_()


class _Sums(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, layer: TileSums, tiles: torch.Tensor, *weights: Any) -> torch.Tensor:
        ctx.layer, ctx.tiles, ctx.embedding = layer, tiles, weights[0].detach()
        sums = torch.empty(len(tiles), layer.table.shape[-1])
        _engine.gather_tile_sums(tiles.numpy(), layer.table.numpy(), sums.numpy())
        return sums

    @staticmethod
    def backward(ctx: Any, *by_sum: torch.Tensor) -> tuple[Any, ...]:
        layer, gradient = ctx.layer, ctx.layer.gradient.zero_()
        sums = by_sum[0].contiguous()
        _engine.scatter_tile_sums(ctx.tiles.numpy(), sums.numpy(), gradient.numpy())
        by_embedding = gradient.flatten(1) @ layer.by_feature.flatten(1).T
        by_weight = (ctx.embedding.T @ gradient.flatten(1)).view_as(layer.by_feature)
        return None, None, by_embedding, by_weight.transpose(0, 1).flatten(0, 1).T.contiguous()
