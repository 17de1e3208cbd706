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
        self._own_ends = np.arange(size)
        self._level: int | None = 0
        """Each row's steps, while all have equally many. `_own_ends` may then be out of date."""
        self._tracks = {k: np.empty((0, *f.shape), _smallest_dtype(f)) for k, f in fields.items()}
        self._capacity = self._spare_steps = 0

    @property
    def _ends(self) -> np.ndarray:
        """Where each row's next action goes: its steps times `size`, plus its number."""
        if self._level is not None:
            self._own_ends, self._level = self._level * self._size + np.arange(self._size), None
        return self._own_ends

    def restart(self, rows: np.ndarray, options: Mapping[str, Any]) -> None:
        self.options[rows] = options
        self._ends[rows] %= self._size
        if rows.all():
            self._level = 0

    def append(self, rows: np.ndarray | None, actions: Arrays) -> None:
        """Adds a step to some rows, or all. The others' actions land beyond their ends."""
        if rows is None and (steps := self._level) is not None:
            if steps >= self._capacity:
                self._make_room(steps + 1)
            for key, track in self._tracks.items():
                track[steps * self._size : (steps + 1) * self._size] = actions[key]
            self._level, self._spare_steps = steps + 1, 0
            return
        ends = self._ends
        if not self._spare_steps:
            self._make_room(int(ends.max()) // self._size + 1)
        for key, track in self._tracks.items():
            track[ends] = actions[key]
        ends += self._size if rows is None else self._size * rows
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

    def _by_step(self, key: Key) -> np.ndarray:
        return self._tracks[key].reshape(self._capacity, self._size, *self._fields[key].shape)

    def copy_out(self) -> tuple[np.ndarray, dict[Key, np.ndarray]]:
        """Returns each row's steps, and the actions by step and then by row."""
        steps = self._ends // self._size
        return steps, {key: self._by_step(key)[: steps.max()].copy() for key in self._tracks}

    def copy_in(
        self,
        rows: np.ndarray,
        options: np.ndarray,
        steps: np.ndarray,
        actions: Arrays,
        sources: np.ndarray,
    ) -> None:
        """Gives `rows` the actions of the rows `sources`. `options` and `steps` are by row."""
        longest = int(steps[rows].max(initial=0))
        self._make_room(longest)
        self._spare_steps = 0
        self.options[rows], self._ends[rows] = options[rows], steps[rows] * self._size + rows
        in_order = np.array_equal(rows, np.arange(self._size))
        for key, played in actions.items():
            track = self._by_step(key)[:longest]
            if not in_order:
                track[:, rows] = played[:longest].take(sources, 1)
            elif played.shape[1] == 1:
                track[...] = played[:longest].repeat(self._size, 1)
            else:
                track[...] = played[:longest]
