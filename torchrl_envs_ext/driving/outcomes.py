"""The ways in which a driving episode ends."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

__all__ = ["DRIVING_OUTCOMES"]

# The entries of a step's info that signal each outcome: DI-drive's, then other simulators'.
_FLAGS = {
    "success": ("success", "arrive_dest", "is_success"),
    "collided": (
        "collided",
        "crashed",
        "crash_vehicle",
        "crash_object",
        "crash_building",
        "crash_human",
    ),
    "wrong_direction": ("wrong_direction",),
    "off_road": ("off_road", "out_of_road", "crash_sidewalk"),
    "stuck": ("stuck",),
    "timeout": ("timeout", "max_step", "TimeLimit.truncated"),
}
# DI-drive raises these in passing, so they explain only an ending that nothing above does.
_PASSING_FLAGS = {"ran_light": "ran_light", "off_road": "off_route"}

DRIVING_OUTCOMES = (*_FLAGS, "ran_light", "other")
"""The names that an env's "outcome" indexes."""

NO_OUTCOME = -1
TIMEOUT = DRIVING_OUTCOMES.index("timeout")
OTHER = DRIVING_OUTCOMES.index("other")


def flagged(info: Mapping[str, Any], outcome: str) -> bool:
    return any(map(info.get, _FLAGS[outcome]))


def outcome_of(info: Mapping[str, Any], ended: bool) -> int:
    """Returns the index of the first outcome that holds. `ended` is the simulator's own word."""
    names = [name for name in _FLAGS if flagged(info, name)]
    if ended:
        names += [name for name, flag in _PASSING_FLAGS.items() if info.get(flag)]
    return DRIVING_OUTCOMES.index(names[0]) if names else NO_OUTCOME
