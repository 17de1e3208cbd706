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
    "off_road": ("off_road", "off_route", "out_of_road", "crash_sidewalk"),
    "stuck": ("stuck",),
    "timeout": ("timeout", "max_step", "TimeLimit.truncated"),
}

DRIVING_OUTCOMES = tuple(_FLAGS)
"""The names that an env's "outcome" indexes. If several hold, the first counts."""

NO_OUTCOME = -1
TIMEOUT = DRIVING_OUTCOMES.index("timeout")


def flagged(info: Mapping[str, Any], outcome: str) -> bool:
    return any(map(info.get, _FLAGS[outcome]))


def outcome_of(info: Mapping[str, Any]) -> int:
    """Returns the index of the outcome that an episode would have if it ended here."""
    return next((i for i, name in enumerate(DRIVING_OUTCOMES) if flagged(info, name)), NO_OUTCOME)
