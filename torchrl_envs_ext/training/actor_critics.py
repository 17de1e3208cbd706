"""The networks in training: each member's policy and critic, and the pool of past ones."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import nn

from torchrl_envs_ext.policies.network import PlayerNetwork
from torchrl_envs_ext.policies.policy import PlayerPolicy
from torchrl_envs_ext.policies.population import PlayerPopulation
from torchrl_envs_ext.tiles.cell_encoder import CellEncoder
from torchrl_envs_ext.tiles.renderer import TileRenderer
from torchrl_envs_ext.training.roster import Roster

_MOMENTUM = 0.05
_LEAST_SPREAD = 0.01


class ActorCritic(nn.Module):
    """A policy's network, and a critic on its features and on `extra_features` more numbers.

    The critic's outputs are in units of its recent targets, whatever a game's rewards are.

    Args:
        renderer: If given, a pixel network is shown the tiles that stand for its pixels.
    """

    value_mean: torch.Tensor
    value_spread: torch.Tensor

    def __init__(
        self, network: PlayerNetwork, extra_features: int, centralised: bool, renderer: Any
    ) -> None:
        super().__init__()
        self.network, hidden = network, network.config["hidden"]
        features: Any = network.head[0].in_features
        width = (features + extra_features) * (2 if centralised else 1)
        self.critic = nn.Sequential(nn.Linear(width, hidden), nn.ReLU(inplace=True))
        self.value = nn.Linear(hidden, 1)
        self.register_buffer("value_mean", torch.zeros(()))
        self.register_buffer("value_spread", torch.full((), _LEAST_SPREAD))
        self.picture_options = {} if renderer is None else {"as_tiles": True}
        if renderer is not None:
            network.torso._take_tiles_of(renderer)

    def see(self, *observations: torch.Tensor) -> torch.Tensor:
        """Returns the features before any memory."""
        if not self.picture_options:
            return self.network._features(*observations)
        features = self.network.torso(observations[0], **self.picture_options)
        return self.network._with_vectors(features, observations[1:])

    see_to_learn: Any = see
    """A run may compile this one, whose batches are large and alike."""

    def state_value(self, inputs: torch.Tensor) -> torch.Tensor:
        return self.value(self.critic(inputs))[:, 0] * self.value_spread + self.value_mean

    @functools.cached_property
    def encoders(self) -> list[CellEncoder]:
        """Those of ours in its torso."""
        return [each for each in self.network.torso.modules() if isinstance(each, CellEncoder)]

    @torch.no_grad()
    def mean_cells(self, observations: Sequence[torch.Tensor]) -> list[torch.Tensor]:
        """Returns the mean input of each of `encoders`' linear layers; zero if it is not called."""
        if not self.network.is_custom:
            return [self.encoders[0]._mean_cells(observations[0], **self.picture_options)]
        means = {e: e.linear.weight.new_zeros(e.linear.in_features) for e in self.encoders}

        def note(encoder: Any, given: Any, named: dict[str, Any]) -> None:
            options = {name: value for name, value in named.items() if name == "as_tiles"}
            pictures = next(v for v in (*given, *named.values()) if isinstance(v, torch.Tensor))
            means[encoder] = encoder._mean_cells(pictures, **options)

        hooks = [each.register_forward_pre_hook(note, with_kwargs=True) for each in self.encoders]
        if hooks:
            self.see(*observations)
        for hook in hooks:
            hook.remove()
        return list(means.values())

    @torch.no_grad()
    def rescale(self, mean: float, variance: float) -> None:
        """Follows the targets' mean and spread, and keeps every value as it was."""
        old_mean, old_spread = self.value_mean.item(), self.value_spread.item()
        new_mean = old_mean + _MOMENTUM * (mean - old_mean)
        around = variance + (mean - new_mean) * (mean - new_mean)
        squared = (1 - _MOMENTUM) * old_spread * old_spread + _MOMENTUM * around
        spread = max(squared**0.5, _LEAST_SPREAD)
        self.value.weight.mul_(old_spread / spread)
        self.value.bias.mul_(old_spread / spread).add_((old_mean - new_mean) / spread)
        self.value_mean.zero_().add_(new_mean)  # Unlike `fill_`, it takes a number that overflows.
        self.value_spread.zero_().add_(spread)


class ActorCritics(nn.Module):
    """An `ActorCritic` for each member. They share no weights, and no gradients.

    Attributes:
        members: Those that learn.
        past: The pool's copies of them, slot by slot.
        names: Each member's name.
        observation_names: What the env's entries are called that they are shown.
    """

    def __init__(
        self,
        make_network: Callable[[], PlayerNetwork],
        roster: Roster,
        extra_features: int,
        centralised: bool,
        renderer: TileRenderer | None,
    ) -> None:
        super().__init__()
        self.names, self._roster, self._centralised = roster.names, roster, centralised
        self.members: Any = nn.ModuleList(
            ActorCritic(make_network(), extra_features, centralised, renderer) for _ in self.names
        )
        copies = (copy.deepcopy(each) for _ in range(roster.slots) for each in self.members)
        self.past = nn.ModuleList(copies).requires_grad_(False).eval()
        first: Any = self.members[0]
        names = first.network.observation_names
        self.observation_names: Any = names if renderer is None else ("TILES", *names[1:])

    def keep(self, slot: int) -> None:
        """Copies the members into one of the pool's slots."""
        for index, member in enumerate(self.members):
            self.past[slot * len(self.members) + index].load_state_dict(member.state_dict())

    def critic_extras(
        self, features: torch.Tensor, history: torch.Tensor, focal: Any
    ) -> torch.Tensor:
        """Returns a row for each player: what its critic gets beside its own features.

        Args:
            history: It has the players in its last dimension but one.
            focal: The places that a centralised critic sees; None for all.
        """
        if self._centralised:
            own = torch.cat([features.detach().view(*history.shape[:-1], -1), history], -1)
            mean = (own if focal is None else own[..., focal, :]).mean(-2, keepdim=True)
            history = torch.cat([history, mean.expand_as(own)], -1)
        return history.flatten(0, -2)

    def policies(self) -> PlayerPolicy | PlayerPopulation:
        """Returns the members as policies, which share their weights."""
        members = {}
        for name, roles, member in zip(self.names, self._roster.roles, self.members, strict=True):
            members[name] = PlayerPolicy(member.network)
            members[name].roles = roles
        if len(members) == 1:
            return members[self.names[0]]
        return PlayerPopulation(members, self._roster.places[0])

    def all_but_policies(self) -> dict[str, torch.Tensor]:
        """Returns the state dict's entries that a checkpoint's policies do not hold."""
        own = tuple(f"members.{index}.network." for index in range(len(self.members)))
        return {key: value for key, value in self.state_dict().items() if not key.startswith(own)}

    def load(self, policies: Sequence[Mapping[str, Any]], rest: Mapping[str, Any]) -> None:
        """Takes each member's network's state dict, and what `all_but_policies` gave."""
        named = {
            f"members.{index}.network.{key}": value
            for index, weights in enumerate(policies)
            for key, value in weights.items()
        }
        self.load_state_dict({**named, **rest})
