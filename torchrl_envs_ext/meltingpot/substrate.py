"""One game that bots can read. The native engine has `NativeSubstrates`, a whole batch."""

from __future__ import annotations

import abc
import functools
import warnings
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from torchrl_envs_ext.meltingpot import edits
from torchrl_envs_ext.meltingpot.keys import (
    ACTION,
    REWARD,
    VARIANT,
    ObservationOptions,
)
from torchrl_envs_ext.meltingpot.observing.events import Counted, Event, EventCounter
from torchrl_envs_ext.meltingpot.stock.blueprint import Blueprint
from torchrl_envs_ext.protocol import Arrays, Ending, Episode, Simulator
from torchrl_envs_ext.tiles.atlas import Atlas


class Substrate(Simulator):
    """Plays one substrate, a frame at a time.

    Attributes:
        frame: The frames played in this episode.
        frame_rewards: Each player's reward in the last frame.
    """

    frame_rewards: np.ndarray

    def __init__(self, blueprint: Blueprint, options: ObservationOptions) -> None:
        self.blueprint, self._options, self.players = blueprint, options, len(blueprint.roles)
        self._expected, self._variant = Episode(0, 0), 0

    @property
    def game(self) -> Blueprint:
        """The variant that is being played."""
        return self.blueprint.games[self._variant]

    @abc.abstractmethod
    def observation_names(self) -> Collection[str]:
        """Returns the engine's names, such as "1.RGB"."""

    @abc.abstractmethod
    def read(self, names: Sequence[str]) -> np.ndarray:
        """Returns a new array, with one entry for each of the engine's names."""

    @abc.abstractmethod
    def tiles(self, names: tuple[str, ...], atlas: Atlas) -> np.ndarray:
        """Returns pictures in a policy's own ids. A sprite that it lacks becomes the nearest."""

    @abc.abstractmethod
    def _start(self, episode: Episode) -> np.ndarray:
        """Starts an episode, and returns the rewards that it starts with."""

    @abc.abstractmethod
    def _advance(self, actions: np.ndarray) -> tuple[np.ndarray, Ending]:
        """Plays one frame, and returns its rewards and its ending."""

    @abc.abstractmethod
    def edit(self, edit: edits.Edit) -> None: ...

    @abc.abstractmethod
    def _write(self, out: Arrays) -> None:
        """Fills every observation but the counts of events."""

    @abc.abstractmethod
    def _frame_events(self) -> list[Event]: ...

    @abc.abstractmethod
    def _counted(self) -> Counted: ...

    @functools.cached_property
    def _counter(self) -> EventCounter | None:
        return EventCounter(self._counted(), self.players) if self._options.events else None

    def expect(self, episode: Episode) -> None:
        self._expected = episode

    def reset(self, episode: Episode, **options: Any) -> None:
        self._variant = options.get("variant", 0)
        self._episode, self.frame, self._due = episode, 0, edits.by_frame(options)
        self.frame_rewards = self._start(episode)
        if self._counter:
            self._counter.restart(self._frame_events())
        self._make_due_edits()

    def _make_due_edits(self) -> None:
        for edit in self._due.pop(self.frame, ()):
            self.edit(edit)

    def step(self, actions: Arrays, rewards: Arrays) -> Ending:
        self.frame += 1
        self.frame_rewards, ending = self._advance(actions[ACTION])
        if self._counter:
            self._counter.add(self._frame_events())
        total = rewards[REWARD]
        total += self.frame_rewards
        self._make_due_edits()
        return ending

    def observe(self, out: Arrays) -> None:
        self._write(out)
        if VARIANT in out:
            out[VARIANT][...] = self._variant
        if self._counter:
            self._counter.finish_step(out)

    def picture(self, player: int | None = None) -> np.ndarray:
        """Returns the picture of the world, or of one player's view."""
        return self.read(["WORLD.RGB" if player is None else f"{player + 1}.RGB"])[0]

    def events(self) -> list[Event]:
        """Returns the events of the last step if they are counted, else of the last frame."""
        return list(self._counter.latest) if self._counter else self._frame_events()


def check_sprite_size(atlas: Atlas, size: tuple[int, ...]) -> None:
    if atlas.sprites.shape[1:3] != size:
        raise ValueError(
            f"The policy's tiles are {atlas.sprites.shape[1:3]} pixels, and this game's are "
            f"{size}. Use it on the substrate that it was made for."
        )


def warn_of_unknown_sprite() -> None:
    warnings.warn(
        "The game shows sprites that the policy has no tile id for. It is given the "
        "most similar sprite that it knows in their place.",
        stacklevel=1,
    )
