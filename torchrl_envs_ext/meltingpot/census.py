"""Lists every sprite that a substrate can show, whatever the seed."""

from __future__ import annotations

import collections
import hashlib
from collections.abc import Iterator

import numpy as np

from torchrl_envs_ext.meltingpot.blueprint import Blueprint, Settings
from torchrl_envs_ext.meltingpot.engine import World
from torchrl_envs_ext.meltingpot.scene import Sprites
from torchrl_envs_ext.tiles.atlas import Atlas

# Settings that depend on the seed are sampled until this many add no sprite.
_QUIET_SEEDS = 24
_MAX_SEEDS = 200
_atlases: dict[bytes, Atlas] = {}


def _samples(blueprint: Blueprint) -> Iterator[Settings]:
    return map(blueprint.settings, range(_MAX_SEEDS if blueprint.depends_on_seed else 1))


def take_census(blueprint: Blueprint) -> Atlas:
    """Returns the atlas of a substrate and its settings. Equal pixels share an id."""
    first = blueprint.settings(0)
    key = hashlib.sha256(f"{first.level}{first.text}".encode()).digest()
    if key in _atlases and not blueprint.depends_on_seed:
        return _atlases[key]
    names: dict[bytes, set[str]] = collections.defaultdict(set)
    depth = quiet = 0
    for settings in _samples(blueprint):
        world = World(settings, 0, census=True)
        sprites = Sprites(world.read("EXT.SPRITES"), world.read("EXT.PIXELS").tobytes())
        world.check()
        known = len(names)
        for slot, versions in sprites.versions.items():
            for image in versions:
                if image[..., 3].any():
                    names[image.tobytes()].add(sprites.slots[slot])
        depth = max(depth, _depth(sprites))
        quiet = quiet + 1 if len(names) == known else 0
        if quiet == _QUIET_SEEDS:
            break
    entries = sorted((_label(slots), image) for image, slots in names.items())
    pixels = bytes(len(entries[0][1])) + b"".join(image for _, image in entries)
    images = np.frombuffer(pixels, np.uint8).reshape(-1, *sprites.size, 4).copy()
    _atlases[key] = Atlas(images, ("empty", *_numbered([name for name, _ in entries])), depth)
    return _atlases[key]


def _depth(sprites: Sprites) -> int:
    """Returns the most sprites that can be seen in one cell."""
    depth = 0
    for _, names in sprites.layers:
        shown = {m.get(name, name) for name in names for m in ({}, *sprites.maps)}
        alphas = [
            image[..., 3]
            for name in shown
            for turn in range(4)
            for image in sprites.versions.get(sprites.first_slot[name] + turn, ())
        ]
        if any(alpha.any() and (depth == 0 or alpha.min() < 255) for alpha in alphas):
            depth += 1
    return max(depth, 1)


def _label(slots: set[str]) -> str:
    """Returns "Wall" for a sprite that never turns, "Avatar.N" for one that does."""
    turns: dict[str, str] = collections.defaultdict(str)
    for slot in sorted(slots, key=lambda slot: (slot[:-2], "NESW".index(slot[-1]))):
        turns[slot[:-2]] += slot[-1]
    return "|".join(name if len(t) == 4 else f"{name}.{t}" for name, t in turns.items())


def _numbered(labels: list[str]) -> Iterator[str]:
    """Tells apart the looks that one name can have."""
    total, seen = collections.Counter(labels), collections.Counter[str]()
    for label in labels:
        seen[label] += 1
        yield label if total[label] == 1 else f"{label}#{seen[label]}"
