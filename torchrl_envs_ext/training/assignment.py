"""Which member plays each row of a batch."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import torch

from torchrl_envs_ext import _engine


class Assignment:
    """Sorts a batch's rows by member. Only the first `apply` reads from the device.

    Args:
        members: The index of each row's member. Its dimensions are flattened.
        count: How many members there are.
    """

    def __init__(self, members: torch.Tensor, count: int) -> None:
        self.members, self.count = members.flatten(), count

    @functools.cached_property
    def for_kernel(self) -> _engine.Members:
        return _engine.Members(self.members.contiguous().numpy(), self.count)

    @functools.cached_property
    def _sorted(self) -> tuple[torch.Tensor, torch.Tensor, list[int]]:
        order = self.members.argsort(stable=True)
        return order, order.argsort(), self.members.bincount(minlength=self.count).tolist()

    def apply(
        self, functions: Sequence[Callable[..., torch.Tensor]], *inputs: torch.Tensor
    ) -> torch.Tensor:
        """Calls each member's function on that member's rows of the inputs."""
        if self.count == 1:
            return functions[0](*inputs)
        order, inverse, sizes = self._sorted
        parts = (tensor.index_select(0, order).split(sizes) for tensor in inputs)
        calls = zip(functions[: self.count], sizes, *parts, strict=True)
        return torch.cat([call(*own) for call, size, *own in calls if size]).index_select(
            0, inverse
        )
