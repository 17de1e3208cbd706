"""What a bot's runner asks of a puppeteer."""

from __future__ import annotations

import abc
import random
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from torchrl_envs_ext.protocol import Failures

SeedOf = Callable[[int], int]
"""Returns this frame's seed for the bot's slot in a row."""


def frame_seed(slot_seed: int, frame: int) -> int:
    """Returns a slot's seed for one frame, or for its start if `frame` is -1.

    These are the successive 64-bit draws of `random.Random(slot_seed)`.
    """
    earlier = 64 * (frame + 1)
    return random.Random(slot_seed).getrandbits(earlier + 64) >> earlier


class Puppeteer(abc.ABC):
    """One bot's puppeteer, in all the rows of a batch."""

    @abc.abstractmethod
    def start(self, row: int, players: Sequence[int], seed: int) -> list[int]:
        """Begins a slot's episode, and returns the 32-bit seed of each player's network.

        Stock draws those in turn with the puppeteer's own draws, from one generator.
        """

    @abc.abstractmethod
    def step(
        self, rows: np.ndarray, players: np.ndarray, seed_of: SeedOf
    ) -> tuple[np.ndarray, Failures]:
        """Returns the "GOAL" of player `players[i]` of row `rows[i]`, for each `i`.

        It is called once in every frame. A slot's players are adjacent and in order.
        """

    @abc.abstractmethod
    def save(self, row: int) -> dict[str, np.ndarray] | None:
        """Returns a copy of one row's memory, or None if that is not plain arrays."""

    @abc.abstractmethod
    def load(self, row: int, saved: Mapping[str, np.ndarray]) -> None:
        """Takes back what `save` returned, into any row."""
