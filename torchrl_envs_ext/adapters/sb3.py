"""Many games of Melting Pot as a Stable-Baselines3 `VecEnv`, with one row for each player."""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env.base_vec_env import (
    VecEnv,
    VecEnvIndices,
    VecEnvStepReturn,
    tile_images,
)

from torchrl_envs_ext import _checks
from torchrl_envs_ext.adapters._numpy_env import Observation
from torchrl_envs_ext.adapters._rows import PlayerRows, split
from torchrl_envs_ext.core.streams import seed_chain
from torchrl_envs_ext.saving.snapshot import Snapshot
from torchrl_envs_ext.screens import METADATA

__all__ = ["MeltingpotVecEnv"]

_ONE_ENV = "The rows are players of one batched env, not envs of their own. Use env.torchrl_env."


class MeltingpotVecEnv(VecEnv):
    """Row `game * num_players + player` is that player of that game. See `sb3_vec_env`.

    Attributes:
        num_envs: The rows: `num_games * num_players`.
        torchrl_env: The batched env underneath, for `action_names`, `seeds` and the like.
    """

    def __init__(
        self, name: Any, num_envs: int = 1, *, render_mode: str | None = None, **options: Any
    ) -> None:
        if render_mode is not None:
            _checks.one_of("render_mode", render_mode, ["rgb_array"])
        self._rows = rows = PlayerRows(name, num_envs, options)
        self.torchrl_env, self.render_mode = rows.env, render_mode
        self.num_games, self.num_players = rows.games, rows.players
        self._every_row = np.ones(rows.size, np.bool_)
        self._actions: np.ndarray | None = None
        space = rows.observation_space
        if (tiles := space.spaces.get("TILES")) is not None:
            # With the bounds of a byte, SB3 would take the ids for a picture.
            highest = len(rows.env.tile_names) - 1
            space["TILES"] = spaces.Box(0, highest, tiles.shape, np.dtype(tiles.dtype).type)
        super().__init__(rows.size, space, rows.action_space)
        self.metadata["render_fps"] = METADATA["render_fps"]

    def seed(self, seed: int | None = None) -> list[int | None]:
        """Restarts the games' streams at the next `reset()`, and returns each row's seed."""
        if seed is None:
            seed = super().seed()[0]
        games = seed_chain(_checks.integer("seed", seed, minimum=0), self.num_games)
        self._seeds = [each for each in games for _ in range(self.num_players)]
        return list(self._seeds)

    def set_options(self, options: list[dict] | dict | None = None) -> None:
        if any(options if isinstance(options, list) else [options]):
            raise ValueError(f"This VecEnv has no reset options, got {options!r}.")

    def reset(self) -> Observation:
        shown = self._rows.reset(self._seeds[0])
        self._reset_seeds()
        self.reset_infos = split(shown.infos, self._every_row).tolist()
        return shown.observations

    def snapshot(self) -> Snapshot:
        """Returns the present moment, for `restore`. It is indexed by game."""
        return self._rows.rewards.snapshot()

    def restore(self, snapshot: Snapshot, games: Any = None, reseed: bool = False) -> Observation:
        """Takes some games, or all, back to a snapshot, and returns what `reset` does."""
        return self._rows.restore(snapshot, games, reseed).observations

    def step_async(self, actions: np.ndarray) -> None:
        self._actions = actions

    def step_wait(self) -> VecEnvStepReturn:
        actions, self._actions = self._actions, None
        if actions is None:
            raise RuntimeError("No actions are waiting. Call step_async() before step_wait().")
        shown, rewards = self._rows.step(actions)
        dones = shown.terminated | shown.truncated
        entries = {**shown.infos, "TimeLimit.truncated": dones & ~shown.terminated}
        infos = split(entries, self._every_row)
        if dones.any():
            infos[dones] = split({**entries, "terminal_observation": shown.observations}, dones)
            shown, reset_infos = self._rows.reset(rows=dones), np.array(self.reset_infos)
            reset_infos[dones] = split(shown.infos, dones)
            self.reset_infos = reset_infos.tolist()
        return shown.observations, rewards.astype(np.float32), dones, infos.tolist()

    def get_images(self) -> list[np.ndarray]:
        """Returns the world's picture for each row."""
        return self._rows.by_row(self._rows.worlds())

    def render(self, mode: str | None = None) -> np.ndarray | None:
        """Returns a mosaic with each game's world, if `render_mode` is "rgb_array"."""
        if self.render_mode is not None and mode in (None, self.render_mode):
            return tile_images(list(self._rows.worlds()))
        return super().render(mode)

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        """Returns an attribute of this `VecEnv`, once for each row."""
        value = getattr(self, attr_name)
        return [value for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> NoReturn:
        raise NotImplementedError(f"Cannot set {attr_name!r}. {_ONE_ENV}")

    def env_method(self, method_name: str, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(f"Cannot call {method_name!r}. {_ONE_ENV}")

    def env_is_wrapped(self, wrapper_class: type, indices: VecEnvIndices = None) -> list[bool]:
        return [False for _ in self._get_indices(indices)]

    def close(self) -> None:
        self.torchrl_env.close()
