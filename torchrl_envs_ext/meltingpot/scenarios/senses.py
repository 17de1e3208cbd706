"""What bots see of one episode. Each observation is read only when it is asked for."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from torchrl_envs_ext.meltingpot.game import Game
from torchrl_envs_ext.meltingpot.stacks import Redactor
from torchrl_envs_ext.meltingpot.tiler import Tiler


class Senses:
    """Reads a game that has been reset, whatever that game's own observations are.

    Attributes:
        names: Every player's own observations, and the shared ones but "WORLD." names.
        world_names: The shared observations whose names start with "WORLD.".
    """

    def __init__(self, game: Game) -> None:
        self.game = game
        self.actions = len(game.blueprint.action_set)
        available = set(game.world.lab.observation_names())
        own = [n for n in game.blueprint.individual_observations if f"1.{n}" in available]
        self._shared = [name for name in game.blueprint.global_observations if name in available]
        self.world_names = [name for name in self._shared if name.startswith("WORLD.")]
        others = [name for name in self._shared if name not in self.world_names]
        self.names = ["COLLECTIVE_REWARD", *own, *others]
        self._tilers: dict[Redactor, Tiler] = {}

    def _sources(self, name: str, players: Sequence[int]) -> tuple[str, ...]:
        return tuple(name if name in self._shared else f"{p + 1}.{name}" for p in players)

    def read(self, name: str, players: Sequence[int]) -> np.ndarray:
        """Returns a new array with one entry for each of `players`."""
        game, sources = self.game, self._sources(name, players)
        if name == "COLLECTIVE_REWARD":
            return np.full(len(players), game.frame_rewards.sum())
        values = np.array([game.world.read(source) for source in sources])
        game.world.check()
        return values

    def tiles(self, players: Sequence[int], redactor: Redactor) -> np.ndarray:
        """Returns the players' views in the ids of the redactor's atlas."""
        world, atlas, sources = self.game.world, redactor.atlas, self._sources("RGB", players)
        if redactor not in self._tilers:
            self._tilers[redactor] = Tiler(world, redactor)
        height, width, _ = world.lab.observation_spec(sources[0])["shape"]
        grid = height // atlas.sprites.shape[1], width // atlas.sprites.shape[2]
        tiles = np.empty((len(players), *grid, atlas.depth), atlas.dtype)
        self._tilers[redactor].refresh()
        self._tilers[redactor].list_tiles(sources, tiles)
        world.check()
        return tiles
