"""Where goals come from: a task, the oracle, or the user's callable."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping

from crafter import constants

from torchrl_envs_ext import _checks
from torchrl_envs_ext.crafter.captions import Scene, phrase
from torchrl_envs_ext.crafter.similarity import normalize

Source = Callable[[Scene, str], Iterable[str]]
"""Proposes goals, given the scene and its caption."""

_BULLET = re.compile(r"^[ \t]*(?:\d+[.)]|[-*•])[ \t]+", re.MULTILINE)
_PREY = {
    "eat_cow": "cow",
    "eat_plant": "ripe plant",
    "defeat_zombie": "zombie",
    "defeat_skeleton": "skeleton",
}
# For each achievement: the items that it takes, and groups of things of which one must be near.
_RECIPES: dict[str, tuple[Mapping[str, int], list[list[str]]]] = {
    **{
        f"collect_{item}": (rule["require"], [[material]])
        for material, rule in constants.collect.items()
        for item in rule["receive"]
    },
    **{f"place_{name}": (rule["uses"], [rule["where"]]) for name, rule in constants.place.items()},
    **{
        f"make_{name}": (rule["uses"], [[station] for station in rule["nearby"]])
        for name, rule in constants.make.items()
    },
    **{name: ({}, [[thing]]) for name, thing in _PREY.items()},
    "wake_up": ({}, []),
}
_BUILT = {"table": "place_table", "furnace": "place_furnace", "ripe plant": "place_plant"}


def oracle(scene: Scene, caption: str) -> list[str]:
    """Proposes each achievement whose items are held and whose targets are in view."""
    rested = scene.inventory["energy"] == constants.items["energy"]["max"] and not scene.asleep
    return [
        phrase(name)
        for name, (items, groups) in sorted(_RECIPES.items())
        if all(scene.inventory[item] >= amount for item, amount in items.items())
        and all(any(thing in scene.sees for thing in group) for group in groups)
        and not (name == "wake_up" and rested)
    ]


def _needs(name: str) -> list[str]:
    """Returns the achievements that must come directly before this one."""
    items, groups = _RECIPES[name]
    made = [f"make_{item}" if item in constants.make else f"collect_{item}" for item in items]
    return made + [_BUILT[group[0]] for group in groups if group[0] in _BUILT]


def _plan(name: str) -> list[str]:
    return list(dict.fromkeys([*(step for need in _needs(name) for step in _plan(need)), name]))


def from_task(task: str, subgoals: bool, free_text: bool) -> Source:
    """Proposes the task; with `subgoals`, each step to it whose own needs are met."""
    if not isinstance(task, str) or not normalize(task):
        raise ValueError(f"task must be the name of an achievement, got {task!r}.")
    name = normalize(task).replace(" ", "_")
    if name not in _RECIPES and free_text and not subgoals:
        return lambda scene, caption: [task]
    _checks.one_of("task", name, _RECIPES)
    steps = {step: _needs(step) for step in _plan(name)} if subgoals else {name: []}
    return lambda scene, caption: [
        phrase(step) for step, needs in steps.items() if all(scene.achievements[n] for n in needs)
    ]


def from_callable(function: Callable[[str], str | Iterable[str]]) -> Source:
    """Proposes what `function(caption)` returns: goals, or one text with a goal a line."""

    def ask(scene: Scene, caption: str) -> list[str]:
        answer = function(caption)
        lines = _BULLET.sub("", answer).splitlines() if isinstance(answer, str) else answer
        if isinstance(lines, Iterable):
            goals = list(lines)
            if all(isinstance(goal, str) for goal in goals):
                # A set's order changes from process to process.
                return sorted(goals) if isinstance(answer, set | frozenset) else goals
        raise TypeError(f"The goals callable must return a string or strings, got {answer!r}.")

    return ask
