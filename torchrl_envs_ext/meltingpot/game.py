"""A substrate behind the simulator protocol. It reads only what was asked for."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from torchrl_envs_ext.meltingpot.blueprint import Blueprint
from torchrl_envs_ext.meltingpot.engine import LuaError, Prefetch, World
from torchrl_envs_ext.meltingpot.events import Event
from torchrl_envs_ext.meltingpot.stacks import Redactor
from torchrl_envs_ext.meltingpot.tiler import Tiler
from torchrl_envs_ext.meltingpot.wiring import (
    ACTION,
    COLLECTIVE_REWARD,
    REWARD,
    Wanted,
    Wiring,
)
from torchrl_envs_ext.protocol import Arrays, Ending, Episode, Layout, Simulator

# An episode that is dropped sooner should not pay for preparing another.
_PREFETCH_AT_FRAME = 20

_redactor = functools.lru_cache(maxsize=8)(Redactor)


class Game(Simulator):
    """Plays one substrate, with a new world for each episode.

    Attributes:
        world: The current episode's world.
        frame: The frames played in this episode.
        frame_rewards: Each player's reward in the last frame.
    """

    def __init__(self, blueprint: Blueprint, wanted: Wanted, prefetch: bool = False) -> None:
        self.blueprint, self._wanted, self._may_prefetch = blueprint, wanted, prefetch
        self._redactor = _redactor(wanted.atlas) if wanted.atlas else None
        self._expected = Episode(0, 0)
        self._spare: World | None = None
        self._prefetch: Prefetch | None = None

    def expect(self, episode: Episode) -> None:
        self._expected = episode

    @functools.cached_property
    def _wiring(self) -> Wiring:
        world = vars(self).get("world")
        if world is None:
            world = self._spare = self._build(self._expected)
        return Wiring(world, self.blueprint, self._wanted)

    def layout(self) -> Layout:
        return self._wiring.layout

    def _build(self, episode: Episode) -> World:
        settings, seed = self.blueprint.settings(episode.stream), episode.seed
        spare, prefetch, self._spare, self._prefetch = self._spare, self._prefetch, None, None
        if spare and (spare.settings, spare.seed) == (settings, seed):
            return spare
        try:
            return (prefetch and prefetch.take(settings, seed)) or World(settings, seed)
        except LuaError as error:
            raise self.blueprint.explain(error) from None

    @property
    def players(self) -> int:
        return len(self.blueprint.roles)

    def names(self, observation: str) -> tuple[str, ...]:
        """Returns the engine's name of a per-player observation, for each player."""
        return self._wiring.names(observation)

    def reset(self, episode: Episode, **options: Any) -> None:
        if options:
            raise TypeError(f"reset() takes only `seed`, got {', '.join(options)}.")
        self.world = self._build(episode)
        self._counter = self._wiring.counter
        self._episode, self.frame = episode, 0
        self._tiler = Tiler(self.world, self._redactor) if self._redactor else None
        if self._counter:
            self._counter.restart(self.world.lab.events())
        self.frame_rewards = self._read_rewards()

    def _read_rewards(self) -> np.ndarray:
        return self.world.read("EXT.ALL.REWARD")

    def step(self, actions: Arrays, rewards: Arrays) -> Ending:
        self.frame += 1
        try:
            running = self.world.advance(self._wiring.controls(actions[ACTION]))
        except LuaError as error:
            raise self._in_context(error) from None
        self.frame_rewards = self._read_rewards()
        if self._counter:
            self._counter.add(self.world.lab.events())
        total = rewards[REWARD]
        total += self.frame_rewards
        if self.frame == _PREFETCH_AT_FRAME and self._may_prefetch:
            upcoming = self._expected
            self._prefetch = Prefetch(self.blueprint.settings(upcoming.stream), upcoming.seed)
        if running:
            return Ending.NONE
        # Every ending looks the same to the engine; only the frame tells a time limit.
        limit = self.world.settings.frame_limit
        return Ending.TRUNCATED if limit and self.frame >= limit else Ending.TERMINATED

    def observe(self, out: Arrays) -> None:
        read = self.world.read
        if self._counter:
            self._counter.finish_step(out)
        try:
            out[COLLECTIVE_REWARD][...] = np.add.reduce(self.frame_rewards)
            for key, name in self._wiring.whole.items():
                out[key][...] = read(name)
            for key, names in self._wiring.plain.items():
                array = out[key]
                for index, name in enumerate(names):
                    array[index] = read(name)
            if self._tiler:
                self._tiler.refresh()
                for key, names in self._wiring.tiled.items():
                    self._tiler.list_tiles(names, out[key])
            self.world.check()
        except LuaError as error:
            raise self._in_context(error) from None

    def picture(self, player: int | None = None) -> np.ndarray:
        """Returns the engine's picture of the world, or of one player's view."""
        return self.world.read("WORLD.RGB" if player is None else f"{player + 1}.RGB")

    def events(self) -> list[Event]:
        """Returns the events of the last step if they are counted, else of the last frame."""
        return list(self._counter.latest) if self._counter else self.world.lab.events()

    def _in_context(self, error: LuaError) -> LuaError:
        episode = self._episode
        return LuaError(
            f"Lua error in {self.blueprint.label} at step {self.frame} (seed {episode.stream}, "
            f"episode seed {episode.seed}). Call reset() to go on.\n{error}"
        )

    def close(self) -> None:
        self._spare = self._prefetch = None
        for name in ("world", "_tiler"):
            vars(self).pop(name, None)
