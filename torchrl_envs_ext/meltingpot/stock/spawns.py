"""Finds the spawn points that a map lacks, in the characters of its legend."""

from __future__ import annotations

import collections
import contextlib
from typing import Any

import numpy as np

from torchrl_envs_ext.meltingpot.stock import components
from torchrl_envs_ext.meltingpot.stock.legend import Legend

# A map's random choices may leave too few points in at most this share of the episodes.
_MOST_RISK = 1e-6
_DESTINATIONS = {
    ("Avatar", "postInitialSpawnGroup"): "where zapped players come back",
    ("Voting", "spawnGroup"): "where the players meet to vote",
    ("Progress", "teleport_spawn_group"): "where players who are out wait",
}


class SpawnPoints:
    """The groups of cells where avatars start, or are sent later, and how many the map has."""

    def __init__(self, simulation: Any) -> None:
        self._map, self._legend = str(simulation.get("map", "")), Legend(simulation)
        self._starting: collections.Counter[str] = collections.Counter()
        self._destinations: dict[str, str] = {}
        self._prefabs: dict[str, set[str]] = collections.defaultdict(set)
        self._listed: collections.Counter[str] = collections.Counter()
        removers = 0
        for _, prefab, entry in components.instances(simulation):
            name, given = entry["component"], entry.get("kwargs", {})
            if name == "StateManager":
                self._note_groups(prefab, given)
            elif prefab is None:
                if name == "Avatar":
                    self._starting[str(given.get("spawnGroup"))] += 1
                removers += name == "Zapper" and _can_remove(given)
                for (component, argument), meaning in _DESTINATIONS.items():
                    if component == name and argument in given:
                        self._destinations[str(given[argument])] = meaning
        if not removers or self._starting.total() == 1:
            zapped = _DESTINATIONS["Avatar", "postInitialSpawnGroup"]
            self._destinations = {k: v for k, v in self._destinations.items() if v != zapped}

    def _note_groups(self, prefab: str | None, given: Any) -> None:
        with contextlib.suppress(AttributeError, TypeError):  # The engine says what is wrong.
            states = given.get("stateConfigs", ())
            for group in {group for state in states for group in state.get("groups", ())}:
                if prefab is None:
                    self._listed[group] += 1
                else:
                    self._prefabs[group].add(prefab)

    def _lack(self, group: str, needed: int) -> tuple[str, str] | None:
        """If the map has too few of a group, returns its characters and how many there are."""
        chances = self._legend.chances(self._prefabs[group])
        cells = {character: self._map.count(character) for character in chances}
        certain = self._listed[group] + sum(n for c, n in cells.items() if chances[c] == 1)
        if not chances or certain >= needed:
            return None
        drawn = [chances[c] for c, n in cells.items() if chances[c] < 1 for _ in range(n)]
        too_few = np.ones(1)  # How likely each count is, of those that are not enough.
        for chance in drawn:
            too_few = np.convolve(too_few, [1 - chance, chance])[: needed - certain]
        if too_few.sum() <= _MOST_RISK:
            return None
        luck = f", and {len(drawn)} more that are there only by chance" if drawn else ""
        return " or ".join(map(repr, chances)), f"{certain}{luck}"

    def shortage(self) -> str:
        """Returns a sentence for each kind of start that the map has too few of."""
        return "".join(
            f" It needs {players} of {lack[0]}, and has {lack[1]}."
            for group, players in self._starting.items()
            if (lack := self._lack(group, players))
        )

    def check_destinations(self) -> None:
        for group, meaning in self._destinations.items():
            if lack := self._lack(group, 1):
                raise ValueError(f"ascii_map has no {lack[0]}, {meaning}. Add some.")


def _can_remove(zapper: Any) -> bool:
    cooldown = zapper.get("cooldownTime")
    fires = not (isinstance(cooldown, int | float) and cooldown < 0)
    return fires and zapper.get("removeHitPlayer") is not False
