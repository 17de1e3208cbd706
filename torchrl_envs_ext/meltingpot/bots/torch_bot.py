"""A user's TensorDict policy as a bot. Workers import torch only if they are sent one."""

from __future__ import annotations

from typing import Any

from torchrl_envs_ext.meltingpot.bots.base import Bot, BotRunner
from torchrl_envs_ext.meltingpot.bots.categorical_squad import (
    CategoricalSquad,
)
from torchrl_envs_ext.meltingpot.bots.copied_policy import CopiedPolicy, PolicyOptions
from torchrl_envs_ext.meltingpot.bots.estimate import can_be_estimated
from torchrl_envs_ext.meltingpot.bots.lockstep_squad import LockstepSquad
from torchrl_envs_ext.meltingpot.bots.observations import BotObservations
from torchrl_envs_ext.policies.policy import PlayerPolicy


class TorchBot(Bot):
    def __init__(self, name: str, policy: Any, options: PolicyOptions) -> None:
        self._copied = copied = CopiedPolicy(name, policy, options)
        self.identity, self.roles = copied.identity, copied.roles
        self._categorical = isinstance(policy, PlayerPolicy) and can_be_estimated(policy)
        if not self._categorical:
            self.needs_workers, self.episode_bytes = True, len(copied.pickled)

    def join(self, observations: BotObservations) -> BotRunner:
        kind = CategoricalSquad if self._categorical else LockstepSquad
        return kind(self._copied, observations)
