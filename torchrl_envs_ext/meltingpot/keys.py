"""The keys of a substrate's arrays, and which of them a game gives."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Mapping
from typing import Any

from torchrl_envs_ext.tiles.atlas import Atlas

ACTION, REWARD = ("action",), ("reward",)
PLAYERS, WORLD, EVENTS = "observation", "world", "events"
"""The first part of a key. Any key but `(WORLD, name)` has one entry per player."""
COLLECTIVE_REWARD = (PLAYERS, "COLLECTIVE_REWARD")
VARIANT = (WORLD, "variant")
RAW_REWARD = "raw_reward"
"""Under a group, the game's own reward where a transform has shaped it."""


@dataclasses.dataclass(frozen=True)
class ObservationOptions:
    """Which observations a game gives, and in which form."""

    atlas: Atlas | None = None
    """If given, pictures come as "TILES" in place of "RGB"."""
    world_rgb: bool = True
    only: Collection[str] | None = None
    """If given, the engine's other observations are left out."""
    events: bool = False
    """Whether each player's counts of the step's events are given too."""
    players: tuple[int, ...] | None = None
    """If given, only these players' own observations are given, or drawn."""


def chosen_variant(options: Mapping[str, Any]) -> int:
    """Returns the index of the game that a reset's options name, which the env has checked."""
    if unknown := [name for name in options if name != "variant"]:
        raise TypeError(f"reset() takes only `seed` and `variant`, got {', '.join(unknown)}.")
    return options.get("variant", 0)
