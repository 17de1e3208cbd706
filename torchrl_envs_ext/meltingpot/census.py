"""Lists every sprite that a substrate can show, whatever the seed."""

from __future__ import annotations

import collections
import hashlib
from collections.abc import Iterator

import numpy as np

from torchrl_envs_ext.meltingpot.depth import most_visible
from torchrl_envs_ext.meltingpot.errors import LuaError
from torchrl_envs_ext.meltingpot.lab2d import world
from torchrl_envs_ext.meltingpot.native import games
from torchrl_envs_ext.meltingpot.observing.sprites import SpriteList
from torchrl_envs_ext.meltingpot.stock.blueprint import MOST_SEEDS, QUIET_SEEDS, Blueprint
from torchrl_envs_ext.tiles.atlas import Atlas

_atlases: dict[bytes, Atlas] = {}


def _samples(blueprint: Blueprint, engine: str) -> Iterator[SpriteList]:
    list_sprites = games.list_sprites if engine == "native" else world.list_sprites
    for seed in range(MOST_SEEDS if blueprint.depends_on_seed else 1):
        try:
            yield list_sprites(blueprint.settings(seed))
        except LuaError as error:
            raise blueprint.explain(error) from None


def take_census(blueprint: Blueprint, engine: str) -> Atlas:
    """Returns the atlas of a substrate and its settings. Equal pixels share an id."""
    firsts = [
        (game.settings(0).level, game.settings(0).text, game.rules) for game in blueprint.games
    ]
    key = hashlib.sha256(f"{engine}{firsts}".encode()).digest()
    if key in _atlases and not blueprint.depends_on_seed:
        return _atlases[key]
    poses: dict[bytes, set[tuple[str, int]]] = collections.defaultdict(set)
    depth = 0
    for game in blueprint.games:
        quiet = 0
        # Only the native engine knows which beams are never drawn, and both must have one depth.
        asks_native = engine == "lua" and not games.obstacle(game)
        for seed, sprites in enumerate(_samples(game, engine)):
            known = len(poses)
            for pose, versions in sprites.versions.items():
                for image in versions:
                    if image[..., 3].any():
                        poses[image.tobytes()].add(pose)
            layered = games.list_sprites(game.settings(seed)) if asks_native else sprites
            depth = max(depth, most_visible(layered))
            quiet = quiet + 1 if len(poses) == known else 0
            if quiet == QUIET_SEEDS:
                break
    entries = sorted((_label(shown), pixels) for pixels, shown in poses.items())
    block = bytes(image.size) + b"".join(pixels for _, pixels in entries)
    images = np.frombuffer(block, np.uint8).reshape(-1, *image.shape).copy()
    _atlases[key] = Atlas(images, ("empty", *_numbered([name for name, _ in entries])), depth)
    return _atlases[key]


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
