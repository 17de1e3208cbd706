"""The team as a collector's policy."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from tensordict import TensorDictBase

from torchrl_envs_ext.training.team import Steps, Team

GROUP = "agents"


def seen_in(data: TensorDictBase, team: Team) -> list[torch.Tensor]:
    observations = data.get((GROUP, "observation"))
    return [observations.get(name) for name in team.members[0].network.observation_names]


class Actor:
    """Draws members into places at the start of each episode, and keeps their memories.

    Args:
        places: For each variant, the role of each player.

    Attributes:
        members: `(worlds, players)`: who plays now.
        memory: `(worlds, players, 2, hidden)`; None without an LSTM.
    """

    def __init__(self, team: Team, env: Any, places: Sequence[Sequence[str]]) -> None:
        self._team, self._env, self._device = team, env, env.device
        # The members for a role are consecutive.
        firsts = [[team.roles.index(r) if r in team.roles else 0 for r in each] for each in places]
        self._firsts, self._choices = (
            torch.tensor(firsts, device=env.device),
            team.roles.count(team.roles[0]),
        )
        self.members = self._firsts[0].repeat(*env.batch_size, 1)
        network, self.memory = team.members[0].network, None
        if network.has_memory:
            shape = (*self.members.shape, 2, network.config["hidden"])
            self.memory = torch.zeros(shape, device=env.device)

    @torch.no_grad()
    def __call__(self, data: TensorDictBase) -> TensorDictBase:
        starts = [frames == 0 for frames in self._env.num_cycles]
        is_init = torch.tensor(starts, device=self._device)[:, None]
        if any(starts) and len(self._team.members) > 1:
            variant = data.get("variant", None)
            firsts = self._firsts[0 if variant is None else variant.flatten()]
            drawn = firsts + torch.randint_like(self.members, self._choices)
            self.members = drawn.where(is_init, self.members)
        seen = [part[:, None] for part in seen_in(data, self._team)]
        steps = Steps(seen, self.members[:, None], is_init, self.memory)
        features, self.memory = self._team.perceive(steps)
        log_probs = self._team.logits(self.members, features[:, 0]).log_softmax(-1)
        bounds = log_probs.exp().cumsum(-1)
        action = (bounds < torch.rand_like(bounds[..., :1]) * bounds[..., -1:]).sum(-1)
        own = data.get(GROUP)
        own.set("action", action)
        own.set("action_log_prob", log_probs.gather(-1, action[..., None])[..., 0])
        own.set("features", features[:, 0])
        own.set("member", self.members)
        if self.memory is not None:
            own.set("later_memory", self.memory)
        return data.set("starts", is_init)
