"""`MeltingpotWrapper`: a stock substrate or scenario that the user built."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from torchrl.envs.utils import MarlGroupMapType

from torchrl_envs_ext import _checks
from torchrl_envs_ext.meltingpot.errors import LuaError
from torchrl_envs_ext.meltingpot.keys import ACTION, PLAYERS, REWARD, WORLD
from torchrl_envs_ext.meltingpot.lab2d.world import plain
from torchrl_envs_ext.meltingpot.players import GroupMap, PlayersEnv
from torchrl_envs_ext.protocol import Arrays, Ending, Episode, Field, Key, Layout, Simulator

_UNSEEDABLE = (
    "A substrate that is already built cannot be seeded: stock Melting Pot orders its updates "
    "differently in every build. Use MeltingpotEnv(name_or_config, seed=...), or "
    "MeltingpotScenarioEnv for a scenario."
)


class _StockGame(Simulator):
    def __init__(self, env: Any, world_rgb: bool) -> None:
        self._env = env
        specs = env.observation_spec() if hasattr(env, "observation_spec") else None
        if not isinstance(specs, Sequence):
            raise TypeError(
                f"Expected a Melting Pot Substrate or Scenario, got {type(env)}. For a name or "
                "a config, use MeltingpotEnv."
            )
        shapes = [{k: (v.shape, v.dtype) for k, v in spec.items()} for spec in specs]
        if any(shape != shapes[0] for shape in shapes):
            raise ValueError("The players' observations differ, so they cannot be stacked.")
        self._players = len(specs)
        self._names: dict[Key, str] = {}
        self._fields: dict[Key, Field] = {}
        for name, (shape, dtype) in shapes[0].items():
            if world_rgb or name != "WORLD.RGB":
                shared = name.startswith("WORLD.")
                key = (WORLD, name.removeprefix("WORLD.")) if shared else (PLAYERS, name)
                self._names[key] = name
                self._fields[key] = Field(shape if shared else (self._players, *shape), dtype)

    def layout(self) -> Layout:
        choices = int(self._env.action_spec()[0].num_values)
        return Layout(
            self._fields,
            {ACTION: Field((self._players,), np.int64, choices=choices)},
            {REWARD: Field((self._players,), np.float64)},
        )

    def reset(self, episode: Episode, **options: Any) -> None:
        self._timestep, self._frame = self._env.reset(**options), 0

    def step(self, actions: Arrays, rewards: Arrays) -> Ending:
        self._frame += 1
        try:
            self._timestep = self._env.step(actions[ACTION].tolist())
        except RuntimeError as error:
            advice = f"The substrate failed at step {self._frame}. Call reset() to go on."
            raise LuaError(f"{advice}\n{plain(error)}") from None
        np.add(rewards[REWARD], self._timestep.reward, out=rewards[REWARD])
        if not self._timestep.last():
            return Ending.NONE
        try:
            limit = float(self._env.read_property("settings.maxEpisodeLengthFrames"))
        except (AttributeError, KeyError, ValueError):
            return Ending.TERMINATED
        return Ending.TRUNCATED if self._frame >= limit else Ending.TERMINATED

    def observe(self, out: Arrays) -> None:
        seen = self._timestep.observation
        for key, name in self._names.items():
            out[key][...] = seen[0][name] if key[0] == WORLD else [one[name] for one in seen]

    def picture(self, player: int | None) -> np.ndarray:
        if player is not None:
            return np.array(self._timestep.observation[player]["RGB"])
        # A scenario hides the world from its players, but not from its substrate.
        return getattr(self._env, "_substrate", self._env).observation()[0]["WORLD.RGB"]

    def close(self) -> None:
        self._env.close()


class MeltingpotWrapper(PlayersEnv):
    """Wraps a stock `Substrate` or `Scenario`. It cannot be seeded or batched.

    Args:
        env: What `meltingpot.substrate.build` or `meltingpot.scenario.build` returned.
            Unknown attributes are forwarded to it.
        categorical_actions: Whether actions are indices, or one-hot.
        group_map: A `MarlGroupMapType`, "roles", or `{group: [player names]}`.
        max_steps: Ends an episode after this many frames.
        roles: The roles that `env` was built with, for `group_map="roles"`.
        truncate: Adds a `truncated` key, which time limits then set.
        world_rgb: Whether the world's picture is among the observations.
        **kwargs: `device`, `frame_skip`, `float_dtype`.
    """

    def __init__(
        self,
        env: Any,
        categorical_actions: bool = True,
        group_map: GroupMap = MarlGroupMapType.ALL_IN_ONE_GROUP,
        max_steps: int | None = None,
        *,
        roles: Sequence[str] | None = None,
        truncate: bool = False,
        world_rgb: bool = True,
        **kwargs: Any,
    ) -> None:
        if kwargs.get("seed") is not None:
            raise NotImplementedError(_UNSEEDABLE)
        if kwargs.get("num_envs") is not None or kwargs.get("num_workers"):
            raise ValueError("One substrate cannot be batched. Use MeltingpotEnv(..., num_envs=N).")
        game = _StockGame(env, _checks.flag("world_rgb", world_rgb))
        if roles is not None and len(roles) != len(env.action_spec()):
            raise ValueError(f"`roles` must name {len(env.action_spec())} players, got {roles}.")
        self.group_map, self.roles = group_map, None if roles is None else tuple(roles)
        super().__init__(
            lambda: game,
            max_steps=max_steps,
            categorical_actions=categorical_actions,
            truncate=truncate,
            **kwargs,
        )
        self._env = env

    @property
    def episode_seed(self) -> None:
        """None: a stock substrate does not tell its seed."""
        return None

    def _restart_streams(self, seed: int, static: bool) -> None:
        raise NotImplementedError(_UNSEEDABLE)
