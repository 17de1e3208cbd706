"""The stock substrates, by name. Nothing here builds a game."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Mapping
from typing import Any

from torchrl_envs_ext import _checks

__all__ = ["describe", "get_config", "substrates"]

_MOVES = {1: "FORWARD", 2: "STEP_RIGHT", 3: "BACKWARD", 4: "STEP_LEFT"}
_TURNS = {-1: "TURN_LEFT", 1: "TURN_RIGHT"}


def stock() -> Any:
    """Returns `stock.modules`, whose first import may fetch the game files."""
    return importlib.import_module(f"{__package__}.stock.modules")


def substrates() -> list[str]:
    """Returns the names of the stock substrates."""
    return sorted(stock().load("configs.substrates").SUBSTRATES)


def get_config(name: str) -> Any:
    """Returns a stock substrate's `ConfigDict`, without importing TensorFlow."""
    _checks.one_of("substrate", name, substrates())
    return stock().load("configs.substrates").get_config(name)


def roles() -> list[str]:
    """Returns the roles of all the substrates."""
    return sorted({role for name in substrates() for role in get_config(name).valid_roles})


def describe(name: str) -> dict[str, Any]:
    """Returns a substrate's default players, roles, actions and observations."""
    config = get_config(name)
    return {
        "name": name,
        "players": len(config.default_player_roles),
        "roles": sorted(config.valid_roles),
        "default_roles": list(config.default_player_roles),
        "actions": action_names(config),
        "observations": [
            *config.individual_observation_names,
            "COLLECTIVE_REWARD",
            *config.global_observation_names,
        ],
    }


def action_names(config: Any) -> list[str]:
    """Names each action as its config's module does, or else by what it presses."""
    constants: dict[int, str] = {}
    for name, module in list(sys.modules.items()):
        if ".configs.substrates." in name:
            constants.update({id(v): k for k, v in vars(module).items() if k.isupper()})
    return [constants.get(id(action)) or _spell(action) for action in config.action_set]


def _spell(action: Mapping[str, int]) -> str:
    words = [
        {"move": _MOVES, "turn": _TURNS}.get(key, {}).get(value, f"{key.upper()}={value}")
        for key, value in action.items()
        if value
    ]
    return "+".join(words) or "NOOP"
