"""A network torso that reads pixels, or the tiles that stand for them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

from torchrl_envs_ext import _checks
from torchrl_envs_ext.tiles.cell_encoder import CellEncoder
from torchrl_envs_ext.tiles.checks import check_origin, check_tensor
from torchrl_envs_ext.tiles.renderer import TileRenderer, check_renderer

__all__ = ["PixelEncoder"]

_SAMPLED_CELLS = 400


class PixelEncoder(CellEncoder):
    """Maps uint8 pixels `(..., height, width, 3)` to features `(..., out_features)`.

    A convolution whose size and stride are `patch` gives each cell's features. Then come 3x3
    convolutions that keep the grid's size and a linear layer, each followed by a ReLU. With no 3x3
    convolution, it runs many times faster on the CPU.

    Args:
        size: The pictures' `(height, width)`. They are padded with black to whole cells.
        out_features: The size of the output.
        cell_features: The first convolution's output channels.
        channels: Those of each 3x3 convolution.
        patch: A cell's side: 8 in stock games, divided by the env's `downsample`.
        renderer: From `env.tile_renderer()`. `encoder(tiles, as_tiles=True)` then gives what the
            tiles' pixels would, and draws only the distinct cells.
    """

    _is_convolution = True

    def __init__(
        self,
        size: Sequence[int],
        out_features: int = 256,
        *,
        cell_features: int = 16,
        channels: Sequence[int] = (),
        patch: int = 8,
        renderer: TileRenderer | None = None,
    ) -> None:
        super().__init__()
        if not (isinstance(size, Sequence) and len(size) == 2):
            raise ValueError(f"size must be (height, width), like pixels.shape[-3:-1]; got {size}.")
        self.size = tuple(_checks.integer("Each of size", side, minimum=1) for side in size)
        self.patch = patch = _checks.integer("patch", patch, minimum=1)
        self.out_features = _checks.integer("out_features", out_features, minimum=1)
        self._grid = rows, columns = tuple(-(-side // patch) for side in self.size)
        width = _checks.integer("cell_features", cell_features, minimum=1)
        self.layers: Any = nn.Sequential(nn.Conv2d(3, width, patch, patch), nn.ReLU())
        for wider in channels:
            wider = _checks.integer("Each of channels", wider, minimum=1)
            self.layers.extend([nn.Conv2d(width, wider, 3, padding=1), nn.ReLU()])
            width = wider
        self._width = width
        self.linear = nn.Linear(rows * columns * width, self.out_features)
        self._pictures = None if renderer is None else _TilePictures(renderer, patch)

    def forward(self, pixels: torch.Tensor, *, as_tiles: bool = False) -> torch.Tensor:
        self._check(pixels, as_tiles)
        return self._encode(pixels, as_tiles=as_tiles)

    def _take_tiles_of(self, renderer: TileRenderer) -> None:
        self._pictures = _TilePictures(renderer, self.patch)

    def _check(self, pictures: torch.Tensor, as_tiles: bool) -> None:
        if as_tiles:
            if self._pictures is None:
                raise ValueError("To read tiles, a PixelEncoder needs their `renderer`.")
            self._pictures.check(pictures)
        elif pictures.dtype != torch.uint8:
            raise ValueError(f"Expected the env's own uint8 pixels, got {pictures.dtype}.")
        shape = (*self._grid, pictures.shape[-1]) if as_tiles else (*self.size, 3)
        if pictures.shape[-3:] != shape:
            raise ValueError(f"This encoder takes {shape}, got {tuple(pictures.shape[-3:])}.")

    def cells(self, pictures: torch.Tensor, *, as_tiles: bool = False) -> torch.Tensor:  # type: ignore[override]
        """Returns the linear layer's input: for each view, the features of all its cells."""
        self._check(pictures, as_tiles)
        pixels = self._pictures.draw(pictures) if as_tiles and self._pictures else pictures
        flat = self._padded(pixels).movedim(-1, 1).to(self.linear.weight.dtype)
        return self.layers(flat / 127.5 - 1).flatten(1)

    def _padded(self, pixels: torch.Tensor) -> torch.Tensor:
        flat = pixels.reshape(-1, *pixels.shape[-3:])
        below, right = (-side % self.patch for side in flat.shape[1:3])
        return nn.functional.pad(flat, (0, 0, 0, right, 0, below)) if below or right else flat

    def _has_only_cell_layers(self) -> bool:
        return [*map(type, self.layers)] == [nn.Conv2d, nn.ReLU]

    def _suits_kernel(self, pictures: torch.Tensor, *, as_tiles: bool = False) -> bool:  # type: ignore[override]
        """Pictures whose cells do not repeat, as under noise, are quicker in torch."""
        if not super()._suits_kernel(pictures):
            return False
        views = -(-_SAMPLED_CELLS // math.prod(self._grid))
        if as_tiles or pictures.shape[:-3].numel() <= views:
            return True
        first = pictures.numpy().reshape(-1, *pictures.shape[-3:])[:views]
        cells = self._cut(first).swapaxes(2, 3).reshape(-1, 3 * self.patch**2)
        return 2 * len({*map(bytes, cells)}) < len(cells)

    def _cut(self, pictures: np.ndarray, *, as_tiles: bool = False) -> np.ndarray:  # type: ignore[override]
        if as_tiles:
            return super()._cut(pictures)
        if self.size[0] % self.patch or self.size[1] % self.patch:
            pictures = self._padded(torch.from_numpy(pictures)).numpy()
        return pictures.reshape(-1, self._grid[0], self.patch, self._grid[1], 3 * self.patch)

    def _describe(self, cells: np.ndarray, *, as_tiles: bool = False) -> np.ndarray:  # type: ignore[override]
        if as_tiles and self._pictures:
            cells = self._pictures.draw(self._pictures.stacks_in(cells)).numpy()
        by_channel = cells.reshape(-1, self.patch**2, 3).swapaxes(1, 2)
        return by_channel.reshape(len(by_channel), -1).astype(np.float32) / np.float32(127.5) - 1

    def _first_layer(self) -> tuple[torch.Tensor, torch.Tensor]:
        return self.layers[0].weight, self.layers[0].bias


class _TilePictures:
    """Draws tiles with cells of a patch's size."""

    def __init__(self, renderer: TileRenderer, patch: int) -> None:
        self._renderer, side = check_renderer(renderer), renderer.sprites.shape[1]
        if side % patch:
            raise ValueError(f"patch must divide a sprite's side, {side}; got {patch}.")
        self._factor = side // patch

    def stacks_in(self, cells: np.ndarray) -> torch.Tensor:
        """Returns some stacks' bytes as a column of tiles."""
        return torch.from_numpy(cells).view(self._renderer.tile_dtype)[:, None]

    def check(self, tiles: torch.Tensor) -> None:
        check_tensor(tiles, self._renderer.tile_dtype)
        check_origin(tiles, self._renderer._host_sprites)

    def draw(self, tiles: torch.Tensor) -> torch.Tensor:
        """As the env's pixels, on any device."""
        pixels, factor = self._renderer(tiles), self._factor
        if factor == 1:
            return pixels
        means = (
            pixels.unflatten(-2, (-1, factor)).unflatten(-4, (-1, factor)).float().mean((-4, -2))
        )
        return (means + 0.5).floor() if factor == 2 else means.round()
