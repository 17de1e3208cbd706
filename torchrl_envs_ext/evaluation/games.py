"""What is evaluated: stock scenarios and substrates, and the user's own games."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Iterable, Mapping
from typing import Any

from torchrl_envs_ext import _checks
from torchrl_envs_ext.evaluation.trained import CHOICES, TrainedGames, all_games
from torchrl_envs_ext.meltingpot import catalogue as substrates
from torchrl_envs_ext.meltingpot.blueprints import make_blueprint
from torchrl_envs_ext.meltingpot.folders.reading import hint_at_folder, is_path
from torchrl_envs_ext.meltingpot.scenarios import catalogue
from torchrl_envs_ext.meltingpot.scenarios.population import ScenarioSpec, checked_flags
from torchrl_envs_ext.meltingpot.stock.blueprint import Blueprint
from torchrl_envs_ext.saving.state_format import plain

_EDITS = ("ascii_map", "component_overrides", "prefab_overrides", "add_components", "rules")
ARGUMENTS = ("roles", "num_players", "is_focal", *_EDITS, *CHOICES)


@dataclasses.dataclass(frozen=True)
class EvaluatedGame:
    """A scenario's players and its world.

    Attributes:
        changes: The arguments that make it differ from stock, as plain values; None if it is stock.
    """

    scenario: ScenarioSpec
    blueprint: Blueprint
    changes: Mapping[str, Any] | None


def listed(given: Any) -> list[Any]:
    """Returns `evaluate`'s `scenarios` as a list, of one game or of several."""
    if isinstance(given, set | frozenset):
        return sorted(given)
    is_one = (
        isinstance(given, str | os.PathLike)
        or _is_config(given)
        or (isinstance(given, Mapping) and "substrate" in given)
    )
    return [given] if is_one or not isinstance(given, Iterable) else list(given)


def read_games(
    given: Iterable[Any], shared: Mapping[str, Any], trained: TrainedGames
) -> dict[str, EvaluatedGame]:
    """Returns the games by name. `shared` holds the `ARGUMENTS` that apply to all."""
    games: dict[str, EvaluatedGame] = {}
    built: dict[Any, Blueprint] = {}
    # Patterns may overlap, and a name that comes twice is one game.
    for each in {g if isinstance(g, str) else i: g for i, g in enumerate(given)}.values():
        is_dict = isinstance(each, Mapping) and not _is_config(each)
        own = dict(each) if is_dict else {"substrate": each}
        if "substrate" not in own:
            raise ValueError(f'A game\'s dict needs a "substrate", but has only {list(own)}.')
        substrate = own.pop("substrate")
        label = own.pop(
            "name", str(substrate) if isinstance(substrate, str | os.PathLike) else "custom"
        )
        if not isinstance(label, str) or not label:
            raise ValueError(f"A game's name must be some text, got {label!r}.")
        variants = all_games(substrate, trained, check_arguments({**shared, **own}))
        for index, arguments in enumerate(variants):
            name = f"{label}/variant_{index}" if variants[1:] else str(label)
            game = read_game(substrate, arguments, built)
            if games.setdefault(name, game) is not game:
                raise ValueError(
                    f"Each game needs a name of its own, but two have {name!r}. Pass dicts such "
                    'as {"name": "small", "substrate": ...}.'
                )
    if not games:
        raise ValueError("`scenarios` is empty. MeltingpotScenarioEnv.available_envs lists them.")
    return games


def check_arguments(given: Mapping[str, Any]) -> Mapping[str, Any]:
    for name in given:
        _checks.one_of("argument", name, ARGUMENTS)
    return given


def _is_config(given: Any) -> bool:
    return hasattr(given, "action_set") or hasattr(given, "bots_by_role")


def read_game(
    substrate: Any, given: Mapping[str, Any], built: dict[Any, Blueprint]
) -> EvaluatedGame:
    """`built` keeps the stock blueprints, which many scenarios share."""
    configs, is_stock = catalogue.scenario_configs(), isinstance(substrate, str) and not given
    if is_path(substrate):
        is_stock = False
    elif not _is_config(substrate):
        if substrate not in [*configs, *substrates.substrates()]:
            hint_at_folder(substrate)
        name = _checks.one_of(
            "scenario or substrate", substrate, [*configs, *substrates.substrates()]
        )
        substrate = configs.get(name, str(name))
    given = {k: v.tolist() if hasattr(v, "tolist") else v for k, v in given.items()}
    scenario = ScenarioSpec.of(substrate) if hasattr(substrate, "bots_by_role") else None
    players = {name: given.get(name) for name in ("roles", "num_players")}
    if scenario:
        if fixed := given.keys() - _EDITS:
            raise ValueError(
                f"A scenario fixes its players. For other {' and '.join(sorted(fixed))}, name its "
                f"substrate, {scenario.substrate}."
            )
        substrate, players = scenario.substrate, {"roles": scenario.roles}
    key = (substrate, players["roles"]) if is_stock else object()
    if key not in built:
        built[key] = make_blueprint(
            substrate, **players, **{name: given.get(name) for name in _EDITS}
        )
    blueprint = built[key]
    flags = checked_flags(
        given.get("is_focal", [True] * len(blueprint.roles)), len(blueprint.roles)
    )
    if not any(flags):
        raise ValueError("is_focal needs at least one focal player.")
    scenario = scenario or ScenarioSpec(blueprint.name, blueprint.roles, flags, {})
    if blueprint.rules:
        given["rules"] = blueprint.rules.digest
    return EvaluatedGame(scenario, blueprint, None if is_stock else plain(given))
