"""`optimizer="soap"`: Adam in the eigenbasis of each layer's gradients (Vyas et al. 2024).

Sprites share most of their pixels, and views most of their cells. Plain Adam spends its steps on
what they have in common, and this one equally on what tells them apart.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import torch

_MOMENTUM, _SQUARES, _COVARIANCE = 0.9, 0.99, 0.98  # How much of each a step keeps.
_EPSILON = 1e-7
_LONGEST_AXIS = 512  # A longer one is not rotated, since that would cost more than a minibatch.
_COVARIANCE_EVERY, _BASIS_EVERY = 4, 100
_EARLY_BASES = (4, 16, 40)


class Soap(torch.optim.Optimizer):
    """A weight's axes are its outputs and all its inputs, unless `shapes` gives others."""

    def __init__(
        self,
        parameters: Sequence[torch.Tensor],
        lr: float,
        shapes: Mapping[torch.Tensor, Sequence[int]],
    ) -> None:
        super().__init__(parameters, {"lr": lr})
        self._shapes = shapes

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for parameter in group["params"]:
                if parameter.grad is not None:
                    self._move(parameter, parameter.grad, group["lr"])

    def _move(self, parameter: torch.Tensor, gradient: torch.Tensor, lr: float) -> None:
        if not (state := self.state[parameter]):
            state |= self._blank_state(parameter)
        gradient = gradient.reshape(state["mean"].shape)
        _follow_bases(state, gradient)
        state["steps"] = steps = state["steps"] + 1
        rotated, mean, squares = _rotate(gradient, state["bases"]), state["mean"], state["squares"]
        mean.lerp_(rotated, 1 - _MOMENTUM)
        squares.mul_(_SQUARES).addcmul_(rotated, rotated, value=1 - _SQUARES)
        change = _rotate(mean / squares.sqrt().add_(_EPSILON), state["bases"], back=True)
        unbiased = math.sqrt(1 - _SQUARES**steps) / (1 - _MOMENTUM**steps)
        parameter.sub_(change.view_as(parameter), alpha=lr * unbiased)

    def _blank_state(self, parameter: torch.Tensor) -> dict[str, Any]:
        is_matrix = parameter.ndim > 1 and len(parameter) > 1
        shape = self._shapes.get(parameter, (len(parameter), -1) if is_matrix else (-1,))
        mean = parameter.new_zeros(parameter.numel()).view(*shape)
        covariances = [
            mean.new_zeros(size, size) if size <= _LONGEST_AXIS else None
            for size in (mean.shape if is_matrix else ())
        ]
        moments = {"mean": mean, "squares": torch.zeros_like(mean)}
        return moments | {"steps": 0, "covariances": covariances, "bases": []}


def _follow_bases(state: dict[str, Any], gradient: torch.Tensor) -> None:
    steps, covariances = state["steps"], state["covariances"]
    if steps % _COVARIANCE_EVERY == 0 or steps < _EARLY_BASES[-1]:
        for axis, covariance in enumerate(covariances):
            if covariance is not None:
                rows = gradient.movedim(axis, 0).flatten(1)
                covariance.addmm_(rows, rows.T, beta=_COVARIANCE, alpha=1 - _COVARIANCE)
    if steps % _BASIS_EVERY == 0 or steps in _EARLY_BASES:
        mean = _rotate(state["mean"], state["bases"], back=True)
        state["bases"] = [None if each is None else _eigenvectors(each) for each in covariances]
        # The squares stay as they are: both bases are sorted by their eigenvalues.
        state["mean"] = _rotate(mean, state["bases"])


def _eigenvectors(covariance: torch.Tensor) -> torch.Tensor:
    """In doubles, since the solver can fail on floats with many equal eigenvalues."""
    finite = covariance.cpu().double().nan_to_num(0, 0, 0)  # The run itself reports a divergence.
    return torch.linalg.eigh(finite).eigenvectors.to(covariance).contiguous()


def _rotate(tensor: torch.Tensor, bases: Sequence[Any], back: bool = False) -> torch.Tensor:
    """Each product takes the first axis, and leaves it as the last."""
    shape = tensor.shape
    for size, basis in zip(shape, bases, strict=False):
        tensor = tensor.reshape(size, -1).T
        if basis is not None:
            tensor = tensor @ (basis.T if back else basis)
    return tensor.reshape(shape)
