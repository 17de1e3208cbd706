"""What bots see of one episode. Each observation is read only when it is asked for."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from torchrl_envs_ext.meltingpot.substrate import Substrate
from torchrl_envs_ext.tiles.atlas import Atlas


class BotObservations:
    """Reads a game that has been reset, whatever that game's own observations are.

    Attributes:
        names: Every player's own observations, and the shared ones but "WORLD." names.
        world_names: The shared observations whose names start with "WORLD.".
    """

    def __init__(self, game: Substrate) -> None:
        self.game = game
        self.actions = len(game.blueprint.action_set)
        available = game.observation_names()
        own = [n for n in game.blueprint.individual_observations if f"1.{n}" in available]
        self._shared = [name for name in game.blueprint.global_observations if name in available]
        self.world_names = [name for name in self._shared if name.startswith("WORLD.")]
        others = [name for name in self._shared if name not in self.world_names]
        self.names = ["COLLECTIVE_REWARD", *own, *others]

    def _sources(self, name: str, players: Sequence[int]) -> tuple[str, ...]:
        return tuple(name if name in self._shared else f"{p + 1}.{name}" for p in players)

    def read(self, name: str, players: Sequence[int]) -> np.ndarray:
        """Returns a new array with one entry for each of `players`."""
        if name == "COLLECTIVE_REWARD":
            return np.full(len(players), self.game.frame_rewards.sum())
        return self.game.read(self._sources(name, players))

    def tiles(self, players: Sequence[int], atlas: Atlas) -> np.ndarray:
        """Returns the players' views in the atlas's ids."""
        return self.game.tiles(self._sources("RGB", players), atlas)
