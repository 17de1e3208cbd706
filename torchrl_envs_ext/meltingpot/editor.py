"""Reads and edits the objects of an env's worlds."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from torchrl_envs_ext import _checks
from torchrl_envs_ext.core.rows import Rows
from torchrl_envs_ext.core.saver import Saver
from torchrl_envs_ext.meltingpot import edits
from torchrl_envs_ext.meltingpot.native.batch import NativeBatch
from torchrl_envs_ext.meltingpot.observing.objects import checked_kind
from torchrl_envs_ext.meltingpot.stock.blueprint import Blueprint
from torchrl_envs_ext.meltingpot.stock.kinds import ObjectKind
from torchrl_envs_ext.protocol import Episodes


class Editor:
    """An edit is made in all the rows that it names, or in none.

    Args:
        batch: The env's batch size.
        copies: Whether the simulator has `copy_out`. If not, a refused edit's rows are replayed.
    """

    def __init__(
        self, rows: Rows, saver: Saver, blueprint: Blueprint, batch: tuple[int, ...], copies: bool
    ) -> None:
        self._rows, self._saver, self._blueprint = rows, saver, blueprint
        self._batch, self._copies = tuple(batch), copies

    def read(self, name: Any) -> list[np.ndarray]:
        """Returns the `FIELDS` of a kind, with the row first."""
        kind, rows = checked_kind(name, self._blueprint.kinds), range(self._rows.size)
        if isinstance(simulator := getattr(self._rows.pool, "simulator", None), NativeBatch):
            return simulator.worlds.objects(rows, kind)
        return [
            np.stack(each) for each in zip(*self._rows.call("objects", rows, kind), strict=True)
        ]

    def set_states(self, name: Any, state: Any, where: Any) -> list[int]:
        """Returns the rows that were edited, as `move` does."""
        kind = checked_kind(name, self._blueprint.kinds)
        if isinstance(state, str):
            state = kind.states.index(_checks.one_of(f"state of {name}:", state, kind.states))
        meaning = f"a name from object_states[{name!r}], or indices into those"
        states, chosen = (
            self._spread("state", state, kind, "iu", meaning),
            self._chosen(kind, where),
        )
        if (wrong := chosen & ((states < 0) | (states >= len(kind.states)))).any():
            raise ValueError(
                f"state must be {meaning}, below {len(kind.states)}; got {states[wrong][0]}."
            )
        names = np.array(kind.states, object)
        return self._apply(kind, chosen, "states", lambda row: names[states[row, chosen[row]]])

    def move(self, name: Any, position: Any, where: Any) -> list[int]:
        kind = checked_kind(name, self._blueprint.kinds)
        targets = self._spread("position", position, kind, "iu", "whole numbers, x and then y", 2)
        chosen = self._chosen(kind, where)
        for row in np.flatnonzero(chosen.any(1)).tolist():
            size, own = self._map_size(row), targets[row, chosen[row]]
            if (outside := ((own < 0) | (own >= size)).any(1)).any():
                raise ValueError(
                    f"The position {tuple(own[outside][0].tolist())} is off the map, which is "
                    f"{size[0]} cells wide and {size[1]} high. Nothing was edited."
                )
        return self._apply(kind, chosen, "positions", lambda row: targets[row, chosen[row]])

    def _map_size(self, row: int) -> tuple[int, int]:
        game = self._blueprint.games[self._saver.log.options[row].get("variant", 0)]
        return game.map_size(self._rows.episodes.streams[row])

    def _chosen(self, kind: ObjectKind, where: Any) -> np.ndarray:
        present = self.read(kind.name)[-1]
        return (
            present
            if where is None
            else present & self._spread("where", where, kind, "b", "a bool mask")
        )

    def _spread(
        self, what: str, given: Any, kind: ObjectKind, dtypes: str, meaning: str, *inner: int
    ) -> np.ndarray:
        """Returns a value for each row and object."""
        array = given.numpy(force=True) if isinstance(given, torch.Tensor) else np.asarray(given)
        shape = (*self._batch, kind.most, *inner)
        if array.dtype.kind not in dtypes:
            raise ValueError(f"{what} must be {meaning}, got {given!r:.80}.")
        try:
            if inner and array.shape[-1:] != inner:
                raise ValueError
            return np.broadcast_to(array, shape).reshape(self._rows.size, kind.most, *inner)
        except ValueError:
            raise ValueError(
                f"{what} has shape {array.shape}, which does not broadcast to {shape}, that of "
                f"objects({kind.name!r})."
            ) from None

    def _apply(
        self, kind: ObjectKind, chosen: np.ndarray, key: str, values: Callable[[int], np.ndarray]
    ) -> list[int]:
        rows, log, mask = self._rows, self._saver.log, np.asarray(chosen.any(1))
        if not (numbers := np.flatnonzero(mask).tolist()):
            return []
        options, latest = log.options.copy(), np.full(rows.size, None)
        for row in numbers:
            edit = {"frame": int(rows.arrays.frames[row]), "kind": kind.name}
            edit |= {"objects": np.flatnonzero(chosen[row]).tolist(), key: values(row).tolist()}
            options[row] = edits.appended(options[row], edit)
            latest[row] = options[row][edits.EDITS][-1]
        copies = np.full(rows.size, b"", object)
        if self._copies:
            copies[numbers] = rows.copy_out(numbers)
        try:
            failures = rows.pool.run("change", mask, "edit", by_row=[latest]).failures
            if failures:
                row = min(failures)
                cause = str(failures[row].__cause__ or failures[row]).rstrip(".")
                where = f" in row {row}" if self._batch else ""
                raise ValueError(f"The edit is impossible{where}: {cause}. Nothing was edited.")
        except BaseException:
            self._take_back(mask, copies)
            raise
        log.options[mask] = options[mask]
        return numbers

    def _take_back(self, mask: np.ndarray, copies: np.ndarray) -> None:
        rows, log = self._rows, self._saver.log
        episodes = Episodes(rows.episodes.streams.copy(), np.where(mask, rows.episodes.indices, -1))
        if self._copies:
            arrays = rows.arrays
            rows.copy_in(
                episodes, [log.options, copies, arrays.frames.copy(), arrays.endings.copy()]
            )
        else:
            rows.replay(
                episodes,
                [(log.options[r], log.actions(r) if m else {}) for r, m in enumerate(mask)],
            )
