"""Which of the engine's controls and observations go with which of a game's arrays."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection
from typing import Any

import numpy as np

from torchrl_envs_ext.meltingpot.blueprint import Blueprint
from torchrl_envs_ext.meltingpot.engine import World
from torchrl_envs_ext.meltingpot.events import EventCounter, declared_events
from torchrl_envs_ext.protocol import Field, Key, Layout
from torchrl_envs_ext.tiles.atlas import Atlas

ACTION, REWARD = ("action",), ("reward",)
PLAYERS, WORLD = "observation", "world"
"""The first part of a key. Any key but `(WORLD, name)` has one entry per player."""
COLLECTIVE_REWARD = (PLAYERS, "COLLECTIVE_REWARD")


@dataclasses.dataclass(frozen=True)
class Wanted:
    """Which observations a game gives, and in which form."""

    atlas: Atlas | None = None
    """If given, pictures come as "TILES" in place of "RGB"."""
    world_rgb: bool = True
    only: Collection[str] | None = None
    """If given, the engine's other observations are left out."""
    events: bool = False
    """Whether each player's counts of the step's events are given too."""


class Wiring:
    """Worked out from one world, and valid for every episode.

    Attributes:
        whole: The engine's name behind each array that one read fills.
        plain: Its names behind each array that is read player by player.
        tiled: The pictures behind each array of tiles.
    """

    def __init__(self, world: World, blueprint: Blueprint, wanted: Wanted) -> None:
        lab = world.lab
        controls = [name.split(".", 1) for name in lab.action_discrete_names()]
        self.players = players = max(int(player) for player, _ in controls)
        if players != len(blueprint.roles):
            raise ValueError(
                f"{blueprint.label} is made for {players} players, but `roles` names "
                f"{len(blueprint.roles)}."
            )
        self._table = _control_table(blueprint, lab, [name for _, name in controls])
        self._control_player = np.array([int(player) - 1 for player, _ in controls])
        self._control_index = np.arange(len(controls))

        available = set(lab.observation_names())
        sources = self._sources(blueprint, available)
        if not wanted.world_rgb:
            sources.pop((WORLD, "RGB"), None)
        fields: dict[Key, Field] = {COLLECTIVE_REWARD: Field((players,), np.float64)}
        self.plain: dict[Key, tuple[str, ...]] = {}
        self.whole: dict[Key, str] = {}
        self.tiled: dict[Key, tuple[str, ...]] = {}
        for key, names in sources.items():
            if wanted.only is not None and (key[0] == WORLD or key[1] not in wanted.only):
                continue
            shape, dtype = _common_spec(lab, key[1], names, available)
            if key[1] == "RGB" and wanted.atlas:
                height, width = wanted.atlas.sprites.shape[1:3]
                shape = (shape[0] // height, shape[1] // width, wanted.atlas.depth)
                key, dtype = (key[0], "TILES"), wanted.atlas.dtype
                self.tiled[key] = names
            elif key[0] == WORLD:
                self.whole[key] = names[0]
            elif names == self.names(key[1]) and f"EXT.ALL.{key[1]}" in available:
                self.whole[key] = f"EXT.ALL.{key[1]}"
            else:
                self.plain[key] = names
            fields[key] = Field(shape if key[0] == WORLD else (players, *shape), dtype)
        self.counter: EventCounter | None = None
        if wanted.events:
            declared = declared_events(world.script, world.settings.text)
            self.counter = EventCounter(declared, players)
            fields |= self.counter.fields
        self.layout = Layout(
            fields,
            {ACTION: Field((players,), np.int64, choices=len(blueprint.action_set))},
            {REWARD: Field((players,), np.float64)},
            {"tuned": bool(world.tuning)},
        )

    def _sources(self, blueprint: Blueprint, available: set[str]) -> dict[Key, tuple[str, ...]]:
        sources: dict[Key, tuple[str, ...]] = {}
        for name in blueprint.individual_observations:
            if available.intersection(self.names(name)):
                sources[PLAYERS, name] = self.names(name)
        for name in blueprint.global_observations:
            if name in available and name.startswith("WORLD."):
                sources[WORLD, name.removeprefix("WORLD.")] = (name,)
            elif name in available:
                sources[PLAYERS, name] = (name,) * self.players
        return sources

    def names(self, observation: str) -> tuple[str, ...]:
        """Returns the engine's name of a per-player observation, for each player."""
        return tuple(f"{player + 1}.{observation}" for player in range(self.players))

    def controls(self, actions: np.ndarray) -> np.ndarray:
        """Returns the engine's controls for one action per player."""
        return self._table[actions.take(self._control_player), self._control_index]


def _control_table(blueprint: Blueprint, lab: Any, controls: list[str]) -> np.ndarray:
    """Returns the value of each of the engine's controls, for each action."""
    specs = [lab.action_discrete_spec(name) for name in lab.action_discrete_names()]
    if not blueprint.action_set:
        raise ValueError("The config's action_set is empty.")
    for index, action in enumerate(blueprint.action_set):
        if set(action) != set(controls) or not all(
            spec["min"] <= action[name] <= spec["max"]
            for name, spec in zip(controls, specs, strict=True)
        ):
            valid = {n: (s["min"], s["max"]) for n, s in zip(controls, specs, strict=True)}
            raise ValueError(
                f"Action {index} of the config's action_set, {action}, does not fit the "
                f"avatars' controls and their ranges: {valid}."
            )
    return np.array([[a[name] for name in controls] for a in blueprint.action_set], np.int32)


def _common_spec(
    lab: Any, label: str, names: tuple[str, ...], available: set[str]
) -> tuple[tuple[int, ...], Any]:
    specs = [lab.observation_spec(name) if name in available else None for name in names]
    if specs[0] is None or any(spec != specs[0] for spec in specs):
        raise ValueError(
            f"The players differ in the observation {label!r}, so it cannot be stacked. Give it "
            "to all with one shape, or drop it from the config's individual_observation_names."
        )
    return tuple(specs[0]["shape"]), specs[0]["dtype"]
