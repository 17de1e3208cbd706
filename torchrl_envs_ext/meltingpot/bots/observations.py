"""What bots see of a batch of games. Each observation is read only when it is asked for."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import random
from collections.abc import Sequence
from typing import Any

import numpy as np

from torchrl_envs_ext.meltingpot.stock.blueprint import Blueprint
from torchrl_envs_ext.protocol import BatchSimulator
from torchrl_envs_ext.tiles.atlas import Atlas

Players = tuple[int, ...]


@dataclasses.dataclass(eq=False)
class Viewers:
    """Some players of one row."""

    row: int
    players: Players


@dataclasses.dataclass(eq=False)
class BotSlot(Viewers):
    """The players that one bot has for one row's episode."""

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
        cell_size: As a `BatchSimulator`'s, and so is `cell_pictures`.
        frames: The frames played in each row's episode.
        rewards: Each player's reward in each row's last frame.
        names: Every player's own observations, and the shared ones but "WORLD." names.
        world_names: The shared observations whose names start with "WORLD.".
    """

    def __init__(
        self, games: BatchSimulator, size: int, blueprint: Blueprint, engine: str, threads: int
    ) -> None:
        self._games, self.blueprint, self.engine = games, blueprint, engine
        self.actions, self.threads = len(blueprint.action_set), min(threads, size)
        self.cell_size, self.cell_pictures = games.cell_size, games.cell_pictures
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

    def begin(self, row: int) -> None:
        """Takes note of a row's reset."""
        everyone = Viewers(row, tuple(range(self.rewards.shape[1])))
        self.frames[row], self.rewards[row] = 0, self.read("REWARD", [everyone])

    def read(self, name: str, seats: Sequence[Viewers]) -> np.ndarray:
        """Returns a new array with one entry for each player of each seat."""
        if name == "COLLECTIVE_REWARD":
            return np.add.reduce(self.rewards[rows_of(seats)], axis=1)
        return self._gather("read", name, seats)

    def tiles(self, seats: Sequence[Viewers], atlas: Atlas) -> np.ndarray:
        """Returns the players' views in the atlas's ids."""
        return self._gather("tiles", "RGB", seats, atlas)

    def codes(self, seats: Sequence[Viewers]) -> np.ndarray:
        """Returns the players' views as indices of `cell_pictures`. It needs a `cell_size`."""
        return self._gather("codes", "RGB", seats)

    def thumbnails(self, seats: Sequence[Viewers], factor: int) -> np.ndarray:
        """Returns the players' views as `downsample=factor` gives them."""
        return self._gather("thumbnails", "RGB", seats, factor)

    def world_tiles(self, rows: Sequence[int], atlas: Atlas) -> np.ndarray:
        """Returns each row's whole map in the atlas's ids."""
        if self.engine == "native":
            return self._games.tiles(rows, ["WORLD.RGB"] * len(rows), atlas)  # type: ignore[attr-defined]
        return np.concatenate([self._games.call(r, "tiles", ("WORLD.RGB",), atlas) for r in rows])

    def places(self, rows: Sequence[int]) -> np.ndarray:
        """Returns (rows, players, 4): the column, the row, the orientation, and 1 if on the map."""
        if self.engine == "native":
            return self._games.places(rows)  # type: ignore[attr-defined]
        return np.stack([self._games.call(row, "places") for row in rows])

    def _gather(self, method: str, name: str, seats: Sequence[Viewers], *args: Any) -> np.ndarray:
        shared = name in self._shared
        names = [_engine_names(name, seat.players, shared) for seat in seats]
        if self.engine == "native":
            flat = list(itertools.chain.from_iterable(names))
            return getattr(self._games, method)(rows_of(seats), flat, *args)
        pairs = zip(seats, names, strict=True)
        return np.concatenate([self._games.call(s.row, method, own, *args) for s, own in pairs])


def rows_of(seats: Sequence[Viewers]) -> list[int]:
    """Returns the row of each player of each seat."""
    return [seat.row for seat in seats for _ in seat.players]


@functools.lru_cache(maxsize=4096)
def _engine_names(name: str, players: Players, shared: bool) -> tuple[str, ...]:
    return tuple(name if shared else f"{player + 1}.{name}" for player in players)
