"""What a simulator must provide. NumPy only: workers import this, and no torch."""

from __future__ import annotations

import abc
import dataclasses
import enum
import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np

Key = tuple[str, ...]
Arrays = Mapping[Key, np.ndarray]


@dataclasses.dataclass(frozen=True, eq=False)
class Field:
    """The shape, dtype and range of one array. Text has dtype `object`."""

    shape: tuple[int, ...]
    dtype: Any
    low: Any = None
    high: Any = None
    choices: int | None = None
    """If set, values are categorical: 0 to `choices - 1`."""


@dataclasses.dataclass(frozen=True, eq=False)
class Layout:
    """The arrays of one simulator, and picklable facts that its env needs."""

    observations: Mapping[Key, Field]
    actions: Mapping[Key, Field]
    rewards: Mapping[Key, Field]
    info: Mapping[str, Any] = dataclasses.field(default_factory=dict)


class Ending(enum.IntEnum):
    """How a frame left the episode. The values are bits."""

    NONE = 0
    TERMINATED = 1
    TRUNCATED = 2
    BOTH = 3


@dataclasses.dataclass(frozen=True)
class Episode:
    """Episode number `index` of the stream that the user's seed `stream` names."""

    stream: int
    index: int

    @property
    def seed(self) -> int:
        """A 32-bit seed: a permutation of `index`, keyed by `stream`.

        A stream thus never repeats a seed, and two streams are unrelated.
        Saved states rely on this function: it must never change.
        """
        left, right = divmod(self.index % 2**32, 2**16)
        for turn in range(4):
            digest = hashlib.sha256(f"{self.stream}/{turn}/{right}".encode()).digest()
            left, right = right, left ^ int.from_bytes(digest[:2], "big")
        return left << 16 | right

    def next(self) -> Episode:
        return Episode(self.stream, self.index + 1)


class Simulator(abc.ABC):
    """One game. Seeds, masks, frame skip and validation are the caller's job.

    After any exception, `reset` must give a working simulator again.
    """

    def expect(self, episode: Episode) -> None:  # noqa: B027
        """Hints at the next episode; called before `layout` and after each reset."""

    @abc.abstractmethod
    def layout(self) -> Layout:
        """Describes the arrays. They are the same in every episode."""

    @abc.abstractmethod
    def reset(self, episode: Episode, **options: Any) -> None:
        """Starts an episode that depends on nothing but the arguments."""

    @abc.abstractmethod
    def step(self, actions: Arrays, rewards: Arrays) -> Ending:
        """Plays one frame, and adds its rewards to `rewards` in place.

        `actions` is overwritten later: copy what you keep.
        """

    @abc.abstractmethod
    def observe(self, out: Arrays) -> None:
        """Fills every observation in place, once after each reset or step.

        A step is several frames under frame skip.
        """

    def close(self) -> None:  # noqa: B027
        """Releases the game."""
