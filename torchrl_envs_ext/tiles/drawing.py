"""Draws tiles on the CPU: blends each distinct stack once, then copies pixel rows."""

from __future__ import annotations

import torch

from torchrl_envs_ext.core.cell_renderer import paste
from torchrl_envs_ext.tiles.checks import check_ids

_CPU_CELLS = 2**17
"""Cells drawn at a time, which bounds the scratch memory."""
_MULTIPLIER = 0x5851F42D4C957F2D


def picture_shape(tiles: tuple[int, ...], sprites: tuple[int, ...]) -> tuple[int, ...]:
    return (*tiles[:-3], tiles[-3] * sprites[1], tiles[-2] * sprites[2], 3)


def draw(tiles: torch.Tensor, sprites: torch.Tensor) -> torch.Tensor:
    """Returns the uint8 pictures of `tiles`, given RGBA `sprites`."""
    out = sprites.new_empty(picture_shape(tiles.shape, sprites.shape))
    if not out.numel():
        return out
    columns, depth = tiles.shape[-2:]
    strips, size = tiles.reshape(-1, columns, depth), max(1, _CPU_CELLS // columns)
    for part, target in zip(strips.split(size), out.view(len(strips), -1).split(size), strict=True):
        stacks, which = _distinct(part.reshape(-1, depth))
        check_ids(stacks, len(sprites))
        paste(_blend(stacks, sprites), which.view(-1, columns), target)
    return out


def _distinct(stacks: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Like `unique(dim=0, return_inverse=True)`, but unsorted, and so far faster."""
    cells, depth = stacks.shape
    per_word = 8 // stacks.element_size()
    padded = stacks.new_zeros(cells, -(-depth // per_word) * per_word)
    padded[:, :depth] = stacks
    twin = _twins(padded.view(torch.int64).T.contiguous())
    own = (twin == torch.arange(cells, device=twin.device)).nonzero()[:, 0]
    rank = torch.empty_like(twin, dtype=torch.int32)
    rank[own] = torch.arange(len(own), dtype=torch.int32, device=twin.device)
    return stacks[own], rank.index_select(0, twin)


def _twins(words: torch.Tensor, salt: int = 1) -> torch.Tensor:
    """Maps all equal columns of `words` to the index of one of them."""
    cells = words.shape[1]
    bits = min(cells.bit_length() + 4, 18)
    hashed = torch.zeros_like(words[0])
    for word in words:
        hashed.add_(word).mul_(_MULTIPLIER * salt % 2**63)
    slot = hashed.bitwise_right_shift_(64 - bits).bitwise_and_(2**bits - 1)
    # Any one writer may win a slot. Cells that differ from the winner are hashed again.
    owner = slot.new_empty(2**bits).scatter_(0, slot, torch.arange(cells, device=slot.device))
    twin = owner.index_select(0, slot)
    differs = torch.zeros_like(slot)
    for word in words:
        differs |= word.index_select(0, twin).bitwise_xor_(word)
    lost = differs.nonzero()[:, 0]
    if len(lost):
        twin[lost] = lost[_twins(words[:, lost], salt + 2)]
    return twin


def _blend(stacks: torch.Tensor, sprites: torch.Tensor) -> torch.Tensor:
    """Returns each stack's picture: `(stacks, height, width, 3)`."""
    used = max(1, int(stacks.any(0).count_nonzero()))
    planes = sprites.movedim(-1, 1).contiguous()
    below = torch.zeros(
        (len(stacks), 3, *planes.shape[2:]), dtype=torch.float32, device=planes.device
    )
    for ids in stacks.T[:used].int():
        layer = planes.index_select(0, ids).float()
        # Equals the integer formula: no true value is within 1/510 of a tie.
        below.lerp_(layer[:, :3], layer[:, 3:].div_(255)).round_()
    return below.to(torch.uint8).movedim(1, -1).contiguous()
