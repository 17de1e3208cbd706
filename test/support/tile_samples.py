"""Made-up atlases and tiles, and the format's formula written out plainly."""

import numpy as np
import torch

from torchrl_envs_ext.tiles.atlas import Atlas


def make_atlas(count=20, depth=4, size=(8, 8), seed=0):
    random = np.random.default_rng(seed)
    sprites = random.integers(0, 256, (count, *size, 4), dtype=np.uint8)
    sprites[0, ..., 3] = 0
    return Atlas(sprites, tuple(f"sprite {seed}.{i} é" for i in range(count)), depth)


def make_tiles(atlas, shape, seed=0):
    """Returns tiles of shape `(*shape, depth)`, with stacks of every height."""
    random = np.random.default_rng(seed)
    ids = random.integers(1, len(atlas.names), (*shape, atlas.depth))
    filled = np.arange(atlas.depth) < random.integers(0, atlas.depth + 1, (*shape, 1))
    return torch.from_numpy((ids * filled).astype(atlas.dtype))


def by_the_formula(atlas, tiles):
    *lead, rows, columns, _ = tiles.shape
    below = 0
    for ids in np.moveaxis(tiles.numpy(), -1, 0):
        sprites = atlas.sprites[ids].astype(np.int32)
        colour, alpha = sprites[..., :3], sprites[..., 3:]
        below = (below * (255 - alpha) + colour * alpha + 127) // 255
    height, width = atlas.sprites.shape[1:3]
    pictures = below.swapaxes(-4, -3).reshape(*lead, rows * height, columns * width, 3)
    return torch.from_numpy(pictures.astype(np.uint8))
