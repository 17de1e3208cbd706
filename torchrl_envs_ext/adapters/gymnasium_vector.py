"""Many games of Melting Pot as a Gymnasium `VectorEnv`, with one row for each player."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from torchrl_envs_ext import _checks
from torchrl_envs_ext.adapters._numpy_env import Observation
from torchrl_envs_ext.adapters._rows import PlayerRows, split
from torchrl_envs_ext.saving.snapshot import Snapshot
from torchrl_envs_ext.screens import METADATA, Screen, check_mode

__all__ = ["MeltingpotVectorEnv"]


class MeltingpotVectorEnv(VectorEnv):
    """Row `game * num_players + player` is that player of that game. See `gymnasium_vector_env`.

    Attributes:
        num_envs: The rows: `num_games * num_players`.
        torchrl_env: The batched env underneath, for `action_names`, `seeds` and the like.
    """

    def __init__(
        self,
        name: Any,
        num_envs: int = 1,
        *,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: str | None = None,
        **options: Any,
    ) -> None:
        if not isinstance(autoreset_mode, AutoresetMode):
            _checks.one_of("autoreset_mode", autoreset_mode, [mode.value for mode in AutoresetMode])
        self.autoreset_mode = AutoresetMode(autoreset_mode)
        self.metadata = {**METADATA, "autoreset_mode": self.autoreset_mode}
        check_mode("render_mode", render_mode)
        self._rows = rows = PlayerRows(name, num_envs, options)
        self.torchrl_env, self.render_mode, self._screen = rows.env, render_mode, Screen()
        self.num_envs, self.num_games, self.num_players = rows.size, rows.games, rows.players
        self.single_observation_space = rows.observation_space
        self.single_action_space = rows.action_space
        self.action_space = batch_space(rows.action_space, rows.size)

    @functools.cached_property
    def observation_space(self) -> spaces.Space:  # type: ignore[override]
        """Built on first use, since its bounds take four times the memory of a step's pixels."""
        return batch_space(self.single_observation_space, self.num_envs)

    def reset(
        self, *, seed: Any = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """Starts the next episodes, or the first of `seed`: a number, or a list with each row's.

        The options are "reset_mask" and "variant".
        """
        options = options or {}
        for option in options:
            _checks.one_of("reset option", option, ["reset_mask", "variant"])
        mask = self._checked_mask(options["reset_mask"]) if "reset_mask" in options else None
        seeds = self._seeds_by_game(seed) if np.ndim(seed) else seed
        shown = self._rows.reset(seeds, mask, options.get("variant"))
        super().reset(
            seed=next((int(s) for s in np.array(seeds, object).flat if s is not None), None)
        )
        if self.render_mode == "human":
            self.render()
        return shown.observations, self._infos(shown.infos, mask)

    def snapshot(self) -> Snapshot:
        """Returns the present moment, for `restore`. It is indexed by game."""
        return self._rows.rewards.snapshot()

    def restore(
        self, snapshot: Snapshot, games: Any = None, reseed: bool = False
    ) -> tuple[Observation, dict[str, Any]]:
        """Takes some games, or all, back to a snapshot, and returns what `reset` does."""
        shown = self._rows.restore(snapshot, games, reseed)
        if self.render_mode == "human":
            self.render()
        return shown.observations, self._infos(shown.infos)

    def _seeds_by_game(self, seeds: Any) -> list[Any]:
        if len(seeds) != self.num_envs:
            raise ValueError(
                f"A list of seeds needs one for each of the {self.num_envs} rows, got {len(seeds)}."
            )
        for row, seed in enumerate(seeds):
            if seed != seeds[row - row % self.num_players]:
                raise ValueError(
                    f"The players of a game share its seed, but {self._rows.describe(row)} has "
                    f"another. Repeat each game's seed {self.num_players} times."
                )
        return list(seeds[:: self.num_players])

    def _checked_mask(self, given: Any) -> np.ndarray:
        mask = np.asarray(given)
        if mask.shape != (self.num_envs,) or mask.dtype != np.bool_ or not mask.any():
            raise ValueError(
                f"reset_mask must hold a bool for each of the {self.num_envs} rows, and at least "
                f"one True; got {mask!r}."
            )
        begun = mask.reshape(self.num_games, -1).any(1).repeat(self.num_players)
        if (left_out := begun & ~mask).any():
            raise ValueError(
                "The players of a game restart together, but reset_mask leaves out "
                f"{self._rows.describe(int(left_out.argmax()))}."
            )
        if self._rows.ended is None and not mask.all():
            raise RuntimeError("The first reset() must start every game. Leave out reset_mask.")
        return mask

    def step(
        self, actions: Any
    ) -> tuple[Observation, np.ndarray, np.ndarray, np.ndarray, dict[str, Any]]:
        """Plays one action for each row, and resets games as `autoreset_mode` says."""
        rows, waiting = self._rows, self._rows.ended
        if self.autoreset_mode is AutoresetMode.DISABLED and waiting is not None and waiting.any():
            raise RuntimeError(
                "A game has ended, and autoreset is disabled. Call "
                'reset(options={"reset_mask": terminations | truncations}) before step().'
            )
        shown, rewards = rows.step(actions)
        following, final = shown, {}
        if self.autoreset_mode is AutoresetMode.SAME_STEP:
            ended = shown.terminated | shown.truncated
            if ended.any():
                last = np.full(self.num_envs, None)
                last[ended] = split(shown.observations, ended)
                final = {
                    "final_obs": last,
                    "_final_obs": ended,
                    "final_info": self._infos(shown.infos, ended),
                    "_final_info": ended.copy(),
                }
                following = rows.reset(rows=ended)
        infos = self._infos(following.infos) | final
        if self.render_mode == "human":
            self.render()
        return following.observations, rewards, shown.terminated, shown.truncated, infos

    def _infos(self, values: Mapping[str, Any], rows: np.ndarray | None = None) -> dict[str, Any]:
        """Returns Gymnasium's form, in which "_name" marks the rows that have "name"."""
        infos: dict[str, Any] = {}
        for name, value in values.items():
            if isinstance(value, Mapping):
                infos[name] = self._infos(value, rows)
            elif rows is None:
                infos[name] = value
            else:
                infos[name] = np.zeros_like(value)
                infos[name][rows] = value[rows]
            infos[f"_{name}"] = np.ones(self.num_envs, np.bool_) if rows is None else rows.copy()
        return infos

    def render(self) -> tuple[Any, ...] | None:
        """Returns the world of each row as `render_mode` says; "human" shows the first game's."""
        if self.render_mode is None:
            return None
        mode, fps = self.render_mode, self.metadata["render_fps"]
        worlds = self._rows.worlds()
        if mode == "human":
            self._screen.present(worlds[0], mode, fps)
            return None
        return tuple(self._rows.by_row(self._screen.present(world, mode, fps) for world in worlds))

    def close_extras(self) -> None:
        self._screen.close()
        self.torchrl_env.close()
