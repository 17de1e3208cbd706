"""Trains a torso's linear layer as if its inputs had their mean taken off.

Most of a view is the same floor. Adam steps every weight about equally far, so thousands of steps
that each follow the floor add up, and push a unit off for good. The network itself stays plain.
"""

from __future__ import annotations

from typing import Any

import torch


class Centring:
    def __init__(self, torso: Any) -> None:
        self._torso, self._linear = torso, torso.linear

    @torch.no_grad()
    def measure(self, pictures: torch.Tensor) -> None:
        """Takes the mean of the layer's inputs for some pictures."""
        self._mean = self._torso.cells(pictures).mean(0)

    @torch.no_grad()
    def start(self) -> None:
        self._linear.bias.copy_(-self._linear.weight @ self._mean)

    @torch.no_grad()
    def before_step(self) -> None:
        linear = self._linear
        linear.weight.grad.addr_(linear.bias.grad, self._mean, alpha=-1)
        self._before = linear.weight @ self._mean

    @torch.no_grad()
    def after_step(self) -> None:
        self._linear.bias.add_(self._before - self._linear.weight @ self._mean)
