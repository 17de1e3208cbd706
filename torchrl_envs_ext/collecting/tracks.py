"""How one of an env's entries gets into a batch: under "next", and at the following step's root.

TorchRL has one tensor in both places, so a policy's edit of it shows in both.
"""

from __future__ import annotations

import abc
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from tensordict import TensorDictBase

from torchrl_envs_ext._compat import entry
from torchrl_envs_ext.protocol import Key

Places = Sequence[dict[Key, Any]]
"""For the policy's own tensors, for the batch's "next", and for its root."""


class Track(abc.ABC):
    def __init__(self, leaf: Any, batch: TensorDictBase) -> None:
        self.leaf, self._length, self._dim = leaf, batch.batch_size[-1], batch.ndim - 1
        self._next = entry(batch, ("next", *leaf.key)).transpose(0, self._dim)
        self._root = entry(batch, leaf.key)
        if self._root is not None:
            self._root = self._root.transpose(0, self._dim)

    @abc.abstractmethod
    def offer(self, step: int, outs: Places) -> None:
        """Says where the simulator is to draw a step's result."""

    @abc.abstractmethod
    def shown(self, step: int) -> torch.Tensor:
        """Returns that result, for the policy."""

    @abc.abstractmethod
    def array(self, step: int) -> np.ndarray:
        """Returns it as the simulator wrote it."""

    def read_buffer(self, step: int) -> None:
        """In place of `offer`, takes a step's result from the env's arrays."""
        raise NotImplementedError

    def replace(self, step: int, value: torch.Tensor) -> None:
        """Takes a step's root from a reset or a policy, and not from the step before."""
        self._root[step].copy_(value)

    def finish(self, steps: int) -> None:  # noqa: B027
        """Completes the batch's first steps."""


class StagedTrack(Track):
    """A small entry is kept by step, and copied to the batch at the end."""

    def __init__(self, leaf: Any, batch: TensorDictBase) -> None:
        super().__init__(leaf, batch)
        self._staged = np.zeros((self._length, *leaf.form[0]), leaf.form[1])
        self._cast: dict[int, torch.Tensor] = {}
        self._replaced: dict[int, torch.Tensor] = {}

    def offer(self, step: int, outs: Places) -> None:
        self.leaf.offer(self._staged[step, ...], outs[0])

    def read_buffer(self, step: int) -> None:
        self._staged[step] = self.leaf.view()

    def shown(self, step: int) -> torch.Tensor:
        tensor = torch.from_numpy(self._staged[step, ...])
        if self.leaf.is_cast:
            tensor = self._cast[step] = tensor.to(self.leaf.dtype)
        return tensor

    def array(self, step: int) -> np.ndarray:
        return self._staged[step]

    def replace(self, step: int, value: torch.Tensor) -> None:
        self._replaced[step] = value

    def finish(self, steps: int) -> None:
        staged, following, root = torch.from_numpy(self._staged[:steps]), self._next, self._root
        if self.leaf.is_cast:
            staged = staged.to(self.leaf.dtype)
            if self._cast:
                staged[list(self._cast)] = torch.stack(list(self._cast.values()))
        elif self._dim and steps and staged.numel():
            staged, following, root = map(_whole_rows, (staged, following, root))
        following[:steps] = staged
        if root is not None:
            root[1 : steps + 1] = staged[: self._length - 1]
        for step, value in self._replaced.items():
            super().replace(step, value)


def _whole_rows(tensor: Any) -> Any:
    """Makes one item of each row's values. Short rows are transposed several times faster so."""
    if tensor is None:
        return None
    array = tensor.numpy().reshape(*tensor.shape[:2], -1)
    return array.view(f"V{array.shape[-1] * array.itemsize}")[..., 0]


class _LargeTrack(Track):
    def __init__(self, leaf: Any, batch: TensorDictBase) -> None:
        super().__init__(leaf, batch)
        self._next_slots, self._root_slots = self._next.numpy(), self._root.numpy()
        self._latest = self._next_slots[0]

    def shown(self, step: int) -> torch.Tensor:
        return torch.from_numpy(self._latest)

    def array(self, step: int) -> np.ndarray:
        return self._latest


class PlacedTrack(_LargeTrack):
    """A large observation that the policy does not read is drawn into its places."""

    def offer(self, step: int, outs: Places) -> None:
        self._latest = self._next_slots[step]
        self.leaf.offer(self._latest, outs[1])
        if step + 1 < self._length:
            self.leaf.offer(self._root_slots[step + 1], outs[2])
        else:  # It outlives the batch, as the next one's start.
            self._latest = self.leaf.blank()
            self.leaf.offer(self._latest, outs[0])


class CopiedTrack(_LargeTrack):
    """One that the policy reads, and so may edit, is copied to its places once it has."""

    _unsettled: int | None = None

    def offer(self, step: int, outs: Places) -> None:
        self._latest, self._unsettled = self.leaf.blank(), step
        self.leaf.offer(self._latest, outs[0])

    def settle(self) -> None:
        step, self._unsettled = self._unsettled, None
        if step is not None:
            self._next_slots[step] = self._latest
            self._root_slots[step + 1 : step + 2] = self._latest

    def finish(self, steps: int) -> None:
        self.settle()
