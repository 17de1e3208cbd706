"""The module that turns tiles into pictures."""

from __future__ import annotations

import os
from pathlib import Path

import numpy as np
import torch

from torchrl_envs_ext._files import write_whole
from torchrl_envs_ext.tiles import device_drawing, files, ops
from torchrl_envs_ext.tiles.atlas import Atlas
from torchrl_envs_ext.tiles.checks import check_origin, check_tensor

__all__ = ["TileRenderer"]


class TileRenderer(torch.nn.Module):
    """Maps tiles `(..., rows, columns, depth)` to uint8 pictures `(..., height, width, 3)`.

    Get one from `env.tile_renderer()` or `TileRenderer.load(path)`. It draws on the
    device of the tiles. Move it there before compiling it.
    Loading a state dict replaces its sprites, names and depth together.

    Attributes:
        names: What each id is.
        depth: The last dimension of its env's tiles. It draws those of any depth.
        tile_dtype: The dtype of its tiles.
        sprites: uint8 RGBA, `(ids, height, width, 4)`.
    """

    sprites: torch.Tensor

    def __init__(self, atlas: Atlas) -> None:
        super().__init__()
        files.check_atlas(atlas)
        self._adopt(atlas, torch.get_default_device())

    def _adopt(self, atlas: Atlas, device: torch.device) -> None:
        self.names = tuple(atlas.names)
        self.depth = int(atlas.depth)
        self.tile_dtype = torch.from_numpy(np.empty(0, atlas.dtype)).dtype
        self._host_sprites = sprites = torch.from_numpy(atlas.sprites.copy())
        self.register_buffer(
            "sprites", sprites.to(device), persistent=False
        )  # See get_extra_state.

    def forward(self, tiles: torch.Tensor) -> torch.Tensor:
        """Draws `tiles`, or raises `ValueError` if they cannot be this renderer's.

        On a GPU, a wrong id fails an assertion on the device, as it does in an `nn.Embedding`.
        """
        check_tensor(tiles, self.tile_dtype)
        check_origin(tiles, self._host_sprites)
        sprites = device_drawing.resident(self.sprites, tiles.device)
        if tiles.is_cpu:
            return ops.draw(tiles, sprites)
        return device_drawing.draw(ops.checked_ids(tiles, len(sprites)), sprites)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes all that `load` needs to one file, which is replaced whole or not at all."""
        write_whole(path, self._to_bytes())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> TileRenderer:
        """Reads what `save` wrote. This needs no engine, and runs no code from the file."""
        return cls(files.from_bytes(Path(path).read_bytes(), repr(os.fspath(path))))

    def _to_bytes(self) -> bytes:
        return files.to_bytes(Atlas(self.sprites.numpy(force=True), self.names, self.depth))

    def get_extra_state(self) -> torch.Tensor:
        """Returns the saved file as a tensor, so that names never part from their sprites."""
        return torch.frombuffer(bytearray(self._to_bytes()), dtype=torch.uint8).clone()

    def set_extra_state(self, state: torch.Tensor) -> None:
        atlas = files.from_bytes(state.numpy(force=True).tobytes(), "The state dict")
        self._adopt(atlas, self.sprites.device)

    def extra_repr(self) -> str:
        count, height, width, _ = self.sprites.shape
        return f"{count} sprites of {height}x{width}, depth={self.depth}"


def check_renderer(renderer: object) -> TileRenderer:
    if not isinstance(renderer, TileRenderer):
        raise TypeError(
            f"renderer must be a TileRenderer, got {type(renderer).__name__}. "
            "Pass env.tile_renderer() or TileRenderer.load(path)."
        )
    return renderer
