"""What the encoders of tiles and of pixels share: a linear layer over a view's cells.

Where a cell's features depend on that cell alone, the engine works them out once for each distinct
cell of a batch, and adds up the layer from those. Values and gradients are torch's.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

from torchrl_envs_ext import _compat, _engine
from torchrl_envs_ext.tiles.kernel_calls import Computed, KernelWeights, as_array


class CellEncoder(nn.Module):
    """A subclass's pictures have three last dimensions. `options` say what kind they are."""

    linear: nn.Linear
    _width: int
    """The features of a cell, as `linear` gets them."""
    _is_convolution = False
    """Whether it orders its first weights, and the features of the cells, by channel first."""

    def cells(self, pictures: Any, **options: Any) -> torch.Tensor:
        raise NotImplementedError

    def _has_only_cell_layers(self) -> bool:
        raise NotImplementedError

    def _weight_axes(self) -> tuple[int, int, int]:
        """Returns the shape of `linear`'s weight, with the cells and their features apart."""
        outputs, cells = self.linear.out_features, self.linear.in_features // self._width
        axes = (self._width, cells) if self._is_convolution else (cells, self._width)
        return outputs, *axes

    def _cut(self, pictures: np.ndarray, **options: Any) -> np.ndarray:
        """Returns their bytes, as (views, rows, lines of a cell, columns, bytes of such a line)."""
        rows, columns, depth = pictures.shape[-3:]
        return pictures.view(np.uint8).reshape(-1, rows, 1, columns, depth * pictures.itemsize)

    def _describe(self, cells: np.ndarray, **options: Any) -> np.ndarray:
        """Returns the first layer's inputs, given the bytes of some cells."""
        raise NotImplementedError

    def _first_layer(self) -> tuple[torch.Tensor, torch.Tensor | None]:
        """Returns its weight, and its bias if a ReLU follows."""
        raise NotImplementedError

    def _features(self, inputs: torch.Tensor, weight: torch.Tensor, bias: Any) -> torch.Tensor:
        if not self._is_convolution:
            return inputs @ weight
        return nn.functional.linear(inputs, weight.flatten(1), bias).relu()

    def _suits_kernel(self, pictures: torch.Tensor, **options: Any) -> bool:
        weight = self.linear.weight
        return (
            not _compat.is_tracing()
            and type(self.linear) is nn.Linear
            and not (self.linear._forward_hooks or self.linear._forward_pre_hooks)
            and self.linear.bias is not None
            and weight.is_cpu
            and weight.dtype is torch.float32
            and pictures.is_cpu
            and pictures.numel() > 0
            and self._has_only_cell_layers()
        )

    def _encode(self, pictures: torch.Tensor, **options: Any) -> torch.Tensor:
        if self._suits_kernel(pictures, **options):
            torso = KernelTorso([self], **options)
            views = torso.add(as_array(pictures))
            features = torso(_engine.Members(np.zeros_like(views), 1), views, _Twice)
        else:
            features = self.linear(self.cells(pictures, **options)).relu()
        return features.reshape(*pictures.shape[:-3], self.linear.out_features)

    @torch.no_grad()
    def _mean_cells(self, pictures: torch.Tensor, **options: Any) -> torch.Tensor:
        """Returns the mean of `cells`."""
        if not self._suits_kernel(pictures, **options):
            return self.cells(pictures, **options).mean(0)
        torso = KernelTorso([self], **options)
        return torso.mean_cells(0, torso.add(as_array(pictures)))


class KernelTorso:
    """Some like encoders, one for each member, and the views that they have been shown.

    Args:
        vector_width: The numbers that each view's vectors add to its features.
    """

    def __init__(
        self, encoders: Sequence[CellEncoder], vector_width: int = 0, **options: Any
    ) -> None:
        self._encoders, first = encoders, encoders[0]
        layers = [[*each._first_layer(), each.linear.weight, each.linear.bias] for each in encoders]
        self._weights = KernelWeights(layers, () if first._is_convolution else [0])
        describe = functools.partial(first._describe, **options)
        self.engine = _engine.Torso(self._weights.arrays, first._is_convolution, describe)
        self.cut: Any = functools.partial(first._cut, **options)
        self.width = first.linear.out_features + vector_width

    def refresh(self, count: int) -> None:
        """Takes the first members' present weights."""
        self._weights.follow(count)
        self.engine.refresh(count)

    def add(self, pictures: np.ndarray, vectors: Sequence[np.ndarray] = ()) -> np.ndarray:
        """Returns the views' numbers."""
        cut = self.cut(pictures)
        return np.arange(len(cut)) + self.engine.add(cut, vectors)

    def __call__(
        self, rows: _engine.Members, views: np.ndarray, function: Any = Computed
    ) -> torch.Tensor:
        out = np.empty((len(views), self.width), np.float32)
        self.engine.forward(rows, views, out)
        if not torch.is_grad_enabled():
            return torch.from_numpy(out)
        backward = functools.partial(self._backward, rows, views, out)
        return function.apply([out], backward, *self._weights.parameters(len(rows.sizes()), 4))[0]

    def _backward(self, rows: Any, views: np.ndarray, out: np.ndarray, by_out: Any) -> list[Any]:
        arrays, tensors = self._weights.blank_gradients(rows, 4)
        self.engine.backward(
            rows, views, out, np.zeros_like(out) if by_out is None else as_array(by_out), arrays
        )
        return tensors

    def cells(self, views: np.ndarray, weight: torch.Tensor, bias: Any) -> torch.Tensor:
        """Returns the linear layer's input by torch's operations, given the first layer."""
        first, inputs = self._encoders[0], torch.from_numpy(self.engine.inputs())
        cells = first._features(inputs, weight, bias)[torch.from_numpy(self.engine.codes(views))]
        return (cells.mT if first._is_convolution else cells).flatten(1)

    def mean_cells(self, member: int, views: np.ndarray) -> torch.Tensor:
        encoder, inputs = self._encoders[member], torch.from_numpy(self.engine.inputs())
        features = encoder._features(inputs, *encoder._first_layer())
        by_place = torch.from_numpy(self.engine.codes(views).T.copy())
        means = nn.functional.embedding_bag(by_place, features, mode="mean")
        return (means.T if encoder._is_convolution else means).flatten()


class _Twice(Computed):
    """For one encoder. With `create_graph=True`, torch's own operations give the gradients."""

    @staticmethod
    def backward(ctx: Any, *by_outputs: Any) -> tuple[Any, ...]:
        _, *inputs = ctx.saved_tensors
        if not torch.is_grad_enabled() or by_outputs[0] is None:
            return None, None, *ctx.run(*by_outputs)
        cells = ctx.run.func.__self__.cells(ctx.run.args[1], *inputs[:2])
        needed = ctx.needs_input_grad[2:]
        wanted = [each for each, is_needed in zip(inputs, needed, strict=True) if is_needed]
        out = nn.functional.linear(cells, *inputs[2:]).relu()
        found = iter(torch.autograd.grad(out, wanted, by_outputs, create_graph=True))
        return None, None, *(next(found) if is_needed else None for is_needed in needed)
