"""Melting Pot as a PettingZoo `ParallelEnv`."""

from __future__ import annotations

import contextlib
import copy
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from torchrl_envs_ext.adapters._match import Match
from torchrl_envs_ext.adapters._numpy_env import Observation
from torchrl_envs_ext.saving.snapshot import Snapshot
from torchrl_envs_ext.screens import METADATA, check_mode

__all__ = ["MeltingpotParallelEnv"]


class MeltingpotParallelEnv(ParallelEnv):
    """All players stay in `agents` until the episode ends. See `pettingzoo_env`.

    Attributes:
        torchrl_env: The env underneath, for `action_names`, `events()` and the like.
    """

    metadata = {"name": "meltingpot_v0", **METADATA}

    def __init__(self, name: Any, *, render_mode: str | None = None, **options: Any) -> None:
        if "max_cycles" in options:  # PettingZoo's name for it.
            if "max_steps" in options:
                raise ValueError("max_cycles is another name for max_steps. Pass only one.")
            options["max_steps"] = options.pop("max_cycles")
        check_mode("render_mode", render_mode)
        self._match = match = Match(name, options)
        self.torchrl_env, self.render_mode = match.env, render_mode
        self.possible_agents = list(match.seats)
        self.agents: list[str] = []
        self.observation_spaces = {agent: match.observation_space(agent) for agent in match.seats}
        self.action_spaces = {agent: match.action_space() for agent in match.seats}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "agents": []}  # A copy starts before its first episode.

    def observation_space(self, agent: str) -> spaces.Space:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space:
        return self.action_spaces[agent]

    @functools.cached_property
    def state_space(self) -> spaces.Box:
        """The space of the world's picture."""
        if self.agents:
            return spaces.Box(0, 255, self.state().shape, np.uint8)
        # On a copy, since a reset would use up an episode of this env's seed.
        with contextlib.closing(copy.deepcopy(self.torchrl_env)) as env:
            env.reset()
            return spaces.Box(0, 255, tuple(env.render().shape), np.uint8)

    def state(self) -> np.ndarray:
        """Returns the world's picture."""
        return self.torchrl_env.render().numpy()

    def reset(
        self, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[dict[str, Observation], dict[str, dict[str, Any]]]:
        """Starts the next episode, or the first of `seed`. `options` may name a "variant"."""
        self._match.reset(seed, options)
        return self._begin()

    def snapshot(self) -> Snapshot:
        """Returns the present moment, for `restore`."""
        return self._match.snapshot()

    def restore(self, snapshot: Snapshot, reseed: bool = False) -> tuple[Any, Any]:
        """Goes back to a snapshot, and returns what `reset` does."""
        self._match.restore(snapshot, reseed)
        return self._begin()

    def _begin(self) -> tuple[dict[str, Observation], dict[str, dict[str, Any]]]:
        self.agents = [] if any(self._match.ending()) else list(self.possible_agents)
        if self.render_mode == "human":
            self.render()
        return self._views()

    def step(self, actions: Mapping[str, Any]) -> tuple[Any, Any, Any, Any, Any]:
        if not self.agents:
            raise RuntimeError("No episode is under way. Call reset() before step().")
        if set(actions) != set(self.agents):
            raise ValueError(f"Expected an action for each of {self.agents}, got {list(actions)}.")
        rewards = self._match.step(actions, self._match.data)
        observations, infos = self._views()
        ending = self._match.ending()
        terminations, truncations = (dict.fromkeys(self.agents, flag) for flag in ending)
        if any(ending):
            self.agents = []
        if self.render_mode == "human":
            self.render()
        return observations, rewards, terminations, truncations, infos

    def _views(self) -> tuple[dict[str, Observation], dict[str, dict[str, Any]]]:
        return (
            {agent: self._match.observation(agent) for agent in self.possible_agents},
            {agent: self._match.info(agent) for agent in self.possible_agents},
        )

    def render(self, mode: str | None = None) -> np.ndarray | str | None:
        """Returns or shows the world, as RLlib's `mode` or else `render_mode` says."""
        check_mode("mode", mode)
        return self._match.render(mode or self.render_mode, self.metadata["render_fps"])

    def close(self) -> None:
        self._match.close()
