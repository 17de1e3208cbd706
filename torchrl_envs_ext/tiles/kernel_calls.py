"""The engine's parts of networks, as torch's autograd takes them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
import torch
from torch.autograd.function import once_differentiable

from torchrl_envs_ext import _engine


def as_array(tensor: torch.Tensor) -> np.ndarray:
    return np.ascontiguousarray(tensor.numpy(force=True))


class KernelWeights:
    """Each member's weights and biases in turn, as the arrays that the engine reads.

    Args:
        transposed: The places in a member's list of matrices that the engine takes so.
    """

    def __init__(self, members: Sequence[Sequence[Any]], transposed: Collection[int] = ()) -> None:
        self._members, self._transposed = members, transposed
        self.arrays: list[list[Any]] = [
            [
                None if p is None else np.require(self._view(at, p), None, "C")
                for at, p in enumerate(own)
            ]
            for own in members
        ]
        self._watched = [
            [
                (at, p, arrays[at], arrays[at].ctypes.data)
                for at, p in enumerate(own)
                if p is not None
            ]
            for own, arrays in zip(members, self.arrays, strict=True)
        ]

    def _view(self, at: int, tensor: torch.Tensor) -> np.ndarray:
        return tensor.numpy(force=True).T if at in self._transposed else tensor.numpy(force=True)

    def follow(self, count: int) -> None:
        """Brings up to date the first members' arrays that are not their tensors' own memory."""
        for own in self._watched[:count]:
            for at, tensor, array, address in own:
                if tensor.data_ptr() != address:
                    array[...] = self._view(at, tensor)

    def parameters(self, count: int, each: int) -> list[Any]:
        """Returns the first so many of each of the first members."""
        return [tensor for own in self._members[:count] for tensor in own[:each]]

    def blank_gradients(self, rows: _engine.Members, each: int) -> tuple[list[Any], list[Any]]:
        """Returns those of `parameters`, as the engine fills them and as autograd takes them."""
        arrays, tensors = [], list[Any]()
        for size, own in zip(rows.sizes(), self.arrays, strict=False):
            arrays.append(
                [a if a is None else np.empty_like(a) for a in own[:each]] if size else []
            )
            for at, array in enumerate(arrays[-1] or [None] * each):
                turned = array.T if array is not None and at in self._transposed else array
                tensors.append(None if turned is None else torch.from_numpy(turned))
        return arrays, tensors


class Computed(torch.autograd.Function):
    """Makes tensors of `arrays`, which the engine has worked out from `inputs`.

    `backward` is given their gradients, None for one that is not used, and returns the inputs'.
    """

    @staticmethod
    def forward(
        ctx: Any, arrays: Sequence[np.ndarray], backward: Callable[..., Any], *inputs: Any
    ) -> tuple[torch.Tensor, ...]:
        ctx.run, outputs = backward, tuple(map(torch.from_numpy, arrays))
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(outputs[0], *inputs)  # So torch refuses those that were edited.
        return outputs

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *by_outputs: Any) -> tuple[Any, ...]:
        ctx.saved_tensors  # noqa: B018  (This checks them.)
        return None, None, *ctx.run(*by_outputs)
