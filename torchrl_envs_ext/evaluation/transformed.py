"""`transform=`: episodes whose focal players see a real env through the user's transform."""

from __future__ import annotations

import copy
import random
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from torchrl_envs_ext import _pieces
from torchrl_envs_ext.evaluation.matches import Match
from torchrl_envs_ext.meltingpot.bots.isolation import isolated
from torchrl_envs_ext.meltingpot.keys import BACKGROUND_REWARD, PLAYERS, RAW_REWARD
from torchrl_envs_ext.meltingpot.scenarios.env import MeltingpotScenarioEnv
from torchrl_envs_ext.meltingpot.scenarios.population import ScenarioSpec, Teams
from torchrl_envs_ext.meltingpot.user_transform import GROUP, transformed
from torchrl_envs_ext.tiles.atlas import Atlas

_CPU = torch.device("cpu")


class TransformedMatch(Match):
    """The env is as `train`'s. A row that has ended plays on unseen until all have."""

    def start(self) -> None:
        game, (focal, *others) = self._game, self._game.populations
        roles, self._players = game.blueprint.roles, list(focal.players)
        is_focal = [player in self._players for player in range(len(roles))]
        options = _shown_as(focal.bots)
        for bots in (each for each in others if each.players):
            by_role = {roles[player]: names for player, names in bots.choices.items()}
            options |= {
                "background": bots.bots,
                "names_by_role": by_role,
                "background_rewards": True,
            }
        self._base = base = MeltingpotScenarioEnv(
            ScenarioSpec(game.blueprint, roles, is_focal, {}),
            num_envs=len(self._seeds),
            seed=self._seeds[0],
            engine=game.engine,
            num_workers=0,
            max_steps=game.max_steps,
            events=True,
            truncate=True,
            num_threads=self._threads if game.engine == "native" else None,
            **options,
        )
        self._draws = random.Random(f"transform/{self._seeds}")
        with self._seeded():
            self._env = transformed(base, game.transform)
            self._data = self._env.reset(seed=list(self._seeds))
        self.simulator = base._rows.pool.simulator  # type: ignore[union-attr,assignment]
        seen = copy.copy(self.simulator.observations)
        seen.transformed = self
        self._teams, self._paid = Teams(focal, seen), np.zeros(seen.rewards.shape)
        self._shaped = np.zeros((len(self._seeds), len(self._players)))
        self._actions = np.zeros(seen.rewards.shape, np.int64)
        for row in range(len(self._seeds)):
            self._teams.start(row, self._episodes[row])

    def _seeded(self) -> Any:
        return isolated(self._draws.getrandbits(63), _CPU)

    @torch.no_grad()
    def _play(self) -> np.ndarray:
        with self._seeded():
            if not self.playing.all():
                self._data = self._env.maybe_reset(self._data)
            self._check(self._teams.act(self.playing, self._actions))
            self._data.set((GROUP, "action"), torch.from_numpy(self._actions[:, self._players]))
            stepped = self._env.step(self._data)
        self._data, after = self._env.step_mdp(stepped), stepped.get("next")
        self._shaped += after[GROUP, "reward"][..., 0].double().numpy()
        self._paid[:, self._players] = after[GROUP, RAW_REWARD][..., 0].numpy()
        if (bots := after.get(BACKGROUND_REWARD[-1], None)) is not None:
            self._paid[:, ~np.array(self._base.is_focal)] = bots.numpy()
        return after.get("done").flatten().numpy()

    @property
    def rewards(self) -> np.ndarray:
        return self._paid

    def names(self, row: int, side: str) -> list[str]:
        return list(self._teams.names[row]) if side == "focal" else super().names(row, side)

    def returns(self, row: int, side: str) -> list[float]:
        if side == "focal":
            return self.simulator.returns[row, self._players].tolist()
        return super().returns(row, side)

    def further_results(self, row: int) -> dict[str, Any]:
        shaped = self._shaped[row]
        return {"focal_shaped_return": float(shaped.mean()), "shaped_returns": shaped.tolist()}

    @property
    def observation_names(self) -> list[str]:
        return ["RGB" if name == "TILES" else name for name in self._data[GROUP, PLAYERS].keys()]  # noqa: SIM118

    def observe(self, name: str, rows: np.ndarray, players: np.ndarray, atlas: Atlas | None) -> Any:
        """Returns an entry for each row and player. Tiles are in the atlas's ids."""
        value = self._data[GROUP, PLAYERS, name][rows, np.searchsorted(self._players, players)]
        if atlas is None:
            return value
        games, own = self.simulator.observations, self._base._tile_atlas()
        if np.array_equal(atlas.sprites, own.sprites):
            return torch.nn.functional.pad(value, (0, max(atlas.depth - value.shape[-1], 0)))
        if np.array_equal(value, games.tiles_each(rows, players, own)):
            return torch.from_numpy(games.tiles_each(rows, players, atlas))
        raise _pieces.fault(
            "transform",
            self._game.transform,
            f"edits tiles, whose ids in {self._game.name} are not the policy's. Play the game that "
            "it was trained on, or train on pixels.",
        )

    def close(self) -> None:
        if base := vars(self).get("_base"):
            base.close()


def _shown_as(bots: Any) -> dict[str, Any]:
    """Returns the env's arguments that the policies among the bots need."""
    traits: Sequence[Any] = [bot.traits for bot in bots.values() if hasattr(bot, "traits")]
    forms = {(each.reads_tiles, each.downsample, each.frame_skip) for each in traits}
    if len(forms) > 1:
        raise ValueError(
            "With `transform`, all policies see one env, but these differ in their observations, "
            "downsample or frame_skip. Evaluate each kind apart."
        )
    tiles, downsample, frame_skip = forms.pop() if forms else (False, 1, 1)
    dtype = next((each.options.float_dtype for each in traits), None) or torch.float32
    observations = "tiles" if tiles else "rgb"
    return {
        "observations": observations,
        "downsample": downsample,
        "frame_skip": frame_skip,
        "float_dtype": dtype,
    }
