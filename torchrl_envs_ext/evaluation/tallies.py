"""Event counts and social measures of a batch's episodes, gathered for all rows at once."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from torchrl_envs_ext.meltingpot.rewards.definitions import ATTACKS, MEASURES, equality


class Tallies:
    """Sums over the frames of episodes that began together. Read a row as soon as it ends.

    Args:
        shape: The rows and the players.
        events: The names of the game's counts.
    """

    def __init__(self, shape: tuple[int, ...], events: Sequence[str]) -> None:
        self._frames = 0
        self._paid_frames, self._paid_times, self._attacked_frames = np.zeros((3, *shape), np.int64)
        self._events = {name: np.zeros(shape, np.int64) for name in events}
        self._attacks = [name for attack in ATTACKS if (name := f"{attack}_target") in events]

    def add(self, rewards: np.ndarray, events: Mapping[str, np.ndarray]) -> None:
        """Takes one frame."""
        self._frames += 1
        paid = rewards > 0
        self._paid_frames += paid
        self._paid_times += paid * self._frames
        for name, total in self._events.items():
            total += events[name]
        if self._attacks:
            self._attacked_frames += sum(events[name] for name in self._attacks) > 0

    def events(self, row: int, players: Sequence[int]) -> dict[str, int]:
        return {name: int(total[row, players].sum()) for name, total in self._events.items()}

    def measures(self, row: int, players: Sequence[int], returns: np.ndarray) -> dict[str, Any]:
        """Returns what `social_measures` gives for some players, with None in place of NaN."""
        if not players:
            return dict.fromkeys(MEASURES)
        paid = self._paid_frames[row, players]
        times = self._paid_times[row, players][paid > 0] / paid[paid > 0]
        attacked = self._attacked_frames[row, players].mean() / self._frames
        return {
            "collective_return": float(returns.sum()),
            "equality": equality(returns),
            "sustainability": float(times.mean()) if len(times) else None,
            "peace": float(1 - attacked) if self._events else None,
        }
