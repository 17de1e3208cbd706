"""The behaviour of one class of puppeteer, as arithmetic on many players at once."""

from __future__ import annotations

import abc
import dataclasses
import random
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

Memory = Mapping[str, np.ndarray]
"""Arrays with an entry for each player that acts now. A rule changes them in place."""


@dataclasses.dataclass(frozen=True)
class Moment:
    """What the players that act now can see. Each array has an entry for each."""

    frames: np.ndarray
    """The frames played so far in the player's episode."""
    read: Callable[[str], np.ndarray]
    colours: Callable[[], tuple[np.ndarray, int]]
    """Returns the sums of red, green and blue over each view, and the pixels in a view."""
    generator: Callable[[int], random.Random]
    """Returns the generator of one entry, which its slot's players share during this frame."""


class Rule(abc.ABC):
    """Holds parameters only. It is made from stock's instance, whose attributes are those."""

    goals: Sequence[np.ndarray]
    reads: Sequence[str] = ()
    """The observations that it needs."""
    blank: Mapping[str, Any] = {}
    """One player's memory at the start of an episode."""

    @abc.abstractmethod
    def choose(self, now: Moment, memory: Memory) -> np.ndarray:
        """Returns each player's index into `goals`."""

    def draw_at_start(self, generator: random.Random) -> None:  # noqa: B027
        """Makes the draws of stock's `initial_state`, which come before a network's seed."""
