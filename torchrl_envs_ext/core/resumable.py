"""Saves an env as its seeds and actions, and restores it by playing them again."""

from __future__ import annotations

import collections
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tensordict import TensorDict

from torchrl_envs_ext import _checks
from torchrl_envs_ext.core import state_format
from torchrl_envs_ext.core.action_log import ActionLog
from torchrl_envs_ext.core.env import SimulatorEnv, one_at_a_time
from torchrl_envs_ext.core.state_format import SavedRow
from torchrl_envs_ext.protocol import Episodes


class ResumableEnv(SimulatorEnv):
    """A `SimulatorEnv` with an exact `state_dict`, for simulators with numeric actions."""

    _resumes = True

    def _state_identity(self) -> dict[str, Any]:
        """Plain values that must be equal in the env that loads a state."""
        return {}

    def _state_recipe(self) -> dict[str, Any]:
        """Plain values, saved under "recipe", from which a tool can build the env."""
        return {}

    def _identity(self) -> dict[str, Any]:
        return {
            **self._state_identity(),
            "frame_skip": self.frame_skip,
            "max_steps": self.max_steps,
            "num_envs": self._batch.size if self.batch_size else None,
        }

    def _init_env(self) -> None:
        if self.__dict__.get("_arrays") is not self._batch.pool.buffers:
            self._log = ActionLog(self._layout.actions, self._batch.size)
        super()._init_env()

    def _release_buffers(self) -> None:
        super()._release_buffers()
        self._log = ActionLog({}, self._batch.size)

    def _reset_rows(self, rows: Sequence[int], options: dict[str, Any]) -> None:
        self._log.restart(self._batch.mask(rows), options)
        super()._reset_rows(rows, options)

    def _step_rows(self, rows: Sequence[int]) -> None:
        # Logged first: if one row fails, the others have still stepped.
        self._log.append(self._batch.mask(rows), self._arrays.actions)
        super()._step_rows(rows)

    def _outcome(self, row: int) -> tuple[int, int]:
        return int(self._arrays.frames[row]), int(self._arrays.endings[row])

    def _saved_rows(self) -> list[SavedRow]:
        batch, log = self._batch, self._log
        return [
            SavedRow(
                upcoming,
                batch.episodes[row],
                log.options[row],
                log.actions(row),
                self._outcome(row),
            )
            if batch.has_episode(row)
            else SavedRow(upcoming)
            for row, upcoming in enumerate(batch.upcoming)
        ]

    @one_at_a_time
    def state_dict(self, **module_options: Any) -> collections.OrderedDict[str, Any]:
        """Returns each row's seed, episode and actions so far, as tensors and plain values."""
        if module_options.get("destination") is not None:
            # A module that holds this env is saving its weights, and would not load a game.
            return super().state_dict(**module_options)
        self._ready("save the state")
        rows, seeded = self._saved_rows(), self._batch.seeded
        return state_format.pack(rows, self._identity(), self._state_recipe(), seeded)

    @one_at_a_time
    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True) -> None:
        """Plays the saved episodes again, up to where they were; see `observe`.

        An empty state changes nothing. `strict` is accepted for TorchRL, and a
        state is checked in full whatever its value.

        Raises:
            ValueError: The state is damaged, or comes from another version or kind
                of env. The env is then as it was.
        """
        if state_format.is_blank(state_dict):
            return
        self._ready("load a state")
        rows = state_format.unpack(state_dict, self._identity(), self._layout.actions)
        before = self._saved_rows()
        try:
            self._restore(rows)
        except Exception:
            self._restore(before)
            raise
        self._note_seeding(bool(state_dict["seeded"]))

    def replay(self, state_dict: Mapping[str, Any], row: int | None = None) -> Iterator[TensorDict]:
        """Loads a state step by step: yields the first observations, then each step's.

        Rows that run out of actions stand still, with zero reward. Given `row`, an env
        that is not batched plays that one row of a batch's state.
        """
        self._ready("replay")
        identity = self._identity()
        if row is not None:
            if self.batch_size:
                raise ValueError("Only an env without num_envs can replay one row.")
            identity["num_envs"] = state_format.batch_size(state_dict)
        rows = state_format.unpack(state_dict, identity, self._layout.actions)
        if row is not None:
            if _checks.integer("row", row, minimum=0) >= len(rows):
                raise ValueError(f"row must be below {len(rows)} for this state, got {row}.")
            rows = [rows[row]]
        if any(each.episode is None for each in rows):
            raise ValueError("The state has no episode to replay: it was saved before a reset().")
        return self._play_back(rows, bool(state_dict["seeded"]))

    def _play_back(self, rows: Sequence[SavedRow], seeded: bool) -> Iterator[TensorDict]:
        self._restore([SavedRow(row.upcoming, row.episode, row.options) for row in rows])
        self._note_seeding(seeded)
        yield self.observe()
        for step in range(max(row.steps for row in rows)):
            self._ready("replay")
            active = [index for index, row in enumerate(rows) if step < row.steps]
            self._batch.check_steppable(active)
            for key, array in self._arrays.actions.items():
                array[active] = [rows[index].actions[key][step] for index in active]
            for reward in self._arrays.rewards.values():
                reward.fill(0)
            self._step_rows(active)
            yield self._emit(self._step_outputs)

    def _restore(self, rows: Sequence[SavedRow]) -> None:
        for index, row in enumerate(rows):
            self._log.replace(index, row.options, row.actions)
        self._batch.forget()
        self._batch.upcoming = Episodes.of(row.upcoming for row in rows)
        histories = [(row.options, row.actions) for row in rows]
        self._batch.replay(Episodes.of(row.episode for row in rows), histories)
        for index, row in enumerate(rows):
            if row.episode is not None and self._outcome(index) != row.outcome:
                raise ValueError(
                    "The saved actions lead to another ending here than they did when saved. "
                    "Load the state with the simulator that saved it."
                )
