"""The weights of a bot that the kernel runs, and their form in the cache."""

from __future__ import annotations

import dataclasses
import json
from typing import IO, Any, NamedTuple

import numpy as np

LAST_ACTION = "last action"
"""Among a network's `vectors`: the index that it chose in the last frame, one-hot."""


class Layer(NamedTuple):
    weights: np.ndarray
    """The outputs are the last axis."""
    bias: np.ndarray


@dataclasses.dataclass(frozen=True)
class Network:
    """Its layers run in this order. A ReLU follows all but `gates` and the last two."""

    shapes: dict[str, tuple[int, ...]]
    """Of each observation that it reads."""
    vectors: list[str]
    """What is appended to the result of `windows`, in order."""
    stride: int
    """That of `windows`, in cells."""
    actions: list[int]
    """The action for each logit."""
    cells: Layer
    """A convolution over RGB / 255, whose stride is its side."""
    windows: Layer
    """A second convolution."""
    torso: list[Layer]
    gates: Layer
    """Of the LSTM, whose last output is appended to its input. They are in torch's order."""
    head: list[Layer]
    logits: Layer
    mixer: Layer | None
    """Maps "GOAL" to scores, whose softmax mixes sets of logits."""

    def write(self, file: IO[bytes]) -> None:
        layers = [self.cells, self.windows, self.gates, self.logits, *self.torso, *self.head]
        layers += [self.mixer] if self.mixer else []
        plain = [
            self.shapes,
            self.vectors,
            self.stride,
            self.actions,
            len(self.torso),
            len(self.head),
        ]
        np.savez(file, np.array(json.dumps(plain)), *(array for each in layers for array in each))

    @classmethod
    def read(cls, file: IO[bytes]) -> Network:
        with np.load(file) as stored:
            plain, *arrays = (stored[f"arr_{index}"] for index in range(len(stored)))
        shapes, vectors, stride, actions, before, after = json.loads(plain.item())
        cells, windows, gates, logits, *rest = map(Layer, arrays[::2], arrays[1::2])
        torso, head, mixer = rest[:before], rest[before:][:after], rest[before + after :]
        sizes: Any = {name: tuple(shape) for name, shape in shapes.items()}
        layers = cells, windows, torso, gates, head, logits, mixer[0] if mixer else None
        return cls(sizes, vectors, stride, actions, *layers)
