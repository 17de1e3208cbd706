"""What every driving simulator keeps track of: the return, the outcome and the replay."""

from __future__ import annotations

import abc
import copy
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from torchrl_envs_ext.driving.outcomes import DRIVING_OUTCOMES, NO_OUTCOME, outcome_of
from torchrl_envs_ext.driving.replay import Replay
from torchrl_envs_ext.protocol import Arrays, Ending, Episode, Field, Key, Layout, Simulator

SCALAR = Field((), np.float32)
OUTCOME: Key = ("outcome",)
RETURN: Key = ("episode_return",)
_REWARD: Key = ("reward",)


class DrivingSimulator(Simulator):
    """Subclasses start, drive, show and render; this class does the bookkeeping."""

    fps = 10.0

    def __init__(self, replay: Replay | None) -> None:
        self._replay = replay

    @abc.abstractmethod
    def fields(self) -> tuple[Mapping[Key, Field], Mapping[Key, Field]]:
        """Describes the subclass's observations and actions."""

    @abc.abstractmethod
    def start(self, seed: int, params: dict[str, Any]) -> None:
        """Starts an episode."""

    @abc.abstractmethod
    def drive(self, actions: Arrays) -> tuple[float, Ending, Mapping[str, Any]]:
        """Plays one frame, and returns its reward, its ending and the outcome flags."""

    @abc.abstractmethod
    def show(self, out: Arrays) -> None:
        """Fills the subclass's observations."""

    @abc.abstractmethod
    def render(self) -> np.ndarray:
        """Returns a uint8 picture of shape (height, width, 3)."""

    def why_unrepeatable(self) -> str | None:
        """Says why a seed does not decide the episode, if it does not."""
        return None

    def layout(self) -> Layout:
        observations, actions = self.fields()
        outcome = Field((), np.int64, NO_OUTCOME, len(DRIVING_OUTCOMES) - 1)
        observations = {**observations, RETURN: SCALAR, OUTCOME: outcome}
        info = {"why_unrepeatable": self.why_unrepeatable()}
        return Layout(observations, actions, {_REWARD: SCALAR}, info)

    def reset(self, episode: Episode, **options: Any) -> None:
        self._finish_replay()
        self.start(episode.seed, options)
        self._return = 0.0
        self._flags: Mapping[str, Any] = {}
        self._ending = Ending.NONE
        if self._replay:
            self._replay.start(episode, self.fps)
            self._replay.add(self.render())

    def step(self, actions: Arrays, rewards: Arrays) -> Ending:
        reward, self._ending, self._flags = self.drive(actions)
        rewards[_REWARD][...] += reward
        self._return += reward
        if self._replay:
            self._replay.add(self.render())
        return self._ending

    def observe(self, out: Arrays) -> None:
        self.show(out)
        out[RETURN][...] = self._return
        out[OUTCOME][...] = outcome_of(self._flags, bool(self._ending))

    def _finish_replay(self) -> None:
        if self._replay:
            self._replay.save()

    def save_replay(self) -> str | None:
        """Returns what went wrong, if anything: a bad disk is no fault of the row's."""
        try:
            self._finish_replay()
        except Exception as error:
            return f"{type(error).__name__}: {error}"
        return None

    def close(self) -> None:
        self._finish_replay()


def build(
    factory: Callable[[Replay | None], DrivingSimulator], replay: Replay | None
) -> DrivingSimulator:
    return factory(copy.deepcopy(replay))  # Rows in one process must not share their frames.
