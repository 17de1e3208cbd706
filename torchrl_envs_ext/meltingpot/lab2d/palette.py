"""Remembers the tile ids of each stack of sprites, from each point of view.

A game shows only some hundreds of distinct stacks, so each is worked out once,
and a view is then a gather. All games with the same sprites share one palette.
"""

from __future__ import annotations

import functools
import threading
from typing import Any

import numpy as np

from torchrl_envs_ext.meltingpot.lab2d.scene import Sprites, View, Views
from torchrl_envs_ext.meltingpot.lab2d.stacks import StackCanonicalizer

OUT_OF_BOUNDS, OUT_OF_VIEW = 0, 1
"""Stack numbers for the cells that are not on the grid."""


def _grown(array: np.ndarray, length: int, fill: int) -> np.ndarray:
    if length <= len(array):
        return array
    bigger = np.full((2 * length, *array.shape[1:]), fill, array.dtype)
    bigger[: len(array)] = array
    return bigger


class Palette:
    """Maps a stack and a variant to tile ids. A variant is a sprite map and an orientation."""

    def __init__(self, sprites: Sprites, views: Views, canonicalizer: StackCanonicalizer) -> None:
        self.sprites, self.views, self._canonicalizer = sprites, views, canonicalizer
        self._maps = sorted({view.sprite_map for view in views.by_name.values() if view})
        self._variants = 4 * len(self._maps)
        self._lock = threading.Lock()
        self._stacks: list[bytes] = [b"", b""]
        self._stack_keys: dict[bytes, int] = {}
        self._entries: dict[tuple[int, ...], int] = {}
        self._table = np.full(64 * self._variants, -1, np.intp)
        self._alpha_range = [(a.min(), a.max()) for a in sprites.images[..., 3]]
        self._tiles = np.zeros((0, canonicalizer.atlas.depth), canonicalizer.atlas.dtype)

    def key(self, stack: int) -> int:
        """Returns a stack's key; adding a variant to it gives an index for `gather`."""
        return stack * self._variants

    def variant(self, view: View) -> int:
        """Returns the variant of a view that faces north."""
        return 4 * self._maps.index(view.sprite_map)

    def keys(self, stacks: list[Any]) -> list[int]:
        """Returns the key of each cell, given as the bytes of its layers."""
        try:
            return list(map(self._stack_keys.__getitem__, stacks))
        except KeyError:
            with self._lock:
                for stack in stacks:
                    if stack not in self._stack_keys:
                        self._stacks.append(stack)
                        self._table = _grown(self._table, self.key(len(self._stacks)), -1)
                        self._stack_keys[stack] = self.key(len(self._stacks) - 1)
            return self.keys(stacks)

    def gather(self, indices: np.ndarray, out: np.ndarray) -> None:
        """Writes the tile ids of each key-plus-variant into the contiguous array `out`."""
        entries = self._table.take(indices)
        if entries.min() < 0:
            with self._lock:
                for index in set(indices[entries < 0].tolist()):
                    self._table[index] = self._entry(self._slots(*divmod(index, self._variants)))
            entries = self._table.take(indices)
        # "clip" lets NumPy write straight into `out`; the entries are in range.
        self._tiles.take(entries, axis=0, out=out.reshape(*entries.shape, -1), mode="clip")

    def _slots(self, stack: int, variant: int) -> tuple[int, ...]:
        """Returns the slots of a stack's sprites, mapped and turned, from the top opaque one."""
        sprites, (mapping, facing) = self.sprites, divmod(variant, 4)
        if stack == OUT_OF_BOUNDS:
            seen = [(sprites.out_of_bounds, facing)] * self.views.layers
        elif stack == OUT_OF_VIEW:
            seen = [(sprites.out_of_view, 0)] * self.views.layers
        else:
            raw = np.frombuffer(self._stacks[stack], np.int32).tolist()
            seen = [(sprites.slots[s][:-2], (s - 1 - facing) % 4) for s in raw if s]
        renamed, slots = dict(self._maps[mapping]), list[int]()
        for name, turn in seen:
            slot = sprites.first_slot[renamed.get(name, name)] + turn
            least, most = self._alpha_range[slot]
            if least == 255:
                slots.clear()
            if most:
                slots.append(slot)
        return tuple(slots)

    def _entry(self, slots: tuple[int, ...]) -> int:
        if slots not in self._entries:
            entry = len(self._entries)
            self._tiles = _grown(self._tiles, entry + 1, 0)
            self._tiles[entry] = self._canonicalizer.ids(self.sprites.images[list(slots)])
            self._entries[slots] = entry
        return self._entries[slots]


@functools.lru_cache(maxsize=32)
def shared_palette(
    sprites: bytes, pixels: bytes, views: bytes, canonicalizer: StackCanonicalizer
) -> Palette:
    """Returns the palette for what a world's EXT observations describe."""
    return Palette(Sprites(sprites, pixels), Views(views), canonicalizer)
