"""Bounds the sprites that one cell's tiles can list.

A cell holds at most one sprite on each layer, and lists only those with a pixel that no opaque
pixel above it covers. So the bound is the longest such chain through the layers, whatever the
rules do.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Collection

import numpy as np

from torchrl_envs_ext.meltingpot.observing.sprites import SpriteList

_MOST_COVERS = 64


def most_visible(sprites: SpriteList) -> int:
    # For each length of a chain from the top: the least that such chains cover, as sets of pixels.
    covers = [{0}]
    for looks in reversed([_looks(sprites, names) for names in sprites.layers]):
        longer = [
            {cover | opaque for cover in each for seen, opaque in looks if seen & ~cover}
            for each in covers
        ]
        pairs = zip([*covers, set()], [set(), *longer], strict=True)
        covers = [_least(old | new) for old, new in pairs if old or new]
    return max(len(covers) - 1, 1)


def _looks(sprites: SpriteList, names: Collection[str]) -> set[tuple[int, int]]:
    """Returns the pixels that each of a layer's sprites shows, and those that it hides."""
    shown = {view.get(name, name) for name in names for view in ({}, *sprites.maps)}
    images = [
        i for name in shown for side in range(4) for i in sprites.versions.get((name, side), ())
    ]
    return {(_bits(image[..., 3] > 0), _bits(image[..., 3] == 255)) for image in images}


def _bits(pixels: np.ndarray) -> int:
    return int.from_bytes(np.packbits(pixels).tobytes())


def _least(covers: set[int]) -> set[int]:
    """Drops each that holds another. Too many give way to what they share, which hides less."""
    kept: list[int] = []
    for cover in sorted(covers, key=int.bit_count):
        if all(other & ~cover for other in kept):
            kept.append(cover)
        if len(kept) > _MOST_COVERS:
            return {functools.reduce(operator.and_, covers)}
    return set(kept)
