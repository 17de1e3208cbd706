"""Every sprite that some episode of one game can show, as either engine lists them."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Mapping, Sequence

import numpy as np


@dataclasses.dataclass(frozen=True)
class SpriteList:
    versions: Mapping[tuple[str, int], Sequence[np.ndarray]]
    """Each RGBA image that was painted, by the sprite's name and facing (0 is north)."""
    layers: Sequence[Collection[str]]
    """The sprites that each layer can hold, from the bottom up."""
    maps: Sequence[Mapping[str, str]]
    """What some view shows in place of a sprite."""
