"""The networks in training, as a collector's policy."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from tensordict import TensorDictBase

from torchrl_envs_ext._compat import entry, plain_entries
from torchrl_envs_ext.collecting.direct import ArrayPolicy
from torchrl_envs_ext.meltingpot.keys import PLAYERS
from torchrl_envs_ext.meltingpot.user_transform import GROUP
from torchrl_envs_ext.training.actor_critics import ActorCritics
from torchrl_envs_ext.training.idlers import Idlers
from torchrl_envs_ext.training.passes import TorchPasses
from torchrl_envs_ext.training.roster import Roster
from torchrl_envs_ext.training.settings import TrainingSettings


class Played(NamedTuple):
    """What the actor worked out for a batch, each `(steps, worlds, players, ...)`."""

    member: torch.Tensor
    log_prob: torch.Tensor
    features: torch.Tensor
    starts: torch.Tensor
    """`(steps, worlds, 1)`."""
    first_memory: torch.Tensor | None
    """`(worlds, players, 2 * hidden)`, before the batch."""
    later_memory: torch.Tensor | None
    """After each step."""


def observations_in(data: TensorDictBase, networks: ActorCritics) -> list[torch.Tensor]:
    seen = entry(data, (GROUP, PLAYERS))
    return [entry(seen, (name,)) for name in networks.observation_names]


class Actor(ArrayPolicy):
    """Draws members into places at the start of each episode, and keeps their memories.

    Attributes:
        members: `(worlds, players)`: who plays now.
        memory: `(worlds * players, 2 * hidden)`; None without an LSTM.
        idlers: None without `idle`.
    """

    def __init__(
        self,
        networks: ActorCritics,
        passes: TorchPasses,
        roster: Roster,
        env: Any,
        settings: TrainingSettings,
    ) -> None:
        self._passes, self._length = passes, settings.steps
        self.idlers = Idlers(env, settings, roster.focal) if settings.idle else None
        if passes.reads_arrays:
            self.reads = [(GROUP, PLAYERS, name) for name in networks.observation_names]
        self._networks, self._roster, self._env = networks, roster, env
        self._no_start = torch.zeros(*env.batch_size, 1, dtype=torch.bool, device=env.device)
        self.open_pool(1)
        self.assign(self._choices[0, :, 0].repeat(*env.batch_size, 1))
        network, self.memory = networks.members[0].network, None
        if network.has_memory:
            shape = self.members.numel(), 2 * network.config["hidden"]
            self.memory = torch.zeros(shape, device=env.device)
        self.begin()

    def open_pool(self, filled: int) -> None:
        """Lets the episodes to come draw from so many of the pool's slots."""
        choices = self._roster.choices(filled)
        self._choices, self._counts = (each.to(self._env.device) for each in choices)

    def begin(self) -> None:
        """Takes the present weights for a batch."""
        self._passes.begin(self._length, self.members.numel(), self.memory)
        if self.idlers:
            self.idlers.begin()
        self._steps: list[tuple[torch.Tensor, torch.Tensor]] = []

    def assign(self, members: torch.Tensor) -> None:
        self.members, self._rows = members, self._passes.assign(members)

    def _draw_members(self, data: TensorDictBase, starts: torch.Tensor) -> None:
        variant = data.get("variant", None)
        variant = torch.zeros_like(self.members[:, 0]) if variant is None else variant.flatten()
        drawn = torch.randint_like(self.members, 2**62) % self._counts[variant]
        chosen = self._choices[variant].gather(-1, drawn[..., None])[..., 0]
        self.assign(chosen.where(starts, self.members))

    @torch.no_grad()
    def __call__(self, data: TensorDictBase) -> TensorDictBase:
        starts, frames = self._no_start, self._env.num_cycles  # The host knows these.
        if 0 in frames:
            starts = torch.tensor([[each == 0] for each in frames], device=starts.device)
            if self._rows.count > 1:
                self._draw_members(data, starts)
            if self.idlers:
                self.idlers.draw(starts)
        action = self._act(observations_in(data, self._networks), starts)
        entry(data, (GROUP,)).set("action", action)
        return data

    def act_on(self, arrays: Sequence[Any], data: TensorDictBase) -> None:
        group: Any = plain_entries(entry(data, (GROUP,)))
        group["action"] = self._act(arrays, self._no_start)

    def _act(self, seen: Sequence[Any], starts: torch.Tensor) -> torch.Tensor:
        self._steps.append((self.members, starts))
        action = self._passes.act(self._rows, seen, starts)
        return self.idlers.hold(action) if self.idlers else action

    def finish(self) -> Played:
        """Returns what it did since `begin`."""
        members, starts = map(torch.stack, zip(*self._steps, strict=True))
        log_prob, features, later = self._passes.acted()
        first, shape = None, self.members.shape
        if later is not None and self.memory is not None:
            first, self.memory = self.memory.unflatten(0, shape), later[-1].clone()
            later = later.unflatten(1, shape)
        by_player = log_prob.view_as(members), features.unflatten(1, shape)
        return Played(members, *by_player, starts, first, later)
