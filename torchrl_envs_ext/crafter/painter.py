"""Draws Crafter's pictures, bit for bit, from cached tiles."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from crafter import engine
from PIL import Image, ImageEnhance

from torchrl_envs_ext.crafter.game import NIGHT_BELOW, NOISE_RANGE, Cell, Sight

_BEYOND_THE_EDGE = 127
_NIGHT_SATURATION = 0.4
_NIGHT_TINT = (0, 16, 64)
_SLEEP_TINT = (0, 0, 16)


def _fade(picture: np.ndarray, saturation: float) -> np.ndarray:
    image = Image.fromarray(picture.astype(np.uint8))
    return np.asarray(ImageEnhance.Color(image).enhance(saturation))


class Painter:
    """Turns the frames of one `crafter.Env` into pictures of one size."""

    def __init__(self, env: Any, height: int, width: int) -> None:
        self._textures, self._item_view = env._textures, env._item_view
        self._shape = (height, width, 3)
        self._unit = np.array([width, height]) // env._view
        self._columns, self._rows = env._local_view._grid.tolist()
        left, top = (np.array([width, height]) - self._unit * env._view) // 2
        across, down = (self._unit * env._local_view._grid).tolist()
        self._land = np.s_[top : top + down, left : left + across]
        self._panel = np.s_[top + down : top + self._unit[1] * env._view[1], left : left + across]
        # Whole pictures, because broadcasting over three channels is slow.
        self._night_tint, self._sleep_tint = (
            np.full((down, across, 3), tint, np.float64) for tint in (_NIGHT_TINT, _SLEEP_TINT)
        )
        self._vignette = env._local_view._vignette((across, down, 3), 0.5).T.copy()
        self._tile = functools.cache(self._draw_tile)
        self._inventory = functools.lru_cache(64)(self._draw_inventory)

    def paint(self, frame: Sight) -> np.ndarray:
        """Returns a new uint8 picture of shape (height, width, 3)."""
        tiles = np.array([self._tile(cell) for cell in frame.cells])
        tiles = tiles.reshape(self._rows, self._columns, *tiles.shape[1:])
        day, faded = tiles.transpose(2, 0, 3, 1, 4, 5).reshape(2, *self._night_tint.shape)
        light = frame.daylight
        if light < NIGHT_BELOW:
            fog = 2 * (0.5 - light) * self._vignette
            noisy = (1 - fog).repeat(3) * day.ravel() + (fog * self._noise(frame)).repeat(3)
            faded = _fade(noisy.reshape(day.shape), _NIGHT_SATURATION)
        land = light * day + (1 - light) * (0.5 * (faded + self._night_tint))
        if frame.asleep:
            land = 0.5 * (_fade(land, 0.0) + self._sleep_tint)
        picture = np.zeros(self._shape, np.uint8)
        picture[self._land] = land
        picture[self._panel] = self._inventory(tuple(frame.inventory.items()))
        return picture

    def _noise(self, frame: Sight) -> np.ndarray:
        shape = self._vignette.shape
        if frame.noise is not None and frame.noise.shape == shape:
            return frame.noise
        return np.random.default_rng([frame.seed, frame.step]).uniform(*NOISE_RANGE, shape[::-1]).T

    def _draw_tile(self, cell: Cell) -> np.ndarray:
        """Returns the cell in full colour, and faded as at dusk."""
        material, thing = cell
        tile = np.full((*self._unit, 3), _BEYOND_THE_EDGE, np.uint8)
        if material is not None:
            engine._draw(tile, (0, 0), self._textures.get(material, self._unit))
        if thing is not None:
            engine._draw_alpha(tile, (0, 0), self._textures.get(thing, self._unit))
        tile = tile.swapaxes(0, 1)
        return np.array([tile, _fade(tile, _NIGHT_SATURATION)])

    def _draw_inventory(self, items: tuple[tuple[str, int], ...]) -> np.ndarray:
        return self._item_view(dict(items), self._unit).swapaxes(0, 1).copy()
