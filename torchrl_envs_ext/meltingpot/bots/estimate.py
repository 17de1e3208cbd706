"""A `PlayerNetwork`'s logits for many players at once: the same sums, in a quicker order."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any, cast

import numpy as np
import torch
from torch import nn

from torchrl_envs_ext.meltingpot.bots.observations import BotObservations
from torchrl_envs_ext.policies.network import PATCH, PlayerNetwork
from torchrl_envs_ext.policies.policy import PlayerPolicy
from torchrl_envs_ext.tiles.checks import check_tensor

# The two orders differ by about 1e-7 of the size of a logit's terms. A softmax adds as much of 1.
_LEAD_BY_SIZE, _LEAST_LEAD = 2.0**-13, 2.0**-15
# Pictures are taken a few at a time, so that their features stay in the cache.
_CELLS_AT_ONCE, _PIXELS_AT_ONCE = 2**14, 2**16
_MEMO_BYTES = 2**25
_SETTINGS = ("in_keys", "out_keys", "distribution_class", "distribution_kwargs")

Encoder = Callable[[torch.Tensor], torch.Tensor]
"""Maps some players' pictures to their features."""


class LogitEstimator:
    """For one batch of games, and a network whose weights no longer change."""

    takes_codes = False
    """Whether its "RGB" is `BotObservations.codes`, and not pixels."""

    def __init__(self, network: PlayerNetwork, observations: BotObservations) -> None:
        self._network, self._last = network, cast(torch.nn.Linear, network.head[-1])
        self._hidden = network.head[:-1]
        self._sizes = self._last.weight.detach().abs(), self._last.bias.detach().abs()
        area, torso = math.prod(network.config["picture"][:2]), network.torso
        self._encode: Encoder
        if network.tile_renderer is not None:
            by_tile = functools.partial(_encode_tiles, torso)
            self._encode = _Memo(_in_parts(by_tile, _CELLS_AT_ONCE // area))
        elif observations.cell_size == PATCH and "downsample" not in network.config:
            self.takes_codes, by_code = True, _CodeEncoder(torso, observations.cell_pictures)
            self._encode = _Memo(_in_parts(by_code, _CELLS_AT_ONCE * PATCH**2 // area))
        else:
            self._encode = _in_parts(torso, _PIXELS_AT_ONCE // area)

    def __call__(self, seen: Mapping[str, torch.Tensor]) -> tuple[torch.Tensor, torch.Tensor]:
        network = self._network
        picture, *vectors = (seen[name] for name in network.observation_names)
        shape = picture.shape[1:]
        network._check_picture([*(n * PATCH for n in shape), 3] if self.takes_codes else shape)
        hidden = self._hidden(network._with_vectors(self._encode(picture), vectors))
        size = nn.functional.linear(hidden, *self._sizes).amax(-1)
        return self._last(hidden), size * _LEAD_BY_SIZE + _LEAST_LEAD


def _encode_tiles(torso: Any, tiles: torch.Tensor) -> torch.Tensor:
    check_tensor(tiles, torso.depth, torso.tile_dtype)
    cells = _bag(tiles.reshape(-1, torso.depth).int(), torso.embedding.weight.detach())
    return _finish(cells.view(*tiles.shape[:-1], -1), torso.convolutions, torso.linear)


def _in_parts(encode: Encoder, size: int) -> Encoder:
    return lambda pictures: torch.cat([encode(part) for part in pictures.split(max(size, 1))])


class _Memo:
    """Encodes a view only once: players stand still, turn back, and go where others went."""

    def __init__(self, encode: Encoder) -> None:
        self._encode, self._slots = encode, dict[bytes, int]()
        self._features, self._filled = torch.empty(0), 0

    def __call__(self, pictures: torch.Tensor) -> torch.Tensor:
        slots, flat = self._slots, pictures.flatten(1).numpy()
        # The counts differ if the last call was cut short.
        if len(slots) != self._filled or len(slots) + len(flat) > len(self._features):
            slots.clear()
            self._filled = 0
        views = flat.view(f"V{flat[0].nbytes}")[:, 0].tolist()
        found = np.array([slots.setdefault(view, len(slots)) for view in views])
        if len(slots) > self._filled:
            distinct, first = np.unique(found, return_index=True)
            new = self._encode(torch.from_numpy(pictures.numpy()[first[distinct >= self._filled]]))
            if len(self._features) < len(flat):
                room = _MEMO_BYTES // (flat[0].nbytes + new[0].nbytes)
                self._features = new.new_empty((room + len(flat), new.shape[1]))
            self._features[self._filled : len(slots)], self._filled = new, len(slots)
        return self._features.index_select(0, torch.from_numpy(found))


class _CodeEncoder:
    """The pixel torso, where its first convolution sees exactly one cell.

    A game shows few distinct cells. What each adds to the second convolution, at each of the
    nine places around it, is worked out once and then looked up.
    """

    def __init__(self, torso: Any, cell_pictures: Callable[[int], np.ndarray]) -> None:
        self._cell_pictures = cell_pictures
        self._first, self._rest = torso.layers[:2], torso.layers[4:]
        self._second = torso.layers[2] if len(torso.layers) > 2 else None
        weight, width = torso.linear.weight, torso.layers[-2].out_channels
        by_cell = weight.view(len(weight), width, -1).mT.flatten(1)
        self._linear = lambda grid: nn.functional.linear(grid, by_cell, torso.linear.bias)
        # Entry 0 is the padding, which adds nothing. Code c is entry c + 1.
        shape = (1, 1, width) if self._second is None else (1, 9, self._second.out_channels)
        self._table = weight.new_zeros(shape)

    def _learn_new_cells(self) -> None:
        if not len(pictures := self._cell_pictures(len(self._table) - 1)):
            return
        pixels = torch.tensor(pictures, dtype=self._table.dtype).movedim(-1, 1)
        entries = self._first(pixels / 127.5 - 1).flatten(1)[:, None]
        if self._second is not None:
            entries = torch.einsum("ni,oik->nko", entries[:, 0], self._second.weight.flatten(2))
            entries[:, 4] += self._second.bias  # The centre is never padding.
        self._table = torch.cat([self._table, entries])

    def __call__(self, codes: torch.Tensor) -> torch.Tensor:
        self._learn_new_cells()
        table = self._table.flatten(0, 1)
        if self._second is None:
            cells = table.index_select(0, codes.flatten() + 1)
        else:
            cells = _bag(_neighbours(codes.numpy()), table).relu_()
        return _finish(cells.view(*codes.shape, -1), self._rest, self._linear)


def _neighbours(codes: np.ndarray) -> torch.Tensor:
    """Returns the table's nine lines for each cell."""
    count, rows, columns = codes.shape
    padded = np.zeros((count, rows + 2, columns + 2), np.int32)
    padded[:, 1:-1, 1:-1] = (codes + 1) * 9
    lines = np.empty((*codes.shape, 9), np.int32)
    for place, (down, right) in enumerate(np.ndindex(3, 3)):
        np.add(padded[:, down : down + rows, right : right + columns], place, lines[..., place])
    return torch.from_numpy(lines).view(-1, 9)


def _bag(lines: torch.Tensor, table: torch.Tensor) -> torch.Tensor:
    return nn.functional.embedding_bag(lines, table, mode="sum")


def _finish(cells: torch.Tensor, convolutions: Any, linear: Any) -> torch.Tensor:
    """Maps `(players, rows, columns, features)` to a torso's output."""
    return linear(convolutions(cells.movedim(-1, 1)).movedim(1, -1).flatten(1)).relu_()


def can_be_estimated(policy: PlayerPolicy) -> bool:
    """Returns False if the policy may do anything but sample its network's logits."""
    network = getattr(policy.module[0], "module", None)
    if type(policy) is not PlayerPolicy or type(network) is not PlayerNetwork or network.has_memory:
        return False
    with torch.device("meta"):  # Draws no random weights.
        built = PlayerNetwork._from_config(network.config, network.tile_renderer)
    unedited = _anatomy(policy) == _anatomy(PlayerPolicy(built, group=policy.group))
    # Other devices and types round too coarsely.
    fine = all(p.is_cpu and p.dtype in (torch.float32, torch.float64) for p in policy.parameters())
    return unedited and fine


def _anatomy(policy: PlayerPolicy) -> list[Any]:
    """Returns what decides how a policy computes, but for its weights."""
    return [
        (
            name,
            type(part),
            part.extra_repr(),
            [*part._forward_pre_hooks, *part._forward_hooks],
            [key for key, value in vars(part).items() if callable(value)],
            [getattr(part, key, None) for key in _SETTINGS],
        )
        for name, part in policy.named_modules()
    ]
