"""Hands out large arrays, and uses one's memory again once nothing refers to it.

Fresh memory costs a page fault every 4 kB, several times the writing itself.
"""

from __future__ import annotations

import collections
import math
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

_LINE = 64
_KEPT_BYTES = 512 * 1024**2
_KEPT_BLOCKS = 3
"""Whatever their size: one that is written, one that the caller holds, and a spare."""


class ArrayPool:
    """Arrays of one shape."""

    def __init__(self, shape: Sequence[int], dtype: Any) -> None:
        self._shape, self._dtype = tuple(shape), np.dtype(dtype)
        self._bytes = math.prod(shape) * self._dtype.itemsize
        most = max(_KEPT_BLOCKS, _KEPT_BYTES // max(self._bytes, 1))
        self._free: collections.deque[memoryview] = collections.deque(maxlen=most)

    def take(self) -> np.ndarray:
        block = self._free.pop() if self._free else self._new_block()
        # Its base is no array, so NumPy makes it the base of every view, which keeps it alive.
        owner = np.frombuffer(block, self._dtype)
        weakref.finalize(owner, _give_back, weakref.ref(self), block).atexit = False
        return owner.reshape(self._shape)

    def _new_block(self) -> memoryview:
        """It starts a line of the cache, so that a simulator can write whole ones."""
        room = np.empty(self._bytes + _LINE, np.uint8)
        return room[-room.ctypes.data % _LINE :][: self._bytes].data


def _give_back(pool: weakref.ref[ArrayPool], block: memoryview) -> None:
    if (alive := pool()) is not None:
        alive._free.append(block)


class TensorPool:
    """CPU tensors under names. It keeps memory only for the latest shape of each."""

    def __init__(self) -> None:
        self._pools: dict[Any, tuple[Any, ArrayPool]] = {}

    def take(self, name: Any, shape: Sequence[int], dtype: torch.dtype) -> torch.Tensor:
        form = tuple(shape), dtype
        if name not in self._pools or self._pools[name][0] != form:
            numpy_dtype = torch.empty(0, dtype=dtype, device="cpu").numpy().dtype
            self._pools[name] = form, ArrayPool(shape, numpy_dtype)
        return torch.from_numpy(self._pools[name][1].take())
