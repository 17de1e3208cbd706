"""Which member plays each entry of a batch."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch


class Assignment:
    """Sorts a batch's entries by member. Only building one reads from the device.

    Args:
        members: `(worlds, steps, players)`: the index of each entry's member.
        count: How many members there are.
    """

    def __init__(self, members: torch.Tensor, count: int) -> None:
        self.members, self._count = members, count
        if count > 1:
            self._order = members.flatten().argsort(stable=True)
            self._inverse = self._order.argsort()
            self._sizes = members.flatten().bincount(minlength=count).tolist()

    def at(self, step: int) -> Assignment:
        """Returns that of one step, which keeps its dimension."""
        if self.members.shape[1] == 1:
            return self
        return Assignment(self.members[:, step, None], self._count)

    def apply(
        self, method: Callable[..., torch.Tensor], modules: Sequence[Any], *inputs: torch.Tensor
    ) -> torch.Tensor:
        """Calls a method of each member's module, on that member's entries of the inputs."""
        shape, flat = self.members.shape, [tensor.flatten(0, 2) for tensor in inputs]
        if self._count == 1:
            return method(modules[0], *flat).unflatten(0, shape)
        parts = (tensor.index_select(0, self._order).split(self._sizes) for tensor in flat)
        calls = zip(modules, self._sizes, *parts, strict=True)
        outputs = torch.cat([method(module, *own) for module, size, *own in calls if size])
        return outputs.index_select(0, self._inverse).unflatten(0, shape)
