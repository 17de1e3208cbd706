"""Moves a step's data between host and device, in one copy each way.

Pinned blocks come from torch's host allocator, which reuses a block, but only once the copy that
reads it has finished.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from torchrl_envs_ext.core.specs import torch_dtype

_ALIGNMENT = 16


def is_remote(device: torch.device | None) -> bool:
    return device is not None and device.type != "cpu"


def _host_block(size: int, device: torch.device) -> torch.Tensor:
    return torch.empty(size, dtype=torch.uint8, device="cpu", pin_memory=device.type == "cuda")


class StagingBuffer:
    """Blank arrays in one block of host memory, to be filled and then sent."""

    def __init__(self, forms: Sequence[tuple[Sequence[int], Any]], device: torch.device) -> None:
        self._device, self._spans, end = device, [], 0
        for shape, dtype in forms:
            size = math.prod(shape) * np.dtype(dtype).itemsize
            self._spans.append(slice(end, end + size))
            end += -(-size // _ALIGNMENT) * _ALIGNMENT
        self._block = _host_block(end, device)
        host = self._block.numpy()
        self.arrays = [
            host[span].view(dtype).reshape(shape)
            for span, (shape, dtype) in zip(self._spans, forms, strict=True)
        ]

    def send(self) -> list[torch.Tensor]:
        block = self._block.to(self._device, non_blocking=self._device.type == "cuda")
        # Cloned, since torch.save refuses one storage viewed as several dtypes.
        return [
            block[span].view(torch_dtype(array.dtype)).reshape(array.shape).clone()
            for span, array in zip(self._spans, self.arrays, strict=True)
        ]


def upload(arrays: Sequence[np.ndarray], device: torch.device) -> list[torch.Tensor]:
    """Returns copies of `arrays` on `device`."""
    staged = StagingBuffer([(array.shape, array.dtype) for array in arrays], device)
    for blank, array in zip(staged.arrays, arrays, strict=True):
        blank[...] = array
    return staged.send()


def download(tensors: Sequence[torch.Tensor]) -> list[np.ndarray]:
    """Returns `tensors` as arrays, fetched together if they share a device."""
    tensors = [t.detach().float() if t.dtype is torch.bfloat16 else t for t in tensors]
    if tensors and not tensors[0].is_cpu and len({t.device for t in tensors}) == 1:
        return download_packed(tensors)
    return [tensor.numpy(force=True) for tensor in tensors]


def download_packed(tensors: Sequence[torch.Tensor]) -> list[np.ndarray]:
    flat = [t.detach().flatten().contiguous() for t in tensors]
    # One element counts as contiguous with any stride, but `view` wants a stride of 1.
    parts = [t.as_strided(t.shape, (1,)).view(torch.uint8) for t in flat]
    packed = torch.cat(parts) if len(parts) > 1 else parts[0]
    pieces = _host_block(len(packed), packed.device).copy_(packed).split(list(map(len, parts)))
    return [
        piece.clone().view(tensor.dtype).reshape(tensor.shape).numpy()
        for piece, tensor in zip(pieces, tensors, strict=True)
    ]
