"""Plays whole episodes with bots on both sides, wherever the pool puts it."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from torchrl_envs_ext.meltingpot.engine import make_substrate
from torchrl_envs_ext.meltingpot.keys import ACTION, REWARD, ObservationOptions
from torchrl_envs_ext.meltingpot.scenarios.observations import BotObservations
from torchrl_envs_ext.meltingpot.scenarios.population import Cast, Population, Team
from torchrl_envs_ext.meltingpot.stock.blueprint import Blueprint
from torchrl_envs_ext.protocol import Arrays, Ending, Episode, Layout, Simulator

# An episode is played in turns of this many frames, so that Ctrl-C is soon obeyed.
_TURN_FRAMES = 100


@dataclasses.dataclass(frozen=True)
class Lineup:
    """A scenario, or a substrate whose players are all focal."""

    cast: Cast
    populations: Sequence[Population]
    engine: str


class Referee(Simulator):
    """Has no arrays: it is driven by `reset` and `play`, and returns an episode's row."""

    def __init__(self, lineups: Mapping[str, Lineup], max_steps: int | None) -> None:
        self._lineups, self._max_steps = lineups, max_steps
        self._name: str | None = None

    def layout(self) -> Layout:
        return Layout({}, {}, {})

    def reset(self, episode: Episode, **options: Any) -> None:
        name = options["name"]
        lineup = self._lineups[name]
        if name != self._name:
            blueprint = Blueprint(lineup.cast.substrate, lineup.cast.roles)
            self._game = make_substrate(lineup.engine, blueprint, ObservationOptions(only=()))
            self._name = name
        self._game.reset(episode)
        observations = BotObservations(self._game)
        self._teams = [Team(population, observations, episode) for population in lineup.populations]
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
            self._lineups[self._name].populations, self._teams, strict=True
        ):
            side, returns = population.side, self._returns[population.players]
            row[f"{side}_per_capita_return"] = float(returns.mean()) if len(returns) else np.nan
            row[f"{side}_player_names"] = team.names
            row[f"{side}_player_returns"] = returns.tolist()
        return row
