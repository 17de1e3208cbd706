"""Remembers how every row's episode was reset, and the actions played in it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from torchrl_envs_ext.protocol import Arrays, Field, Key


def _smallest_dtype(field: Field) -> Any:
    return field.dtype if field.choices is None else np.min_scalar_type(field.choices - 1)


class ActionLog:
    """Keeps one array for each action, by step and then by row, so that a step adds one slice.

    Attributes:
        options: Each row's reset options.
    """

    def __init__(self, fields: Mapping[Key, Field], size: int) -> None:
        self._fields, self._size = fields, size
        self.options = np.full(size, {}, object)
        self._ends = np.arange(size)
        """Where each row's next action goes: its steps times `size`, plus its number."""
        self._tracks = {k: np.empty((0, *f.shape), _smallest_dtype(f)) for k, f in fields.items()}
        self._capacity = self._spare_steps = 0

    def restart(self, rows: np.ndarray, options: Mapping[str, Any]) -> None:
        self.options[rows] = options
        self._ends[rows] %= self._size

    def append(self, rows: np.ndarray, actions: Arrays) -> None:
        """Adds one step. The other rows' actions land beyond their ends, and do not count."""
        if not self._spare_steps:
            self._make_room(int(self._ends.max()) // self._size + 1)
        for key, track in self._tracks.items():
            track[self._ends] = actions[key]
        np.add(self._ends, self._size, out=self._ends, where=rows)
        self._spare_steps -= 1

    def _make_room(self, steps: int) -> None:
        if steps > self._capacity:
            self._capacity = max(steps * 3 // 2, 64)
            for key, old in self._tracks.items():
                self._tracks[key] = np.empty(
                    (self._capacity * self._size, *old.shape[1:]), old.dtype
                )
                self._tracks[key][: len(old)] = old
        self._spare_steps = self._capacity - steps + 1

    def actions(self, row: int) -> dict[Key, np.ndarray]:
        """Returns a copy of one row's actions, with time as the first axis."""
        return {
            key: track[row : self._ends[row] : self._size].astype(self._fields[key].dtype)
            for key, track in self._tracks.items()
        }

    def replace(self, row: int, options: Mapping[str, Any], actions: Arrays) -> None:
        steps = min(map(len, actions.values()), default=0)
        self._make_room(steps)
        self._spare_steps = 0  # Another row may be longer.
        self.options[row], self._ends[row] = options, steps * self._size + row
        for key, played in actions.items():
            self._tracks[key][row : self._ends[row] : self._size] = played
