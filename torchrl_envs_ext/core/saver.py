"""Saves an env's rows as their seeds and actions, and loads them by playing those again."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from torchrl_envs_ext.core.rows import Rows
from torchrl_envs_ext.protocol import Episodes
from torchrl_envs_ext.saving.action_log import ActionLog
from torchrl_envs_ext.saving.state_format import SavedRow


class Saver:
    """Is told of every reset and step before it happens.

    Attributes:
        log: What each row has played in its episode.
    """

    def __init__(self, rows: Rows) -> None:
        self._rows, self.log = rows, ActionLog(rows.pool.layout.actions, rows.size)

    def note_reset(self, rows: Sequence[int], options: Mapping[str, Any]) -> None:
        self.log.restart(self._rows.mask(rows), options)

    def note_step(self, rows: Sequence[int]) -> None:
        self.log.append(self._rows.mask(rows), self._rows.arrays.actions)

    def save(self) -> list[SavedRow]:
        rows, log = self._rows, self.log
        notes = {"branches": rows.branches} if rows.branches else {}
        return [
            SavedRow(
                upcoming, rows.episodes[i], log.options[i], log.actions(i), self._outcome(i), notes
            )
            if rows.has_episode(i)
            else SavedRow(upcoming, notes=notes)
            for i, upcoming in enumerate(rows.upcoming)
        ]

    def load(self, saved: Sequence[SavedRow]) -> None:
        """Raises `ValueError` if the actions do not lead where they did."""
        for index, row in enumerate(saved):
            self.log.replace(index, row.options, row.actions)
        self._rows.forget()
        self._rows.upcoming = Episodes.of(row.upcoming for row in saved)
        self._rows.branches = saved[0].notes.get("branches", 0)
        histories = [(row.options, row.actions) for row in saved]
        self._rows.replay(Episodes.of(row.episode for row in saved), histories)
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
