"""Lists every sprite that a substrate can show, whatever the seed."""

from __future__ import annotations

import collections
import hashlib
from collections.abc import Iterator

import numpy as np

from torchrl_envs_ext.meltingpot.errors import LuaError
from torchrl_envs_ext.meltingpot.lab2d import world
from torchrl_envs_ext.meltingpot.native import games
from torchrl_envs_ext.meltingpot.observing.sprites import SpriteList
from torchrl_envs_ext.meltingpot.stock.blueprint import Blueprint
from torchrl_envs_ext.tiles.atlas import Atlas

# Settings that depend on the seed are sampled until this many add no sprite.
_QUIET_SEEDS = 24
_MAX_SEEDS = 200
_atlases: dict[bytes, Atlas] = {}


def _samples(blueprint: Blueprint, engine: str) -> Iterator[SpriteList]:
    list_sprites = games.list_sprites if engine == "native" else world.list_sprites
    for seed in range(_MAX_SEEDS if blueprint.depends_on_seed else 1):
        try:
            yield list_sprites(blueprint.settings(seed))
        except LuaError as error:
            raise blueprint.explain(error) from None


def take_census(blueprint: Blueprint, engine: str) -> Atlas:
    """Returns the atlas of a substrate and its settings. Equal pixels share an id."""
    firsts = [(game.settings(0).level, game.settings(0).text) for game in blueprint.games]
    key = hashlib.sha256(f"{engine}{firsts}".encode()).digest()
    if key in _atlases and not blueprint.depends_on_seed:
        return _atlases[key]
    poses: dict[bytes, set[tuple[str, int]]] = collections.defaultdict(set)
    depth = 0
    for game in blueprint.games:
        quiet = 0
        for sprites in _samples(game, engine):
            known = len(poses)
            for pose, versions in sprites.versions.items():
                for image in versions:
                    if image[..., 3].any():
                        poses[image.tobytes()].add(pose)
            depth = max(depth, _depth(sprites))
            quiet = quiet + 1 if len(poses) == known else 0
            if quiet == _QUIET_SEEDS:
                break
    entries = sorted((_label(shown), pixels) for pixels, shown in poses.items())
    block = bytes(image.size) + b"".join(pixels for _, pixels in entries)
    images = np.frombuffer(block, np.uint8).reshape(-1, *image.shape).copy()
    _atlases[key] = Atlas(images, ("empty", *_numbered([name for name, _ in entries])), depth)
    return _atlases[key]


def _depth(sprites: SpriteList) -> int:
    """Returns the most sprites that can be seen in one cell."""
    depth = 0
    for names in sprites.layers:
        shown = {m.get(name, name) for name in names for m in ({}, *sprites.maps)}
        alphas = [
            image[..., 3]
            for name in shown
            for facing in range(4)
            for image in sprites.versions.get((name, facing), ())
        ]
        if any(alpha.any() and (depth == 0 or alpha.min() < 255) for alpha in alphas):
            depth += 1
    return max(depth, 1)


def _label(poses: set[tuple[str, int]]) -> str:
    """Returns "Wall" for a sprite that never turns, "Avatar.N" for one that does."""
    turns: dict[str, str] = collections.defaultdict(str)
    for name, facing in sorted(poses):
        turns[name] += "NESW"[facing]
    return "|".join(name if len(t) == 4 else f"{name}.{t}" for name, t in turns.items())


def _numbered(labels: list[str]) -> Iterator[str]:
    """Tells apart the looks that one name can have."""
    total, seen = collections.Counter(labels), collections.Counter[str]()
    for label in labels:
        seen[label] += 1
        yield label if total[label] == 1 else f"{label}#{seen[label]}"
