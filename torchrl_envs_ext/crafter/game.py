"""Plays a `crafter.Env` reproducibly, and without its drawing."""

from __future__ import annotations

import collections
import contextlib
import dataclasses
import functools
import zlib
from collections.abc import Iterator
from typing import Any

import crafter
import numpy as np

from torchrl_envs_ext.crafter import terrain
from torchrl_envs_ext.protocol import Ending

NIGHT_BELOW = 0.5
NOISE_RANGE = (32, 127)
_STANDARD_SIZE = 64

Cell = tuple[str | None, str | None]
"""A material (None beyond the world's edge) and the texture of what stands on it."""


@dataclasses.dataclass(frozen=True, eq=False)
class Sight:
    """All that a picture of one moment needs, at any size."""

    cells: list[Cell]
    """The view, row by row."""
    inventory: dict[str, int]
    daylight: float
    asleep: bool
    noise: np.ndarray | None
    """The night's noise, as Crafter draws it for a picture of the standard size."""
    seed: int
    step: int


class _ByArrival(dict[Any, None]):
    """Replaces the sets that Crafter despawns from, whose order follows addresses."""

    def add(self, creature: Any) -> None:
        self[creature] = None

    def remove(self, creature: Any) -> None:
        del self[creature]


def _nothing() -> None:
    pass


def _distance(player: Any, target: Any) -> int:
    """Crafter asks this of every creature in every frame; plain integers are faster."""
    (x, y), (u, v) = player.pos.tolist(), np.asarray(getattr(target, "pos", target)).tolist()
    return abs(x - u) + abs(y - v)


class CrafterGame:
    """Steps by the rules of `env.step`; `frame` is what the player now sees."""

    def __init__(self, env: Any) -> None:
        self.env = env
        self.columns, self.rows = env._local_view._grid.tolist()
        self._noise_shape = tuple(env._local_view._grid * (_STANDARD_SIZE // env._view))

    @property
    def player(self) -> Any:
        return self.env._player

    @contextlib.contextmanager
    def _blind(self) -> Iterator[None]:
        env, semantic = self.env, self.env._sem_view
        env._obs = env._sem_view = _nothing
        try:
            yield
        finally:
            env._sem_view = semantic
            del env._obs

    def reset(self, seed: int) -> None:
        """Starts the first episode of `crafter.Env(seed=seed)`."""
        env, self._seed = self.env, seed
        if type(env).reset is crafter.Env.reset:
            self._build_world()
        else:
            own, env._seed, env._episode = env._seed, seed, 0
            try:
                with self._blind():
                    env.reset()
            finally:
                env._seed = own
        env._player.distance = functools.partial(_distance, env._player)
        world = env._world
        world._chunks = collections.defaultdict(
            _ByArrival, {chunk: _ByArrival() for chunk in world._chunks}
        )
        for creature in world.objects:
            world._chunks[world.chunk_key(creature.pos)].add(creature)
        self.frame = self._look()

    def _build_world(self) -> None:
        env, world = self.env, self.env._world
        world.reset(seed=hash((self._seed, 1)) % (2**31 - 1))
        env._step, env._unlocked = 0, set()
        env._update_time()
        env._player = crafter.objects.Player(world, [side // 2 for side in world.area])
        env._last_health = env._player.health
        world.add(env._player)
        terrain.generate(world, env._player)

    def step(self, action: int) -> tuple[float, Ending]:
        """Returns the reward, even if the env was built with `reward=False`, and the ending."""
        env = self.env
        with self._blind():
            _, reward, done, info = env.step(action)
        self.frame = self._look()
        ending = Ending.NONE
        if done:
            late = bool(env._length) and env._step >= env._length
            dead = info["discount"] == 0 or not late
            ending = Ending(dead * Ending.TERMINATED | late * Ending.TRUNCATED)
        return (reward if env._reward else info["reward"]), ending

    def _look(self) -> Sight:
        world, player = self.env._world, self.player
        x, y = player.pos.tolist()
        left, top = x - self.columns // 2, y - self.rows // 2
        x0, y0 = max(left, 0), max(top, 0)
        window = np.s_[x0 : left + self.columns, y0 : top + self.rows]
        names, things = world._mat_names, world._objects
        cells: list[Cell] = [(None, None)] * (self.columns * self.rows)
        start = (y0 - top) * self.columns + x0 - left
        for materials, indices in zip(
            world._mat_map[window].T.tolist(), world._obj_map[window].T.tolist(), strict=True
        ):
            cells[start : start + len(materials)] = [
                (names[material], things[index].texture if index else None)
                for material, index in zip(materials, indices, strict=True)
            ]
            start += self.columns
        noise = None
        if world.daylight < NIGHT_BELOW:
            # Crafter's picture takes these draws from the game's generator. Taking
            # them once a frame keeps its episodes, whatever is drawn and at what size.
            noise = world.random.uniform(*NOISE_RANGE, self._noise_shape).T
        return Sight(
            cells,
            player.inventory.copy(),
            float(world.daylight),
            player.sleeping,
            noise,
            self._seed,
            self.env._step,
        )

    def checksum(self) -> int:
        """Sums up the land, where the creatures are, and the inventory."""
        world, held = self.env._world, repr([*map(int, self.player.inventory.values())])
        return zlib.crc32(world._obj_map, zlib.crc32(world._mat_map, zlib.crc32(held.encode())))

    def semantic_names(self) -> tuple[str, ...]:
        """Returns what each value of Crafter's semantic map stands for."""
        view = self.env._sem_view
        creatures = (kind.__name__.lower() for kind in view._obj_ids)
        return (*(material or "nothing" for material in view._mat_ids), *creatures)

    def faced(self) -> Cell:
        """Returns the cell in front of the player."""
        material, thing = self.env._world[self.player.pos + self.player.facing]
        return material, thing and thing.texture
