"""Games in which two sides share the places, for `cross_play` and `schelling`."""

from __future__ import annotations

import dataclasses
import random
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from torchrl_envs_ext import _checks
from torchrl_envs_ext.evaluation import games
from torchrl_envs_ext.evaluation.episodes import PopulatedGame
from torchrl_envs_ext.evaluation.playing import PlayOptions
from torchrl_envs_ext.evaluation.trained import one_game, trained_games
from torchrl_envs_ext.meltingpot.bots.base import Bot
from torchrl_envs_ext.meltingpot.scenarios.population import Population, made_for

Side = Mapping[str, Bot]


class Mixture(Population):
    """All of a game's players, of which those flagged in `first` are drawn from the first side.

    With `shuffled`, the flags change places in each episode. A bot's name starts with 0 or 1.
    """

    def __init__(
        self, roles: Sequence[str], sides: Sequence[Side], first: Sequence[bool], shuffled: bool
    ) -> None:
        named = [{f"{i}/{name}": bot for name, bot in side.items()} for i, side in enumerate(sides)]
        self.side, self.bots, self.players = "focal", named[0] | named[1], list(range(len(roles)))
        self._first, self._shuffled = list(first), shuffled
        self._choices = {
            (player, flag): [
                f"{int(not flag)}/{name}" for name in sorted(made_for(role, sides[not flag]))
            ]
            for player, role in enumerate(roles)
            for flag in (set(first) if shuffled else [first[player]])
        }

    def _options(self, draws: random.Random) -> list[list[str]]:
        flags = sorted(self._first, key=lambda _: draws.random()) if self._shuffled else self._first
        return [self._choices[each] for each in enumerate(flags)]


class TwoSidedGame:
    """One game, and how it is played.

    Args:
        substrate: A substrate's name or config.
        policies: Both sides', whose training may have changed the substrate.
        options: Those of `evaluate`.
    """

    def __init__(self, substrate: Any, policies: Any, options: Mapping[str, Any]) -> None:
        playing = [field.name for field in dataclasses.fields(PlayOptions)]
        for name in options:
            _checks.one_of("argument", name, {*playing, *games.ARGUMENTS})
        self.options = PlayOptions(**{k: v for k, v in options.items() if k in playing})
        given = {k: v for k, v in options.items() if k not in playing}
        game = games.read_game(substrate, one_game(substrate, trained_games(policies), given), {})
        if game.scenario.bots_by_role:
            raise ValueError(f"That is a scenario. Name its substrate, {game.scenario.substrate}.")
        self._blueprint, self._changes = game.blueprint, game.changes or {}
        self.is_focal, self.players = game.scenario.is_focal, len(game.blueprint.roles)
        if self.players < 2:
            raise ValueError("Two sides need at least two players. Pass more `roles`.")

    def play(
        self, mixtures: Mapping[str, tuple[Side, Side, Sequence[bool]]], shuffled: bool
    ) -> dict[str, list[dict[str, Any]]]:
        """Returns each mixture's episodes, with each side's mean return under "returns".

        With a transform, "shaped" has those of its rewards.
        """
        blueprint = self._blueprint
        engine, max_steps = self.options.engines([blueprint])[blueprint], self.options.max_steps
        populated = [
            PopulatedGame(
                name,
                blueprint,
                [Mixture(blueprint.roles, both, first, shuffled)],
                engine,
                max_steps,
                self.options.transform,
            )
            for name, (*both, first) in mixtures.items()
        ]
        episodes: dict[str, list[dict[str, Any]]] = {name: [] for name in mixtures}
        for row in self.options.play(populated):
            first = np.array([name.startswith("0/") for name in row["focal_player_names"]])
            kept = {name: row[name] for name in ("episode", "seed", "steps")}
            for key, source in ("returns", "focal_player_returns"), ("shaped", "shaped_returns"):
                if source in row:
                    sides = [np.array(row[source])[own] for own in (first, ~first)]
                    kept[key] = [each.mean() if len(each) else np.nan for each in sides]
            episodes[row["scenario"]].append(kept)
        return episodes

    def settings(self, **sides: Side) -> dict[str, Any]:
        game = {"substrate": self._blueprint.name, **self._changes}
        return {**game, **self.options.settings(**sides)}
