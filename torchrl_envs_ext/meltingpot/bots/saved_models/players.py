"""What the two ways of running a saved model have in common."""

from __future__ import annotations

import abc
from collections.abc import Mapping, Sequence

import numpy as np

from torchrl_envs_ext.meltingpot.bots.base import Memory


class ModelPlayers(abc.ABC):
    """One model, with a memory for each player of each row.

    Attributes:
        shapes: Of each observation that it reads.
        memory: Arrays whose first two axes are the row and the player.
    """

    shapes: Mapping[str, tuple[int, ...]]
    memory: Memory

    @abc.abstractmethod
    def start(self, row: int, players: Sequence[int], seeds: Sequence[int]) -> None:
        """Gives each player the first state of its 32-bit seed."""

    @abc.abstractmethod
    def step(self, rows: np.ndarray, players: np.ndarray, vectors: Memory) -> np.ndarray:
        """Returns each entry's action. `vectors` has what it reads, but for "RGB"."""
