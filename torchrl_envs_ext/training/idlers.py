"""`idle=`: players who stop playing for a while, so that the others learn to do without them."""

from __future__ import annotations

from typing import Any

import torch
from tensordict import TensorDictBase

from torchrl_envs_ext.training.settings import TrainingSettings

_NOOP = "NOOP"


class Idlers:
    """`focal` lists the places that learn, and is None if all do. Only those idle.

    Attributes:
        now: `(worlds, players)`: who is idle.
        wandering: Who acts at random while idle, and does not stand still.
    """

    def __init__(self, env: Any, settings: TrainingSettings, focal: Any) -> None:
        if _NOOP not in env.action_names:
            raise ValueError(f"idle needs an action {_NOOP}, which this game lacks. Leave it out.")
        self._noop, self._actions = env.action_names.index(_NOOP), len(env.action_names)
        self._settings, players = settings, range(len(env.agent_names))
        chances = [settings.idle * (focal is None or place in focal) for place in players]
        self._chances = torch.tensor(chances, device=env.device)
        self.now = torch.zeros(*env.batch_size, len(players), dtype=torch.bool, device=env.device)
        self.wandering = torch.zeros_like(self.now)

    def begin(self) -> None:
        """Spells begin and end between batches, so that no return runs on into one."""
        settings, device = self._settings, self.now.device
        self._steps: list[tuple[torch.Tensor, torch.Tensor]] = []
        if settings.idle_steps:
            self.draw(self._happens(settings.steps / settings.idle_steps))
        if settings.wander:
            self._random = torch.randint(
                self._actions, (settings.steps, *self.now.shape), device=device
            )

    def draw(self, anew: torch.Tensor) -> None:
        self.now = self._happens(self._chances).where(anew, self.now)
        if self._settings.wander:
            self.wandering = self._happens(self._settings.wander).where(anew, self.wandering)

    def _happens(self, chance: Any) -> torch.Tensor:
        return torch.rand(self.now.shape, device=self.now.device) < chance

    def hold(self, chosen: torch.Tensor) -> torch.Tensor:
        """Returns the actions that the env gets."""
        held = chosen.masked_fill(self.now, self._noop)
        if self._settings.wander:
            held = self._random[len(self._steps)].where(self.now & self.wandering, held)
        self._steps.append((chosen, self.now))
        return held

    def mark(self, batch: TensorDictBase) -> None:
        """Adds "is_idle", and puts back the actions that the log-probabilities are of."""
        chosen, idle = (torch.stack(each, 1) for each in zip(*self._steps, strict=True))
        batch.set("action", chosen).set("is_idle", idle)
