"""Rules that react to what they saw in the last few frames."""

from __future__ import annotations

from typing import Any

import numpy as np

from torchrl_envs_ext.meltingpot.bots.puppeteers.rule import Memory, Moment, Rule


def _remember(rings: np.ndarray, earlier: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Writes each value over the oldest in its ring, and returns each ring's sum.

    `earlier` is the number of values that each ring has been given before.
    """
    rings[np.arange(len(rings)), earlier % rings.shape[1]] = values
    return rings.sum(1)


def _signal(now: Moment, name: str) -> np.ndarray:
    return now.read(name).reshape(len(now.frames))


class PunishTheft(Rule):
    """In coins: answers enough thefts with a spell of spite, and then one of defection."""

    def __init__(self, stock: Any) -> None:
        self.goals = stock._cooperate_goal, stock._defect_goal, stock._spite_goal
        self.reads, self._enough = (stock._partner_defection_signal,), stock._threshold
        self._spells = np.array([stock._frames_to_punish, stock._spiteful_punishment_window])
        self.blank = {
            "thefts": np.zeros(stock._recency_window, np.int32),
            "spells_end": np.zeros_like(self._spells),
        }

    def choose(self, now: Moment, memory: Memory) -> np.ndarray:
        thefts, ends = memory["thefts"], memory["spells_end"]
        provoked = _remember(thefts, now.frames, _signal(now, *self.reads)) >= self._enough
        if provoked.any():
            thefts[provoked], ends[provoked] = 0, now.frames[provoked, None] + self._spells
        return (now.frames[:, None] < ends).sum(1)  # Spite never outlasts defection.


class CleanWithOthers(Rule):
    """Cleans for a time at the start, and for a time after others have cleaned enough."""

    def __init__(self, stock: Any) -> None:
        self.goals = stock._eat_goal, stock._clean_goal
        self.reads, self._enough = (stock._coplayer_cleaning_signal,), stock._threshold
        self._spell, self._opening = stock._reciprocation_period, stock._niceness_period
        self.blank = {"cleaners": np.zeros(stock._recency_window, np.int32), "moved_at": -np.inf}

    def choose(self, now: Moment, memory: Memory) -> np.ndarray:
        cleaners = _remember(memory["cleaners"], now.frames, _signal(now, *self.reads))
        np.copyto(memory["moved_at"], now.frames, where=cleaners >= self._enough)
        return (now.frames < self._opening) | (now.frames - memory["moved_at"] < self._spell)


class CleanOnceZapped(Rule):
    """Only eats until it has spent long enough zapped, and from then on cleans with others.

    A zapped player's view is black, and it takes no note of others meanwhile.
    """

    def __init__(self, stock: Any) -> None:
        self.goals = stock._defect_goal, stock._cooperate_goal
        self.reads, self._enough = (stock._num_others_cooperating_cumulant, "RGB"), stock._threshold
        self._spell = stock._steps_to_cooperate_when_motivated
        self._sentence = max(stock._timeout_steps * stock._corrigible_threshold, 1)
        self.blank = {
            "frames_zapped": 0,
            "frames_watched": 0,
            "cleaners": np.zeros(max(stock._recency_window, 1)),
            "moved_at": -np.inf,
        }

    def choose(self, now: Moment, memory: Memory) -> np.ndarray:
        zapped = ~now.colours()[0].any(1)
        memory["frames_zapped"][:] += zapped
        reformed = memory["frames_zapped"] >= self._sentence
        moved = reformed & zapped
        if (watches := reformed & ~zapped).any():
            rings, cleaners = memory["cleaners"][watches], _signal(now, self.reads[0])[watches]
            recent = _remember(rings, memory["frames_watched"][watches], cleaners)
            memory["cleaners"][watches], moved[watches] = rings, recent >= self._enough
            memory["frames_watched"][:] += watches
        np.copyto(memory["moved_at"], now.frames, where=moved)
        return (reformed & zapped) | (now.frames - memory["moved_at"] < self._spell)


class ZapIdlers(Rule):
    """Cleans and eats in turn, but zaps for a time whenever others have seldom been cleaning."""

    def __init__(self, stock: Any) -> None:
        clean, eat = stock._cooperate_goal, stock._defect_goal
        self.goals = *((clean, eat) if stock._nice else (eat, clean)), stock._sanction_goal
        self.reads, self._enough = (stock._num_others_cooperating_cumulant,), stock._threshold
        self._turn, self._spell = stock._alternating_steps, stock._steps_to_sanction_when_motivated
        self.blank = {
            "cleaned": np.ones(max(stock._recency_window, 1), bool),
            "angered_at": -np.inf,
        }

    def choose(self, now: Moment, memory: Memory) -> np.ndarray:
        cleaned = _remember(memory["cleaned"], now.frames, _signal(now, *self.reads) != 0)
        np.copyto(memory["angered_at"], now.frames, where=cleaned < self._enough)
        angry = now.frames - memory["angered_at"] < self._spell
        return np.where(angry, 2, now.frames // self._turn % 2)


class FollowColour(Rule):
    """In allelopathic harvest: takes up the colour that has lately been bright in its view."""

    reads = ("RGB",)

    def __init__(self, stock: Any) -> None:
        self.goals = *stock._preference_goals, stock._initial_goal
        self._window, self._bright = stock._recency_window, stock._color_threshold
        self.blank = {"colours": np.zeros((self._window, 3), np.int64), "goal": 3}

    def choose(self, now: Moment, memory: Memory) -> np.ndarray:
        colours, pixels = now.colours()
        totals = _remember(memory["colours"], now.frames, colours)
        brightest = totals.max(1) / (np.minimum(now.frames + 1, self._window) * pixels)
        np.copyto(memory["goal"], totals.argmax(1), where=brightest > self._bright)
        return memory["goal"]
