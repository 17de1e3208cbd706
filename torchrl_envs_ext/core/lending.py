"""Lends out large arrays, and lends one again once nothing refers to it.

Fresh memory costs a page fault every 4 kB, several times the writing itself. Every tensor, view
and NumPy array of a lent array holds a reference to it, so its reference count tells.
"""

from __future__ import annotations

import collections
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

_KEPT_BYTES = 512 * 1024**2
_KEPT_ARRAYS = 3
"""Whatever their size: one that is written, one that the caller holds, and a spare."""


class Lender:
    """Arrays of one shape, which mostly come back in the order in which they left."""

    def __init__(self, shape: Sequence[int], dtype: Any) -> None:
        self._shape, self._dtype = tuple(shape), dtype
        self._lent: collections.deque[np.ndarray] = collections.deque([np.empty(0)])
        self._unreferenced = sys.getrefcount(self._lent[0])
        self._lent.clear()

    def take(self) -> np.ndarray:
        lent = self._lent
        if lent and not self._is_free(0) and self._is_free(len(lent) // 2):
            # Younger ones are free, so the user keeps these: they must not block the queue.
            while not self._is_free(0):
                lent.popleft()
        if lent and self._is_free(0):
            array = lent.popleft()
        else:
            array = np.empty(self._shape, self._dtype)
            if len(lent) >= _KEPT_ARRAYS and len(lent) * array.nbytes > _KEPT_BYTES:
                lent.popleft()
        lent.append(array)
        return array

    def _is_free(self, place: int) -> bool:
        return sys.getrefcount(self._lent[place]) == self._unreferenced


class TensorLender:
    """CPU tensors under names. It keeps memory only for the latest shape of each."""

    def __init__(self) -> None:
        self._lenders: dict[Any, tuple[Any, Lender]] = {}

    def take(self, name: Any, shape: Sequence[int], dtype: torch.dtype) -> torch.Tensor:
        form = tuple(shape), dtype
        if name not in self._lenders or self._lenders[name][0] != form:
            numpy_dtype = torch.empty(0, dtype=dtype, device="cpu").numpy().dtype
            self._lenders[name] = form, Lender(shape, numpy_dtype)
        return torch.from_numpy(self._lenders[name][1].take())
