"""Trains a linear layer as if its inputs had their mean taken off.

Most of a view is the same floor, and a ReLU's outputs are all positive. Adam steps every weight
about equally far, so the steps along that mean add up, and push a unit off for good. The network
itself stays plain.
"""

from __future__ import annotations

from typing import Any

import torch
from torch import nn


class Centring:
    def __init__(self, linear: nn.Linear) -> None:
        self._linear = linear

    @torch.no_grad()
    def measure(self, inputs: torch.Tensor) -> None:
        self._mean = inputs.mean(0)

    @torch.no_grad()
    def start(self) -> None:
        self._linear.bias.copy_(-self._linear.weight @ self._mean)

    @torch.no_grad()
    def before_step(self) -> None:
        linear: Any = self._linear  # Its gradients are set by now.
        linear.weight.grad.addr_(linear.bias.grad, self._mean, alpha=-1)
        self._before = linear.weight @ self._mean

    @torch.no_grad()
    def after_step(self) -> None:
        self._linear.bias.add_(self._before - self._linear.weight @ self._mean)
