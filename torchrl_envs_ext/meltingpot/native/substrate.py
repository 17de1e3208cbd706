"""A native batch that bots can read."""

from __future__ import annotations

import functools
from collections.abc import Collection, Sequence

import numpy as np

from torchrl_envs_ext.meltingpot.native import _engine
from torchrl_envs_ext.meltingpot.native.batch import NativeBatch
from torchrl_envs_ext.meltingpot.substrate import check_sprite_size, warn_of_unknown_sprite
from torchrl_envs_ext.tiles.atlas import Atlas


@functools.lru_cache(maxsize=32)
def _substituting(atlas: Atlas, sprite_size: int) -> _engine.Atlas:
    check_sprite_size(atlas, (sprite_size, sprite_size))
    return _engine.Atlas(atlas.sprites, atlas.depth, True)


class NativeSubstrates(NativeBatch):
    """Its rows answer the same calls as a loop of `Substrate`s."""

    def observation_names(self, row: int) -> Collection[str]:
        return self.specs

    def read(self, row: int, names: Sequence[str]) -> np.ndarray:
        return self.worlds.read(row, names)

    def tiles(self, row: int, names: tuple[str, ...], atlas: Atlas) -> np.ndarray:
        ids = _substituting(atlas, self.cell_size)
        tiles = self.worlds.read(row, names, ids)
        if ids.take_substituted():
            warn_of_unknown_sprite()
        return tiles
