"""The settings that the benchmark trains with. It imports no torch, since the command reads it."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import Any

from torchrl_envs_ext.training.settings import NEEDS

MINUTES = 5.0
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


@dataclasses.dataclass(frozen=True)
class Recipe:
    """Plain values, so that a benchmark's folder can keep the one that it was begun with.

    Attributes:
        settings: Arguments of `train`, for all games.
        players: Those in all the worlds of a process, which settles `num_envs`.
        curious_share: Of a budget in frames, for `curiosity_frames`.
        curious_player_steps: For each minute of a budget in minutes.
    """

    settings: Mapping[str, Any]
    players: int | None
    curious_share: float
    curious_player_steps: int

    @property
    def by_game(self) -> set[str]:
        """The settings that follow from a game's number of players."""
        return {"curiosity_frames", "num_envs"} if self.players else {"curiosity_frames"}

    def changed(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        """Returns the settings with the user's `changes`, less those that then do nothing."""
        merged = {**self.settings, **changes}
        unused = {name for name, needed in NEEDS.items() if not merged.get(needed)} - {*changes}
        return {name: value for name, value in merged.items() if name not in unused}

    def for_game(
        self,
        players: int,
        has_events: bool,
        budget: Mapping[str, float],
        changes: Mapping[str, Any],
    ) -> dict[str, Any]:
        """Returns `train`'s arguments."""
        settings = self.changed(changes)
        if self.players:
            settings.setdefault("num_envs", self.players // players)
        if has_events and settings["curiosity"]:
            if "frames" in budget:
                curious = self.curious_share * budget["frames"]
            else:
                curious = self.curious_player_steps * budget["minutes"] / players
            return {"curiosity_frames": max(round(curious), 1), **settings}
        return {name: value for name, value in settings.items() if "curiosity" not in name}


RECIPE = Recipe(
    {
        "observations": "rgb",
        "processes": 2,
        "optimizer": "soap",
        "lr": 0.003,
        "lr_frames": 5_000_000,
        "gamma": 0.995,
        "entropy": 0.01,
        "min_entropy": 0.5,
        "curiosity": 1,
        "share_on_collapse": 0.8,
        "idle": 0.15,
        "idle_steps": 100,
        "wander": 0.5,
        "patience": 96,
    },
    players=512,
    curious_share=0.25,
    curious_player_steps=6_000_000,
)
