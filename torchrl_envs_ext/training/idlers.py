"""`idle=`: players who stand still for an episode, so that the others learn to do without them."""

from __future__ import annotations

from typing import Any

import torch
from tensordict import TensorDictBase

_NOOP = "NOOP"


class Idlers:
    """`focal` lists the places that learn, and is None if all do. Only those idle.

    Attributes:
        now: `(worlds, players)`: who stands still in the present episode.
    """

    def __init__(self, env: Any, chance: float, focal: Any) -> None:
        if _NOOP not in env.action_names:
            raise ValueError(f"idle needs an action {_NOOP}, which this game lacks. Leave it out.")
        self._noop = env.action_names.index(_NOOP)
        players = range(len(env.agent_names))
        chances = [chance * (focal is None or place in focal) for place in players]
        self._chances = torch.tensor(chances, device=env.device)
        self.now = torch.zeros(*env.batch_size, len(players), dtype=torch.bool, device=env.device)

    def begin(self) -> None:
        self._steps: list[tuple[torch.Tensor, torch.Tensor]] = []

    def draw(self, starts: torch.Tensor) -> None:
        drawn = torch.rand(self.now.shape, device=self.now.device) < self._chances
        self.now = drawn.where(starts, self.now)

    def hold(self, chosen: torch.Tensor) -> torch.Tensor:
        """Returns the actions that the env gets."""
        self._steps.append((chosen, self.now))
        return chosen.masked_fill(self.now, self._noop)

    def mark(self, batch: TensorDictBase) -> None:
        """Adds "is_idle", and puts back the actions that the log-probabilities are of."""
        chosen, idle = (torch.stack(each, 1) for each in zip(*self._steps, strict=True))
        batch.set("action", chosen).set("is_idle", idle)
