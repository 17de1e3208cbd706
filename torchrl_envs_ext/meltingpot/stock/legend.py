"""What the characters of a map stand for."""

from __future__ import annotations

import collections
import math
from collections.abc import Collection, Iterator
from typing import Any

from torchrl_envs_ext.meltingpot.stock.values import as_python

EMPTY = "empty"


class Legend:
    """A game's `charPrefabMap`. An entry names a prefab, or lists entries: "all", or a "choice"."""

    def __init__(self, simulation: Any) -> None:
        given = as_python(simulation.get("charPrefabMap") or {})
        self._entries = {str(key).replace("$", "."): entry for key, entry in given.items()}
        self._known = set(simulation.get("prefabs", {}).keys())

    def words(self, stock_map: str) -> dict[str, str]:
        """Says what each character is. Those of the stock map that stand for nothing are empty.

        Substrates share legends, so some entries name a prefab that this one lacks.
        """
        lacking = {each for each in self._entries if not self.prefabs(each) <= self._known}
        return {
            each: _spell(self._entries[each]) if each in self._entries else EMPTY
            for each in sorted({" ", *self._entries, *stock_map} - {"\n", *lacking})
        }

    def prefabs(self, characters: str | None = None) -> set[str]:
        """Returns the prefabs that some characters can place; by default, that any can."""
        chosen = self._entries.keys() & set(self._entries if characters is None else characters)
        return {prefab for each in chosen for prefab in _placed(self._entries[each])}

    def chances(self, prefabs: Collection[str]) -> dict[str, float]:
        """Returns how likely each character is to place one of `prefabs`, where it can."""
        chances = {each: _chance(entry, prefabs) for each, entry in self._entries.items()}
        return {each: chance for each, chance in chances.items() if chance}

    def most_in_a_cell(self, prefabs: Collection[str]) -> dict[str, int]:
        """Returns how many of `prefabs` each character can place at once."""
        return {each: _most(entry, prefabs) for each, entry in self._entries.items()}

    def count_objects(self, ascii_map: str) -> int:
        """Each option of a random choice counts."""
        cells = collections.Counter(ascii_map)
        return sum(cells[each] * len([*_placed(entry)]) for each, entry in self._entries.items())


def _is_list(entry: Any) -> bool:
    return isinstance(entry, dict) and {"list", "type"} <= entry.keys()


def _placed(entry: Any) -> Iterator[str]:
    if not _is_list(entry):
        yield str(entry)
        return
    items = entry["list"]
    if entry["type"] == "choice":  # An option is repeated to make it likelier.
        items = {repr(item): item for item in items}.values()
    for item in items:
        yield from _placed(item)


def _most(entry: Any, prefabs: Collection[str]) -> int:
    if not _is_list(entry):
        return int(str(entry) in prefabs)
    counts = [_most(item, prefabs) for item in entry["list"]]
    return max(counts, default=0) if entry["type"] == "choice" else sum(counts)


def _chance(entry: Any, prefabs: Collection[str]) -> float:
    if not _is_list(entry):
        return float(str(entry) in prefabs)
    chances = [_chance(item, prefabs) for item in entry["list"]]
    if entry["type"] == "choice":
        return sum(chances) / max(len(chances), 1)
    return 1 - math.prod(1 - chance for chance in chances)


def _spell(entry: Any, nested: bool = False) -> str:
    if not _is_list(entry):
        return str(entry)
    parts = dict.fromkeys(_spell(item, True) for item in entry["list"])
    text = (" or " if entry["type"] == "choice" else " + ").join(parts)
    return f"({text})" if nested and len(parts) > 1 else text
