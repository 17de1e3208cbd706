"""An observation of how well every player has been doing."""

from __future__ import annotations

import torch
from tensordict import TensorDictBase
from torchrl.data import Composite, Unbounded
from torchrl.envs import Transform

from torchrl_envs_ext.meltingpot.keys import BACKGROUND_REWARD, PLAYERS, RAW_REWARD
from torchrl_envs_ext.meltingpot.rewards.shaping import decay_of, group_specs

__all__ = ["SmoothedRewards"]

NAME = "SMOOTHED_REWARDS"
_BOTS = BACKGROUND_REWARD[-1]


class SmoothedRewards(Transform):
    """Shows each player all players' smoothed rewards, as "SMOOTHED_REWARDS" (Hughes et al. 2018).

    Its own comes first, and then those of the players after it, round to the one before. They are
    of the game's own rewards. A scenario's bots come after its focal players, if it has
    `background_rewards=True`.

    Args:
        gamma: The learner's discount.
        lmbda: Smoothed rewards decay by `gamma * lmbda` a step.
    """

    def __init__(self, *, gamma: float = 0.99, lmbda: float = 0.975) -> None:
        super().__init__()
        self._decay = decay_of(gamma, lmbda)

    def transform_output_spec(self, output_spec: Composite) -> Composite:
        output_spec = super().transform_output_spec(output_spec)
        rewards, seen = output_spec["full_reward_spec"], output_spec["full_observation_spec"]
        paid = {k[0]: spec for k, spec in rewards.items(True, True) if k[1:] == ("reward",)}
        if not paid:
            raise ValueError('SmoothedRewards needs players, with rewards under (group, "reward").')
        self._has_bots = _BOTS in seen
        count = sum(spec.shape[-2] for spec in paid.values())
        count += seen[_BOTS].shape[-1] if self._has_bots else 0
        self._specs, self._orders, first = {}, {}, 0
        for group, spec in paid.items():
            own = Unbounded((*spec.shape[:-1], count), spec.device, spec.dtype)
            self._specs[group], seen[group, PLAYERS, NAME] = own, own.clone()
            players = torch.arange(first, first := first + spec.shape[-2])
            self._orders[group] = ((players[:, None] + torch.arange(count)) % count).to(spec.device)
        return output_spec

    def _reset(self, _: TensorDictBase, fresh: TensorDictBase) -> TensorDictBase:
        for group, spec in group_specs(self).items():
            fresh.set((group, PLAYERS, NAME), spec.zero())
        return fresh

    def _step(self, before: TensorDictBase, after: TensorDictBase) -> TensorDictBase:
        groups = list(group_specs(self))
        paid = [after.get((g, RAW_REWARD), after.get((g, "reward")))[..., 0] for g in groups]
        if self._has_bots:
            paid.append(after.get(_BOTS).to(paid[0].dtype))
        # The first player's has everyone in order.
        smoothed = self._decay * before[groups[0], PLAYERS, NAME][..., 0, :] + torch.cat(paid, -1)
        for group, order in self._orders.items():
            after.set((group, PLAYERS, NAME), smoothed[..., order.to(smoothed.device)])
        return after

    def forward(self, tensordict: TensorDictBase) -> TensorDictBase:
        raise RuntimeError(
            "SmoothedRewards follows rewards as they come. Append it to the env, not to a replay "
            "buffer."
        )
