"""What tile ids mean. NumPy only, since workers use it."""

from __future__ import annotations

import dataclasses

import numpy as np


@dataclasses.dataclass(frozen=True, eq=False)
class Atlas:
    """The sprites of one substrate, by id.

    Tiles have shape `(..., rows, columns, depth)`. A cell lists its visible sprites
    from the bottom up, then zeros. It is drawn by starting from black and blending
    each in turn: `(below * (255 - alpha) + colour * alpha + 127) // 255`.

    Attributes:
        sprites: uint8 RGBA, `(ids, height, width, 4)`. Id 0 is wholly transparent.
        names: What each id is.
        depth: The most sprites that a cell can show.
    """

    sprites: np.ndarray
    names: tuple[str, ...]
    depth: int

    @property
    def dtype(self) -> type[np.integer]:
        """The smallest dtype, of those that torch computes with, that holds every id."""
        return np.uint8 if len(self.names) <= 256 else np.int16

    def tiles_shape(self, picture: tuple[int, ...]) -> tuple[int, int, int]:
        """Returns the shape of the tiles that draw a picture of the given shape."""
        return picture[0] // self.sprites.shape[1], picture[1] // self.sprites.shape[2], self.depth
