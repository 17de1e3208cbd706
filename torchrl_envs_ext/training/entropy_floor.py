"""`min_entropy=`: keeps policies from becoming so certain that a stranger stalls them."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import torch

from torchrl_envs_ext.training.peers import Peers
from torchrl_envs_ext.training.settings import TrainingSettings

_RATE = 0.05  # The change of a weight's logarithm in a batch, for each nat from the floor.
_SMALLEST, _LARGEST = 1e-4, 1.0


class EntropyFloor:
    """Gives each member an entropy bonus on top of the algorithm's own.

    Attributes:
        weights: Each member's whole weight, the settings' `entropy` included.
    """

    def __init__(self, settings: TrainingSettings, actions: int, members: int, device: Any) -> None:
        self._floor = settings.min_entropy * math.log(actions)
        self._least = max(settings.entropy, _SMALLEST)
        self.weights = torch.full((members,), self._least, device=device)
        self._sums = torch.zeros(2, members, device=device)

    def bonus(self, minibatch: Mapping[str, Any], has_idlers: bool) -> torch.Tensor:
        """Returns what the loss is to be less by, and notes the entropies."""
        member, entropy = minibatch["member"].flatten(), minibatch["entropy"].flatten()
        acting = torch.ones_like(entropy)
        if has_idlers:
            acting = acting.masked_fill(minibatch["is_idle"].flatten(), 0)
        entropy = entropy * acting
        self._sums.index_add_(1, member, torch.stack([entropy.detach(), acting]))
        return ((self.weights - self._least).index_select(0, member) * entropy).mean()

    def follow(self, peers: Peers) -> None:
        """Moves the weights by a batch's entropies in all processes."""
        total, count = peers.total(self._sums)
        shortfall = (self._floor * count - total) / count.clamp_min(1)
        self.weights = (self.weights * (_RATE * shortfall).exp()).clamp(self._least, _LARGEST)
        self._sums = torch.zeros_like(self._sums)
