"""Saves an env's rows as their seeds and actions, and loads them by playing those again.

Where playing is slow, a copy of each row is saved too, and loaded if the simulator can read it.
"""

from __future__ import annotations

import dataclasses
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from torchrl_envs_ext.core.rows import Rows
from torchrl_envs_ext.protocol import Episodes
from torchrl_envs_ext.saving.action_log import ActionLog
from torchrl_envs_ext.saving.state_format import SavedRow


class Saver:
    """Is told of every reset and step before it happens.

    Args:
        copy_format: Names the form of the simulator's `copy_out`, if copies are to be saved.

    Attributes:
        log: What each row has played in its episode.
    """

    def __init__(self, rows: Rows, copy_format: str | None) -> None:
        self._copy_format = copy_format
        self._rows, self.log = rows, ActionLog(rows.pool.layout.actions, rows.size)

    def note_reset(self, rows: Sequence[int], options: Mapping[str, Any]) -> None:
        self.log.restart(self._rows.mask(rows), options)

    def note_step(self, rows: Sequence[int]) -> None:
        mask = None if len(rows) == self._rows.size else self._rows.mask(rows)
        self.log.append(mask, self._rows.arrays.actions)

    def save(self) -> list[SavedRow]:
        rows, log = self._rows, self.log
        notes = {"branches": rows.branches} if rows.branches else {}
        saved = [
            SavedRow(
                upcoming, rows.episodes[i], log.options[i], log.actions(i), self._outcome(i), notes
            )
            if rows.has_episode(i)
            else SavedRow(upcoming, notes=notes)
            for i, upcoming in enumerate(rows.upcoming)
        ]
        playing = [index for index, row in enumerate(saved) if row.episode]
        if self._copy_format and playing:
            for index, copy in zip(playing, rows.copy_out(playing), strict=True):
                saved[index] = dataclasses.replace(
                    saved[index], copy=copy, copy_format=self._copy_format
                )
        return saved

    def load(self, saved: Sequence[SavedRow]) -> None:
        """Raises `ValueError` if the actions do not lead where they did."""
        for index, row in enumerate(saved):
            self.log.replace(index, row.options, row.actions)
        self._rows.forget()
        self._rows.upcoming = Episodes.of(row.upcoming for row in saved)
        self._rows.branches = saved[0].notes.get("branches", 0)
        episodes, formats = (
            Episodes.of(row.episode for row in saved),
            {r.copy_format for r in saved},
        )
        if self._copy_format and self._copy_format in formats:
            copies = np.fromiter((row.copy for row in saved), object, len(saved))
            frames, endings = np.array([row.outcome for row in saved]).T
            self._rows.copy_in(episodes, [self.log.options, copies, frames, endings.astype("u1")])
            return
        if any(formats):
            warnings.warn(
                "The state comes from another engine, build or version of its bots, so its "
                "episodes are played again from their actions, which takes longer.",
                RuntimeWarning,
                stacklevel=2,
            )
        self._rows.replay(episodes, [(row.options, row.actions) for row in saved])
        for index, row in enumerate(saved):
            if row.episode is not None and self._outcome(index) != row.outcome:
                raise ValueError(
                    "The saved actions lead to another ending here than they did when saved. "
                    "Load the state with the simulator that saved it."
                )

    def clear(self) -> None:
        """Frees the log."""
        self.log = ActionLog(self._rows.pool.layout.actions, self._rows.size)

    def _outcome(self, row: int) -> tuple[int, int]:
        arrays = self._rows.arrays
        return int(arrays.frames[row]), int(arrays.endings[row])
