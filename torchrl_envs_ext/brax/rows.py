"""The state of every row, and what each `autoreset` mode does with an ended one."""

from __future__ import annotations

import os
from typing import Any, NamedTuple

import jax
import numpy as np

from torchrl_envs_ext.brax import physics_bytes
from torchrl_envs_ext.brax.programs import Packed, Programs, RowState
from torchrl_envs_ext.core.streams import Streams
from torchrl_envs_ext.protocol import Episode, Episodes


class Transition(NamedTuple):
    """What a compiled step was given."""

    rows: RowState
    actions: Any
    moving: np.ndarray
    restarted: np.ndarray
    """The rows that began a new episode just before it."""


class BraxRows(Streams):
    """Keeps the physics in JAX, and on the host only what decides the masks."""

    def __init__(
        self,
        programs: Programs,
        size: int,
        seed: int | None,
        autoreset: str,
        rules: tuple[int, float],
        device: Any,
    ) -> None:
        super().__init__(size, seed)
        self.programs, self._mode, self._device = programs, autoreset, device
        limit, discount = rules
        self.rules = jax.device_put(
            (np.int32(min(limit, 2**31 - 1)), np.asarray(discount, programs.float_dtype)), device
        )
        self.pid = os.getpid()
        self.states: Any = None
        self._starts: Any = None
        self._drawn: list[Episode | None] = [None] * size
        """The episode whose first state each row of `_starts` holds."""
        self.started = np.zeros(size, np.bool_)
        self._ended = np.zeros(size, np.bool_)

    def reset(self, mask: np.ndarray | None) -> Packed:
        """Starts every row afresh, or serves a mask as the mode says."""
        if mask is None:
            return self._restart(np.ones(self.size, np.bool_), repeat=False)
        return self._restart(mask & ~self.held(mask), repeat=self._mode == "fast")

    def held(self, mask: np.ndarray) -> np.ndarray:
        """Returns the rows of a reset's mask that stay as they are.

        Collectors send a mask whenever a row ends. It must not overrule the mode.
        """
        if self._mode not in ("envpool", "disabled"):
            return np.zeros_like(mask)
        return mask & self._ended & (self.upcoming.indices != 0)

    def _reseeded(self, row: int) -> bool:
        return self.upcoming[row].index == 0

    def _restart(self, mask: np.ndarray, *, repeat: bool) -> Packed:
        wanted = {
            row: self.episodes[row] if repeat and not self._reseeded(row) else self.upcoming[row]
            for row in np.flatnonzero(mask).tolist()
        }
        if self._starts is None or any(self._drawn[row] != e for row, e in wanted.items()):
            self._draw(wanted)
        rows = self._starts if self.states is None else self.states
        self.states, packed = self.programs.restart(rows, self._starts, mask)
        for row, episode in wanted.items():
            self.episodes[row] = episode
            if episode == self.upcoming[row]:
                self.upcoming[row] = self.upcoming[row].next()
        self.started |= mask
        self._ended &= ~mask
        return packed

    def _draw(self, wanted: dict[int, Any]) -> None:
        """Computes the wanted first states and, for the same cost, each other row's next one."""
        repeats = self._mode == "fast"
        episodes = [
            wanted.get(row) or (repeats and self.episodes[row]) or self.upcoming[row]
            for row in range(self.size)
        ]
        seeds = np.array([episode.seed for episode in episodes], np.uint32)
        self._starts = self.programs.draw(jax.device_put(seeds, self._device))
        self._drawn = list(episodes)

    def moving(self, mask: np.ndarray) -> np.ndarray:
        """Returns the rows of `mask` whose actions the next step will use."""
        if (unstarted := mask & ~self.started).any():
            who = f"Row {unstarted.argmax()} of the env" if self.size > 1 else "The env"
            raise RuntimeError(f"{who} has not been reset. Call reset() before step().")
        return mask & ~self._ended if self._mode in ("envpool", "disabled") else mask

    def step(self, actions: Any, mask: np.ndarray) -> tuple[Packed, Transition]:
        moving, due = self.moving(mask), mask & self._ended & (self._mode != "disabled")
        if due.any():
            self._restart(due, repeat=self._mode == "fast")
        given = Transition(self.states, actions, moving.copy(), due)
        self.states, packed = self.programs.step(self.states, actions, moving, self.rules)
        self._note_endings()
        return packed, given

    def _note_endings(self) -> None:
        self._ended = np.asarray(self.states.terminated) | np.asarray(self.states.truncated)

    def observe(self) -> Packed:
        return self.programs.restart(self.states, self.states, np.zeros(self.size, np.bool_))[1]

    def save(self) -> tuple[dict[str, Any], bytes]:
        """Returns each row's place in its stream, and the physics."""
        places = {
            name: [episodes.streams.tolist(), episodes.indices.tolist()]
            for name, episodes in (("episode", self.episodes), ("upcoming", self.upcoming))
        }
        return places, physics_bytes.to_bytes(self.states)

    def restore(self, places: dict[str, Any], physics: bytes) -> None:
        rows = None
        if physics:
            like = self.programs.draw(jax.device_put(np.zeros(self.size, np.uint32), self._device))
            rows = physics_bytes.from_bytes(physics, like, self._device)
        self.episodes, self.upcoming = (
            Episodes(np.array(streams, object), np.array(indices, np.int64))
            for streams, indices in (places["episode"], places["upcoming"])
        )
        self.states, self._starts = rows, None
        self.started = self.episodes.indices >= 0
        self._ended = np.zeros(self.size, np.bool_)
        if rows is not None:
            self._note_endings()

    def close(self) -> None:
        self.states = self._starts = None
