"""`stagger=` and `patience=`: which worlds are restarted between two batches."""

from __future__ import annotations

import math
from typing import Any

import torch
from tensordict import TensorDictBase

from torchrl_envs_ext.meltingpot.keys import EVENTS
from torchrl_envs_ext.training.peers import Peers
from torchrl_envs_ext.training.settings import TrainingSettings

_USUAL_EPISODE = 1000


class Restarts:
    """A batch's values look past its end, so a restart changes no player's incentives.

    Attributes:
        quiet: Each world's steps since its last reward or event; -inf until its episode has paid.
    """

    def __init__(self, env: Any, settings: TrainingSettings, peers: Peers) -> None:
        self._settings, self._peers = settings, peers
        self._length = min(env.max_steps or math.inf, _USUAL_EPISODE) / env.frame_skip
        self.quiet = torch.full((settings.num_envs,), -math.inf)

    def due(self, batch: TensorDictBase, frames: int) -> torch.Tensor:
        """Returns a flag for each world, after a batch that brought the run to `frames`."""
        due = self._staggered(frames)
        if self._settings.patience:
            self._count_quiet_steps(batch)
            due |= self.quiet >= self._settings.patience
            self.quiet[due] = -math.inf
        return due

    def _staggered(self, frames: int) -> torch.Tensor:
        """Each world is due once, at its own time, so that a batch shows all of an episode."""
        settings, peers = self._settings, self._peers
        worlds = settings.num_envs * peers.size
        times = torch.arange(peers.rank, worlds, peers.size) * self._length / worlds
        played = frames // worlds
        return (times > played - settings.steps) & (times <= played) & settings.stagger

    def _count_quiet_steps(self, batch: TensorDictBase) -> None:
        busy = paid = (batch["raw_reward"] > 0).any(-1)
        for counts in batch.get(EVENTS, {}).values():
            busy = busy | counts.flatten(2).bool().any(-1)
        flags = torch.stack([paid, busy, batch["done"][..., 0]]).cpu()
        steps = self._settings.steps
        last_paid, last_busy, last_done = (flags * torch.arange(1, steps + 1)).amax(-1)
        has_paid = (last_paid > last_done) | (self.quiet.isfinite() & (last_done == 0))
        quiet = torch.where(last_busy > 0, steps - last_busy, self.quiet + steps)
        self.quiet = quiet.where(has_paid, -math.inf)
