"""A game whose background players are bots, and which shows only the focal ones."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from torchrl_envs_ext.meltingpot.keys import ACTION, REWARD, WORLD
from torchrl_envs_ext.meltingpot.scenarios.observations import BotObservations
from torchrl_envs_ext.meltingpot.scenarios.population import Population, Team
from torchrl_envs_ext.meltingpot.substrate import Substrate
from torchrl_envs_ext.protocol import Arrays, Ending, Episode, Field, Key, Layout, Simulator


class ScenarioGame(Simulator):
    """Has the keys of `Substrate`. The bots act in every frame, skipped ones too."""

    def __init__(
        self, make_game: Callable[[], Substrate], focal: Sequence[int], background: Population
    ) -> None:
        self._game, self._focal, self._background = make_game(), np.array(focal), background
        self._actions = np.zeros(len(focal) + len(background.players), np.int64)

    def expect(self, episode: Episode) -> None:
        self._game.expect(episode)

    def layout(self) -> Layout:
        whole = self._game.layout()
        groups = map(self._narrowed, (whole.observations, whole.actions, whole.rewards))
        observations, actions, rewards = groups
        return Layout(observations, actions, rewards, whole.info)

    def _narrowed(self, fields: Mapping[Key, Field]) -> dict[Key, Field]:
        return {
            key: field
            if key[0] == WORLD
            else dataclasses.replace(field, shape=(len(self._focal), *field.shape[1:]))
            for key, field in fields.items()
        }

    @functools.cached_property
    def _everyone(self) -> dict[Key, np.ndarray]:
        fields = self._game.layout().observations
        return {key: np.zeros(f.shape, f.dtype) for key, f in fields.items() if key[0] != WORLD}

    def reset(self, episode: Episode, **options: Any) -> None:
        self._game.reset(episode, **options)
        self._returns = np.zeros(len(self._actions))
        self._team = Team(self._background, BotObservations(self._game), episode)

    def step(self, actions: Arrays, rewards: Arrays) -> Ending:
        self._actions[self._focal] = actions[ACTION]
        self._team.act(self._actions)
        ending = self._game.step({ACTION: self._actions}, {REWARD: self._returns})
        total = rewards[REWARD]
        total += self._game.frame_rewards[self._focal]
        return ending

    def observe(self, out: Arrays) -> None:
        self._game.observe({**out, **self._everyone})
        for key, values in self._everyone.items():
            # "clip" lets NumPy write straight into `out`; the indices are in range.
            values.take(self._focal, axis=0, out=out[key], mode="clip")

    def picture(self, player: int | None = None) -> np.ndarray:
        return self._game.picture(None if player is None else int(self._focal[player]))

    def events(self) -> list[Any]:
        return self._game.events()

    def background_names(self) -> list[str]:
        return list(self._team.names)

    def background_returns(self) -> list[float]:
        return self._returns[self._background.players].tolist()

    def close(self) -> None:
        vars(self).pop("_team", None)
        self._game.close()
