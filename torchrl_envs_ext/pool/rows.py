"""Plays simulators into their rows of the buffers. The same code runs in workers."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from torchrl_envs_ext.pool.buffers import Buffers
from torchrl_envs_ext.protocol import Arrays, Ending, Episode, Layout, Simulator

Jobs = Mapping[int, tuple[Any, ...]]
"""The arguments of one `Row` method, for each row that is to run it."""


@dataclasses.dataclass(frozen=True)
class Rules:
    """How every row is built and stepped."""

    factory: Callable[[], Simulator]
    frame_skip: int = 1
    max_frames: int | None = None


@dataclasses.dataclass
class Outcome:
    """What each row returned, or raised."""

    results: dict[int, Any] = dataclasses.field(default_factory=dict)
    failures: dict[int, Exception] = dataclasses.field(default_factory=dict)


class Row:
    """One simulator, bound to its slice of the buffers."""

    def __init__(self, rules: Rules, first: Episode) -> None:
        self._rules = rules
        self.simulator = rules.factory()
        self.simulator.expect(first)

    def layout(self) -> Layout:
        return self.simulator.layout()

    def bind(self, buffers: Buffers, index: int) -> None:
        self._buffers, self._index = buffers, index
        self._observations, self._actions, self._rewards = (
            {key: array[index, ...] for key, array in group.items()}
            for group in (buffers.observations, buffers.actions, buffers.rewards)
        )

    def reset(self, episode: Episode, options: Mapping[str, Any]) -> None:
        self.simulator.reset(episode, **options)
        self.simulator.expect(episode.next())
        self._buffers.frames[self._index] = 0
        self._buffers.endings[self._index] = Ending.NONE
        self.simulator.observe(self._observations)

    def step(self) -> None:
        for reward in self._rewards.values():
            reward.fill(0)
        frames = int(self._buffers.frames[self._index])
        for _ in range(self._rules.frame_skip):
            ending = int(self.simulator.step(self._actions, self._rewards))
            frames += 1
            if frames == self._rules.max_frames:
                ending |= Ending.TRUNCATED
            if ending:
                break
        self.simulator.observe(self._observations)
        self._buffers.frames[self._index] = frames
        self._buffers.endings[self._index] = ending

    def replay(self, episode: Episode, options: Mapping[str, Any], log: Arrays) -> None:
        """Resets, then plays the logged actions, whose first axis is time."""
        self.reset(episode, options)
        for actions in zip(*log.values(), strict=True):
            if self._buffers.endings[self._index]:
                raise ValueError("The saved actions go on after the episode's end.")
            for key, action in zip(log, actions, strict=True):
                np.copyto(self._actions[key], action)
            self.step()

    def call(self, name: str, *args: Any) -> Any:
        return getattr(self.simulator, name)(*args)


def run_rows(rows: Mapping[int, Row], method: str, jobs: Jobs) -> Outcome:
    """Runs every job: one row's failure does not stop the others."""
    outcome = Outcome()
    for index, args in jobs.items():
        try:
            outcome.results[index] = getattr(rows[index], method)(*args)
        except Exception as error:
            outcome.failures[index] = error
    return outcome
