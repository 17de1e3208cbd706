"""Puts into words what the player sees, holds and just did."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from crafter import constants

from torchrl_envs_ext.crafter import internal
from torchrl_envs_ext.crafter.game import Cell
from torchrl_envs_ext.protocol import Arrays, Field

_CREATURES = {
    "cow": "cow",
    "zombie": "zombie",
    "skeleton": "skeleton",
    "plant": "plant",
    "plant-ripe": "ripe plant",
    **{f"arrow-{way}": "arrow" for way in ("left", "right", "up", "down")},
}
THINGS = tuple(sorted({*constants.materials, *_CREATURES.values()}))
_NEEDS = {"health": "hurt", "food": "hungry", "drink": "thirsty", "energy": "tired"}
_FELT_UP_TO = 4

SCENE_FIELD = Field((len(THINGS) + 1,), np.uint8)
_SEEN, _FACED = 1, 2


def encode(cells: Iterable[Cell], faced: Cell, asleep: bool) -> list[int]:
    marks: dict[str | None, int] = {}
    for material, texture in set(cells):
        marks[material] = marks[_CREATURES.get(texture or "")] = _SEEN
    marks[_CREATURES.get(faced[1] or "", faced[0])] = _FACED
    return [*(marks.get(thing, 0) for thing in THINGS), asleep]


def phrase(name: str) -> str:
    """Returns the words for an item or an achievement."""
    return name.replace("_", " ")


@dataclasses.dataclass(frozen=True, eq=False)
class Scene:
    """The player's situation after a step."""

    sees: Sequence[str]
    faces: str | None
    asleep: bool
    inventory: Mapping[str, int]
    achievements: Mapping[str, int]

    @classmethod
    def read(cls, arrays: Arrays, row: int) -> Scene:
        keys = (internal.SCENE, ("inventory",), ("achievements",))
        marks, inventory, achievements = (arrays[key][row].tolist() for key in keys)
        things = dict(zip(THINGS, marks[:-1], strict=True))
        return cls(
            [thing for thing, mark in things.items() if mark],
            next((thing for thing, mark in things.items() if mark == _FACED), None),
            bool(marks[-1]),
            dict(zip(constants.items, inventory, strict=True)),
            dict(zip(constants.achievements, achievements, strict=True)),
        )

    def caption(self, did: Sequence[str] = ()) -> str:
        """Returns the built-in caption."""
        held = [f"{n} {phrase(k)}" for k, n in self.inventory.items() if n and k not in _NEEDS]
        states = [word for need, word in _NEEDS.items() if self.inventory[need] <= _FELT_UP_TO]
        sentences = {
            "You see": self.sees,
            "You face": [self.faces] if self.faces else [],
            "You have": held or ["nothing"],
            "You are": states + ["asleep"] * self.asleep,
            "You just did": did,
        }
        return " ".join(f"{start} {', '.join(rest)}." for start, rest in sentences.items() if rest)
