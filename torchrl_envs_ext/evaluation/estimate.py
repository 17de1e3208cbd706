"""A `PlayerNetwork`'s logits for many players at once: the same sums, in a quicker order."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import torch
from torch import nn

from torchrl_envs_ext.evaluation.network import PlayerNetwork
from torchrl_envs_ext.tiles.checks import check_tensor

# The two orders differ by about 1e-7 of the size of a logit's terms. A softmax adds as much of 1.
_LEAD_BY_SIZE, _LEAST_LEAD = 2.0**-12, 2.0**-15
# Pictures are taken in parts of this many values, which stay in the cache as floats.
_PART = 2**18


class LogitEstimator:
    """An `Estimator`, for a network whose weights no longer change."""

    def __init__(self, network: PlayerNetwork) -> None:
        self._network, self._torso = network, network.torso
        self._hidden, last = network.head[:-1], network.head[-1]
        self._last, self._sizes = last, (last.weight.detach().abs(), last.bias.detach().abs())

    def __call__(self, seen: Mapping[str, torch.Tensor]) -> tuple[torch.Tensor, torch.Tensor]:
        network = self._network
        picture, *vectors = (seen[name] for name in network.observation_names)
        network._check_picture(picture)
        encode = self._pixels if network.tile_renderer is None else self._tiles
        hidden = self._hidden(network._with_vectors(encode(picture), vectors))
        size = nn.functional.linear(hidden, *self._sizes).amax(-1)
        return self._last(hidden), size * _LEAD_BY_SIZE + _LEAST_LEAD

    def _tiles(self, tiles: torch.Tensor) -> torch.Tensor:
        torso: Any = self._torso
        check_tensor(tiles, torso.depth, torso.tile_dtype)
        stacks = tiles.reshape(-1, torso.depth).int()
        cells = nn.functional.embedding_bag(stacks, torso.embedding.weight.detach(), mode="sum")
        grid = cells.view(*tiles.shape[:-1], -1).movedim(-1, 1)
        return torso.linear(torso.convolutions(grid).movedim(1, -1).flatten(1)).relu_()

    def _pixels(self, pixels: torch.Tensor) -> torch.Tensor:
        parts = pixels.split(max(1, _PART // pixels[0].numel()))
        return torch.cat([self._torso(part) for part in parts])
