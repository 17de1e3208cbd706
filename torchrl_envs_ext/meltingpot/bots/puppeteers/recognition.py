"""Finds our rule for a stock puppeteer, if its source is the one that the rule was tested on."""

from __future__ import annotations

import functools
import hashlib
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any

from torchrl_envs_ext.meltingpot.bots.puppeteers import matrix, plain, recent
from torchrl_envs_ext.meltingpot.bots.puppeteers.rule import Rule
from torchrl_envs_ext.meltingpot.catalogue import stock
from torchrl_envs_ext.meltingpot.stock import source

RULES: dict[str, Callable[[Any], Rule]] = {
    "allelopathic_harvest.ConventionFollower": recent.FollowColour,
    "alternator.Alternator": plain.GoalsInTurn,
    "clean_up.ConditionalCleaner": recent.CleanWithOthers,
    "clean_up.CorrigibleReciprocator": recent.CleanOnceZapped,
    "clean_up.SanctionerAlternator": recent.ZapIdlers,
    "coins.Reciprocator": recent.PunishTheft,
    "coordination_in_the_matrix.CoordinateWithPrevious": matrix.Answer,
    "fixed_goal.FixedGoal": plain.OneGoal,
    "gift_refinements.GiftRefinementsCooperator": lambda p: plain.GiveTokens(p, 1),
    "gift_refinements.GiftRefinementsExtremeCooperator": lambda p: plain.GiveTokens(p, 2),
    "in_the_matrix.AlternatingSpecialist": matrix.ResourcesInTurn,
    "in_the_matrix.Corrigible": matrix.MirrorOncePunished,
    "in_the_matrix.GrimTrigger": matrix.NeverForgive,
    "in_the_matrix.ScheduledFlip": matrix.SwitchOnce,
    "in_the_matrix.Specialist": matrix.OneResource,
    "in_the_matrix.TitForTat": matrix.Mirror,
    "running_with_scissors_in_the_matrix.CounterPrevious": matrix.Answer,
}
"""By stock's class, under `meltingpot.utils.puppeteers`."""

# The start of each file's SHA-256.
_DIGESTS = {
    "allelopathic_harvest.py": "fecf040f42145ee1",
    "alternator.py": "27f7c8128f741346",
    "clean_up.py": "d4aa9137940d8475",
    "coins.py": "60817cd008fee79c",
    "coordination_in_the_matrix.py": "cea1b592a90500d6",
    "fixed_goal.py": "45501f47423dd4a6",
    "gift_refinements.py": "2cf5526dea742529",
    "in_the_matrix.py": "0cb403c9e7d7bf2d",
    "puppeteer.py": "1b9d7aa6bbd0503a",
    "running_with_scissors_in_the_matrix.py": "2266c9c1462c7375",
}


def _class_name(kind: type) -> str:
    module = kind.__module__.removeprefix(f"{stock().__name__}.utils.puppeteers.")
    return f"{module}.{kind.__qualname__}"


@functools.cache
def _is_pinned(file: Path) -> bool:
    text = file.read_text("utf-8")  # As text, since git may change a checkout's line ends.
    return hashlib.sha256(text.encode()).hexdigest()[:16] == _DIGESTS.get(file.name)


def difference(builder: Callable[[], Any]) -> str | None:
    """Says why no rule of ours may stand in for what a bot's `puppeteer_builder` makes."""
    kind = builder.func if type(builder) is functools.partial else builder
    if not isinstance(kind, type):  # A function may make another puppeteer each time.
        return "its builder is not a class with fixed arguments"
    pinned = f"Melting Pot {source.PINNED_VERSION}'s"
    if _class_name(kind) not in RULES:
        return f"{kind.__name__} is not one of {pinned} puppeteers"
    ancestors = [each for each in kind.__mro__ if each.__module__.startswith(stock().__name__)]
    for file in map(inspect.getfile, ancestors):
        if not _is_pinned(Path(file)):
            return f"{file} is not {pinned}"
    return None


def rule_of(builder: Callable[[], Any]) -> Rule:
    """Returns the rule for a builder that has no `difference`."""
    puppeteer = builder()
    return RULES[_class_name(type(puppeteer))](puppeteer)
