"""A `PlayerNetwork` on the engine's kernel, where a player's logits depend on its view alone."""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from torchrl_envs_ext import _engine
from torchrl_envs_ext.meltingpot.bots.observations import BotObservations
from torchrl_envs_ext.meltingpot.observing.extras import shrunk

# A thread takes this many views through the torso at once, so that their cells stay in its cache.
_VIEWS_AT_ONCE = 96

Layer = tuple[np.ndarray, np.ndarray]
"""A weight and a bias, as torch shapes them."""


@dataclasses.dataclass(frozen=True)
class NetworkWeights:
    """A `PlayerNetwork`'s config and its state dict, in float32."""

    config: Mapping[str, Any]
    arrays: Mapping[str, np.ndarray]

    def layer(self, name: str) -> Layer:
        return self.arrays[f"{name}.weight"], self.arrays[f"{name}.bias"]

    def convolutions(self, name: str, first: int) -> list[Layer]:
        """Returns the 3x3 ones of a `Sequential`, in which a ReLU follows each."""
        return [self.layer(f"{name}.{first + 2 * i}") for i in range(len(self.config["channels"]))]


class KernelNetwork:
    """For one batch of games.

    Attributes:
        takes_codes: Whether its pictures are `BotObservations.codes_each`, and not pixels.
    """

    def __init__(self, weights: NetworkWeights, observations: BotObservations) -> None:
        config, arrays, self._kernel = weights.config, weights.arrays, observations.kernel
        self._hidden, self._part = config["hidden"], _VIEWS_AT_ONCE * observations.threads
        self.takes_codes = False
        self._torso: Callable[[np.ndarray], np.ndarray]
        if config["observations"] == "tiles":
            kind = _StackTable if config["channels"] else _TileTable
            self._torso = kind(weights, self._kernel)
        elif not observations.transformed and observations.cell_size == _patch_side(
            weights
        ) * config.get("downsample", 1):
            self.takes_codes, self._torso = True, _CellTable(weights, observations)
        else:
            self._torso = _PixelPatches(weights, self._kernel)
        self._head = _dense(*weights.layer("head.0")), _dense(*weights.layer("head.2"), relu=False)
        if config.get("memory"):
            weight = np.hstack([arrays["lstm.weight_ih"], arrays["lstm.weight_hh"]])
            self._gates = _dense(weight, arrays["lstm.bias_ih"] + arrays["lstm.bias_hh"], False)

    def __call__(
        self, pictures: np.ndarray, vectors: Sequence[np.ndarray], memory: np.ndarray | None
    ) -> np.ndarray:
        """Returns the logits, and moves `memory`, `(players, 2, hidden)`, on in place."""
        features = np.empty((len(pictures), self._head[0].inputs), np.float32)
        for first in range(0, len(pictures), self._part):
            part = slice(first, first + self._part)
            features[part, : self._hidden] = self._torso(pictures[part])
        if vectors:
            flat = np.hstack([v.reshape(len(v), -1) for v in vectors], dtype=np.float64)
            end = self._hidden + flat.shape[1]
            features[:, self._hidden : end] = np.sign(flat) * np.log1p(np.abs(flat))
        if memory is not None:
            output = features[:, -self._hidden :]  # The gates read the last, and the head the new.
            output[:] = memory[:, 0]
            self._kernel.lstm(_apply(self._kernel, self._gates, features), memory[:, 1], output)
            memory[:, 0] = output
        return _apply(self._kernel, self._head[1], _apply(self._kernel, self._head[0], features))


def _dense(weight: np.ndarray, bias: np.ndarray | None = None, relu: bool = True) -> _engine.Dense:
    """Packs a linear layer, or a convolution for windows that are flattened with channels last."""
    matrix = np.ascontiguousarray(np.moveaxis(weight, 1, -1).reshape(len(weight), -1).T)
    return _engine.Dense(matrix, np.zeros(len(weight), np.float32) if bias is None else bias, relu)


def _apply(kernel: _engine.Kernel, layer: _engine.Dense, inputs: np.ndarray) -> np.ndarray:
    flat = inputs.reshape(-1, layer.inputs)
    outputs = np.empty((len(flat), layer.outputs), np.float32)
    kernel.dense(layer, flat, outputs)
    return outputs


