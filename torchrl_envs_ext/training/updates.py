"""What happens around each step of an algorithm's optimizer.

Hidden layers are trained as if their inputs had their mean taken off. Most of a view is the same
floor, and a ReLU's outputs are all positive. Adam steps every weight about equally far, so the
steps along that mean add up, and push a unit off for good. The network itself stays plain.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

from torchrl_envs_ext import _compat
from torchrl_envs_ext.training.peers import Peers
from torchrl_envs_ext.training.ppo import PPO


class Centring:
    """For one linear layer.

    Attributes:
        mean: That of its inputs.
    """

    def __init__(self, linear: nn.Linear) -> None:
        self.weight, self.bias = linear.weight, linear.bias
        self.mean = torch.zeros_like(linear.weight[0])

    @torch.no_grad()
    def start(self) -> None:
        self.bias.copy_(-self.weight @ self.mean)

    def before_step(self) -> None:
        self._before = None
        if self.weight.grad is not None and self.bias.grad is not None:
            self.weight.grad.addr_(self.bias.grad, self.mean, alpha=-1)
            self._before = self.weight @ self.mean

    def after_step(self) -> None:
        if self._before is not None:
            self.bias.add_(self._before.addmv_(self.weight, self.mean, alpha=-1))


class Updates:
    """Has the optimizer average gradients over the processes, centre them and clip them.

    Attributes:
        centrings: For each member: those of its encoders, and then of its head and its critic.
    """

    def __init__(self, algorithm: PPO, peers: Peers) -> None:
        self._algorithm, self._peers, members = algorithm, peers, algorithm.networks.members
        self.centrings = [
            [*map(Centring, (*(e.linear for e in m.encoders), m.network.head[0], m.critic[0]))]
            for m in members
        ]
        self._clipped = [[*module.parameters()] for module in (*members, algorithm)]
        self.optimizer = optimizer = algorithm.optimizer
        self._rates = [group["lr"] for group in optimizer.param_groups]
        optimizer.register_step_pre_hook(self._before_step)
        optimizer.register_step_post_hook(self._after_step)

    def slow_down(self, frames: int) -> None:
        divisor = math.sqrt(1 + frames / self._algorithm.settings.lr_frames)
        for group, rate in zip(self.optimizer.param_groups, self._rates, strict=False):
            group["lr"] = rate / divisor

    @torch.no_grad()
    def _before_step(self, *_: Any) -> None:
        if self._peers.size > 1:
            self._average([each for own in self._clipped for each in own if each.requires_grad])
        for centrings in self.centrings:
            for centring in centrings:
                centring.before_step()
        for parameters in self._clipped:
            if gradients := [grad for each in parameters if (grad := each.grad) is not None]:
                _compat.clip_norm(gradients, self._algorithm.max_gradient_norm)

    @torch.no_grad()
    def _after_step(self, *_: Any) -> None:
        for centrings in self.centrings:
            for centring in centrings:
                centring.after_step()

    def _average(self, parameters: Sequence[nn.Parameter]) -> None:
        """A member that no process drew keeps no gradient, and so takes no step."""
        own = [torch.zeros_like(each) if each.grad is None else each.grad for each in parameters]
        present = own[0].new_tensor([each.grad is not None for each in parameters])
        total = self._peers.total(torch.cat([*(each.flatten() for each in own), present]))
        *means, present = total.div_(self._peers.size).split([*map(torch.numel, own), len(own)])
        for parameter, gradient, mean, share in zip(
            parameters, own, means, present.tolist(), strict=True
        ):
            parameter.grad = gradient.copy_(mean.view_as(gradient)) if share else None
