"""A critic's extra features: how the episode has gone so far for its player.

A reward often comes long after what earned it, and out of sight. A critic that knows of the
player's own events values the deed at once. Policies never see this.
"""

from __future__ import annotations

from typing import Any

import torch
from tensordict import TensorDictBase

from torchrl_envs_ext.meltingpot.keys import EVENTS
from torchrl_envs_ext.training.actor import GROUP

_DECAYS = (0.9, 0.99, 1.0)
_TICK = 0.001


class PlayerHistory:
    """Keeps sums of each player's steps, rewards and events, which fade at three rates.

    Attributes:
        sums: `(worlds, players, rates, kinds)`.
        width: The numbers for each player.
    """

    def __init__(self, env: Any) -> None:
        own = env.observation_spec[GROUP]
        self._events = sorted(own[EVENTS].keys()) if EVENTS in own else []
        self._decays = torch.tensor(_DECAYS, device=env.device)[:, None]
        shape = (*env.batch_size, len(env.agent_names), len(_DECAYS), 2 + len(self._events))
        self.sums, self.width = torch.zeros(shape, device=env.device), shape[-2] * shape[-1]

    def advance(self, batch: TensorDictBase) -> tuple[torch.Tensor, torch.Tensor]:
        """Returns the history before each step and after it, as (worlds, steps, players, width)."""
        paid, going_on = batch["next", GROUP], ~batch["starts"][..., None, None]
        reward = paid["reward"]
        news = [torch.full_like(reward, _TICK), reward, *(paid[EVENTS, e] for e in self._events)]
        later = [self.sums]
        for new, kept in zip(torch.cat(news, -1).unbind(1), going_on.unbind(1), strict=True):
            later.append(torch.addcmul(new[:, :, None], later[-1], kept * self._decays))
        sums, self.sums = torch.stack(later, 1), later[-1]
        shrunk = sums.abs().log1p_().copysign_(sums)
        return (shrunk[:, :-1] * going_on).flatten(-2), shrunk[:, 1:].flatten(-2)
