"""Plays a list of `Simulator`s, one after another, as a batch."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from torchrl_envs_ext.protocol import (
    Arrays,
    BatchSimulator,
    Ending,
    Episodes,
    Failures,
    Key,
    Layout,
    RowConfig,
    Simulator,
    StepArrays,
)


def each_row(rows: np.ndarray, work: Callable[[int], Any]) -> Failures:
    """Runs `work` for every row of a mask: one row's failure does not stop the others."""
    failures = {}
    for row in rows.nonzero()[0].tolist():
        try:
            work(row)
        except Exception as error:
            failures[row] = error
    return failures


class _RowViews:
    """Each row's part of some arrays, kept for as long as the caller passes the same ones."""

    def __init__(self) -> None:
        self._arrays: Arrays | None = None

    def of(self, arrays: Arrays, size: int) -> list[Arrays]:
        if arrays is not self._arrays:
            self._arrays = arrays
            self._views: list[Arrays] = [
                {key: array[row, ...] for key, array in arrays.items()} for row in range(size)
            ]
        return self._views


class SimulatorLoop(BatchSimulator):
    """Takes a first simulator, and the factory that builds the others."""

    def __init__(self, first: Simulator, factory: Callable[[], Any]) -> None:
        self.simulators, self._factory = [first], factory
        self._observations, self._actions, self._rewards = _RowViews(), _RowViews(), _RowViews()

    def start(self, first: Episodes, config: RowConfig) -> None:
        self._config = config
        for row, episode in enumerate(first):
            if row:
                self.simulators.append(self._factory())
            self.simulators[row].expect(episode)

    def layout(self) -> Layout:
        return self.simulators[0].layout()

    def reset(self, rows: np.ndarray, episodes: Episodes, /, **options: Any) -> Failures:
        def reset_row(row: int) -> None:
            self.simulators[row].reset(episodes[row], **options)
            self.simulators[row].expect(episodes[row].next())

        return each_row(rows, reset_row)

    def step(self, rows: np.ndarray, arrays: StepArrays) -> Failures:
        actions = self._actions.of(arrays.actions, len(rows))
        rewards = self._rewards.of(arrays.rewards, len(rows))

        def step_row(row: int) -> None:
            for reward in rewards[row].values():
                reward.fill(0)
            frames = int(arrays.frames[row])
            for _ in range(self._config.frame_skip):
                ending = int(self.simulators[row].step(actions[row], rewards[row]))
                frames += 1
                if frames == self._config.max_frames:
                    ending |= Ending.TRUNCATED
                if ending:
                    break
            arrays.frames[row], arrays.endings[row] = frames, ending

        return each_row(rows, step_row)

    def observe(self, rows: np.ndarray, out: Mapping[Key, Any]) -> Failures:
        views = self._observations.of(out, len(rows))
        return each_row(rows, lambda row: self.simulators[row].observe(views[row]))

    def call(self, row: int, name: str, *args: Any) -> Any:
        return getattr(self.simulators[row], name)(*args)

    def close(self) -> None:
        self._observations, self._actions, self._rewards = _RowViews(), _RowViews(), _RowViews()
        with contextlib.ExitStack() as closing:
            for simulator in self.simulators:
                closing.callback(simulator.close)
            self.simulators = []
