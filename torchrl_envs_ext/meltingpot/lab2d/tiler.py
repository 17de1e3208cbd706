"""Lists the tiles of a world's pictures, from one read of its grid."""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from torchrl_envs_ext.meltingpot.lab2d.palette import (
    OUT_OF_BOUNDS,
    OUT_OF_VIEW,
    Palette,
    shared_palette,
)
from torchrl_envs_ext.meltingpot.lab2d.scene import View
from torchrl_envs_ext.meltingpot.lab2d.stacks import StackCanonicalizer
from torchrl_envs_ext.meltingpot.lab2d.world import World


@functools.lru_cache(maxsize=16)
def _windows(
    reach: tuple[int, int, int, int], centered: bool, follows: bool, grid: tuple[int, int, bool]
) -> np.ndarray:
    """Returns, for each pose, the grid cell behind each cell of the view.

    The last pose, -1, is off the grid. The two cells after the grid's own stand for
    out of bounds and out of view.
    """
    height, width, torus = grid
    left, right, forward, backward = (max(reach),) * 4 if centered else reach
    ahead, aside = np.mgrid[forward : -backward - 1 : -1, -left : right + 1].astype(np.int32)
    cells = np.arange(height * width if follows else 1, dtype=np.int32)[:, None, None, None]
    x = cells % width + np.stack([aside, ahead, -aside, -ahead])
    y = cells // width + np.stack([-ahead, aside, ahead, -aside])
    if torus:
        x, y = x % width, y % height
    inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
    outside = height * width + OUT_OF_BOUNDS
    windows = np.where(inside, y * width + x, outside).reshape(-1, *ahead.shape)
    windows = np.concatenate([windows, np.full_like(windows[:1], outside)])
    hidden = (aside < -reach[0]) | (aside > reach[1]) | (ahead > reach[2]) | (ahead < -reach[3])
    windows[:, hidden] = height * width + OUT_OF_VIEW
    return windows


class _Camera:
    """Some pictures of one size, listed together."""

    def __init__(self, palette: Palette, names: Sequence[str]) -> None:
        views = palette.views
        chosen = [_drawable(name, views.by_name.get(name)) for name in names]
        grid = views.height, views.width, views.torus
        self.windows = [
            _windows((v.left, v.right, v.forward, v.backward), v.centered, v.follows, grid)
            for v in chosen
        ]
        self.alike = all(window is self.windows[0] for window in self.windows)
        self.moves = any(view.follows for view in chosen)
        self.poses = np.array([list(views.by_name).index(name) for name in names])
        self.variants = np.array([palette.variant(view) for view in chosen])
        # Indexed by pose: its orientation, and north for -1.
        self.facing = np.append(np.arange(4 * views.height * views.width) % 4, 0)


def _drawable(name: str, view: View | None) -> View:
    if view is None:
        raise ValueError(
            f'The level draws {name} in its own way, so it has no tiles. Use observations="rgb".'
        )
    return view


class Tiler:
    """Follows one world. Call `refresh` before listing a new frame's tiles."""

    def __init__(self, world: World, canonicalizer: StackCanonicalizer) -> None:
        self._world, self._canonicalizer = world, canonicalizer
        self._sprite_writes = -1
        self._layers: np.ndarray
        self._keys: np.ndarray

    def refresh(self) -> None:
        read = self._world.read
        layers, self._poses = read("EXT.LAYERS"), read("EXT.POSES")
        if self._poses[-1] != self._sprite_writes:
            self._start(layers)
        changed = (layers != self._layers).ravel().nonzero()[0]
        if len(changed):
            changed //= layers.shape[2]
            stacks = layers.view(self._stack_dtype).take(changed).tolist()
            self._keys[changed] = self._palette.keys(stacks)
        self._layers = layers

    def _start(self, layers: np.ndarray) -> None:
        read = self._world.read
        facts = read("EXT.SPRITES"), read("EXT.PIXELS").tobytes(), read("EXT.VIEWS")
        self._world.check()
        self._palette = palette = shared_palette(*facts, self._canonicalizer)
        self._sprite_writes = self._poses[-1]
        self._cameras: dict[tuple[str, ...], _Camera] = {}
        self._stack_dtype = np.dtype((np.void, layers.shape[2] * layers.itemsize))
        self._layers = layers
        keys = palette.keys(layers.view(self._stack_dtype).ravel().tolist())
        self._keys = np.array([*keys, palette.key(OUT_OF_BOUNDS), palette.key(OUT_OF_VIEW)])

    def list_tiles(self, names: tuple[str, ...], out: np.ndarray) -> None:
        """Writes the named pictures' tile ids into the contiguous array `out`."""
        camera = self._cameras.get(names)
        if camera is None:
            camera = self._cameras[names] = _Camera(self._palette, names)
        if camera.moves:
            poses = self._poses.take(camera.poses)
            variants = camera.variants + camera.facing.take(poses)
        else:
            poses, variants = np.zeros(len(names), np.intp), camera.variants
        if camera.alike:
            cells = camera.windows[0].take(poses, axis=0)
        else:
            cells = np.stack([w[pose] for w, pose in zip(camera.windows, poses, strict=True)])
        indices = self._keys.take(cells)
        indices += variants[:, None, None]
        self._palette.gather(indices, out)
