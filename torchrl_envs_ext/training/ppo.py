"""`PPO`: what a method may change. Its tests hold it to TorchRL's `GAE` and `ClipPPOLoss`."""

from __future__ import annotations

import collections
import functools
from collections.abc import Mapping
from typing import Any

import torch
from tensordict import TensorDictBase
from torch import nn

from torchrl_envs_ext.training.actor_critics import ActorCritics
from torchrl_envs_ext.training.settings import TrainingSettings
from torchrl_envs_ext.training.soap import Soap

__all__ = ["PPO"]


class PPO(nn.Module):
    """Subclass it, and pass the class to `train` as `algorithm`.

    A batch is a TensorDict of shape `(worlds, steps, players)`, whose entries docs/methods.md
    lists. A subclass's own parameters are trained, and its state dict is in the checkpoint.

    Attributes:
        centralised: Whether a critic also sees the mean of all focal players' inputs, as in MAPPO.
        critic_weight: That of the critic's loss.
        max_gradient_norm: Each member's gradient is clipped to this.
        reads_pixels: Set it to False if a subclass never reads "RGB". A pixel run is then faster.
        networks: Its `members` each have a `network`, which is a `PlayerNetwork`.
        settings: The run's, such as `gamma` and `clip`.
        frames: Those that were learned from before this batch.
    """

    centralised = False
    critic_weight = 0.5
    max_gradient_norm = 1.0
    reads_pixels = True
    networks: ActorCritics

    def __init__(self, networks: ActorCritics, settings: TrainingSettings) -> None:
        super().__init__()
        vars(self)["networks"] = networks  # Not a submodule: the run saves it.
        self.settings, self.frames = settings, 0
        self._logged: dict[str, list[Any]] = collections.defaultdict(list)

    def value_target(self, batch: TensorDictBase) -> torch.Tensor:
        """Returns what the critics are to learn: the lambda-returns of "reward"."""
        gamma, lmbda = self.settings.gamma, self.settings.lmbda
        later = batch["next_value"].masked_fill(batch["terminated"], 0)
        errors = (batch["reward"] + gamma * later - batch["value"]).transpose(0, 1).contiguous()
        by_time, carried = errors.unbind(), (gamma * lmbda * ~batch["done"]).unbind(1)
        for time in reversed(range(len(by_time) - 1)):
            by_time[time].addcmul_(carried[time], by_time[time + 1])
        return batch["value"] + errors.transpose(0, 1)

    def advantage(self, batch: TensorDictBase) -> torch.Tensor:
        """Returns GAE. Each member's advantages are then given a mean of 0 and a spread of 1."""
        return batch["value_target"] - batch["value"]

    def loss(self, minibatch: Mapping[str, Any]) -> torch.Tensor:
        """Returns one number. The entries are the batch's, and the networks' new outputs."""
        ratio = (minibatch["new_log_prob"] - minibatch["log_prob"]).exp()
        advantage, clip = minibatch["advantage"], self.settings.clip
        gain = torch.minimum(ratio * advantage, ratio.clamp(1 - clip, 1 + clip) * advantage)
        error = (minibatch["new_value"] - minibatch["value_target"]) / minibatch["value_spread"]
        gain = gain.add(minibatch["entropy"], alpha=self.settings.entropy)
        return -gain.addcmul(error, error, value=-self.critic_weight).mean()

    def update(self, loss: torch.Tensor) -> None:
        """Takes a minibatch's step. `optimizer.step()` averages and clips the gradients first."""
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()

    @functools.cached_property
    def optimizer(self) -> torch.optim.Optimizer:
        """The settings' kind, over the members' parameters and its own. `__init__` may set one."""
        parameters = [*self.networks.members.parameters(), *self.parameters()]
        if self.settings.optimizer == "soap":
            encoders = [each for member in self.networks.members for each in member.encoders]
            shapes = {each.linear.weight: each._weight_axes() for each in encoders}
            return Soap(parameters, self.settings.lr, shapes)
        return torch.optim.Adam(parameters, self.settings.lr, eps=1e-6, fused=True)

    def log(self, name: str, value: Any) -> None:
        """Adds a column to the curve: the mean of what is logged in each batch."""
        self._logged[name].append(torch.as_tensor(value).detach().float().mean())


class MAPPO(PPO):
    centralised = True


ALGORITHMS = {"ippo": PPO, "mappo": MAPPO}
