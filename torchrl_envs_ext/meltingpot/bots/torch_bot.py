"""A user's TensorDict policy as a bot. Workers import torch only if they are sent one."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from torchrl_envs_ext.meltingpot.bots import kernel_policy, policy_fit
from torchrl_envs_ext.meltingpot.bots.base import Bot, BotRunner
from torchrl_envs_ext.meltingpot.bots.observations import BotObservations
from torchrl_envs_ext.meltingpot.bots.policy_calls import BatchCalls, EpisodeCalls, PickledPolicy
from torchrl_envs_ext.meltingpot.bots.policy_traits import PolicyOptions, PolicyTraits
from torchrl_envs_ext.meltingpot.stock.blueprint import Blueprint


class TorchBot(Bot):
    """Copies the policy as it is now, and settles which way it runs."""

    _make_runner: Callable[[BotObservations], BotRunner]

    def __init__(self, name: str, policy: Any, options: PolicyOptions) -> None:
        self.traits = traits = PolicyTraits(name, policy, options)
        self.identity, self.roles = traits.identity, traits.roles
        if traits.batched:
            self.runs_on = self.memory_format = "torch batch"
            self._make_runner = functools.partial(BatchCalls, traits, PickledPolicy(name, policy))
        elif kernel_policy.is_plain(policy):
            self.runs_on, self.memory_format = "kernel", "PlayerPolicy"
            weights = kernel_policy.weights_of(name, policy)
            self._make_runner = functools.partial(kernel_policy.KernelPolicyRunner, traits, weights)
        else:
            pickled = PickledPolicy(name, policy)
            # Each worker would take a share of an accelerator's memory.
            self.needs_workers, self.episode_bytes = pickled.device.type == "cpu", len(pickled.data)
            self._make_runner = functools.partial(EpisodeCalls, traits, pickled)

    def check_game(self, blueprint: Blueprint, engine: str) -> None:
        policy_fit.check_actions(self.traits, blueprint)
        policy_fit.check_sprites(self.traits, blueprint, engine)

    def join(self, observations: BotObservations) -> BotRunner:
        return self._make_runner(observations)
