"""A native batch that bots can read."""

from __future__ import annotations

import functools
from collections.abc import Collection, Sequence

import numpy as np

from torchrl_envs_ext import _engine
from torchrl_envs_ext.meltingpot.native.batch import NativeBatch
from torchrl_envs_ext.meltingpot.observing import extras
from torchrl_envs_ext.meltingpot.substrate import check_sprite_size
from torchrl_envs_ext.tiles.atlas import Atlas


@functools.lru_cache(maxsize=32)
def _substituting(atlas: Atlas, sprite_size: int) -> _engine.Atlas:
    check_sprite_size(atlas, (sprite_size, sprite_size))
    return _engine.Atlas(atlas.sprites, atlas.depth, True)


_thumbnail = functools.lru_cache(maxsize=8)(_engine.Thumbnail)


class NativeSubstrates(NativeBatch):
    """Reads any players of any rows in one call: entry `i` is `names[players[i]]` of `rows[i]`."""

    def observation_names(self, row: int) -> Collection[str]:
        return self.specs

    def read(self, rows: np.ndarray, players: np.ndarray, names: Sequence[str]) -> np.ndarray:
        return self.worlds.read_each(rows, players, names)

    def tiles(
        self, rows: np.ndarray, players: np.ndarray, names: Sequence[str], atlas: Atlas
    ) -> np.ndarray:
        """Returns pictures in a policy's own ids. A sprite that it lacks becomes the nearest."""
        ids = _substituting(atlas, self.cell_size)
        return self.worlds.read_each(rows, players, names, ids).view(atlas.dtype)

    def thumbnails(
        self, rows: np.ndarray, players: np.ndarray, names: Sequence[str], factor: int
    ) -> np.ndarray:
        extras.check_factor(factor, self.cell_size)
        cells = self.worlds.read_each(rows, players, names, _thumbnail(self.cell_size, factor))
        side = self.cell_size // factor
        return cells.reshape(len(rows), cells.shape[1] * side, cells.shape[2] * side, 3)

    def codes(self, rows: np.ndarray, players: np.ndarray, names: Sequence[str]) -> np.ndarray:
        """Returns pictures as each cell's index in `cell_pictures`."""
        return self.worlds.read_each(rows, players, names, self._codebook).view(np.int32)[..., 0]

    def places(self, rows: Sequence[int]) -> np.ndarray:
        count = self.wiring.players
        each = np.repeat(rows, count), np.tile(np.arange(count), len(rows))
        columns = [self.read(*each, self.wiring.names(f"EXT.{name}")) for name in extras.PLACE]
        return np.column_stack(columns).reshape(len(rows), count, -1)
