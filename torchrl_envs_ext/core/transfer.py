"""Moves a step's data between host and device, in one copy each way."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch

from torchrl_envs_ext.core.specs import torch_dtype

_ALIGNMENT = 16


def upload(arrays: Sequence[np.ndarray], device: torch.device) -> list[torch.Tensor]:
    """Returns copies of `arrays` on `device`, sent as one block.

    Each call asks torch for its pinned block. Torch's host allocator hands a
    block out again only once the copy that reads it has finished.
    """
    starts = np.cumsum([0, *(-(-a.nbytes // _ALIGNMENT) * _ALIGNMENT for a in arrays)])
    cuda = device.type == "cuda"
    staging = torch.empty(int(starts[-1]), dtype=torch.uint8, pin_memory=cuda)
    host = staging.numpy()
    spans = [slice(int(s), int(s) + a.nbytes) for s, a in zip(starts, arrays, strict=False)]
    for span, array in zip(spans, arrays, strict=True):
        host[span].view(array.dtype).reshape(array.shape)[...] = array
    block = staging.to(device, non_blocking=cuda)
    # Cloned, since torch.save refuses one storage viewed as several dtypes.
    return [
        block[span].view(torch_dtype(array.dtype)).reshape(array.shape).clone()
        for span, array in zip(spans, arrays, strict=True)
    ]


def download(tensors: Sequence[torch.Tensor]) -> list[np.ndarray]:
    """Returns `tensors` as arrays, fetched together if they share a device."""
    tensors = [t.detach().float() if t.dtype is torch.bfloat16 else t for t in tensors]
    if len(tensors) > 1 and not tensors[0].is_cpu and len({t.device for t in tensors}) == 1:
        return download_packed(tensors)
    return [tensor.numpy(force=True) for tensor in tensors]


def download_packed(tensors: Sequence[torch.Tensor]) -> list[np.ndarray]:
    flat = [t.detach().flatten().contiguous() for t in tensors]
    # One element counts as contiguous with any stride, but `view` wants a stride of 1.
    parts = [t.as_strided(t.shape, (1,)).view(torch.uint8) for t in flat]
    pieces = torch.cat(parts).cpu().split([len(part) for part in parts])
    return [
        piece.clone().view(tensor.dtype).reshape(tensor.shape).numpy()
        for piece, tensor in zip(pieces, tensors, strict=True)
    ]
