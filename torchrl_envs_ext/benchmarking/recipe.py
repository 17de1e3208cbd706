"""The settings that the benchmark trains with. It imports no torch, since the command reads it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

MINUTES = 5.0
SETTINGS = {
    "observations": "rgb",
    "processes": 2,
    "curiosity": 1,
    "min_entropy": 0.4,
    "idle": 0.1,
    "gamma": 0.995,
    "lmbda": 0.95,
    "epochs": 2,
}
TUNED_ON = (
    "boat_race__eight_races",
    "chemistry__two_metabolic_cycles",
    "clean_up",
    "collaborative_cooking__ring",
    "commons_harvest__partnership",
    "coop_mining",
    "daycare",
    "prisoners_dilemma_in_the_matrix__repeated",
    "pure_coordination_in_the_matrix__repeated",
    "stag_hunt_in_the_matrix__arena",
)
# Curiosity lasts for a quarter of a run, or about that if the budget is in minutes.
_CURIOUS_SHARE, _CURIOUS_PLAYER_STEPS_A_MINUTE = 0.25, 3_000_000


def settings_for(
    players: int, has_events: bool, budget: Mapping[str, float], changes: Mapping[str, Any]
) -> dict[str, Any]:
    """Returns `train`'s arguments for a game. `changes` are the user's, and win."""
    if "frames" in budget:
        curious = _CURIOUS_SHARE * budget["frames"]
    else:
        curious = _CURIOUS_PLAYER_STEPS_A_MINUTE * budget["minutes"] / players
    settings = {**SETTINGS, "curiosity_frames": max(round(curious), 1), **changes}
    if not (has_events and settings["curiosity"]):
        del settings["curiosity"], settings["curiosity_frames"]
    return settings
