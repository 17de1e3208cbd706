"""The networks in training: each member's policy and critic, over a batch that mixes members."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import nn

from torchrl_envs_ext.policies.network import PlayerNetwork
from torchrl_envs_ext.policies.policy import PlayerPolicy
from torchrl_envs_ext.policies.population import PlayerPopulation
from torchrl_envs_ext.training.settings import TrainingSettings
from torchrl_envs_ext.training.tile_sums import TileSums

_MOMENTUM = 0.05
_LEAST_SPREAD = 0.01


class Member(nn.Module):
    """A policy's network, and a critic on its features and on `told` more numbers.

    The critic's outputs are in units of its recent targets, whatever a game's rewards are.
    """

    value_mean: torch.Tensor
    value_spread: torch.Tensor

    def __init__(self, env: Any, settings: TrainingSettings, told: int) -> None:
        super().__init__()
        sizes = {"hidden": settings.hidden, "cell_features": settings.cell_features}
        self.network = PlayerNetwork(env, channels=[], memory=settings.lstm, **sizes)  # type: ignore[arg-type]
        features: Any = self.network.head[0].in_features
        width = (features + told) * (2 if settings.algorithm == "mappo" else 1)
        self.critic = nn.Sequential(nn.Linear(width, settings.hidden), nn.ReLU(inplace=True))
        self.value = nn.Linear(settings.hidden, 1)
        self.register_buffer("value_mean", torch.zeros(()))
        self.register_buffer("value_spread", torch.full((), _LEAST_SPREAD))
        self.to(env.device)
        quick = settings.observations == "tiles" and self.value.weight.is_cpu
        self.sums = TileSums(self.network.torso) if quick else None  # type: ignore[arg-type]

    def refresh(self) -> None:
        """Takes note of new weights."""
        if self.sums:
            self.sums.refresh()

    def perceive(self, picture: torch.Tensor, *vectors: torch.Tensor) -> torch.Tensor:
        return self.network._with_vectors((self.sums or self.network.torso)(picture), vectors)

    def remember(self, features: torch.Tensor, memory: torch.Tensor) -> torch.Tensor:
        return self.network._remember(features, memory)

    def choose(self, features: torch.Tensor) -> torch.Tensor:
        return self.network.head(features)

    def judge(self, features: torch.Tensor) -> torch.Tensor:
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


class Steps(NamedTuple):
    """What the team is shown: some consecutive steps of some worlds."""

    seen: Sequence[torch.Tensor]
    """A `PlayerNetwork`'s inputs, each `(worlds, steps, players, ...)`."""
    members: torch.Tensor
    """`(worlds, steps, players)`: who plays."""
    is_init: torch.Tensor
    """`(worlds, steps)`."""
    memory: torch.Tensor | None
    """`(worlds, players, 2, hidden)`, before the first of the steps."""


class Team(nn.Module):
    """Members share no weights, and no gradient passes between them.

    Attributes:
        names: Each member's name.
        roles: Each member's role; None for any.
    """

    def __init__(
        self, env: Any, settings: TrainingSettings, roles: Sequence[str], told: int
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
        self.members: Any = nn.ModuleList(Member(env, settings, told) for _ in self.names)
        self._centralised = settings.algorithm == "mappo"

    def perceive(self, steps: Steps) -> tuple[torch.Tensor, torch.Tensor | None]:
        """Returns each player's features, and the memory after the last step."""
        members, memory = steps.members, steps.memory
        features = self._each(Member.perceive, members, *steps.seen)
        if memory is None:
            return features, None
        outputs = []
        for time, present in enumerate(features.unbind(1)):
            kept = memory.masked_fill(steps.is_init[:, time, None, None, None], 0)
            memory = self._each(Member.remember, members[:, time], present, kept)
            outputs.append(memory[:, :, 0])
        return torch.cat([features, torch.stack(outputs, 1)], -1), memory

    def logits(self, members: torch.Tensor, features: torch.Tensor) -> torch.Tensor:
        return self._each(Member.choose, members, features)

    def values(
        self, members: torch.Tensor, features: torch.Tensor, history: torch.Tensor
    ) -> torch.Tensor:
        return self._each(Member.judge, members, self.critic_inputs(features, history))

    def critic_inputs(self, features: torch.Tensor, history: torch.Tensor) -> torch.Tensor:
        known = torch.cat([features, history], -1)
        if self._centralised:
            known = torch.cat([known, known.detach().mean(-2, keepdim=True).expand_as(known)], -1)
        return known

    def _each(
        self, method: Callable[..., torch.Tensor], who: torch.Tensor, *inputs: torch.Tensor
    ) -> torch.Tensor:
        """Calls a method of each member, on its own entries of some tensors."""
        flat = [tensor.flatten(0, who.ndim - 1) for tensor in inputs]
        if len(self.members) == 1:
            return method(self.members[0], *flat).unflatten(0, who.shape)
        order = who.flatten().argsort(stable=True)
        counts = who.flatten().bincount(minlength=len(self.members)).tolist()
        parts = (tensor.index_select(0, order).split(counts) for tensor in flat)
        shares = zip(self.members, counts, *parts, strict=True)
        outputs = torch.cat([method(member, *own) for member, count, *own in shares if count])
        return outputs.index_select(0, order.argsort()).unflatten(0, who.shape)

    def policies(self, places: Sequence[str]) -> PlayerPolicy | PlayerPopulation:
        """Returns the members as policies, which share their weights."""
        members = {}
        for name, role, member in zip(self.names, self.roles, self.members, strict=True):
            members[name] = PlayerPolicy(member.network)
            members[name].roles = None if role is None else (role,)
        return PlayerPopulation(members, places) if len(members) > 1 else members[self.names[0]]
