"""Plays one process's shard of a batch into its rows of the buffers."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from torchrl_envs_ext.pool.buffers import Buffers
from torchrl_envs_ext.pool.loop import SimulatorLoop, each_row
from torchrl_envs_ext.protocol import (
    Arrays,
    BatchSimulator,
    Episodes,
    Failures,
    Outs,
    RowConfig,
    Simulator,
    StepArrays,
)

Factory = Callable[[], Simulator | BatchSimulator]
History = tuple[Mapping[str, Any], Arrays]
"""An episode's reset options, and its actions, whose first axis is time."""


@dataclasses.dataclass
class Outcome:
    """What rows raised, and what the others returned if they were called."""

    failures: Failures = dataclasses.field(default_factory=dict)
    results: dict[int, Any] = dataclasses.field(default_factory=dict)


def without(rows: np.ndarray, failures: Failures) -> np.ndarray:
    """Returns the rows of a mask that did not fail."""
    if failures:
        rows = rows.copy()
        rows[list(failures)] = False
    return rows


class Shard:
    """Its rows count from 0. The same code runs in workers."""

    def __init__(self, factory: Factory, config: RowConfig, first: Episodes) -> None:
        made = factory()
        self.simulator = made if isinstance(made, BatchSimulator) else SimulatorLoop(made, factory)
        with contextlib.ExitStack() as undo:
            undo.callback(self.simulator.close)
            self.simulator.start(first, config)
            undo.pop_all()

    def bind(self, buffers: Buffers, span: slice) -> None:
        self._observations, actions, rewards = (
            {key: array[span] for key, array in group.items()}
            for group in (buffers.observations, buffers.actions, buffers.rewards)
        )
        self._arrays = StepArrays(actions, rewards, buffers.frames[span], buffers.endings[span])

    def _observed(self, rows: np.ndarray, failures: Failures) -> Outcome:
        if self._observations or not self.simulator.redraws:
            failures |= self.simulator.observe(without(rows, failures), self._observations)
        return Outcome(failures)

    def reset(self, rows: np.ndarray, episodes: Episodes, options: Mapping[str, Any]) -> Outcome:
        failures = self.simulator.reset(rows, episodes, **options)
        started = without(rows, failures)
        self._arrays.frames[started] = self._arrays.endings[started] = 0
        return self._observed(rows, failures)

    def step(self, rows: np.ndarray, outs: Outs = ()) -> Outcome:
        if outs:
            return Outcome(self.simulator.step_and_draw(rows, self._arrays, outs))
        return self._observed(rows, self.simulator.step(rows, self._arrays))

    def replay(self, rows: np.ndarray, episodes: Episodes, histories: Sequence[History]) -> Outcome:
        """Resets the rows, then plays their actions."""
        failures: Failures = {}
        waiting, texts = rows.copy(), np.array([repr(options) for options, _ in histories])
        while waiting.any():
            options = histories[int(waiting.argmax())][0]
            alike = waiting & (texts == repr(options))
            failures |= self.reset(alike, episodes, options).failures
            waiting &= ~alike
        lengths = np.array([min(map(len, log.values()), default=0) for _, log in histories])
        if not lengths.any():
            return Outcome(failures)
        starts = lengths.cumsum() - lengths
        logs = [log for (_, log), length in zip(histories, lengths, strict=True) if length]
        joined = {key: np.concatenate([log[key] for log in logs]) for key in self._arrays.actions}
        for step in range(lengths.max()):
            due = without(rows & (lengths > step), failures)
            for row in np.flatnonzero(due * self._arrays.endings).tolist():
                failures[row] = ValueError("The saved actions go on after the episode's end.")
            due = without(due, failures)
            for key, actions in self._arrays.actions.items():
                actions[due] = joined[key][starts[due] + step]
            failures |= self.simulator.step(due, self._arrays)
            seen = due & (lengths == step + 1) if self.simulator.redraws else due
            failures = self._observed(seen, failures).failures
        return Outcome(failures)

    def copy_out(self, rows: np.ndarray) -> Outcome:
        numbers = np.flatnonzero(rows).tolist()
        return Outcome(results=dict(zip(numbers, self.simulator.copy_out(rows), strict=True)))

    def copy_in(self, rows: np.ndarray, episodes: Episodes, *parts: np.ndarray) -> Outcome:
        options, copies, frames, endings = parts
        np.copyto(self._arrays.frames, frames, where=rows)
        np.copyto(self._arrays.endings, endings, where=rows)
        return self._observed(rows, self.simulator.copy_in(rows, episodes, options, copies, frames))

    def change(self, rows: np.ndarray, values: np.ndarray, name: str) -> Outcome:
        """Calls a method that changes what a row shows, with that row's value."""
        return self._observed(
            rows, each_row(rows, lambda row: self.simulator.call(row, name, values[row]))
        )

    def call(self, rows: np.ndarray, name: str, args: Sequence[Any]) -> Outcome:
        results: dict[int, Any] = {}
        failures = each_row(
            rows, lambda row: results.update({row: self.simulator.call(row, name, *args)})
        )
        return Outcome(failures, results)
