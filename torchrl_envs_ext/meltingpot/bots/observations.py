"""What bots see of a batch of games. Each observation is read only when it is asked for."""

from __future__ import annotations

import dataclasses
import functools
import random
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from torchrl_envs_ext import _engine
from torchrl_envs_ext.meltingpot.stock.blueprint import Blueprint
from torchrl_envs_ext.protocol import BatchSimulator
from torchrl_envs_ext.tiles.atlas import Atlas

Players = tuple[int, ...]
_SPRITE_SIZE = re.compile("(?:^|\x1e)spriteSize\x1f([0-9]+)")


@dataclasses.dataclass(eq=False)
class Viewers:
    """Some players of one row."""

    row: int
    players: Players


@dataclasses.dataclass(eq=False)
class BotSlot(Viewers):
    """The players that one bot has for one row's episode."""

    first_seed: int
    """All the bot's chance comes from this."""
    seed: int = 0
    """A policy's draw for this frame."""
    state: Any = None
    """What the bot keeps during the episode."""

    @functools.cached_property
    def draws(self) -> random.Random:
        return random.Random(self.first_seed)


class PixelCodebook:
    """Cuts pictures into square cells, and numbers the distinct ones as they first show."""

    def __init__(self, side: int) -> None:
        self._side, self._numbers = side, dict[bytes, int]()

    def codes(self, pixels: np.ndarray) -> np.ndarray:
        side, numbers = self._side, self._numbers
        shape = len(pixels), pixels.shape[1] // side, pixels.shape[2] // side
        cells = pixels.reshape(*shape[:2], side, shape[2], side * 3).swapaxes(2, 3).copy()
        listed = cells.reshape(-1).view(f"V{side * side * 3}").tolist()
        codes = [numbers.setdefault(cell, len(numbers)) for cell in listed]
        return np.array(codes, np.int32).reshape(shape)

    def pictures(self, first: int) -> np.ndarray:
        joined = b"".join([*self._numbers][first:]) if first < len(self._numbers) else b""
        return np.frombuffer(joined, np.uint8).reshape(-1, self._side, self._side, 3)


class BotObservations:
    """Reads games on either engine, whatever those games' own observations are.

    The methods whose names end in "each" take two arrays of indices, and return an entry for
    each row and player in them.

    Attributes:
        threads: The threads that the batch may use.
        kernel: Runs networks on those threads.
        cell_size: As a `BatchSimulator`'s, but on the Lua engine too. So is `cell_pictures`.
        frames: The frames played in each row's episode.
        rewards: Each player's reward in each row's last frame.
        names: Every player's own observations, and the shared ones but "WORLD." names.
        world_names: The shared observations whose names start with "WORLD.".
        transformed: If given, policies take their observations from this.
    """

    transformed: Any = None

    def __init__(
        self, games: BatchSimulator, size: int, blueprint: Blueprint, engine: str, threads: int
    ) -> None:
        self._games, self.blueprint, self.engine = games, blueprint, engine
        self.actions, self.threads = len(blueprint.action_set), min(threads, size)
        self.kernel, self.cell_size = _engine.Kernel(self.threads), games.cell_size
        self.cell_pictures: Callable[[int], np.ndarray] = games.cell_pictures
        if engine == "lua":
            given = _SPRITE_SIZE.search(blueprint.settings(0).text)
            self.cell_size = int(given[1]) if given else 16  # The Lua's default.
            self._codebook = PixelCodebook(self.cell_size)
            self.cell_pictures = self._codebook.pictures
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

    def begin(self, rows: np.ndarray) -> None:
        """Takes note of the reset of a mask's rows."""
        everyone = np.nonzero(rows[:, None] & np.ones(self.rewards.shape, np.bool_))
        self.frames[rows], self.rewards[everyone] = 0, self.read_each("REWARD", *everyone)

    def read_each(self, name: str, rows: np.ndarray, players: np.ndarray) -> np.ndarray:
        if name == "COLLECTIVE_REWARD":
            return np.add.reduce(self.rewards[rows], axis=1)
        return self._gather("read", name, rows, players)

    def tiles_each(self, rows: np.ndarray, players: np.ndarray, atlas: Atlas) -> np.ndarray:
        """Returns the views in the atlas's ids."""
        return self._gather("tiles", "RGB", rows, players, atlas)

    def codes_each(self, rows: np.ndarray, players: np.ndarray) -> np.ndarray:
        """Returns the views as indices of `cell_pictures`."""
        if self.engine == "lua":
            return self._codebook.codes(self.read_each("RGB", rows, players))
        return self._gather("codes", "RGB", rows, players)

    def thumbnails_each(self, rows: np.ndarray, players: np.ndarray, factor: int) -> np.ndarray:
        """Returns the views as `downsample=factor` gives them."""
        return self._gather("thumbnails", "RGB", rows, players, factor)

    def read(self, name: str, slots: Sequence[Viewers]) -> np.ndarray:
        """Returns an entry for each player of each slot."""
        return self.read_each(name, *places_of(slots))

    def world_tiles(self, rows: Sequence[int], atlas: Atlas) -> np.ndarray:
        """Returns each row's whole map in the atlas's ids."""
        if self.engine == "native":
            first = np.zeros(len(rows), np.int64)
            return self._games.tiles(np.array(rows), first, ["WORLD.RGB"], atlas)  # type: ignore[attr-defined]
        return np.concatenate([self._games.call(r, "tiles", ("WORLD.RGB",), atlas) for r in rows])

    def places(self, rows: Sequence[int]) -> np.ndarray:
        """Returns (rows, players, 4): the column, the row, the orientation, and 1 if on the map."""
        if self.engine == "native":
            return self._games.places(rows)  # type: ignore[attr-defined]
        return np.stack([self._games.call(row, "places") for row in rows])

    def on_map(self, rows: np.ndarray) -> np.ndarray:
        """Returns (rows, players): whether each is in the game."""
        if self.engine == "lua":
            return self.places(rows.tolist())[..., 3] > 0
        count = self.rewards.shape[1]
        everyone = rows.repeat(count), np.tile(np.arange(count), len(rows))
        return self.read_each("EXT.ON_MAP", *everyone).reshape(-1, count) > 0

    def _gather(
        self, method: str, name: str, rows: np.ndarray, players: np.ndarray, *args: Any
    ) -> np.ndarray:
        names = _engine_names(name, self.rewards.shape[1], name in self._shared)
        if self.engine == "native":
            return getattr(self._games, method)(rows, players, names, *args)
        starts = np.flatnonzero(np.diff(rows, prepend=-1))
        parts = [
            self._games.call(row, method, tuple(names[player] for player in own), *args)
            for row, own in zip(rows[starts], np.split(players, starts[1:]), strict=True)
        ]
        return np.concatenate(parts)


def places_of(slots: Sequence[Viewers]) -> tuple[np.ndarray, np.ndarray]:
    """Returns the row and the index of each player of each slot."""
    rows = [slot.row for slot in slots for _ in slot.players]
    return np.array(rows), np.array([p for slot in slots for p in slot.players])


@functools.lru_cache(maxsize=256)
def _engine_names(name: str, players: int, shared: bool) -> tuple[str, ...]:
    return tuple(name if shared else f"{player + 1}.{name}" for player in range(players))
