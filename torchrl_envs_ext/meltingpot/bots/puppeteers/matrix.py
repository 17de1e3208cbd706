"""Rules for the matrix games.

Each picks a resource. The puppet collects that until it leads its inventory by a margin, and
then looks for a partner.
"""

from __future__ import annotations

import abc
import random
from collections.abc import Sequence
from typing import Any

import numpy as np

from torchrl_envs_ext.meltingpot.bots.puppeteers.rule import Memory, Moment, Rule

_NO_CHOICE = -1
_OWN, _TRADED = "INVENTORY", "INTERACTION_INVENTORIES"


def _leaders(inventories: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns each inventory's commonest resource, and its lead in whole units."""
    ranked = np.sort(inventories).astype(np.int64)
    return inventories.argmax(1), ranked[:, -1] - ranked[:, -2]


def _met(partners: np.ndarray) -> np.ndarray:
    """Returns who has just had an interaction: the others are shown negative inventories."""
    return partners.max(1) >= 0


def _partner_choices(now: Moment) -> np.ndarray:
    """Returns the resource that each player's partner has just played, where that is clear."""
    partners = now.read(_TRADED)[:, 1]
    choices = np.full(len(partners), _NO_CHOICE)
    if (met := _met(partners)).any():
        leaders, leads = _leaders(partners[met])
        choices[met] = np.where(leads > 0, leaders, _NO_CHOICE)
    return choices


class _MatrixRule(Rule):
    reads: Sequence[str] = (_OWN, _TRADED)

    def __init__(self, resources: Sequence[Any], margins: float | Sequence[float]) -> None:
        self.goals = [goal for r in resources for goal in (r.collect_goal, r.interact_goal)]
        self._indices = np.array([resource.index for resource in resources])
        self._margins = np.broadcast_to(margins, len(resources))

    @abc.abstractmethod
    def _targets(self, now: Moment, memory: Memory) -> np.ndarray:
        """Returns each player's index into `resources`."""

    def choose(self, now: Moment, memory: Memory) -> np.ndarray:
        targets = self._targets(now, memory).astype(np.intp)
        leaders, leads = _leaders(now.read(_OWN))
        ready = (leaders == self._indices[targets]) & (leads >= self._margins[targets])
        return 2 * targets + ready


class OneResource(_MatrixRule):
    reads = (_OWN,)

    def __init__(self, stock: Any) -> None:
        super().__init__([stock._target], stock._margin)

    def _targets(self, now: Moment, memory: Memory) -> np.ndarray:
        return np.zeros_like(now.frames)


def _count_interactions(now: Moment, memory: Memory) -> np.ndarray:
    memory["interactions"][:] += _met(now.read(_TRADED)[:, 1])
    return memory["interactions"]


class ResourcesInTurn(_MatrixRule):
    def __init__(self, stock: Any) -> None:
        super().__init__(stock._targets, stock._margin)
        self.blank, self._turn = {"interactions": 0}, stock._interactions_per_target

    def _targets(self, now: Moment, memory: Memory) -> np.ndarray:
        return _count_interactions(now, memory) // self._turn % len(self._indices)


class SwitchOnce(_MatrixRule):
    """Changes its resource for good after some interactions."""

    def __init__(self, stock: Any) -> None:
        resources = stock._initial_target, stock._final_target
        super().__init__(resources, (stock._initial_margin, stock._final_margin))
        self.blank, self._after = {"interactions": 0}, stock._threshold

    def _targets(self, now: Moment, memory: Memory) -> np.ndarray:
        return _count_interactions(now, memory) >= self._after


class _Dilemma(_MatrixRule):
    """Its target is whether it defects."""

    def __init__(self, stock: Any) -> None:
        super().__init__([stock._cooperate_resource, stock._defect_resource], stock._margin)

    def _partners(self, now: Moment) -> np.ndarray:
        """Returns whose partner has just cooperated, and whose has just defected."""
        return _partner_choices(now) == self._indices[:, None]


class NeverForgive(_Dilemma):
    def __init__(self, stock: Any) -> None:
        super().__init__(stock)
        self.blank, self._patience = {"betrayals": 0}, stock._threshold

    def _targets(self, now: Moment, memory: Memory) -> np.ndarray:
        memory["betrayals"][:] += self._partners(now)[1]
        return memory["betrayals"] >= self._patience


def _slips(now: Moment, draws: np.ndarray, chance: float) -> np.ndarray:
    """Returns whose last draw says to do the opposite. Entry `i` draws `draws[i]` times."""
    slips = np.zeros(len(draws), bool)
    if chance:  # Or else no draw matters, since the next frame has another generator.
        for entry in draws.nonzero()[0].tolist():
            for _ in range(draws[entry]):
                slips[entry] = now.generator(entry).random() < chance
    return slips


class Mirror(_Dilemma):
    """Tit for tat: cooperates at first, and then does as its last partner did."""

    def __init__(self, stock: Any) -> None:
        super().__init__(stock)
        self.blank, self._slip_chance = {"defects": False}, stock._tremble_probability

    def _targets(self, now: Moment, memory: Memory) -> np.ndarray:
        cooperated, defected = self._partners(now)
        decisions = (now.frames == 0).astype(np.int64) + (cooperated | defected)
        defects = (defected & ~cooperated) ^ _slips(now, decisions, self._slip_chance)
        np.copyto(memory["defects"], defects, where=decisions > 0)
        return memory["defects"]


class MirrorOncePunished(_Dilemma):
    """Defects until it has met enough defections, answers the last kindly, and then mirrors."""

    def __init__(self, stock: Any) -> None:
        super().__init__(stock)
        self.blank = {"betrayals": 0, "defects": True}
        self._enough, self._slip_chance = stock._threshold, stock._tremble_probability

    def _targets(self, now: Moment, memory: Memory) -> np.ndarray:
        (cooperated, defected), betrayals = self._partners(now), memory["betrayals"]
        betrayals += defected
        decides = (cooperated | defected) & (betrayals >= self._enough)
        retaliates = ~cooperated & (betrayals > self._enough)
        defects = retaliates ^ _slips(now, decides.astype(np.int64), self._slip_chance)
        np.copyto(memory["defects"], defects, where=decides)
        return memory["defects"]


class Answer(_MatrixRule):
    """Starts on a random resource, and then takes a set answer to its last partner's choice."""

    def __init__(self, stock: Any) -> None:
        super().__init__(list(stock._responses.values()), stock._margin)
        self.blank, self._answered = {"answer": 0}, np.array(list(stock._responses))

    def _draw_answer(self, generator: random.Random) -> int:
        return generator.choice(range(len(self._answered)))

    def draw_at_start(self, generator: random.Random) -> None:
        self._draw_answer(generator)  # Frame 0 draws again.

    def _targets(self, now: Moment, memory: Memory) -> np.ndarray:
        for entry in (now.frames == 0).nonzero()[0].tolist():
            memory["answer"][entry] = self._draw_answer(now.generator(entry))
        entries, answers = (_partner_choices(now)[:, None] == self._answered).nonzero()
        memory["answer"][entries] = answers
        return memory["answer"]
