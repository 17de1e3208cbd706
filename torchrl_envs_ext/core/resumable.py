"""The base class of an env that can be saved in mid-episode."""

from __future__ import annotations

import collections
import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tensordict import TensorDict

from torchrl_envs_ext import _checks
from torchrl_envs_ext.core.env import SimulatorEnv, one_at_a_time
from torchrl_envs_ext.core.saver import Saver
from torchrl_envs_ext.protocol import Outs
from torchrl_envs_ext.saving import state_format
from torchrl_envs_ext.saving.state_format import SavedRow


class ResumableEnv(SimulatorEnv):
    """A `SimulatorEnv` with an exact `state_dict`, for simulators with numeric actions."""

    _resumes = True

    def _state_identity(self) -> dict[str, Any]:
        """Plain values that must be equal in the env that loads a state."""
        return {}

    def _state_recipe(self) -> dict[str, Any]:
        """Plain values, saved under "recipe", from which a tool can build the env."""
        return {}

    def _saved_copy_format(self) -> str | None:
        """Names the form of the simulator's `copy_out`, if a state is to hold such copies."""
        return None

    def _identity(self) -> dict[str, Any]:
        return {
            **self._state_identity(),
            "frame_skip": self.frame_skip,
            "max_steps": self.max_steps,
            "num_envs": self._rows.size if self.batch_size else None,
        }

    @functools.cached_property
    def _saver(self) -> Saver:
        return Saver(self._rows, self._saved_copy_format())

    def _release_buffers(self) -> None:
        super()._release_buffers()
        self._saver.clear()

    def _reset_rows(self, rows: Sequence[int], options: dict[str, Any]) -> None:
        self._saver.note_reset(rows, options)
        super()._reset_rows(rows, options)

    def _step_rows(self, rows: Sequence[int], outs: Outs = ()) -> None:
        self._saver.note_step(rows)  # First: if one row fails, the others have still stepped.
        super()._step_rows(rows, outs)

    def _save_rows(self) -> list[SavedRow]:
        """Override this and `_load_rows` to add what the env keeps beside its simulators."""
        return self._saver.save()

    def _load_rows(self, rows: Sequence[SavedRow]) -> None:
        self._saver.load(rows)

    @one_at_a_time
    def state_dict(self, **module_options: Any) -> collections.OrderedDict[str, Any]:
        """Returns each row's seed, episode and actions so far, as tensors and plain values."""
        if module_options.get("destination") is not None:
            # A module that holds this env is saving its weights, and would not load a game.
            return super().state_dict(**module_options)
        self._ready("save the state")
        rows, seeded = self._save_rows(), self._rows.seeded
        return state_format.pack(rows, self._identity(), self._state_recipe(), seeded)

    @one_at_a_time
    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True) -> None:
        """Brings the saved episodes back to where they were; see `observe`.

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
        before = self._save_rows()
        try:
            self._load_rows(rows)
        except Exception:
            self._load_rows(before)
            raise
        self._note_seeding(bool(state_dict["seeded"]))
        self._note_jump(range(self._rows.size))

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
        self._load_rows([SavedRow(row.upcoming, row.episode, row.options) for row in rows])
        self._note_seeding(seeded)
        yield self.observe()
        for step in range(max(row.steps for row in rows)):
            self._ready("replay")
            active = [index for index, row in enumerate(rows) if step < row.steps]
            self._rows.check_steppable(active)
            for key, array in self._arrays.actions.items():
                array[active] = [rows[index].actions[key][step] for index in active]
            for reward in self._arrays.rewards.values():
                reward.fill(0)
            self._step_rows(active)
            yield self._emit(stepped=True)
