"""Makes the TensorDicts that an env returns."""

from __future__ import annotations

import collections
import functools
import math
import sys
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from tensordict import NonTensorData, NonTensorStack, TensorDict
from torchrl.data import TensorSpec

from torchrl_envs_ext.core import transfer
from torchrl_envs_ext.core.compat import trusted_tensordict
from torchrl_envs_ext.core.specs import Route
from torchrl_envs_ext.protocol import Field, Key

_RECYCLE_FROM_BYTES = 32 * 1024
_RECYCLE_UP_TO_BYTES = 512 * 1024**2


class _Recycler:
    """Lends out large arrays, and lends one again once no tensor refers to it.

    Fresh memory costs a page fault every 4 kB, several times the writing itself.
    """

    def __init__(self, shape: tuple[int, ...], dtype: Any) -> None:
        self._shape, self._dtype = shape, dtype
        self._lent: collections.deque[np.ndarray] = collections.deque([np.empty(0)])
        self._unreferenced = sys.getrefcount(self._lent[0])
        self._lent.clear()

    def take(self) -> np.ndarray:
        lent = self._lent
        if lent and sys.getrefcount(lent[0]) == self._unreferenced:
            array = lent.popleft()
        else:
            array = np.empty(self._shape, self._dtype)
            if lent and len(lent) * array.nbytes > _RECYCLE_UP_TO_BYTES:
                lent.popleft()
            elif lent and sys.getrefcount(lent[len(lent) // 2]) == self._unreferenced:
                # Younger ones are free, so the user keeps these: they must not block the queue.
                while sys.getrefcount(lent[0]) != self._unreferenced:
                    lent.popleft()
        lent.append(array)
        return array


class Leaf:
    """One tensor of the output."""

    def __init__(self, route: Route, field: Field, spec: TensorSpec, batch: torch.Size) -> None:
        self.key, self.dtype = route.key, spec.dtype
        self.lead = torch.Size(route.lead(batch))
        self.parent, self.name = route.key[:-1], route.key[-1]
        self.text = np.dtype(field.dtype).hasobject
        self._route, self._field, self._shape = route, field, tuple(spec.shape)
        self._whole = route.players is None or route.players == tuple(range(field.shape[0]))
        self.blank: Callable[[], np.ndarray] = functools.partial(np.empty, self._shape, field.dtype)
        if math.prod(self._shape) * np.dtype(field.dtype).itemsize >= _RECYCLE_FROM_BYTES:
            self.blank = _Recycler(self._shape, field.dtype).take


class BufferedLeaf(Leaf):
    """A copy of a buffer, or of some players' part of it."""

    def __init__(self, route: Route, buffer: np.ndarray, spec: TensorSpec, batch: torch.Size):
        super().__init__(route, Field(buffer.shape[1:], buffer.dtype), spec, batch)
        self._buffer, self._players = buffer, np.array(route.players)
        self._view = buffer.reshape(self._shape) if self._whole else None

    def view(self) -> np.ndarray:
        if self._view is not None:
            return self._view
        return self._buffer[:, self._players].reshape(self._shape)

    def copy(self) -> np.ndarray:
        array = self.blank()
        array[...] = self.view()
        return array


class DrawnLeaf(Leaf):
    """An observation that the simulator writes into the tensor's own memory."""

    def __init__(self, route: Route, field: Field, spec: TensorSpec, batch: torch.Size) -> None:
        super().__init__(route, field, spec, batch)
        self._rows_shape = (*route.lead([batch.numel()]), *route.element(field).shape)

    def offer(self, out: dict[Key, Any]) -> np.ndarray:
        """Returns a blank array, and enters it in what `BatchSimulator.observe` is given."""
        array = self.blank()
        rows = array.reshape(self._rows_shape)
        if self._whole:
            out[self._route.source] = rows
        else:
            by_player = out.setdefault(self._route.source, [None] * self._field.shape[0])
            for place, player in enumerate(self._route.players or ()):
                by_player[player] = rows[:, place]
        return array


def _text(values: np.ndarray, depth: int, device: torch.device | None) -> Any:
    if depth == 0:
        return NonTensorData(values.tolist(), device=device)
    return NonTensorStack(*(_text(values[i, ...], depth - 1, device) for i in range(len(values))))


class Outputs:
    """Builds TensorDicts that share no memory with the buffers or each other."""

    def __init__(
        self, leaves: Iterable[Leaf], batch: torch.Size, draw: Callable[[dict[Key, Any]], None]
    ) -> None:
        leaves, self._draw = list(leaves), draw
        self._drawn = [leaf for leaf in leaves if isinstance(leaf, DrawnLeaf)]
        self._copied = [leaf for leaf in leaves if isinstance(leaf, BufferedLeaf) and not leaf.text]
        self._texts = [leaf for leaf in leaves if isinstance(leaf, BufferedLeaf) and leaf.text]
        self._numbers: list[Leaf] = [*self._drawn, *self._copied]
        self._sizes: dict[tuple[str, ...], torch.Size] = {(): batch}
        for leaf in leaves:
            for depth in range(1, len(leaf.key)):
                self._sizes.setdefault(leaf.key[:depth], leaf.lead)

    def build(self, device: torch.device | None) -> TensorDict:
        out: dict[Key, Any] = {}
        arrays = [leaf.offer(out) for leaf in self._drawn]
        if arrays:
            self._draw(out)
        if device is None or device.type == "cpu":
            arrays += [leaf.copy() for leaf in self._copied]
            tensors = list(map(torch.from_numpy, arrays))
        else:
            tensors = transfer.upload([*arrays, *(leaf.view() for leaf in self._copied)], device)
        nodes: dict[tuple[str, ...], dict[str, Any]] = {path: {} for path in self._sizes}
        for leaf, tensor in zip(self._numbers, tensors, strict=True):
            value = tensor if tensor.dtype is leaf.dtype else tensor.to(leaf.dtype)
            nodes[leaf.parent][leaf.name] = value
        for text in self._texts:
            values = text.view()
            nodes[text.parent][text.name] = _text(values, values.ndim, device)
        for path in reversed(self._sizes):  # Children first; the root comes last.
            built = trusted_tensordict(nodes[path], self._sizes[path], device)
            if path:
                nodes[path[:-1]][path[-1]] = built
        return built
