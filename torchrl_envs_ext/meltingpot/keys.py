"""The keys of a substrate's arrays, and which of them a game gives."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection

from torchrl_envs_ext.meltingpot.stock.kinds import ObjectKind
from torchrl_envs_ext.tiles.atlas import Atlas

ACTION, REWARD = ("action",), ("reward",)
PLAYERS, WORLD, EVENTS = "observation", "world", "events"
"""The first part of a key. Any key but `(WORLD, name)` has one entry per player."""
COLLECTIVE_REWARD = (PLAYERS, "COLLECTIVE_REWARD")
OBJECTS = (WORLD, "objects")
"""A kind and a field follow."""
VARIANT = (WORLD, "variant")
ON_MAP = ("on_map",)
"""Whether a player is in the game. It comes with the events, and is no observation."""
BACKGROUND_REWARD = (WORLD, "background_reward")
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
    on_map: bool = False
    background_rewards: bool = False
    players: tuple[int, ...] | None = None
    """If given, only these players' own observations are given, or drawn."""
    extras: tuple[str, ...] = ()
    """Names from `extras.NAMES`."""
    downsample: int = 1
    """How many times smaller each side of the players' pictures is."""
    watched: tuple[ObjectKind, ...] = ()
