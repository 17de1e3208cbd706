"""Finds the spawn points that a typed map lacks, in the characters of its legend."""

from __future__ import annotations

import collections
import contextlib
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

from torchrl_envs_ext.meltingpot.stock import components


def _prefabs_of(entry: Any) -> Iterator[str]:
    if isinstance(entry, str):
        yield entry
    elif hasattr(entry, "get"):
        for item in entry.get("list", ()):
            yield from _prefabs_of(item)


class SpawnPoints:
    """Which characters the avatars start on and come back on, and how many the map has."""

    def __init__(self, simulation: Any, legend: Mapping[str, Any]) -> None:
        self._map: str = simulation["map"]
        self._starting: collections.Counter[str] = collections.Counter()
        self._returning: set[str] = set()
        groups = collections.defaultdict(set)
        for _, prefab, entry in components.instances(simulation):
            given = entry.get("kwargs", {})
            if entry["component"] == "Avatar" and prefab is None:
                self._starting[str(given.get("spawnGroup"))] += 1
                self._returning.add(str(given.get("postInitialSpawnGroup")))
            with contextlib.suppress(AttributeError, TypeError):  # The engine says what is wrong.
                for state in given.get("stateConfigs", ()):
                    groups[prefab].update(state.get("groups", ()))
        self._characters = collections.defaultdict(list)
        for character, entry in legend.items():
            for group in {group for prefab in _prefabs_of(entry) for group in groups[prefab]}:
                self._characters[group].append(character)

    def _count(self, group: str) -> int:
        return sum(map(self._map.count, self._characters[group]))

    def _named(self, group: str) -> str:
        return " or ".join(map(repr, self._characters[group]))

    def shortage(self) -> str:
        """Returns a sentence for each kind of start that the map has too few of."""
        return "".join(
            f" It needs {players} of {self._named(group)}, and has {self._count(group)}."
            for group, players in self._starting.items()
            if self._characters[group] and self._count(group) < players
        )

    def warn_if_nobody_can_return(self) -> None:
        for group in self._returning:
            if self._characters[group] and not self._count(group) and not self.shortage():
                warnings.warn(
                    f"ascii_map has no {self._named(group)}, where players come back after leaving "
                    "the map. The episode will raise an error when one is due. Add some.",
                    stacklevel=2,
                )
