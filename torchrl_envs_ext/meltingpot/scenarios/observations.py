"""What bots see of a batch of games. Each observation is read only when it is asked for."""

from __future__ import annotations

import dataclasses
import functools
import random
from collections.abc import Sequence
from typing import Any

import numpy as np

from torchrl_envs_ext.meltingpot.stock.blueprint import Blueprint
from torchrl_envs_ext.protocol import BatchSimulator
from torchrl_envs_ext.tiles.atlas import Atlas

Players = tuple[int, ...]


@dataclasses.dataclass(eq=False)
class Seat:
    """The players that one bot has for one row's episode."""

    row: int
    players: Players
    draws: random.Random
    """All the bot's chance comes from here."""
    seed: int = 0
    """A policy's draw for this frame."""
    state: Any = None
    """What the bot keeps during the episode."""


class BotObservations:
    """Reads games on either engine, whatever those games' own observations are.

    Attributes:
        threads: The threads that the batch may use.
        frames: The frames played in each row's episode.
        rewards: Each player's reward in each row's last frame.
        names: Every player's own observations, and the shared ones but "WORLD." names.
        world_names: The shared observations whose names start with "WORLD.".
    """

    def __init__(self, games: BatchSimulator, size: int, blueprint: Blueprint, engine: str, threads: int) -> None:
        self._games, self.blueprint, self.engine = games, blueprint, engine
        self.actions, self.threads = len(blueprint.action_set), threads
        self.frames = np.zeros(size, np.int64)
        self.rewards = np.zeros((size, len(blueprint.roles)))

    @functools.cached_property
    def _shared(self) -> list[str]:
        available = self._games.call(0, "observation_names")
        return [name for name in self.blueprint.global_observations if name in available]

    @functools.cached_property
    def world_names(self) -> list[str]:
        return [name for name in self._shared if name.startswith("WORLD.")]

    @functools.cached_property
    def names(self) -> list[str]:
        available = self._games.call(0, "observation_names")
        own = [name for name in self.blueprint.individual_observations if f"1.{name}" in available]
        others = [name for name in self._shared if name not in self.world_names]
        return ["COLLECTIVE_REWARD", *own, *others]

    def read(self, name: str, seats: Sequence[Seat]) -> np.ndarray:
        """Returns a new array with one entry for each player of each seat."""
        if name == "COLLECTIVE_REWARD":
            rows = [seat.row for seat in seats for _ in seat.players]
            return np.add.reduce(self.rewards[rows], axis=1)
        if name in self._shared:
            return self._joined("read", seats, [(name,) * len(seat.players) for seat in seats])
        return self._joined("read", seats, [own_names(name, seat.players) for seat in seats])

    def tiles(self, seats: Sequence[Seat], atlas: Atlas) -> np.ndarray:
        """Returns the players' views in the atlas's ids."""
        return self._joined("tiles", seats, [own_names("RGB", s.players) for s in seats], atlas)

    def read_world(self, name: str, row: int) -> np.ndarray:
        return self._games.call(row, "read", (name,))[0]

    def _joined(self, method: str, seats: Sequence[Seat], names: list[Any], *args: Any) -> Any:
        call = self._games.call
        parts = [call(s.row, method, own, *args) for s, own in zip(seats, names, strict=True)]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)


@functools.lru_cache(maxsize=4096)
def own_names(observation: str, players: Players) -> tuple[str, ...]:
    """Returns the engine's name of an observation, for each of the players."""
    return tuple(f"{player + 1}.{observation}" for player in players)
