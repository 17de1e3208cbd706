"""Which of an engine's controls and observations go with which of a game's arrays."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from torchrl_envs_ext.meltingpot.keys import (
    ACTION,
    COLLECTIVE_REWARD,
    OBJECTS,
    ON_MAP,
    PLAYERS,
    REWARD,
    VARIANT,
    WORLD,
    ObservationOptions,
)
from torchrl_envs_ext.meltingpot.observing import extras, objects
from torchrl_envs_ext.meltingpot.observing.events import declared_events
from torchrl_envs_ext.meltingpot.stock.blueprint import Blueprint
from torchrl_envs_ext.meltingpot.stock.settings import Settings
from torchrl_envs_ext.protocol import Field, Key, Layout

Specs = Mapping[str, tuple[tuple[int, ...], Any] | None]
"""The shape and dtype of each of an engine's observations; None if it cannot be read."""


class Control(NamedTuple):
    player: int
    """From 0."""
    name: str
    low: int
    high: int


class Wiring:
    """Worked out from one episode's settings, and valid for every episode.

    Attributes:
        sources: The engine's names behind each array of values or pixels.
        tiled: The pictures behind each array of tiles.
        shrunk: The pictures behind the array of downsampled views, if there is one.
        extras: The players shown in each array of extra observations.
        counted: The key under which each event's player field is counted.
    """

    def __init__(
        self,
        blueprint: Blueprint,
        settings: Settings,
        options: ObservationOptions,
        specs: Specs,
        controls: Sequence[Control],
        sprite_size: Callable[[], int],
    ) -> None:
        self.players = players = 1 + max(control.player for control in controls)
        if players != len(blueprint.roles):
            raise ValueError(
                f"{blueprint.label} is made for {players} players, but `roles` names "
                f"{len(blueprint.roles)}."
            )
        _check_actions(blueprint, controls)
        offered = self._offered(blueprint, specs)
        if not options.world_rgb:
            offered.pop((WORLD, "RGB"), None)
        shown = range(players) if options.players is None else options.players
        fields: dict[Key, Field] = {COLLECTIVE_REWARD: Field((len(shown),), np.float64)}
        self.sources: dict[Key, tuple[str, ...]] = {}
        self.tiled: dict[Key, tuple[str, ...]] = {}
        self.shrunk: dict[Key, tuple[str, ...]] = {}
        self.extras: dict[Key, list[int]] = {(PLAYERS, name): [*shown] for name in options.extras}
        if options.on_map:
            self.extras[ON_MAP] = [*shown]
        for key in self.extras:
            offered.pop(key, None)  # The config may list stock's own, which is the same.
            shape, dtype = extras.form(key[-1].upper(), players)
            fields[key] = Field((len(shown), *shape), dtype)
        for key, names in offered.items():
            only = options.only
            if only is not None and (key[0] == WORLD or key[1] not in only):
                continue
            shape, dtype = _common_spec(key[1], names, specs)
            if key[0] != WORLD:
                names = tuple(names[player] for player in shown)
            if key[1] == "RGB" and options.atlas:
                shape = options.atlas.tiles_shape(shape)
                key, dtype = (key[0], "TILES"), options.atlas.dtype
                self.tiled[key] = names
            elif key == (PLAYERS, "RGB") and options.downsample > 1:
                extras.check_factor(options.downsample, sprite_size())
                shape = (shape[0] // options.downsample, shape[1] // options.downsample, 3)
                self.shrunk[key] = names
            else:
                self.sources[key] = names
            fields[key] = Field(shape if key[0] == WORLD else (len(shown), *shape), dtype)
        if options.downsample > 1 and not self.shrunk:
            raise ValueError('The players observe no "RGB", so there is nothing to downsample.')
        if blueprint.variant_index is not None:
            fields[VARIANT] = Field((), np.int64)
        for kind in options.watched:
            fields |= {(*OBJECTS, kind.name, name): f for name, f in objects.fields(kind).items()}
        self.counted = declared_events(settings, blueprint.added_events) if options.events else {}
        counts = sorted({*self.counted.values()})
        self.layout = Layout(
            fields | dict.fromkeys(counts, Field((players,), np.int64)),
            {ACTION: Field((players,), np.int64, choices=len(blueprint.action_set))},
            {REWARD: Field((players,), np.float64)},
            {"missing": self._missing(blueprint, specs)},
        )

    def _offered(self, blueprint: Blueprint, specs: Specs) -> dict[Key, tuple[str, ...]]:
        offered: dict[Key, tuple[str, ...]] = {}
        for name in blueprint.individual_observations:
            if specs.keys() & self.names(name):
                offered[PLAYERS, name] = self.names(name)
        for name in blueprint.global_observations:
            if name in specs and name.startswith("WORLD."):
                offered[WORLD, name.removeprefix("WORLD.")] = (name,)
            elif name in specs:
                offered[PLAYERS, name] = (name,) * self.players
        return offered

    def _missing(self, blueprint: Blueprint, specs: Specs) -> list[str]:
        own = [n for n in blueprint.individual_observations if not specs.keys() & self.names(n)]
        return [*own, *(name for name in blueprint.global_observations if name not in specs)]

    def names(self, observation: str) -> tuple[str, ...]:
        """Returns the engine's name of a per-player observation, for each player."""
        return tuple(f"{player + 1}.{observation}" for player in range(self.players))


def _check_actions(blueprint: Blueprint, controls: Sequence[Control]) -> None:
    if not blueprint.action_set:
        raise ValueError("The config's action_set is empty.")
    valid = {control.name: (control.low, control.high) for control in controls}
    for index, action in enumerate(blueprint.action_set):
        if action.keys() != valid.keys() or not all(
            control.low <= action[control.name] <= control.high for control in controls
        ):
            raise ValueError(
                f"Action {index} of the config's action_set, {action}, does not fit the "
                f"avatars' controls and their ranges: {valid}."
            )


def _common_spec(label: str, names: tuple[str, ...], specs: Specs) -> tuple[tuple[int, ...], Any]:
    first = specs.get(names[0])
    if first is None or any(specs.get(name) != first for name in names):
        raise ValueError(
            f"The players differ in the observation {label!r}, so it cannot be stacked. Give it "
            "to all with one shape, or drop it from the config's individual_observation_names."
        )
    return first


def check_alike(layouts: Sequence[Layout]) -> None:
    """Refuses variants that cannot share one batch."""
    first, *others = (
        {key: (f.shape, f.dtype) for key, f in {**each.actions, **each.observations}.items()}
        for each in layouts
    )
    for index, forms in enumerate(others, 1):
        for key in {**first, **forms}:
            if first.get(key) != forms.get(key):
                shapes = [each[key][0] if key in each else "missing" for each in (first, forms)]
                is_world = key in (("world", "RGB"), ("world", "TILES"))
                raise ValueError(
                    f"The variants' specs differ: {' '.join(key)} is {shapes[0]} in variant 0, "
                    f"and {shapes[1]} in variant {index}. "
                    + (
                        "For maps of different sizes, pass world_rgb=False."
                        if is_world
                        else "All need the same players, views and observations."
                    )
                )
