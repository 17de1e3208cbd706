"""Plays whole episodes with bots on both sides, wherever the pool puts it."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from torchrl_envs_ext.meltingpot.blueprint import Blueprint
from torchrl_envs_ext.meltingpot.game import Game
from torchrl_envs_ext.meltingpot.scenarios.population import Cast, Population, Team
from torchrl_envs_ext.meltingpot.scenarios.senses import Senses
from torchrl_envs_ext.meltingpot.wiring import ACTION, REWARD, Wanted
from torchrl_envs_ext.protocol import Arrays, Ending, Episode, Layout, Simulator

# An episode is played in turns of this many frames, so that Ctrl-C is soon obeyed.
_TURN_FRAMES = 100


@dataclasses.dataclass(frozen=True)
class Match:
    """A scenario, or a substrate whose players are all focal."""

    cast: Cast
    populations: Sequence[Population]


class Referee(Simulator):
    """Has no arrays: it is driven by `reset` and `play`, and returns an episode's row."""

    def __init__(self, matches: Mapping[str, Match], max_steps: int | None) -> None:
        self._matches, self._max_steps = matches, max_steps
        self._name: str | None = None

    def layout(self) -> Layout:
        return Layout({}, {}, {})

    def reset(self, episode: Episode, **options: Any) -> None:
        name = options["name"]
        match = self._matches[name]
        if name != self._name:
            blueprint = Blueprint(match.cast.substrate, match.cast.roles)
            self._game, self._name = Game(blueprint, Wanted(only=())), name
        self._game.reset(episode)
        senses = Senses(self._game)
        self._teams = [Team(population, senses, episode) for population in match.populations]
        self._actions = np.zeros(self._game.players, np.int64)
        self._returns = np.zeros(self._game.players)

    def step(self, actions: Arrays, rewards: Arrays) -> Ending:
        for team in self._teams:
            team.act(self._actions)
        return self._game.step({ACTION: self._actions}, {REWARD: self._returns})

    def observe(self, out: Arrays) -> None:
        """The teams read the game themselves."""

    def play(self) -> dict[str, Any] | None:
        """Plays one turn, and returns the episode's results once it is over."""
        for _ in range(_TURN_FRAMES):
            if self.step({}, {}) or self._game.frame == self._max_steps:
                return self._results()
        return None

    def _results(self) -> dict[str, Any]:
        assert self._name is not None
        row: dict[str, Any] = {"steps": self._game.frame}
        for population, team in zip(
            self._matches[self._name].populations, self._teams, strict=True
        ):
            side, returns = population.side, self._returns[population.players]
            row[f"{side}_per_capita_return"] = float(returns.mean()) if len(returns) else np.nan
            row[f"{side}_player_names"] = team.names
            row[f"{side}_player_returns"] = returns.tolist()
        return row
