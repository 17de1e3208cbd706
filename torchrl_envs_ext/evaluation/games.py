"""What is evaluated: stock scenarios and substrates, and the user's own games."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

from torchrl_envs_ext import _checks
from torchrl_envs_ext.meltingpot import catalogue as substrates
from torchrl_envs_ext.meltingpot.scenarios import catalogue
from torchrl_envs_ext.meltingpot.scenarios.population import ScenarioSpec, checked_flags
from torchrl_envs_ext.meltingpot.stock.blueprint import Blueprint
from torchrl_envs_ext.saving.state_format import plain

_EDITS = ("ascii_map", "component_overrides", "prefab_overrides")
ARGUMENTS = ("roles", "num_players", "is_focal", *_EDITS)


@dataclasses.dataclass(frozen=True)
class EvaluatedGame:
    """A cast and its world.

    Attributes:
        changes: The arguments that make it differ from stock, as plain values; None if it is stock.
    """

    cast: ScenarioSpec
    blueprint: Blueprint
    changes: Mapping[str, Any] | None


def read_games(given: Any, shared: Mapping[str, Any]) -> dict[str, EvaluatedGame]:
    """Returns the games by name. `shared` holds the `ARGUMENTS` that apply to all."""
    if isinstance(given, set | frozenset):
        given = sorted(given)
    is_one = (
        isinstance(given, str)
        or _is_config(given)
        or (isinstance(given, Mapping) and "substrate" in given)
    )
    games: dict[str, EvaluatedGame] = {}
    built: dict[Any, Blueprint] = {}
    for each in [given] if is_one or not isinstance(given, Iterable) else given:
        own = (
            dict(each)
            if isinstance(each, Mapping) and not _is_config(each)
            else {"substrate": each}
        )
        if "substrate" not in own:
            raise ValueError(f'A game\'s dict needs a "substrate", but has only {list(own)}.')
        substrate = own.pop("substrate")
        name = own.pop("name", substrate if isinstance(substrate, str) else "custom")
        game = read_game(substrate, {**shared, **own}, built)
        if not isinstance(name, str) or (
            name in games and (game.changes, games[name].changes) != (None, None)
        ):
            raise ValueError(
                f"Each game needs a name of its own, but one has {name!r}. Pass dicts such as "
                '{"name": "small", "substrate": ...}.'
            )
        games[name] = game
    if not games:
        raise ValueError("`scenarios` is empty. MeltingpotScenarioEnv.available_envs lists them.")
    return games


def _is_config(given: Any) -> bool:
    return hasattr(given, "action_set") or hasattr(given, "bots_by_role")


def read_game(
    substrate: Any, arguments: Mapping[str, Any], built: dict[Any, Blueprint]
) -> EvaluatedGame:
    """`built` keeps the stock blueprints, which many scenarios share."""
    given = {
        _checks.one_of("argument", k, ARGUMENTS): v for k, v in arguments.items() if v is not None
    }
    configs, is_stock = catalogue.scenario_configs(), isinstance(substrate, str) and not given
    if not _is_config(substrate):
        known = [*configs, *substrates.substrates()]
        substrate = configs.get(
            _checks.one_of("scenario or substrate", substrate, known), substrate
        )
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
        built[key] = Blueprint(substrate, **players, **{name: given.get(name) for name in _EDITS})
    blueprint = built[key]
    flags = checked_flags(
        given.get("is_focal", [True] * len(blueprint.roles)), len(blueprint.roles)
    )
    if not any(flags):
        raise ValueError("is_focal needs at least one focal player.")
    cast = scenario or ScenarioSpec(blueprint.name, blueprint.roles, flags, {})
    return EvaluatedGame(cast, blueprint, None if is_stock else plain(given))
