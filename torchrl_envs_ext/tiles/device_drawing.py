"""Draws tiles with no branch on their values, so that the host never waits for a device.

Every cell is blended on its own. `torch.compile` can fuse that, and a CUDA graph can capture it.
"""

from __future__ import annotations

from typing import Any

import torch
from torch.utils.weak import WeakIdKeyDictionary

from torchrl_envs_ext._compat import version_of
from torchrl_envs_ext.tiles.drawing import picture_shape

_PIXELS_AT_A_TIME = 2**24
"""Bounds the scratch memory, at about 50 bytes a pixel."""
_copies: Any = WeakIdKeyDictionary()


def resident(sprites: torch.Tensor, device: torch.device) -> torch.Tensor:
    """Returns `sprites.to(device)`, which is copied once and not at every call."""
    if sprites.device == device or torch.compiler.is_compiling():
        return sprites.to(device)
    copies, version = _copies.setdefault(sprites, {}), version_of(sprites)
    if device not in copies or copies[device][0] != version:
        copies[device] = version, sprites.to(device)
    return copies[device][1]


def draw(ids: torch.Tensor, sprites: torch.Tensor) -> torch.Tensor:
    """Returns the uint8 pictures of valid int32 tiles, given RGBA `sprites` on their device."""
    _, height, width, _ = sprites.shape
    strips = ids.flatten(0, -3)
    if torch.compiler.is_compiling():
        pixels = _blend(strips, sprites)
    else:
        size = max(1, _PIXELS_AT_A_TIME // max(1, ids.shape[-2] * height * width))
        pixels = torch.cat([_blend(part, sprites) for part in strips.split(size)])
    return pixels.reshape(picture_shape(ids.shape, sprites.shape))


def _blend(strips: torch.Tensor, sprites: torch.Tensor) -> torch.Tensor:
    """Maps `(strips, columns, depth)` to `(strips, height, columns, width, 3)`."""
    colour, alpha = sprites[..., :3].int(), sprites[..., 3:].int()
    added, kept = colour * alpha + 127, 255 - alpha
    bottom, *above = strips.unbind(-1)
    below = (added // 255)[bottom]
    for ids in above:
        below = torch.addcmul(added[ids], below, kept[ids]) // 255
    return below.to(torch.uint8).transpose(1, 2)
