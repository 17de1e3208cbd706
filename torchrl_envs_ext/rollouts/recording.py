"""Stacks a run of steps, with the large observations put in their final place as they come."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import torch
from tensordict import LazyStackedTensorDict, TensorDictBase

from torchrl_envs_ext._compat import plain_entries, trusted_tensordict, was_written_to
from torchrl_envs_ext.protocol import Key

_LARGE_BYTES = 256
_IN_COLUMN = object()

Flat = dict[Key, Any]
"""A TensorDict's entries by path, parents first. A nested TensorDict stands as its batch size."""


def large_entries(env: Any) -> dict[Key, Any]:
    """Returns the specs of the observations that are worth a column, at the root and in "next"."""
    entries = {}
    for key, spec in env.observation_spec.items(True, True):
        if spec.dtype in (None, torch.bfloat16) or min(spec.shape, default=1) < 1:
            continue  # Text, and what NumPy cannot hold.
        if math.prod(spec.shape) * spec.dtype.itemsize >= _LARGE_BYTES * env.batch_size.numel():
            path = (key,) if isinstance(key, str) else key
            entries[path] = entries["next", *path] = spec
    return entries


class Column:
    """One entry of every step, stacked along `dim`.

    Attributes:
        slots: Each step's part, as an array.
        written: By step, the tensor whose values a simulator has put in the slot.
    """

    def __init__(self, stacked: torch.Tensor, dim: int) -> None:
        self.stacked, self._dim = stacked, dim
        self.slots = np.moveaxis(stacked.numpy(), dim, 0)
        self.form = self.slots.shape[1:], stacked.dtype
        self.written: dict[int, torch.Tensor] = {}

    def slot(self, step: int) -> torch.Tensor:
        return self.stacked.select(self._dim, step)

    def settle(self, step: int, value: Any) -> bool:
        """Makes the slot hold `value`, if it can."""
        written = self.written.pop(step, None)
        if written is not None and written is value and not was_written_to(written):
            return True
        fits = type(value) is torch.Tensor and (value.shape, value.dtype) == self.form
        if fits := fits and value.is_cpu and not value.requires_grad:
            self.slot(step).copy_(value)
        return fits


class Recording:
    """Takes up to `length` steps of an env, and stacks them after its batch dimensions.

    Args:
        stacked: Where the large entries go, by path.
        unread: Observations that the policy does not read. Only those are drawn into their place:
            an edit through NumPy or `.data` leaves no trace, so the others are copied afterwards.
        shows_slots: Whether nothing else reads them either, so they need no memory of their own.
    """

    def __init__(
        self,
        length: int,
        dim: int,
        stacked: Mapping[Key, torch.Tensor],
        unread: Iterable[Key],
        shows_slots: bool,
    ) -> None:
        self._length, self._dim = length, dim
        self._columns = {path: Column(tensor, dim) for path, tensor in stacked.items()}
        self._next_columns = {p[1:]: c for p, c in self._columns.items() if p[0] == "next"}
        self._unread, self._shows_slots = set(unread), shows_slots
        self._steps: list[Flat] = []
        self._regular = True
        """Whether every step has the same paths, and only tensors."""

    def places(self, key: Key, form: Any, stepped: bool) -> list[tuple[Column, int]]:
        """Says where an observation belongs that the present step, or a reset after it, gives."""
        if key not in self._unread:
            return []
        following, places = len(self._steps) + 1, []
        if stepped and (column := self._next_columns.get(key)) and column.form == form:
            places.append((column, following - 1))
        if following < self._length and (column := self._columns.get(key)) and column.form == form:
            places.append((column, following))
        return places

    def may_show_slot(self) -> bool:
        # The last observation outlives the recording, as the next one's start.
        return self._shows_slots and len(self._steps) + 1 < self._length

    def keep(self, step: TensorDictBase) -> None:
        flat: Flat = {}
        self._flatten(step, (), flat)
        if self._steps:
            self._regular &= flat.keys() == self._steps[0].keys()
            self._settle_last()  # Only now: this step's policy may have edited its "next" in place.
        self._device = step.device
        self._steps.append(flat)

    def _flatten(self, node: TensorDictBase, path: Key, flat: Flat) -> None:
        flat[path] = node.batch_size
        for name, value in (plain_entries(node) or node).items():
            if type(value) is torch.Tensor:
                flat[*path, name] = value
            elif plain_entries(value) is not None:
                self._flatten(value, (*path, name), flat)
            else:
                flat[*path, name], self._regular = value, False

    def _settle_last(self) -> None:
        step, flat = len(self._steps) - 1, self._steps[-1]
        for path, column in self._columns.items():
            if path in flat and column.settle(step, flat[path]):
                flat[path] = _IN_COLUMN
            else:
                self._regular = False

    def stack_into(self, out: TensorDictBase) -> TensorDictBase:
        """Like `torch.stack(steps, dim, out=out)`, for the `out` that has the columns."""
        self._settle_last()
        if not self._regular:
            steps = self._rebuilt_steps()
            for path in self._columns.keys() - self._steps[0].keys():
                self._columns[path].stacked.zero_()
            with out.unlock_():
                return torch.stack(steps, self._dim, out=out)
        for path, value in self._steps[0].items():
            if type(value) is torch.Tensor and (target := out.get(path, None)) is not None:
                torch.stack([step[path] for step in self._steps], self._dim, out=target)
        return out

    def stack(self, dense: bool) -> TensorDictBase:
        """Returns the steps as one TensorDict; a lazy one if they differ, unless `dense`."""
        self._settle_last()
        if self._regular and all(map(self._has_one_shape, self._steps[0])):
            return self._nest({path: self._stacked(path) for path in self._steps[0]})
        stack: Callable[..., Any] = (
            torch.stack if dense else LazyStackedTensorDict.maybe_dense_stack
        )
        return stack(self._rebuilt_steps(), self._dim)

    def _has_one_shape(self, path: Key) -> bool:
        return len({getattr(step[path], "shape", None) for step in self._steps}) == 1

    def _stacked(self, path: Key) -> Any:
        first, dim, count = self._steps[0][path], self._dim, len(self._steps)
        if isinstance(first, torch.Size):
            return torch.Size((*first[:dim], count, *first[dim:]))
        if first is not _IN_COLUMN:
            return torch.stack([step[path] for step in self._steps], dim)
        stacked = self._columns[path].stacked
        # Through NumPy, so that the tensor's storage, which torch.save writes, ends where it does.
        return torch.from_numpy(np.ascontiguousarray(stacked.narrow(dim, 0, count).numpy()))

    def _rebuilt_steps(self) -> list[TensorDictBase]:
        return [
            self._nest(
                {
                    path: self._columns[path].slot(step).clone() if value is _IN_COLUMN else value
                    for path, value in flat.items()
                }
            )
            for step, flat in enumerate(self._steps)
        ]

    def _nest(self, flat: Flat) -> TensorDictBase:
        nodes: dict[Key, Any] = {}
        for path, value in flat.items():
            if isinstance(value, torch.Size):
                value = nodes[path] = trusted_tensordict({}, value, self._device)
            if path:
                siblings = plain_entries(nodes[path[:-1]])
                assert siblings is not None
                siblings[path[-1]] = value
        return nodes[()]
