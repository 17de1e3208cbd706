"""A player's view as plain text. It is made from tile ids, which say no more than the pixels."""

from __future__ import annotations

import collections
from collections.abc import Mapping, Sequence

import numpy as np

from torchrl_envs_ext.meltingpot.observing.words import OF_PLAYERS, Phrase, split_words

_UNSEEN = {"empty", "OutOfView"}


def _place(ahead: int, right: int) -> str:
    parts = [
        f"{abs(distance)} {names[distance < 0]}"
        for distance, names in ((ahead, ("ahead", "behind")), (right, ("right", "left")))
        if distance
    ]
    return " ".join(parts) or "here"


def describe_view(
    tiles: np.ndarray,
    names: Sequence[str],
    phrases: Sequence[Phrase],
    eye: tuple[int, int],
    places: int | None,
) -> list[str]:
    """Returns a line for each thing, the nearest first. `eye` is the player's row and column."""
    if all(names[i] == "empty" or "OutOf" in names[i] for i in np.unique(tiles)):
        return ["You are off the map, and see nothing."]
    cells, lines = collections.defaultdict(set), []
    for row, column, depth in np.argwhere(tiles).tolist():
        name, phrase = names[number := tiles[row, column, depth]], phrases[number]
        if (row, column) == eye and OF_PLAYERS.match(name):
            if phrase.thing != "self":  # Else the game draws every player alike to itself.
                lines.append(f"you: {phrase.thing}")
        elif name not in _UNSEEN:
            cells[str(phrase)].add((eye[0] - row, column - eye[1]))

    def nearness(cell: tuple[int, int]) -> tuple[int, ...]:
        return abs(cell[0]) + abs(cell[1]), -cell[0], cell[1]

    ordered = {thing: sorted(found, key=nearness) for thing, found in cells.items()}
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

    return [f"{split_words(name)}: {text(value)}" for name, value in sorted(values.items())]
