"""The tensors of an env's outputs, and where their values come from."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torchrl.data import TensorSpec, Unbounded

from torchrl_envs_ext.core.specs import Route, torch_dtype
from torchrl_envs_ext.protocol import BatchSimulator, Field, Key
from torchrl_envs_ext.rollouts.array_pool import ArrayPool

_POOL_FROM_BYTES = 32 * 1024


class Leaf:
    """One tensor of the output."""

    def __init__(self, route: Route, field: Field, spec: TensorSpec, batch: torch.Size) -> None:
        self.key, self.dtype = route.key, spec.dtype
        self.lead = torch.Size(route.lead(batch))
        self.text = np.dtype(field.dtype).hasobject
        self.is_cast = not self.text and spec.dtype != torch_dtype(field.dtype)
        self._route, self._field, self._shape = route, field, tuple(spec.shape)
        self.form = self._shape, field.dtype
        self._whole = route.players is None or route.players == tuple(range(field.shape[0]))
        self.blank: Callable[[], np.ndarray] = functools.partial(np.empty, self._shape, field.dtype)
        self._pooled = math.prod(self._shape) * np.dtype(field.dtype).itemsize >= _POOL_FROM_BYTES
        if self._pooled:
            self.blank = ArrayPool(self._shape, field.dtype).take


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
        if not self._pooled:
            return self.view().copy()
        array = self.blank()
        array[...] = self.view()
        return array


class DrawnLeaf(Leaf):
    """An observation that the simulator writes into the tensor's own memory."""

    def __init__(self, route: Route, field: Field, spec: TensorSpec, batch: torch.Size) -> None:
        super().__init__(route, field, spec, batch)
        self._batch = batch
        self._rows_shape = (*route.lead([batch.numel()]), *route.element(field).shape)
        self.uncast = self._shape, torch_dtype(field.dtype)

    def offer(self, array: np.ndarray, out: dict[Key, Any]) -> None:
        """Enters an array in what `BatchSimulator.draw` is given."""
        rows = array.reshape(self._rows_shape)
        if self._whole:
            out[self._route.source] = rows
        else:
            by_player = out.setdefault(self._route.source, [None] * self._field.shape[0])
            for place, player in enumerate(self._route.players or ()):
                by_player[player] = rows[:, place]

    def as_codes(self, simulator: BatchSimulator) -> DrawnLeaf:
        """Returns the leaf of this picture's cells, or else itself."""
        if self._route.source not in simulator.celled:
            return self
        *lead, height, width, _ = self._field.shape
        grid = height // simulator.cell_size, width // simulator.cell_size
        route = dataclasses.replace(self._route, source=(*self._route.source, "codes"))
        spec = Unbounded((*self._shape[:-3], *grid), dtype=torch.int32)
        return DrawnLeaf(route, Field((*lead, *grid), np.int32), spec, self._batch)
