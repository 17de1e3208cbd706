"""`snapshot` and `restore`: going back to a moment of an episode, and on from it in new ways."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from tensordict import TensorDict

from torchrl_envs_ext import _checks
from torchrl_envs_ext.core import state_format
from torchrl_envs_ext.core.env import one_at_a_time
from torchrl_envs_ext.core.resumable import ResumableEnv
from torchrl_envs_ext.core.snapshot import Snapshot, placement
from torchrl_envs_ext.core.state_format import SavedRow
from torchrl_envs_ext.protocol import RESEEDS, Episodes


class BranchingEnv(ResumableEnv):
    """Its simulators take the reset option `RESEEDS`, so that a saved state replays a branch."""

    _branches = 0
    """Counts the restores that reseeded, so that each draws new seeds."""

    def _copy_format(self) -> str | None:
        """Names the form of the simulator's `copy_out`; None if it has none."""
        return None

    @functools.cached_property
    def _game_identity(self) -> dict[str, Any]:
        return state_format.plain(self._identity() | {"num_envs": None})

    @one_at_a_time
    def snapshot(self) -> Snapshot:
        """Returns the present moment of every row, for `restore`."""
        self._require_episode("take a snapshot")
        batch, copy_format = self._batch, self._copy_format()
        steps, actions = self._log.copy_out()
        columns = {
            "streams": batch.episodes.streams.copy(),
            "indices": batch.episodes.indices.copy(),
            "next_streams": batch.upcoming.streams.copy(),
            "next_indices": batch.upcoming.indices.copy(),
            "options": self._log.options.copy(),
            "frames": self._arrays.frames.copy(),
            "endings": self._arrays.endings.copy(),
            "steps": steps,
        }
        if copy_format:
            columns["worlds"] = np.fromiter(batch.copy_out(), object, batch.size)
        return Snapshot(self._game_identity, copy_format, columns, actions)

    @one_at_a_time
    def restore(self, snapshot: Snapshot, rows: Any = None, reseed: bool = False) -> TensorDict:
        """Goes back to a snapshot, and returns the observations as `reset` does.

        Args:
            snapshot: From any env of the same game. If it has one row, that fills all `rows`.
                Else it has as many as `rows`, or as the env.
            rows: Indices, or a mask. By default all.
            reseed: Gives each row new chance events from here on, which follow from the env's seed.
        """
        self._ready("restore")
        batch, reseed = self._batch, _checks.flag("reseed", reseed)
        targets, sources = placement(snapshot, rows, batch.size)
        if snapshot.game != self._game_identity:
            state_format.check_identity(snapshot.game, self._game_identity, "snapshot")
        # Every row gets an entry, since that is how pools hand them out. Only the targets' count.
        origins, mask = np.zeros(batch.size, np.int64), np.zeros(batch.size, np.bool_)
        origins[targets], mask[targets] = sources, True
        saved = {name: column[origins] for name, column in snapshot.columns.items()}
        if reseed:
            self._add_reseeds(saved, targets)
        self._log.copy_in(targets, saved["options"], saved["steps"], snapshot.actions, sources)
        episodes = Episodes(saved["streams"], np.where(mask, saved["indices"], -1))
        if snapshot.copy_format and snapshot.copy_format == self._copy_format():
            parts = [saved[name] for name in ("options", "worlds", "frames", "endings")]
            batch.copy_in(episodes, parts)
        else:
            log = self._log
            played = [(log.options[r], log.actions(r) if m else {}) for r, m in enumerate(mask)]
            batch.replay(episodes, played)
        # A row of another seed keeps its own later episodes, or a batch would play duplicates.
        own = mask & (saved["next_streams"] == batch.upcoming.streams)
        np.copyto(batch.upcoming.indices, saved["next_indices"], where=own)
        return self._emit(self._reset_outputs)

    def _add_reseeds(self, saved: dict[str, np.ndarray], rows: np.ndarray) -> None:
        entropy = np.random.SeedSequence([self._batch.upcoming.streams[0], self._branches])
        seeds = (entropy.generate_state(self._batch.size, np.uint64) >> 11).tolist()  # Lua's range.
        self.__dict__["_branches"] = self._branches + 1
        options, frames = saved["options"], saved["frames"].tolist()
        for row in rows.tolist():
            earlier = [each for each in options[row].get(RESEEDS, ()) if each[0] < frames[row]]
            options[row] = {**options[row], RESEEDS: [*earlier, [frames[row], seeds[row]]]}

    def _restart_streams(self, seed: int, static: bool) -> None:
        super()._restart_streams(seed, static)
        self._branches = 0

    def _saved_rows(self) -> list[SavedRow]:
        notes = {"branches": self._branches} if self._branches else {}
        return [dataclasses.replace(row, notes=notes) for row in super()._saved_rows()]

    def _restore(self, rows: Sequence[SavedRow]) -> None:
        super()._restore(rows)
        self._branches = rows[0].notes.get("branches", 0)