class _GridLayers:
    """The end of a torso: 3x3 convolutions over `(views, rows, columns, channels)`, then linear."""

    def __init__(
        self, kernel: _engine.Kernel, convolutions: Sequence[Layer], linear: Layer
    ) -> None:
        self._kernel, self._linear = kernel, _dense(*linear)
        self._convolutions = [_dense(*layer) for layer in convolutions]

    def __call__(self, cells: np.ndarray) -> np.ndarray:
        for layer in self._convolutions:
            padded = np.pad(cells, ((0, 0), (1, 1), (1, 1), (0, 0)))
            windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2))
            flat = np.ascontiguousarray(np.moveaxis(windows, 3, -1))
            cells = _apply(self._kernel, layer, flat).reshape(*cells.shape[:3], -1)
        return _apply(self._kernel, self._linear, cells)


class _TabledLayers:
    """As `_GridLayers`, for cells that are given as codes, of which a game has few.

    What each adds to the first convolution, from each of the nine places of a window, is worked
    out once and then looked up.
    """

    def __init__(
        self, kernel: _engine.Kernel, width: int, convolutions: Sequence[Layer], linear: Layer
    ) -> None:
        self._kernel, self._rest = kernel, _GridLayers(kernel, convolutions[1:], linear)
        only_relu: Layer = np.eye(width, dtype=np.float32)[..., None, None], np.zeros(width, "f4")
        weight, self._bias = convolutions[0] if convolutions else only_relu
        by_place = weight.transpose(2, 3, 0, 1)
        self._first = _dense(by_place.reshape(-1, width), relu=False)
        # Entry 0 is the padding, which adds nothing. Code c is entry c + 1.
        self._table = np.zeros((1, *by_place.shape[:3]), np.float32)

    @property
    def known(self) -> int:
        return len(self._table) - 1

    def learn(self, features: np.ndarray) -> None:
        """Takes the features of the next codes."""
        entries = _apply(self._kernel, self._first, features)
        self._table = np.concatenate([self._table, entries.reshape(-1, *self._table.shape[1:])])

    def __call__(self, codes: np.ndarray) -> np.ndarray:
        (views, rows, columns), edge = codes.shape, self._table.shape[1] // 2
        padded = np.zeros((views, rows + 2 * edge, columns + 2 * edge), np.int32)
        np.add(codes, 1, out=padded[:, edge : edge + rows, edge : edge + columns])
        cells = np.empty((*codes.shape, len(self._bias)), np.float32)
        self._kernel.window_sums(padded, self._table, self._bias, 1, cells.reshape(views, -1))
        return self._rest(cells)


def _embeddings(weights: NetworkWeights) -> tuple[np.ndarray, np.ndarray]:
    """Returns what each sprite adds to an empty cell, and that cell, whose every layer is id 0."""
    embeddings = weights.arrays["torso.embedding.weight"]
    return embeddings - embeddings[0], embeddings[0] * weights.config["picture"][2]


class _TileTable:
    """The torso with no convolution is linear, so it is a table by sprite and cell."""

    def __init__(self, weights: NetworkWeights, kernel: _engine.Kernel) -> None:
        (weight, bias), (sprites, empty) = weights.layer("torso.linear"), _embeddings(weights)
        cells = math.prod(weights.config["picture"][:2])
        by_cell = weight.reshape(len(weight), cells, -1).swapaxes(0, 1).reshape(-1, len(empty))
        table = _apply(kernel, _dense(by_cell, relu=False), sprites)
        self._table = table.reshape(len(sprites), cells, -1)
        self._bias = _apply(kernel, _dense(weight, bias, relu=False), np.tile(empty, cells))

    def __call__(self, tiles: np.ndarray) -> np.ndarray:
        sums = np.empty((len(tiles), self._table.shape[2]), np.float32)
        _engine.gather_tile_sums(tiles.reshape(len(tiles), -1, tiles.shape[-1]), self._table, sums)
        return np.maximum(sums + self._bias, 0)


