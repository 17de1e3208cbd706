"""The stock scenarios, by name. Nothing here builds a game or loads a bot."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from torchrl_envs_ext import _checks
from torchrl_envs_ext.meltingpot.bots.catalogue import NOOP_BOT
from torchrl_envs_ext.meltingpot.catalogue import stock

__all__ = ["describe", "get_config", "scenarios"]


def scenario_configs() -> Mapping[str, Any]:
    return stock().load("configs.scenarios").SCENARIO_CONFIGS


def scenarios(substrate: str | None = None) -> list[str]:
    """Returns the names of the stock scenarios, or of those on one substrate."""
    names = [n for n, config in scenario_configs().items() if substrate in (None, config.substrate)]
    return sorted(names, key=lambda name: (name.rpartition("_")[0], len(name), name))


def get_config(name: str) -> Any:
    """Returns a stock `ScenarioConfig`, without importing TensorFlow."""
    return scenario_configs()[_checks.one_of("scenario", name, scenario_configs())]


def describe(name: str) -> dict[str, Any]:
    """Returns a scenario's substrate, purpose, players and bots."""
    config = get_config(name)
    bots = sorted(set().union(*config.bots_by_role.values()))
    return {
        "name": name,
        "substrate": config.substrate,
        "description": config.description,
        "tags": sorted(config.tags),
        "focal_players": sum(config.is_focal),
        "background_players": len(config.is_focal) - sum(config.is_focal),
        "bots": bots,
        "needs_models": bots != [NOOP_BOT],
    }
