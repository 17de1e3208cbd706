"""The networks in training: each member's policy and critic, over a batch that mixes members."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import nn

from torchrl_envs_ext.policies.network import PlayerNetwork
from torchrl_envs_ext.policies.policy import PlayerPolicy
from torchrl_envs_ext.policies.population import PlayerPopulation
from torchrl_envs_ext.training.assignment import Assignment
from torchrl_envs_ext.training.settings import TrainingSettings
from torchrl_envs_ext.training.tile_sums import TileSums

_MOMENTUM = 0.05
_LEAST_SPREAD = 0.01


class ActorCritic(nn.Module):
    """A policy's network, and a critic on its features and on `extra_features` more numbers.

    The critic's outputs are in units of its recent targets, whatever a game's rewards are.
    """

    value_mean: torch.Tensor
    value_spread: torch.Tensor

    def __init__(self, env: Any, settings: TrainingSettings, extra_features: int) -> None:
        super().__init__()
        sizes = {"hidden": settings.hidden, "cell_features": settings.cell_features}
        self.network = PlayerNetwork(env, channels=[], memory=settings.lstm, **sizes)  # type: ignore[arg-type]
        features: Any = self.network.head[0].in_features
        width = (features + extra_features) * (2 if settings.algorithm == "mappo" else 1)
        self.critic = nn.Sequential(nn.Linear(width, settings.hidden), nn.ReLU(inplace=True))
        self.value = nn.Linear(settings.hidden, 1)
        self.register_buffer("value_mean", torch.zeros(()))
        self.register_buffer("value_spread", torch.full((), _LEAST_SPREAD))
        self.to(env.device)
        summed = settings.observations == "tiles" and self.value.weight.is_cpu
        self.tile_sums = TileSums(self.network.torso) if summed else None  # type: ignore[arg-type]

    def refresh(self) -> None:
        """Takes note of new weights."""
        if self.tile_sums:
            self.tile_sums.refresh()

    def encode(self, picture: torch.Tensor, *vectors: torch.Tensor) -> torch.Tensor:
        return self.network._with_vectors((self.tile_sums or self.network.torso)(picture), vectors)

    def next_memory(self, features: torch.Tensor, memory: torch.Tensor) -> torch.Tensor:
        return self.network._remember(features, memory)

    def logits(self, features: torch.Tensor) -> torch.Tensor:
        return self.network.head(features)

    def state_value(self, features: torch.Tensor) -> torch.Tensor:
        return self.value(self.critic(features))[:, 0] * self.value_spread + self.value_mean

    @torch.no_grad()
    def rescale(self, targets: torch.Tensor) -> None:
        """Follows the targets' mean and spread, and keeps every value as it was."""
        mean = self.value_mean.lerp(targets.mean(), _MOMENTUM)
        variance = self.value_spread.square().lerp((targets - mean).square().mean(), _MOMENTUM)
        spread = variance.sqrt().clamp_min(_LEAST_SPREAD)
        self.value.weight.mul_(self.value_spread / spread)
        self.value.bias.mul_(self.value_spread).add_(self.value_mean - mean).div_(spread)
        self.value_mean.copy_(mean)
        self.value_spread.copy_(spread)


class NetworkInputs(NamedTuple):
    """Some consecutive steps of some worlds."""

    observations: Sequence[torch.Tensor]
    """A `PlayerNetwork`'s inputs, each `(worlds, steps, players, ...)`."""
    assignment: Assignment
    is_init: torch.Tensor
    """`(worlds, steps)`."""
    memory: torch.Tensor | None
    """`(worlds, players, 2, hidden)`, before the first of the steps."""


class ActorCritics(nn.Module):
    """An `ActorCritic` for each member. They share no weights, and no gradients.

    Attributes:
        names: Each member's name.
        roles: Each member's role; None for any.
    """

    def __init__(
        self, env: Any, settings: TrainingSettings, roles: Sequence[str], extra_features: int
    ) -> None:
        super().__init__()
        kinds = list(roles) if settings.sharing == "roles" and len(roles) > 1 else [None]
        numbers = range(settings.population)
        self.roles = [role for role in kinds for _ in numbers]
        self.names = [
            f"{role or 'member'}_{n}" if len(numbers) > 1 else role or "member"
            for role in kinds
            for n in numbers
        ]
        self.members: Any = nn.ModuleList(
            ActorCritic(env, settings, extra_features) for _ in self.names
        )
        self._centralised = settings.algorithm == "mappo"

    def assign(self, members: torch.Tensor) -> Assignment:
        return Assignment(members, len(self.members))

    def encode(self, inputs: NetworkInputs) -> tuple[torch.Tensor, torch.Tensor | None]:
        """Returns each player's features, and the memory after the last step."""
        assignment = inputs.assignment
        features = assignment.apply(ActorCritic.encode, self.members, *inputs.observations)
        if inputs.memory is None:
            return features, None
        outputs, memory = [], inputs.memory[:, None]
        for step, present in enumerate(features.split(1, 1)):
            kept = memory.masked_fill(inputs.is_init[:, step, None, None, None, None], 0)
            memory = assignment.at(step).apply(ActorCritic.next_memory, self.members, present, kept)
            outputs.append(memory[..., 0, :])
        return torch.cat([features, torch.cat(outputs, 1)], -1), memory[:, 0]

    def logits(self, assignment: Assignment, features: torch.Tensor) -> torch.Tensor:
        return assignment.apply(ActorCritic.logits, self.members, features)

    def values(
        self, assignment: Assignment, features: torch.Tensor, history: torch.Tensor
    ) -> torch.Tensor:
        inputs = self.critic_inputs(features, history)
        return assignment.apply(ActorCritic.state_value, self.members, inputs)

    def critic_inputs(self, features: torch.Tensor, history: torch.Tensor) -> torch.Tensor:
        own = torch.cat([features, history], -1)
        if not self._centralised:
            return own
        return torch.cat([own, own.detach().mean(-2, keepdim=True).expand_as(own)], -1)

    def policies(self, places: Sequence[str]) -> PlayerPolicy | PlayerPopulation:
        """Returns the members as policies, which share their weights."""
        members = {}
        for name, role, member in zip(self.names, self.roles, self.members, strict=True):
            members[name] = PlayerPolicy(member.network)
            members[name].roles = None if role is None else (role,)
        return PlayerPopulation(members, places) if len(members) > 1 else members[self.names[0]]
