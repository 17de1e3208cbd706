"""Generates the worlds that Crafter generates, a whole layer at a time.

Crafter works cell by cell, which takes as long as a short episode. The
arithmetic and the order of random draws here are the same, so the worlds are too.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import opensimplex
from crafter import constants, objects


def generate(world: Any, player: Any) -> None:
    """Fills an empty world, which holds only the player, with land and creatures."""
    x, y = np.indices(world.area)
    distance = np.sqrt((x - player.pos[0]) ** 2 + (y - player.pos[1]) ** 2)
    tunnel = _lay_land(world, x, y, distance)
    land, ids = world._mat_map, world._mat_ids
    open_ground = np.isin(land, [ids[name] for name in constants.walkable])
    chances = [
        ((land == ids["grass"]) & (distance > 3), 0.985, lambda at: objects.Cow(world, at)),
        (open_ground & (distance > 10), 0.993, lambda at: objects.Zombie(world, at, player)),
        (tunnel, 0.95, lambda at: objects.Skeleton(world, at, player)),
    ]
    for cell, creature in _draw(world.random, chances):
        world.add(creature(cell))


def _lay_land(world: Any, x: np.ndarray, y: np.ndarray, distance: np.ndarray) -> np.ndarray:
    """Sets every cell's material, and returns where the tunnels are."""
    noise3 = opensimplex.OpenSimplex(seed=world.random.randint(0, 2**31 - 1)).noise3

    def noise(layer: int, scale: int, where: Any = ..., u: Any = x, v: Any = y) -> np.ndarray:
        """Is NaN outside `where`, so that every comparison there is false."""
        us, vs = ((axis[where] / scale).ravel().tolist() for axis in (u, v))
        values = np.full(x.shape, np.nan)
        found = [noise3(a, b, layer) for a, b in zip(us, vs, strict=True)]
        values[where] = np.reshape(found, values[where].shape)
        return values

    home = 1 / (1 + np.exp(-(4 - distance + 2 * noise(8, 3))))
    wet = noise(3, 15) + 0.15 * noise(3, 5) + 0.1 - 2 * home
    height = (noise(0, 15) + 0.3 * noise(0, 5)) / (1 + 0.3) - (4 * home + 0.3 * wet)

    mountain = (home <= 0.5) & (height > 0.15)
    lowland = (home <= 0.5) & ~mountain
    cave = noise(6, 7, mountain & (height > 0.3)) > 0.15
    tunnel = noise(7, 3, mountain & ~cave, 2 * x, y / 5) > 0.4
    tunnel |= noise(7, 3, mountain & ~cave & ~tunnel, x / 5, 2 * y) > 0.4
    rock = mountain & ~cave & ~tunnel
    beach = noise(4, 9, lowland & (wet > 0.25) & (wet <= 0.35)) > -0.2
    lake = lowland & ~beach & (wet > 0.3)

    land, ids = world._mat_map, world._mat_ids
    land[:] = ids["grass"]
    land[cave | tunnel] = ids["path"]
    land[rock] = ids["stone"]
    land[noise(6, 5, rock & (height > 0.3)) > 0.35] = ids["lava"]
    land[beach] = ids["sand"]
    land[lake] = ids["water"]
    chances = [
        (noise(1, 8, rock) > 0, 0.85, "coal"),
        (noise(2, 6, rock) > 0.4, 0.75, "iron"),
        (rock & (height > 0.18), 0.994, "diamond"),
        (noise(5, 7, lowland & ~beach & ~lake) > 0, 0.8, "tree"),
    ]
    for cell, material in _draw(world.random, chances):
        land[cell] = ids[material]
    return tunnel


def _draw(
    random: np.random.RandomState, chances: Sequence[tuple[np.ndarray, float, Any]]
) -> list[tuple[tuple[int, int], Any]]:
    """Gives each cell the prize of its first chance whose draw is above the bar."""
    won: dict[tuple[int, int], Any] = {}
    for x, y, which in np.argwhere(np.stack([where for where, _, _ in chances], -1)).tolist():
        _, bar, prize = chances[which]
        if (x, y) not in won and random.random_sample() > bar:
            won[x, y] = prize
    return list(won.items())
