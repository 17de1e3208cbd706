"""A critic's extra features: how the episode has gone so far for its player.

A reward often comes long after what earned it, and out of sight. A critic that knows of the
player's own events values the deed at once. Policies never see this.
"""

from __future__ import annotations

import itertools
from typing import Any

import torch
from tensordict import TensorDictBase

from torchrl_envs_ext.meltingpot.keys import EVENTS
from torchrl_envs_ext.meltingpot.user_transform import GROUP

_DECAYS = (0.9, 0.99, 1.0)
_TICK = 0.001
_LATELY = 1  # The place of the decay by which an event counts as new.
_OTHER_KINDS = 2  # Steps and rewards come before the events.


class PlayerHistory:
    """Keeps sums of each player's steps, rewards and events, which fade at three rates.

    Attributes:
        sums: `(worlds, players, rates, kinds)`.
        width: The numbers for each player.
        deeds: The events that a player causes, and does not only suffer.
    """

    def __init__(self, env: Any) -> None:
        own = env.observation_spec[GROUP]
        self._events = sorted(own[EVENTS].keys()) if EVENTS in own else []
        self.deeds = [name for name in self._events if not name.endswith("_target")]
        self._decays = torch.tensor(_DECAYS, device=env.device)[:, None]
        shape = (
            *env.batch_size,
            len(env.agent_names),
            len(_DECAYS),
            _OTHER_KINDS + len(self._events),
        )
        self.sums, self.width = torch.zeros(shape, device=env.device), shape[-2] * shape[-1]

    def advance(
        self, paid: TensorDictBase, starts: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Returns the history before each step and after it, as (steps, worlds, players, width).

        Args:
            paid: The players' entries of a batch's "next", `(worlds, steps, players)`.
            starts: `(steps, worlds, 1)`.
        """
        reward, events = paid.get("reward"), paid.get(EVENTS, {})
        news = torch.cat(
            [torch.full_like(reward, _TICK), reward, *map(events.get, self._events)], -1
        )
        going_on = ~starts[..., None]
        decays = self._decays.expand(self.sums.shape[2:]).flatten()
        repeated = news.transpose(0, 1).repeat(1, 1, 1, len(_DECAYS))
        sums = torch.cat([self.sums.flatten(2)[None], repeated])
        for (last, new), kept in zip(
            itertools.pairwise(sums.unbind()), (going_on * decays).unbind(), strict=True
        ):
            new.addcmul_(last, kept)
        self.sums = sums[-1].view_as(self.sums).clone()
        shrunk = sums.abs().log1p_().copysign_(sums)
        return shrunk[:-1] * going_on, shrunk[1:]

    def novelty(self, batch: TensorDictBase) -> torch.Tensor:
        """Returns the sum of a step's deeds, each divided by how often it has lately come."""
        earlier = batch["history"].unflatten(-1, self.sums.shape[-2:])[..., _LATELY, :]
        total = torch.zeros_like(batch["reward"])
        for name in self.deeds:
            count = batch[EVENTS, name][..., 0]
            faded = _DECAYS[_LATELY] * earlier[..., _OTHER_KINDS + self._events.index(name)].expm1()
            total += count / (faded + count).clamp_min(1)
        return total
