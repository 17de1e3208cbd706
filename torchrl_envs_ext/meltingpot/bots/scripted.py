"""Scripted players for three families of games. They are not DeepMind's bots.

They read the whole map, so they play on any, and they never zap.
"""

from __future__ import annotations

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from torchrl_envs_ext import _checks
from torchrl_envs_ext.meltingpot.bots import walking
from torchrl_envs_ext.meltingpot.bots.base import Bot, BotRunner
from torchrl_envs_ext.meltingpot.bots.observations import BotObservations, BotSlot, places_of
from torchrl_envs_ext.meltingpot.census import take_census
from torchrl_envs_ext.protocol import Failures

PREFIX = "scripted:"
# An apple grows back fastest with this many others within two cells.
_APPLES_TO_LEAVE = 3
# Apples grow faster the less of the river is dirty, and not at all from 40%.
_DIRTY_ENOUGH, _CLEAN_ENOUGH = 0.25, 0.15
_RESOURCES_TO_HOLD = 5
_REACH = 3
# Two who mirror each other's steps would never meet, or pass.
_CHANCE_TO_PAUSE = 0.1


class _Scene:
    """What some players go by in one frame. Every array has an entry for each of them.

    Attributes:
        memory: A number that each keeps during the episode, from 0.
    """

    def __init__(self, runner: _ScriptedRunner, slots: Sequence[BotSlot]) -> None:
        seen, rows = runner.observations, [slot.row for slot in slots]
        self._names, self._tiles = runner.atlas.names, seen.world_tiles(rows, runner.atlas)
        self._slot = np.repeat(np.arange(len(slots)), [len(slot.players) for slot in slots])
        self.players = np.concatenate([slot.players for slot in slots])
        everyone = seen.places(rows)
        own = everyone[self._slot, self.players]
        self.places, self.facing, self.on_map = own[:, 1::-1].clip(0), own[:, 2], own[:, 3] > 0
        self.own_cell = np.arange(len(own)), *self.places.T
        taken = np.zeros(self._tiles.shape[:3], np.bool_)
        slot, player = everyone[..., 3].nonzero()
        taken[slot, everyone[slot, player, 1], everyone[slot, player, 0]] = True
        self.others = taken[self._slot]
        self.others[self.own_cell] &= ~self.on_map
        self.memory = np.concatenate([slot.state for slot in slots])
        self.read = functools.partial(seen.read, slots=slots)

    def showing(self, word: str) -> np.ndarray:
        """Returns the cells of each map in which a sprite's name starts with `word`."""
        ids = [i for i, name in enumerate(self._names) if name.startswith(word)]
        layers = np.moveaxis(np.isin(self._tiles, ids, kind="table"), -1, 0)
        return functools.reduce(np.logical_or, layers)[self._slot]


@dataclasses.dataclass
class _Plan:
    goals: np.ndarray
    """Cells to walk to."""
    shunned: np.ndarray | None = None
    """Cells not to step on. One who fires at `targets` does, if it has no other way."""
    targets: np.ndarray | None = None
    """Cells to fire at. Who has any ignores its goals."""


def _greedy(scene: _Scene) -> _Plan:
    return _Plan(scene.showing("Apple"))


def _sustainable(scene: _Scene) -> _Plan:
    apples = scene.showing("Apple")
    near = (
        cell for cell in itertools.product(range(-2, 3), repeat=2) if 0 < math.hypot(*cell) <= 2
    )
    spare = sum(walking.shifted(apples.view(np.uint8), *cell) for cell in near) >= _APPLES_TO_LEAVE
    return _Plan(apples & spare, apples & ~spare)


def _free_rider(scene: _Scene) -> _Plan:
    apples = scene.showing("Apple")
    waits = ~apples.any((1, 2)) & ~(grass := scene.showing("Grass."))[scene.own_cell]
    return _Plan(apples | (grass & waits[:, None, None]))


def _cleaner(scene: _Scene) -> _Plan:
    dirt = scene.showing("Dirt")
    share = dirt.sum((1, 2)) / (dirt | scene.showing("water")).sum((1, 2)).clip(1)
    scene.memory = share > np.where(scene.memory, _CLEAN_ENOUGH, _DIRTY_ENOUGH)
    return _Plan(_free_rider(scene).goals, targets=dirt & scene.memory[:, None, None])


def _pure(choice: Any, scene: _Scene) -> _Plan:
    held = scene.read("INVENTORY")
    if np.max(choice) >= held.shape[1]:
        raise ValueError(f"This game has {held.shape[1]} resources. Use {PREFIX}pure_0 or pure_1.")
    kinds = np.stack([scene.showing(f"resource_class{k + 1}") for k in range(held.shape[1])], 1)
    wanted, count = (each[scene.own_cell[0], choice] for each in (kinds, held))
    others_held = np.where(np.eye(held.shape[1], dtype=bool)[choice], 0, held).max(1)
    has_enough = count >= others_held + np.where(wanted.any((1, 2)), _RESOURCES_TO_HOLD, 1)
    return _Plan(wanted, kinds.any(1) & ~wanted, scene.others & has_enough[:, None, None])


