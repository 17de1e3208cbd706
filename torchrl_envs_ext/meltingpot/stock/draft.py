"""The settings that a config builds, with the user's edits, on their way to the engine."""

from __future__ import annotations

import copy
import dataclasses
from pathlib import Path
from typing import Any

from torchrl_envs_ext.meltingpot import catalogue
from torchrl_envs_ext.meltingpot.rules.library import Rules
from torchrl_envs_ext.meltingpot.stock import (
    checked,
    kinds,
    maps,
    mends,
    overrides,
    source,
    terrain,
)
from torchrl_envs_ext.meltingpot.stock.legend import Legend
from torchrl_envs_ext.meltingpot.stock.settings import Settings, find_script, joined, leaves
from torchrl_envs_ext.meltingpot.stock.spawns import SpawnPoints
from torchrl_envs_ext.meltingpot.stock.typed_map import TypedMap


@dataclasses.dataclass(frozen=True)
class Edits:
    """The arguments that change a game, in Python's own values."""

    typed_map: TypedMap | None
    by_component: overrides.Overrides
    by_prefab: overrides.Overrides
    added: overrides.Overrides
    rules: Rules | None


class Draft:
    """Takes the stock builder's own steps, so that their quirks are kept.

    Args:
        nested: What the config's `lab2d_settings_builder` returned.
        edits: They are applied at once.
        layout_map: The map that the config held, if it holds one.

    Attributes:
        has_stock_rules: Whether we know what the level's Lua needs, and what it makes of an edit.
        map_legend: What each character of a map is.
    """

    def __init__(self, nested: Any, edits: Edits, layout_map: str | None) -> None:
        self._edits, self._layout_map = edits, layout_map
        check_size(nested, edits.typed_map)
        builder = catalogue.stock().load("utils.substrates.builder")
        self._settings = settings = builder.config_dict.ConfigDict(copy.deepcopy(nested)).unlock()
        self._simulation = simulation = settings.simulation
        directory = settings.get("levelDirectory", "")
        self._level, self._in_stock_root = str(Path(directory, settings.levelName)), bool(directory)
        script = find_script(self._level, self._in_stock_root)
        self.has_stock_rules = not checked.difference(source.root(), script)
        self._rules = script.parent.name if self.has_stock_rules else ""
        self._stock_map = maps.as_on_unix(layout_map or str(simulation.get("map", "")))
        self.map_legend = Legend(simulation).words(self._stock_map)
        self._lay_floor()
        if edits.typed_map:
            simulation["map"] = edits.typed_map.text
        overrides.change_components(edits.by_component, simulation, script)
        declaring = script if self.has_stock_rules else None
        overrides.check_prefab_overrides(edits.by_prefab, simulation, declaring)
        builder.apply_prefab_overrides(settings, edits.by_prefab)
        builder.maybe_build_and_add_avatar_objects(settings)
        kinds.add_components(edits.added, simulation)

    def _lay_floor(self) -> None:
        floor, legend = terrain.FLOORS.get(self._rules), self._simulation.get("charPrefabMap")
        prefabs = [*self._simulation.get("prefabs", {})]
        if floor and floor in prefabs and legend and " " not in legend:
            self.map_legend[" "] = floor
            if self._edits.typed_map and " " in self._edits.typed_map.text:
                legend[" "] = floor

    def check_characters(self) -> None:
        if typed := self._edits.typed_map:
            typed.check_characters(self.map_legend)
            typed.warn_of_trailing_spaces(self._stock_map)

    def object_kinds(self, any_map: bool) -> dict[str, kinds.ObjectKind]:
        return kinds.list_kinds(self._simulation, any_map)

    def spawn_shortage(self) -> str:
        """Says what the map lacks for all the players to start, if anything."""
        return SpawnPoints(self._simulation).shortage()

    def check_playable(self) -> None:
        """Refuses edits that do nothing under stock's rules, or that fail in mid-episode."""
        edits, simulation = self._edits, self._simulation
        if edits.typed_map:
            SpawnPoints(simulation).check_destinations()
            players = self._settings.get("numPlayers", 1)
            terrain.check_terrain(self._rules, edits.typed_map, simulation, players)
        if edits.by_component or edits.by_prefab:
            overrides.check_reach(edits.by_component, edits.by_prefab, simulation)

    def flattened(self, warn: bool) -> Settings:
        flat = dict(leaves("", self._settings))
        if "simulation.map" in flat:
            flat["simulation.map"] = maps.checked(flat["simulation.map"], self._layout_map)
        for key in "levelName", "levelDirectory", "env_seed":
            flat.pop(key, None)
        mixer_seed, limit = flat.pop("mixerSeed", None), flat.get("maxEpisodeLengthFrames")
        changes = mends.mended(self._rules, flat, warn) if self.has_stock_rules else {}
        text = joined(flat)
        return Settings(
            level=self._level,
            in_stock_root=self._in_stock_root,
            text=joined(flat | changes) if changes else text,
            frame_limit=None if limit is None else int(float(limit)),
            mixer_seed=mixer_seed,
            stock_text=text,
            rules=self._edits.rules,
        )


def check_size(nested: Any, typed: TypedMap | None) -> None:
    simulation = nested["simulation"]
    text = typed.text if typed else maps.as_on_unix(str(simulation.get("map", "")))
    maps.check_cells(text.strip("\n").split("\n"))
    listed = len(simulation.get("gameObjects", ()))
    maps.check_objects(Legend(simulation).count_objects(text) + listed)
