"""Event counts and social measures of a batch's episodes, gathered for all rows at once."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from torchrl_envs_ext.meltingpot.rewards.definitions import MEASURES, equality


class Tallies:
    """Sums over the frames of episodes that began together. Read a row as soon as it ends.

    Args:
        shape: The rows and the players.
        events: The names of the game's counts.
    """

    def __init__(self, shape: tuple[int, ...], events: Sequence[str]) -> None:
        self.frames = np.zeros(shape[0], np.int64)
        self._paid_steps, self._paid_times, self._removed_frames = np.zeros((3, *shape), np.int64)
        self._events = {name: np.zeros(shape, np.int64) for name in events}

    def add(
        self,
        rows: np.ndarray,
        frames: np.ndarray,
        rewards: np.ndarray,
        events: Mapping[str, np.ndarray],
        on_map: np.ndarray,
    ) -> None:
        """Takes one step. `frames` and `on_map` are for `rows`, and the others for all."""
        self._removed_frames[rows] += ~on_map * (frames - self.frames[rows])[:, None]
        self.frames[rows], paid = frames, rewards > 0
        self._paid_steps += paid
        self._paid_times += paid * self.frames[:, None]
        for name, total in self._events.items():
            total += events[name]

    def events(self, row: int, players: Sequence[int]) -> dict[str, int]:
        return {name: int(total[row, players].sum()) for name, total in self._events.items()}

    def measures(self, row: int, players: Sequence[int], returns: np.ndarray) -> dict[str, Any]:
        """Returns what `social_measures` gives for some players, with None in place of NaN."""
        if not players:
            return dict.fromkeys(MEASURES)
        paid = self._paid_steps[row, players]
        times = self._paid_times[row, players][paid > 0] / paid[paid > 0]
        removed = self._removed_frames[row, players].mean() / self.frames[row]
        return {
            "collective_return": float(returns.sum()),
            "equality": equality(returns),
            "sustainability": float(times.mean()) if len(times) else None,
            "peace": float(1 - removed),
        }