class _StackTable:
    """The tile torso with convolutions. Each distinct stack of sprites gets a code."""

    def __init__(self, weights: NetworkWeights, kernel: _engine.Kernel) -> None:
        self._sprites, empty = _embeddings(weights)
        convolutions = weights.convolutions("torso.convolutions", 0)
        self._layers = _TabledLayers(
            kernel, len(empty), convolutions, weights.layer("torso.linear")
        )
        self._features = np.zeros((0, len(empty)), np.float32)
        # By a stack's code and an id: the code of the stack with that sprite on top, or -1.
        self._taller = np.zeros((0, len(self._sprites)), np.int32)
        self._learn(empty[None])

    def _learn(self, features: np.ndarray) -> np.ndarray:
        """Returns the codes of some new stacks."""
        taller = np.full((len(features), len(self._sprites)), -1, np.int32)
        taller[:, 0] = codes = self._layers.known + np.arange(len(features))
        self._taller = np.concatenate([self._taller, taller])
        self._features = np.concatenate([self._features, features])
        self._layers.learn(features)
        return codes

    def __call__(self, tiles: np.ndarray) -> np.ndarray:
        codes, count = np.zeros(tiles.shape[:-1], np.int32), len(self._sprites)
        for ids in itertools.takewhile(np.any, np.moveaxis(tiles, -1, 0)):
            pairs = codes * count + ids
            if (codes := self._taller.take(pairs)).min() < 0:
                below, top = np.divmod(np.unique(pairs[codes < 0]), count)
                new = self._learn(self._features[below] + self._sprites[top])
                self._taller[below, top] = new
                codes = self._taller.take(pairs)
        return self._layers(codes)


def _patch_side(weights: NetworkWeights) -> int:
    return weights.arrays["torso.layers.0.weight"].shape[-1]


def _scaled(pixels: np.ndarray) -> np.ndarray:
    return pixels.astype(np.float32, order="C") / np.float32(127.5) - 1


def _pixel_linear(weights: NetworkWeights) -> Layer:
    """Returns the torso's linear layer as a convolution, since torch flattens by channel."""
    config, (weight, bias) = weights.config, weights.layer("torso.linear")
    channels = [config["cell_features"], *config["channels"]][-1]
    return weight.reshape(len(weight), channels, -1), bias


class _PixelPatches:
    """The pixel torso, where the patches of its first convolution are not the game's cells."""

    def __init__(self, weights: NetworkWeights, kernel: _engine.Kernel) -> None:
        self._kernel, self._first = kernel, _dense(*weights.layer("torso.layers.0"))
        self._side, self._pads = _patch_side(weights), weights.config.get("padded", False)
        convolutions = weights.convolutions("torso.layers", 2)
        self._rest = _GridLayers(kernel, convolutions, _pixel_linear(weights))

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        side = self._side
        if self._pads:
            pixels = np.pad(pixels, ((0, 0), *((0, -n % side) for n in pixels.shape[1:3]), (0, 0)))
        rows, columns = (n // side for n in pixels.shape[1:3])
        patches = pixels[:, : rows * side, : columns * side].reshape(-1, side, columns, side * 3)
        cells = _apply(self._kernel, self._first, _scaled(patches.swapaxes(1, 2)))
        return self._rest(cells.reshape(len(pixels), rows, columns, -1))


class _CellTable:
    """The pixel torso, where its first convolution sees exactly one cell. No pixel is drawn."""

    def __init__(self, weights: NetworkWeights, observations: BotObservations) -> None:
        self._kernel, self._cell_pictures = observations.kernel, observations.cell_pictures
        self._first = _dense(*weights.layer("torso.layers.0"))
        self._factor = weights.config.get("downsample", 1)
        rest = weights.convolutions("torso.layers", 2), _pixel_linear(weights)
        self._layers = _TabledLayers(self._kernel, self._first.outputs, *rest)

    def __call__(self, codes: np.ndarray) -> np.ndarray:
        if len(pictures := self._cell_pictures(self._layers.known)):
            pixels = shrunk(pictures.reshape(-1, *pictures.shape[2:]), self._factor)
            self._layers.learn(_apply(self._kernel, self._first, _scaled(pixels)))
        return self._layers(codes)
