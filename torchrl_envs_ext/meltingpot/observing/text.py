"""A player's view as plain text. It is made from tile ids, which say no more than the pixels."""

from __future__ import annotations

import collections
import functools
import itertools
import re
from collections.abc import Mapping, Sequence

import numpy as np

_UNSEEN = {"empty", "OutOfView"}
_OF_PLAYERS = re.compile("avatar|player|other|self", re.IGNORECASE)
_FACINGS = {"N": "your way", "E": "to your right", "S": "against your way", "W": "to your left"}
# Words that only tell apart the pieces from which one thing is drawn.
_NOISE = re.compile(r"sprite|[nesw]|[ns][ew]|ew|ns|north|east|south|west|corner|inner|edge|offset")


@functools.lru_cache(maxsize=4096)
def in_words(tile_name: str) -> str:
    """Turns "NeWallCorner.N|WallEast.S" into "wall", and "Avatar3.E" into "avatar 3, facing..."."""
    poses = [part.partition(".") for part in tile_name.partition("#")[0].split("|")]
    things = dict.fromkeys(_words(name) for name, _, _ in poses)
    if len(things) > 1:  # Numbers mean nothing where those that have them look the same.
        things = dict.fromkeys(re.sub(r" \d+", "", thing) for thing in things)
    if len(things) > 2:
        columns = zip(*(thing.split() for thing in things), strict=False)
        shared = [words[0] for words in itertools.takewhile(lambda c: len({*c}) == 1, columns)]
        things = {" ".join(shared): None} if shared else things
    text, facings = " or ".join(things), {facing for _, _, facing in poses}
    if _OF_PLAYERS.search(text) and len(facings) == 1 and (facing := _FACINGS.get(*facings)):
        return f"{text} facing {facing}"
    return text


def _words(name: str) -> str:
    found = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", name.partition("_PTID")[0])
    words = [word.lower() for word in found]
    text = " ".join([word for word in words if not _NOISE.fullmatch(word)] or words)
    return re.sub(r"(?<=water) \d+", "", text)  # The frames of its ripples.


def _place(ahead: int, right: int) -> str:
    parts = [
        f"{abs(distance)} {names[distance < 0]}"
        for distance, names in ((ahead, ("ahead", "behind")), (right, ("right", "left")))
        if distance
    ]
    return " ".join(parts) or "here"


def describe_view(
    tiles: np.ndarray, names: Sequence[str], eye: tuple[int, int], places: int | None
) -> list[str]:
    """Returns a line for each thing, the nearest first. `eye` is the player's row and column."""
    if all(names[i] == "empty" or "OutOf" in names[i] for i in np.unique(tiles)):
        return ["You are off the map, and see nothing."]
    cells = collections.defaultdict(set)
    for row, column, depth in np.argwhere(tiles).tolist():
        name = names[tiles[row, column, depth]]
        is_own = (row, column) == eye and _OF_PLAYERS.match(name) is not None
        if name not in _UNSEEN and not is_own:
            cells[in_words(name)].add((eye[0] - row, column - eye[1]))

    def nearness(cell: tuple[int, int]) -> tuple[int, ...]:
        return abs(cell[0]) + abs(cell[1]), -cell[0], cell[1]

    ordered = {thing: sorted(found, key=nearness) for thing, found in cells.items()}
    lines = []
    for thing in sorted(ordered, key=lambda thing: (nearness(ordered[thing][0]), thing)):
        shown = [_place(*cell) for cell in ordered[thing][:places]]
        more = len(ordered[thing]) - len(shown)
        lines.append(f"{thing}: {', '.join(shown)}" + (f", and {more} more" if more else ""))
    return lines


def describe_values(values: Mapping[str, np.ndarray]) -> list[str]:
    def text(value: np.ndarray) -> str:
        if value.ndim == 0:
            return f"{value:.3g}"
        if value.ndim == 1 and len(used := np.trim_zeros(value, "b")) < len(value) - 8:
            return ", ".join([*map(text, used), f"{len(value) - len(used)} zeros"])
        return ("; " if value.ndim > 1 else ", ").join(map(text, value))

    return [f"{_words(name)}: {text(value)}" for name, value in sorted(values.items())]
