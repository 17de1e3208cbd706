"""Runs a recognised model on the engine's kernel. No pixel of a view is drawn for it."""

from __future__ import annotations

import math
import weakref
from collections.abc import Sequence

import numpy as np

from torchrl_envs_ext import _engine
from torchrl_envs_ext.meltingpot.bots.base import Memory
from torchrl_envs_ext.meltingpot.bots.observations import BotObservations, PixelCodebook
from torchrl_envs_ext.meltingpot.bots.saved_models.conversion import SavedModel
from torchrl_envs_ext.meltingpot.bots.saved_models.network import LAST_ACTION, Layer, Network
from torchrl_envs_ext.meltingpot.bots.saved_models.players import ModelPlayers


def _packed(layer: Layer, relu: bool) -> _engine.Dense:
    return _engine.Dense(layer.weights.reshape(-1, len(layer.bias)), layer.bias, relu)


class _Layers:
    """A network in the kernel's form. Bots that have one model share it."""

    def __init__(self, network: Network) -> None:
        self.shapes, self.vectors, self.stride = network.shapes, network.vectors, network.stride
        self.actions, self.side = np.array(network.actions), len(network.cells.weights)
        rows, columns, inputs, channels = network.windows.weights.shape
        self.window, self.window_bias = (rows, columns, channels), network.windows.bias
        # What a cell adds to a window, at each of its places in it, follows from its picture.
        taps = network.windows.weights.transpose(2, 0, 1, 3).reshape(inputs, -1).copy()
        self.cells = _packed(network.cells, True)
        self.taps = _engine.Dense(taps, np.zeros(taps.shape[1], np.float32), False)
        self.torso = [_packed(layer, True) for layer in network.torso]
        self.gates = _packed(network.gates, False)
        self.head = [
            *(_packed(each, True) for each in network.head),
            _packed(network.logits, False),
        ]
        self.mixer = _packed(network.mixer, False) if network.mixer else None


_IN_USE = weakref.WeakValueDictionary[str, _Layers]()


class KernelPlayers(ModelPlayers):
    """Its first two layers are a table, with a line for each picture that a cell has shown.

    Attributes:
        logits: Those of the last step's entries.
    """

    def __init__(self, model: SavedModel, observations: BotObservations) -> None:
        layers = _IN_USE.get(model.digest) or _Layers(model.network())
        self._layers = _IN_USE[model.digest] = layers
        self.shapes, self._seen, self._kernel = layers.shapes, observations, observations.kernel
        self._width, places = layers.gates.outputs // 4, observations.rewards.shape
        self.memory = {
            "key": np.zeros((*places, 2), np.uint32),
            "choice": np.zeros(places, np.int64),
            "hidden": np.zeros((*places, self._width), np.float32),
            "cell": np.zeros((*places, self._width), np.float32),
        }
        self._one_hots = np.eye(len(layers.actions), dtype=np.float32)
        self._table, self._pictures = np.empty((0, *layers.window), np.float32), 0
        # A game with sprites of another size has other cells than the network.
        self._recut = None if observations.cell_size == layers.side else PixelCodebook(layers.side)
        self._rooms: dict[object, np.ndarray] = {}

    def start(self, row: int, players: Sequence[int], seeds: Sequence[int]) -> None:
        for array in self.memory.values():
            array[row, players] = 0
        self.memory["key"][row, players] = [_engine.next_key(0, seed) for seed in seeds]

    def step(self, rows: np.ndarray, players: np.ndarray, vectors: Memory) -> np.ndarray:
        layers, kernel, memory, count = self._layers, self._kernel, self.memory, len(rows)
        x = self._room("features", count, layers.torso[0].inputs)
        end = x.shape[1]
        for name in reversed(layers.vectors):
            is_action = name == LAST_ACTION
            part = self._one_hots[memory["choice"][rows, players]] if is_action else vectors[name]
            size = math.prod(part.shape[1:])
            x[:, end - size : end], end = part.reshape(count, size), end - size
        codes = self._codes(rows, players)
        table = self._table[: self._pictures]
        kernel.window_sums(codes, table, layers.window_bias, layers.stride, x[:, :end])

        joined = self._room("joined", count, layers.gates.inputs)
        encoded, hidden = joined[:, : -self._width], joined[:, -self._width :]
        kernel.dense(layers.torso[-1], self._through(layers.torso[:-1], x), encoded)
        hidden[...], cell = memory["hidden"][rows, players], memory["cell"][rows, players]
        kernel.lstm(self._through([layers.gates], joined), cell, hidden)
        memory["hidden"][rows, players], memory["cell"][rows, players] = hidden, cell

        self.logits = self._through(layers.head, hidden)
        if layers.mixer:
            goals = vectors["GOAL"].reshape(count, -1).astype(np.float32)
            sets, self.logits = self.logits, self._room("mixed", count, len(layers.actions))
            kernel.mix(sets, self._through([layers.mixer], goals), self.logits)
        keys, choices = memory["key"][rows, players], np.empty(count, np.int64)
        kernel.sample(self.logits, keys, choices)
        memory["key"][rows, players], memory["choice"][rows, players] = keys, choices
        return layers.actions[choices]

    def _room(self, purpose: object, count: int, width: int) -> np.ndarray:
        """Returns an array that is used again, since fresh memory is slow."""
        room = self._rooms.get(purpose)
        if room is None or len(room) < count:
            room = self._rooms[purpose] = np.empty((count + count // 4, width), np.float32)
        return room[:count]

    def _through(self, layers: Sequence[_engine.Dense], x: np.ndarray) -> np.ndarray:
        for layer in layers:
            out = self._room(layer, len(x), layer.outputs)
            self._kernel.dense(layer, x, out)
            x = out
        return x

    def _codes(self, rows: np.ndarray, players: np.ndarray) -> np.ndarray:
        """Returns the views' cells, and adds the pictures that are new to the table."""
        if self._recut:
            codes = self._recut.codes(self._seen.read_each("RGB", rows, players))
            fresh = self._recut.pictures(self._pictures)
        else:
            codes = self._seen.codes_each(rows, players)
            fresh = self._seen.cell_pictures(self._pictures)
        if count := len(fresh):
            first, end = self._pictures, self._pictures + count
            if end > len(self._table):
                known, self._table = self._table, np.empty((2 * end, *self._layers.window), "f4")
                self._table[:first] = known[:first]
            scaled = fresh.reshape(count, -1) / np.float32(255)
            features = self._through([self._layers.cells], scaled)
            self._kernel.dense(
                self._layers.taps, features, self._table[first:end].reshape(count, -1)
            )
            self._pictures = end
        return codes
