"""Draws pictures from their cells' codes, on any device, and reads nothing back to the host."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import torch

from torchrl_envs_ext.core import transfer


def paste(cells: torch.Tensor, codes: torch.Tensor, out: torch.Tensor) -> None:
    """Fills contiguous pictures with `cells[codes]`, a line of pixels at a time.

    Args:
        cells: uint8 `(count, height, width, 3)`.
        codes: int32 `(..., rows, columns)`.
        out: uint8, with as many elements as `(..., rows * height, columns * width, 3)`.
    """
    _, height, width, _ = cells.shape
    word = torch.int64 if width % 8 == 0 else torch.uint8  # Wider words make fewer, larger copies.
    lines = cells.view(-1, width * 3).view(word)
    numbers = torch.arange(height, dtype=torch.int32, device=codes.device)[:, None]
    index = (codes * height).view(-1, 1, codes.shape[-1]) + numbers
    torch.index_select(lines, 0, index.view(-1), out=out.view(-1, width * 3).view(word))


class CellRenderer:
    """Keeps a simulator's cells on a device. Each is sent once, when it first shows."""

    def __init__(self, cell_pictures: Callable[[int], np.ndarray], device: torch.device) -> None:
        self._cell_pictures, self._device = cell_pictures, device
        (self.cells,) = transfer.upload([cell_pictures(0)], device)

    def catch_up(self) -> None:
        if len(new := self._cell_pictures(len(self.cells))):
            self.cells = torch.cat([self.cells, *transfer.upload([new], self._device)])

    def draw(self, codes: torch.Tensor) -> torch.Tensor:
        *lead, rows, columns = codes.shape
        _, height, width, _ = self.cells.shape
        out = self.cells.new_empty((*lead, rows * height, columns * width, 3))
        paste(self.cells, codes, out)
        return out
