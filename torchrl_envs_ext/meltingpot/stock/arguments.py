"""Checks of a game's config and roles."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from torchrl_envs_ext import _checks
from torchrl_envs_ext.meltingpot.stock.values import as_python

_MOST_PLAYERS = 1000
_CONFIG_KEYS = (
    "lab2d_settings_builder",
    "action_set",
    "individual_observation_names",
    "global_observation_names",
)


def check_config(config: Any) -> None:
    missing = [key for key in _CONFIG_KEYS if not hasattr(config, key)]
    if missing == ["lab2d_settings_builder"]:
        raise TypeError(
            "The config has no lab2d_settings_builder, as when it comes from a module's own "
            "get_config(). Set config.lab2d_settings_builder to that module's `build`, which is "
            "called with `roles` and `config`; or start from catalogue.get_config(name)."
        )
    if missing:
        raise TypeError(
            f"substrate must be a name or a substrate's ConfigDict, but {type(config)} has "
            f"no {missing[0]}. For a substrate that is already built, use MeltingpotWrapper."
        )


def checked_roles(config: Any, roles: Sequence[str] | None, count: int | None) -> tuple[str, ...]:
    """Returns each player's role. `count` is `num_players`."""
    roles, count = as_python(roles), as_python(count)
    if count is not None:
        count = _checks.integer("num_players", count, minimum=1, maximum=_MOST_PLAYERS)
    if roles is None:
        roles = config.default_player_roles
        if count not in (None, len(roles)):
            if len(kinds := sorted(set(roles))) > 1:
                raise ValueError(
                    f"This substrate's players have different roles ({', '.join(kinds)}), so "
                    "num_players cannot say who plays. Pass `roles`, with one for each player."
                )
            roles = kinds * count
    if isinstance(roles, str) or not isinstance(roles, Sequence) or not roles:
        raise ValueError(f"roles must be a list with one role per player, got {roles!r}.")
    if count not in (None, len(roles)):
        raise ValueError(f"num_players is {count}, but there are {len(roles)} roles. Leave it out.")
    _checks.integer("The number of roles", len(roles), minimum=1, maximum=_MOST_PLAYERS)
    valid = getattr(config, "valid_roles", roles)
    return tuple(_checks.one_of("role", role, valid) for role in roles)
