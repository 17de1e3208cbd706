"""Going back to a moment of an episode, and on from it in new ways."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from torchrl_envs_ext.core.rows import Rows
from torchrl_envs_ext.core.saver import Saver
from torchrl_envs_ext.protocol import RESEEDS, Episodes
from torchrl_envs_ext.saving import state_format
from torchrl_envs_ext.saving.snapshot import Snapshot


class Brancher:
    """Takes and restores the snapshots of rows whose simulators take the reset option `RESEEDS`.

    Args:
        game: Plain values that must be equal in the env that restores a snapshot.
        copy_format: Names the form of the simulator's `copy_out`; None if it has none.
    """

    def __init__(
        self, rows: Rows, saver: Saver, game: Mapping[str, Any], copy_format: str | None
    ) -> None:
        self._rows, self._saver, self._copy_format = rows, saver, copy_format
        self._game = state_format.plain(game)

    def snapshot(self) -> Snapshot:
        rows, log = self._rows, self._saver.log
        steps, actions = log.copy_out()
        columns = {
            "streams": rows.episodes.streams.copy(),
            "indices": rows.episodes.indices.copy(),
            "next_streams": rows.upcoming.streams.copy(),
            "next_indices": rows.upcoming.indices.copy(),
            "options": log.options.copy(),
            "frames": rows.arrays.frames.copy(),
            "endings": rows.arrays.endings.copy(),
            "steps": steps,
        }
        if self._copy_format:
            columns["worlds"] = np.fromiter(rows.copy_out(range(rows.size)), object, rows.size)
        return Snapshot(self._game, self._copy_format, columns, actions)

    def restore(
        self, snapshot: Snapshot, targets: np.ndarray, sources: np.ndarray, reseed: bool
    ) -> None:
        """Fills the rows `targets` from the snapshot's rows `sources`."""
        rows, log = self._rows, self._saver.log
        if snapshot.game != self._game:
            state_format.check_identity(snapshot.game, self._game, "snapshot")
        # Every row gets an entry, since that is how pools hand them out. Only the targets' count.
        origins, mask = np.zeros(rows.size, np.int64), np.zeros(rows.size, np.bool_)
        origins[targets], mask[targets] = sources, True
        saved = {name: column[origins] for name, column in snapshot.columns.items()}
        if reseed:
            self._add_reseeds(saved, targets)
        log.copy_in(targets, saved["options"], saved["steps"], snapshot.actions, sources)
        episodes = Episodes(saved["streams"], np.where(mask, saved["indices"], -1))
        if snapshot.copy_format and snapshot.copy_format == self._copy_format:
            parts = [saved[name] for name in ("options", "worlds", "frames", "endings")]
            rows.copy_in(episodes, parts)
        else:
            played = [(log.options[r], log.actions(r) if m else {}) for r, m in enumerate(mask)]
            rows.replay(episodes, played)
        # A row of another seed keeps its own later episodes, or a batch would play duplicates.
        own = mask & (saved["next_streams"] == rows.upcoming.streams)
        np.copyto(rows.upcoming.indices, saved["next_indices"], where=own)

    def _add_reseeds(self, saved: dict[str, np.ndarray], targets: np.ndarray) -> None:
        rows = self._rows
        entropy = np.random.SeedSequence([rows.upcoming.streams[0], rows.branches])
        seeds = (entropy.generate_state(rows.size, np.uint64) >> 11).tolist()  # Lua's range.
        rows.branches += 1
        options, frames = saved["options"], saved["frames"].tolist()
        for row in targets.tolist():
            earlier = [each for each in options[row].get(RESEEDS, ()) if each[0] < frames[row]]
            options[row] = {**options[row], RESEEDS: [*earlier, [frames[row], seeds[row]]]}
