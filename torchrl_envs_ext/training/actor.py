"""The networks in training, as a collector's policy."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch
from tensordict import TensorDictBase

from torchrl_envs_ext.training.actor_critics import ActorCritics, NetworkInputs

GROUP = "agents"


def observations_in(data: TensorDictBase, networks: ActorCritics) -> list[torch.Tensor]:
    observations = data.get((GROUP, "observation"))
    return [observations.get(name) for name in networks.members[0].network.observation_names]


class Actor:
    """Draws members into places at the start of each episode, and keeps their memories.

    Args:
        places: For each variant, the role of each player.

    Attributes:
        members: `(worlds, players)`: who plays now.
        memory: `(worlds, players, 2, hidden)`; None without an LSTM.
    """

    def __init__(self, networks: ActorCritics, env: Any, places: Sequence[Sequence[str]]) -> None:
        self._networks, self._env, self._device = networks, env, env.device
        # The members for a role are consecutive.
        firsts = [
            [networks.roles.index(r) if r in networks.roles else 0 for r in each] for each in places
        ]
        self._firsts = torch.tensor(firsts, device=env.device)
        self._choices = networks.roles.count(networks.roles[0])
        self.assign(self._firsts[0].repeat(*env.batch_size, 1))
        network, self.memory = networks.members[0].network, None
        if network.has_memory:
            shape = (*self.members.shape, 2, network.config["hidden"])
            self.memory = torch.zeros(shape, device=env.device)

    def assign(self, members: torch.Tensor) -> None:
        self.members, self._assignment = members, self._networks.assign(members[:, None])

    @torch.no_grad()
    def __call__(self, data: TensorDictBase) -> TensorDictBase:
        starts = [frames == 0 for frames in self._env.num_cycles]  # The host knows these.
        if any(starts):
            is_init = torch.tensor(starts, device=self._device)[:, None]
        else:  # A GPU's host would wait for the copy.
            is_init = torch.zeros(len(starts), 1, dtype=torch.bool, device=self._device)
        if any(starts) and len(self._networks.members) > 1:
            variant = data.get("variant", None)
            firsts = self._firsts[0 if variant is None else variant.flatten()]
            drawn = firsts + torch.randint_like(self.members, self._choices)
            self.assign(drawn.where(is_init, self.members))
        observations = [part[:, None] for part in observations_in(data, self._networks)]
        inputs = NetworkInputs(observations, self._assignment, is_init, self.memory)
        features, self.memory = self._networks.encode(inputs)
        log_probs = self._networks.logits(self._assignment, features)[:, 0].log_softmax(-1)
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
