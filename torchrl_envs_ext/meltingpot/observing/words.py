"""Turns the names of tile ids into words."""

from __future__ import annotations

import collections
import colorsys
import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from torchrl_envs_ext.tiles.atlas import Atlas

OF_PLAYERS = re.compile("avatar|player|other|self", re.IGNORECASE)
_FACINGS = {"N": "your way", "E": "to your right", "S": "against your way", "W": "to your left"}
# Words that only tell apart the pieces from which one thing is drawn.
_NOISE = re.compile(r"sprite|[nesw]|[ns][ew]|ew|ns|north|east|south|west|corner|inner|edge|offset")
# The hue, in degrees, up to which each name holds.
_HUES = {15: "red", 42: "orange", 68: "yellow", 165: "green", 270: "blue", 335: "purple"}


class Phrase(NamedTuple):
    thing: str
    facing: str
    """Of a player's sprite, against the viewer's; otherwise empty."""

    def __str__(self) -> str:
        return f"{self.thing} facing {self.facing}" if self.facing else self.thing


def phrases(atlas: Atlas) -> list[Phrase]:
    """Returns what each id is. Where different things have the same words, colours are added."""
    said = [in_words(name) for name in atlas.names]
    alike = collections.defaultdict(list)
    for number, name in enumerate(atlas.names):
        alike[said[number], frozenset(facing for _, facing in _poses(name))].append(number)
    for (phrase, _), ids in alike.items():
        if len({_identity(atlas.names[number]) for number in ids}) > 1:
            for number, colour in zip(ids, _colours(atlas.sprites[ids]), strict=True):
                said[number] = phrase._replace(thing=f"{colour} {phrase.thing}")
    return said


def in_words(tile_name: str) -> Phrase:
    """Turns "NeWallCorner.N|WallEast.S" into "wall", and "Avatar3.E" into "avatar 3 facing..."."""
    poses = _poses(tile_name)
    names = [split_words(name).split() for name, _ in poses]
    # A number means nothing unless all the sprites that look the same have it there.
    shared = set.intersection(*(set(enumerate(words)) for words in names))
    things = dict.fromkeys(
        " ".join(w for at, w in enumerate(words) if not (at and w.isdigit()) or (at, w) in shared)
        for words in names
    )
    if len(things) > 2:
        columns = zip(*(thing.split() for thing in things), strict=False)
        start = [words[0] for words in itertools.takewhile(lambda c: len({*c}) == 1, columns)]
        things = {" ".join(start): None} if start else things
    text, facings = " or ".join(things), {facing for _, facing in poses}
    turns = OF_PLAYERS.search(text) and len(facings) == 1
    return Phrase(text, _FACINGS.get(facings.pop(), "") if turns else "")


def split_words(name: str) -> str:
    found = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", name.partition("_PTID")[0])
    words = [word.lower() for word in found]
    text = " ".join([word for word in words if not _NOISE.fullmatch(word)] or words)
    return re.sub(r"(?<=water) \d+", "", text)  # The frames of its ripples.


def _poses(tile_name: str) -> list[tuple[str, str]]:
    parts = (part.partition(".") for part in tile_name.partition("#")[0].split("|"))
    return [(name, facing) for name, _, facing in parts]


def _identity(tile_name: str) -> tuple[frozenset[str], str]:
    """Is the same for the pieces of one thing, such as a wall's corners."""
    names = frozenset(split_words(name) for name, _ in _poses(tile_name))
    return names, tile_name.partition("#")[2]


def _colours(sprites: np.ndarray) -> list[str]:
    """Names the colour of the pixels in which each sprite differs. No two names are the same."""
    differs = (sprites != sprites[0]).any((0, 3))
    means = [
        tuple(np.average(pixels[:, :3], axis=0, weights=pixels[:, 3] + 1e-9) / 255)
        for pixels in sprites[:, differs]
    ]
    names = [_colour_name(mean) for mean in means]
    seen = collections.Counter[str]()
    for index in sorted(range(len(means)), key=means.__getitem__):
        seen[name := names[index]] += 1
        names[index] = name if seen[name] == 1 else f"{name} ({seen[name]})"
    return names


def _colour_name(rgb: Sequence[float]) -> str:
    hue, saturation, value = colorsys.rgb_to_hsv(*rgb)
    if saturation < 0.15 or value < 0.15:
        return "black" if value < 0.25 else "grey" if value < 0.8 else "white"
    return next((name for last, name in _HUES.items() if 360 * hue < last), "red")
