"""Copies buffers out into fresh TensorDicts."""

from __future__ import annotations

import collections
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from tensordict import NonTensorData, NonTensorStack, TensorDict
from torchrl.data import TensorSpec

from torchrl_envs_ext.core import transfer
from torchrl_envs_ext.core.compat import trusted_tensordict
from torchrl_envs_ext.core.specs import Route

_RECYCLE_FROM_BYTES = 32 * 1024
_RECYCLE_UP_TO_BYTES = 512 * 1024**2


class _Recycler:
    """Copies a large array into memory that no tensor refers to any more.

    Fresh memory costs a page fault every 4 kB, several times the copy itself.
    """

    def __init__(self) -> None:
        self._lent: collections.deque[np.ndarray] = collections.deque([np.empty(0)])
        self._unreferenced = sys.getrefcount(self._lent[0])
        self._lent.clear()

    def copy(self, source: np.ndarray) -> np.ndarray:
        lent = self._lent
        if lent and sys.getrefcount(lent[0]) == self._unreferenced:
            array = lent.popleft()
            np.copyto(array, source)
        else:
            array = source.copy()
            if lent and len(lent) * source.nbytes > _RECYCLE_UP_TO_BYTES:
                lent.popleft()
            elif lent and sys.getrefcount(lent[len(lent) // 2]) == self._unreferenced:
                # Younger ones are free, so the user keeps these: they must not block the queue.
                while sys.getrefcount(lent[0]) != self._unreferenced:
                    lent.popleft()
        lent.append(array)
        return array


class Leaf:
    """One tensor of the output, and the buffer that it comes from."""

    def __init__(self, route: Route, buffer: np.ndarray, spec: TensorSpec, batch: torch.Size):
        self.key, self.dtype = route.key, spec.dtype
        self.lead = torch.Size(route.lead(batch))
        self.parent, self.name = route.key[:-1], route.key[-1]
        self.text = buffer.dtype.hasobject
        self._buffer, self._shape = buffer, tuple(spec.shape)
        whole = route.players is None or route.players == tuple(range(buffer.shape[1]))
        self._players = np.array(route.players)
        self._view = buffer.reshape(self._shape) if whole else None
        self._recycler = _Recycler() if buffer.nbytes >= _RECYCLE_FROM_BYTES else None

    def view(self) -> np.ndarray:
        if self._view is not None:
            return self._view
        return self._buffer[:, self._players].reshape(self._shape)

    def copy(self) -> np.ndarray:
        return self._recycler.copy(self.view()) if self._recycler else self.view().copy()


def _text(values: np.ndarray, depth: int, device: torch.device | None) -> Any:
    if depth == 0:
        return NonTensorData(values.tolist(), device=device)
    return NonTensorStack(*(_text(values[i, ...], depth - 1, device) for i in range(len(values))))


class Outputs:
    """Builds TensorDicts that share no memory with the buffers or each other."""

    def __init__(self, leaves: Iterable[Leaf], batch: torch.Size) -> None:
        leaves = list(leaves)
        self._numbers = [leaf for leaf in leaves if not leaf.text]
        self._texts = [leaf for leaf in leaves if leaf.text]
        self._sizes: dict[tuple[str, ...], torch.Size] = {(): batch}
        for leaf in leaves:
            for depth in range(1, len(leaf.key)):
                self._sizes.setdefault(leaf.key[:depth], leaf.lead)

    def build(self, device: torch.device | None) -> TensorDict:
        if device is None or device.type == "cpu":
            tensors = [torch.from_numpy(leaf.copy()) for leaf in self._numbers]
        else:
            tensors = transfer.upload([leaf.view() for leaf in self._numbers], device)
        nodes: dict[tuple[str, ...], dict[str, Any]] = {path: {} for path in self._sizes}
        for leaf, tensor in zip(self._numbers, tensors, strict=True):
            value = tensor if tensor.dtype is leaf.dtype else tensor.to(leaf.dtype)
            nodes[leaf.parent][leaf.name] = value
        for leaf in self._texts:
            values = leaf.view()
            nodes[leaf.parent][leaf.name] = _text(values, values.ndim, device)
        for path in reversed(self._sizes):  # Children first; the root comes last.
            built = trusted_tensordict(nodes[path], self._sizes[path], device)
            if path:
                nodes[path[:-1]][path[-1]] = built
        return built
