"""Each row's stream of episodes."""

from __future__ import annotations

import mmap
import os
import secrets
from collections.abc import Container, Sequence

import numpy as np

from torchrl_envs_ext._compat import next_seed
from torchrl_envs_ext.protocol import Episode, Episodes


def _successor(seed: int, taken: Container[int]) -> int:
    """TorchRL's chain cycles after some thousands, so a seed that is taken is skipped."""
    seed = next_seed(seed)
    while seed in taken:
        seed += 1
    return seed


def seed_chain(seed: int, length: int) -> list[int]:
    """Returns `seed` and its distinct successors."""
    seeds = {seed: None}
    while len(seeds) < length:
        seed = _successor(seed, seeds)
        seeds[seed] = None
    return list(seeds)


def seed_after(seeds: Sequence[int]) -> int:
    return _successor(seeds[-1], set(seeds))


def later_seeds(seed: int, size: int, turn: int) -> list[int]:
    """Returns the seeds of the batch that follows `turn` batches of `size` rows from `seed`."""
    return seed_chain(seed, size * (turn + 1))[-size:]


class Turns:
    """Numbers the workers that are given copies of one env, in this process and its forks."""

    def __init__(self) -> None:
        self._count = memoryview(mmap.mmap(-1, 8)).cast("q")

    def take(self) -> int:
        with open(__file__, "rb") as common:
            if os.name == "posix":
                import fcntl

                fcntl.flock(common, fcntl.LOCK_EX)
            self._count[0] += 1
            return self._count[0] - 1


class Streams:
    """The episode that each row is playing, and the one that it plays next.

    Attributes:
        branches: Counts the restores that reseeded, so that each draws new seeds.
        turns: Counts the copies that workers took since the last seeding.
    """

    def __init__(self, size: int, seed: int | None) -> None:
        self.size = size
        self._every_row = np.ones(size, np.bool_)
        self.reseed(None if seed is None else seed_chain(seed, size))
        self.episodes = Episodes.of([None] * size)

    def mask(self, rows: Sequence[int]) -> np.ndarray:
        """Returns some distinct rows as a mask, which must not be changed."""
        if len(rows) == self.size:
            return self._every_row
        mask = np.zeros(self.size, np.bool_)
        mask[list(rows)] = True
        return mask

    def reseed(self, seeds: Sequence[int] | None) -> None:
        """Restarts each row's stream at its next reset; None draws fresh seeds."""
        self.seeded, self.branches = seeds is not None, 0
        self.turns = Turns()
        if seeds is None:
            seeds = seed_chain(secrets.randbits(32), self.size)
        self.upcoming = Episodes.of(Episode(seed, 0) for seed in seeds)
