"""Gives a substrate the map, overrides and players that its policies were trained with."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torchrl_envs_ext import _checks
from torchrl_envs_ext.meltingpot.blueprints import config_of
from torchrl_envs_ext.meltingpot.folders.reading import is_path
from torchrl_envs_ext.meltingpot.scenarios.population import by_name
from torchrl_envs_ext.meltingpot.stock.arguments import checked_roles
from torchrl_envs_ext.meltingpot.variants import build_blueprint
from torchrl_envs_ext.policies.game import TrainedGame

TrainedGames = Mapping[str, TrainedGame]
"""By the policy's name."""

CHOICES = ("stock", "variant")
"""The arguments that choose among the policies' games, and change none."""


def trained_games(policies: Any) -> dict[str, TrainedGame]:
    """Returns the games of a population's members that know theirs."""
    games: dict[str, TrainedGame] = {}
    for name, policy in by_name(policies).items():
        if isinstance(policy, Mapping | list | tuple):
            games |= {f"{name}/{n}": game for n, game in trained_games(policy).items()}
        elif isinstance(game := getattr(policy, "game", None), TrainedGame):
            games[name] = game
    return games


def all_games(
    substrate: Any, trained: TrainedGames, given: Mapping[str, Any]
) -> list[dict[str, Any]]:
    """Returns the arguments of each variant that was trained on. Those `given` win."""
    given = {name: value for name, value in given.items() if value is not None}
    stock, variant = (given.pop(name, None) for name in CHOICES)
    if _checks.flag("stock", stock) or not isinstance(substrate, str | os.PathLike):
        trained = {}
    folder = Path(substrate).resolve().name if is_path(substrate) else None
    settled = {*given, "roles"} if "num_players" in given else set(given)
    wishes = {
        name: [
            {k: v for k, v in own.items() if k not in settled}
            for own in _variants(substrate, game, given.get("rules"))
        ]
        for name, game in trained.items()
        if (game.folder == folder if folder else game.substrate == substrate)
    }
    first = next(iter(wishes), "")
    games = wishes.get(first, [{}])
    for name, others in wishes.items():
        if _distinct(others) != _distinct(games):
            keys = sorted({key for own in (*games, *others) for key in own})
            keys = [k for k in keys if [g.get(k) for g in games] != [g.get(k) for g in others]]
            raise ValueError(
                f"{first} and {name} were trained on different games of {substrate}: they differ "
                f"in {' and '.join(keys)}. Say which to play by passing that, or pass stock=True "
                "(--stock) to start from the stock game."
            )
    if variant is not None:
        if len(games) == 1:
            raise ValueError(
                "`variant` picks one of the variants that the policies were trained on, and this "
                "game has none. Leave it out."
            )
        games = [games[_checks.integer("variant", variant, minimum=0, maximum=len(games) - 1)]]
    return [own | given for own in (games if len(_distinct(games)) > 1 else games[:1])]


def one_game(substrate: Any, trained: TrainedGames, given: Mapping[str, Any]) -> dict[str, Any]:
    """Like `all_games`, for what plays a single game."""
    first, *others = all_games(substrate, trained, given)
    if others:
        raise ValueError(
            f"The policies were trained on {len(others) + 1} variants of {substrate}, and only one "
            f"can be played here. Pass variant=N (-o variant=N), from 0 to {len(others)}."
        )
    return first


def _variants(substrate: Any, game: TrainedGame, rules: Any) -> list[dict[str, Any]]:
    """Returns how each variant differs from the stock game."""
    config, shared = config_of(substrate), dict(game.arguments)
    shared.pop("variant_weights", None)
    listed = [shared]
    if variants := shared.pop("variants", None):
        built = build_blueprint(substrate, {**shared, "rules": rules}, variants)
        listed = [blueprint.arguments() for blueprint in built.games]
    for own in listed:
        roles = checked_roles(config, own.get("roles"), own.pop("num_players", None))
        own["roles"] = None if roles == tuple(config.default_player_roles) else list(roles)
    return [{name: value for name, value in own.items() if value} for own in listed]


def _distinct(games: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [game for index, game in enumerate(games) if game not in games[:index]]