def _tit_for_tat(scene: _Scene) -> _Plan:
    theirs = scene.read("INTERACTION_INVENTORIES")[:, 1]
    scene.memory = np.where(theirs.max(1) > 0, theirs.argmax(1), scene.memory)
    return _pure(scene.memory, scene)


class _Script(NamedTuple):
    level: str
    plan: Callable[[_Scene], _Plan]
    beam: str = "NOOP"


SCRIPTS = {
    f"{PREFIX}greedy": _Script("commons_harvest", _greedy),
    f"{PREFIX}sustainable": _Script("commons_harvest", _sustainable),
    f"{PREFIX}cleaner": _Script("clean_up", _cleaner, "FIRE_CLEAN"),
    f"{PREFIX}free_rider": _Script("clean_up", _free_rider),
    **{
        f"{PREFIX}pure_{k}": _Script("the_matrix", functools.partial(_pure, k), "INTERACT")
        for k in range(3)
    },
    f"{PREFIX}tit_for_tat": _Script("the_matrix", _tit_for_tat, "INTERACT"),
}


def is_meant_by(name: str) -> bool:
    """Returns whether a bot's name is a scripted player's, though perhaps a mistyped one."""
    return name.startswith(PREFIX) or PREFIX + name in SCRIPTS


class ScriptedBot(Bot):
    def __init__(self, name: str) -> None:
        self.identity = _checks.one_of("scripted player", name, SCRIPTS)

    def join(self, observations: BotObservations) -> BotRunner:
        return _ScriptedRunner(observations, self.identity)


class _ScriptedRunner(BotRunner):
    def __init__(self, observations: BotObservations, name: str) -> None:
        super().__init__(observations)
        game, self._script = observations.blueprint, SCRIPTS[name]
        level = Path(game.settings(0).level).name
        if level != self._script.level:
            fitting = [other for other, script in SCRIPTS.items() if script.level == level]
            raise ValueError(
                f"{name} plays the level {self._script.level}, and {game.label} is of {level}, "
                f"which has {', '.join(fitting) or 'no scripted players'}."
            )
        needed = ("NOOP", *walking.MOVES, *walking.TURNS, self._script.beam)
        if missing := sorted({*needed} - {*game.action_names}):
            raise ValueError(
                f"{name} needs the actions {', '.join(missing)}. Keep them in the config."
            )
        self._pause, *indices, self._fire = map(game.action_names.index, needed)
        self._moves, self._aims = np.array(indices[:4]), np.array([self._fire, *indices[4:]])
        self.atlas = take_census(game, observations.engine)

    def start(self, slot: BotSlot) -> None:
        slot.state = np.zeros(len(slot.players), np.int64)

    def choose(self, slot: BotSlot) -> np.ndarray:
        return self._choose([slot])

    def act(self, slots: Sequence[BotSlot], actions: np.ndarray) -> Failures:
        try:
            chosen = self._choose(slots)
        except Exception:  # Nothing has changed yet. It comes again, in the rows that have it.
            return super().act(slots, actions)
        actions[places_of(slots)] = chosen
        return {}

    def _choose(self, slots: Sequence[BotSlot]) -> np.ndarray:
        scene = _Scene(self, slots)
        plan, walls = self._script.plan(scene), scene.showing("Wall")
        fires: Any
        goals, free = plan.goals, ~walls & ~scene.others
        aims, fires = np.zeros((len(goals), 4), np.bool_), np.zeros(len(goals), np.bool_)
        if plan.targets is not None:
            lines, fires = (
                walking.lines_of_fire(plan.targets, walls, _REACH),
                plan.targets.any((1, 2)),
            )
            goals, aims = (
                np.where(fires[:, None, None], lines.any(0), goals),
                lines[:, *scene.own_cell].T,
            )
        steps = walking.first_steps(
            goals, free if plan.shunned is None else free & ~plan.shunned, scene.places
        )
        if (stuck := fires & ~steps.any(1)).any():
            steps[stuck] = walking.first_steps(goals[stuck], free[stuck], scene.places[stuck])
        # From here on, directions count quarter turns from where a player faces.
        turned = (scene.facing[:, None] + np.arange(4)) % 4
        steps, aims = (np.take_along_axis(each, turned, 1) for each in (steps, aims))
        pause, pick = np.array(
            [[s.draws.random(), s.draws.random()] for s in slots for _ in s.players]
        ).T
        way = (steps.cumsum(1) > (pick * steps.sum(1))[:, None]).argmax(1)
        chosen = np.where(steps.any(1) & (pause >= _CHANCE_TO_PAUSE), self._moves[way], self._pause)
        chosen = np.where(aims.any(1), self._aims[aims.argmax(1)], chosen)
        ends = np.cumsum([len(slot.players) for slot in slots]).tolist()
        for slot, end in zip(slots, ends, strict=True):
            slot.state = scene.memory[end - len(slot.players) : end]
        return np.where(scene.on_map, chosen, self._pause)
