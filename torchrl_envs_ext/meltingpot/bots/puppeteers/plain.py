"""Rules with no memory."""

from __future__ import annotations

from typing import Any

import numpy as np

from torchrl_envs_ext.meltingpot.bots.puppeteers.rule import Memory, Moment, Rule


class OneGoal(Rule):
    def __init__(self, stock: Any) -> None:
        self.goals = [stock._goal]

    def choose(self, now: Moment, memory: Memory) -> np.ndarray:
        return np.zeros_like(now.frames)


class GoalsInTurn(Rule):
    def __init__(self, stock: Any) -> None:
        self.goals, self._turn = stock._goals, stock._steps_per_goal

    def choose(self, now: Moment, memory: Memory) -> np.ndarray:
        return now.frames // self._turn % len(self.goals)


class GiveTokens(Rule):
    """Collects a token, and gives all away until it holds one that is refined enough to consume."""

    reads = ("INVENTORY",)

    def __init__(self, stock: Any, refinements: int) -> None:
        self.goals = stock._collect_goal, stock._gift_goal, stock._consume_goal
        self._refinements = refinements

    def choose(self, now: Moment, memory: Memory) -> np.ndarray:
        held = now.read("INVENTORY") > 0
        return np.where(held[:, self._refinements :].any(1), 2, held.any(1))
