"""A substrate behind the simulator protocol. It reads only what was asked for."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Collection
from typing import Any

import numpy as np

from torchrl_envs_ext.meltingpot.blueprint import Blueprint
from torchrl_envs_ext.meltingpot.engine import LuaError, Prefetch, World
from torchrl_envs_ext.meltingpot.events import Event, EventCounter, declared_events
from torchrl_envs_ext.meltingpot.painter import Painter
from torchrl_envs_ext.meltingpot.stacks import Redactor
from torchrl_envs_ext.protocol import Arrays, Ending, Episode, Field, Key, Layout, Simulator
from torchrl_envs_ext.tiles.atlas import Atlas

ACTION, REWARD = ("action",), ("reward",)
PLAYERS, WORLD = "observation", "world"
"""The first part of a key. Any key but `(WORLD, name)` has one entry per player."""
COLLECTIVE_REWARD = (PLAYERS, "COLLECTIVE_REWARD")

# An episode that is dropped sooner should not pay for preparing another.
_PREFETCH_AT_FRAME = 20

_redactor = functools.lru_cache(maxsize=8)(Redactor)


@dataclasses.dataclass(frozen=True)
class Wanted:
    """Which observations a game gives, and in which form."""

    atlas: Atlas | None = None
    """If given, pictures come as "TILES" in place of "RGB"."""
    world_rgb: bool = True
    only: Collection[str] | None = None
    """If given, the engine's other observations are left out."""
    events: bool = False
    """Whether each player's counts of the step's events are given too."""


class Game(Simulator):
    """Plays one substrate, with a new world for each episode.

    Attributes:
        world: The current episode's world.
        frame: The frames played in this episode.
        frame_rewards: Each player's reward in the last frame.
    """

    def __init__(self, blueprint: Blueprint, wanted: Wanted, prefetch: bool = False) -> None:
        self.blueprint, self._wanted, self._may_prefetch = blueprint, wanted, prefetch
        self._redactor = _redactor(wanted.atlas) if wanted.atlas else None
        self._expected = Episode(0, 0)
        self._spare: World | None = None
        self._prefetch: Prefetch | None = None
        self._layout: Layout | None = None
        self._counter: EventCounter | None = None

    def expect(self, episode: Episode) -> None:
        self._expected = episode

    def layout(self) -> Layout:
        if self._layout is None:
            self._spare = self._build(self._expected)
            self._describe(self._spare)
        assert self._layout is not None
        return self._layout

    def _build(self, episode: Episode) -> World:
        settings, seed = self.blueprint.settings(episode.stream), episode.seed
        spare, prefetch, self._spare, self._prefetch = self._spare, self._prefetch, None, None
        if spare and (spare.settings, spare.seed) == (settings, seed):
            return spare
        try:
            return (prefetch and prefetch.take(settings, seed)) or World(settings, seed)
        except LuaError as error:
            raise explain_build_error(self.blueprint, error) from None

    def _describe(self, world: World) -> None:
        lab, blueprint, wanted = world.lab, self.blueprint, self._wanted
        controls = [name.split(".", 1) for name in lab.action_discrete_names()]
        self.players = players = max(int(player) for player, _ in controls)
        if players != len(blueprint.roles):
            raise ValueError(
                f"{blueprint.label} is made for {players} players, but `roles` names "
                f"{len(blueprint.roles)}."
            )
        self._table = _control_table(blueprint, lab, [name for _, name in controls])
        self._control_player = np.array([int(player) - 1 for player, _ in controls])
        self._control_index = np.arange(len(controls))
        self._reward_names = self.names("REWARD")

        sources: dict[Key, tuple[str, ...]] = {}
        available = set(lab.observation_names())
        for name in blueprint.individual_observations:
            if available.intersection(self.names(name)):
                sources[PLAYERS, name] = self.names(name)
        for name in blueprint.global_observations:
            if name in available and name.startswith("WORLD."):
                sources[WORLD, name.removeprefix("WORLD.")] = (name,)
            elif name in available:
                sources[PLAYERS, name] = (name,) * players
        if not wanted.world_rgb:
            sources.pop((WORLD, "RGB"), None)

        fields: dict[Key, Field] = {COLLECTIVE_REWARD: Field((players,), np.float64)}
        self._plain: dict[Key, tuple[str, ...]] = {}
        self._pictures: dict[Key, tuple[str, ...]] = {}
        for key, names in sources.items():
            if wanted.only is not None and (key[0] == WORLD or key[1] not in wanted.only):
                continue
            shape, dtype = _common_spec(lab, key[1], names, available)
            if key[1] == "RGB" and wanted.atlas:
                height, width = wanted.atlas.sprites.shape[1:3]
                shape = (shape[0] // height, shape[1] // width, wanted.atlas.depth)
                key, dtype = (key[0], "TILES"), wanted.atlas.dtype
                self._pictures[key] = names
            elif key[1] == "RGB" and world.tuning:
                self._pictures[key] = names
            else:
                self._plain[key] = names
            fields[key] = Field(shape if key[0] == WORLD else (players, *shape), dtype)
        if wanted.events:
            declared = declared_events(world.script, world.settings.text)
            self._counter = EventCounter(declared, players)
            fields |= self._counter.fields
        self._layout = Layout(
            fields,
            {ACTION: Field((players,), np.int64, choices=len(blueprint.action_set))},
            {REWARD: Field((players,), np.float64)},
            {"tuned": bool(world.tuning)},
        )

    def names(self, observation: str) -> tuple[str, ...]:
        """Returns the engine's name of a per-player observation, for each player."""
        return tuple(f"{player + 1}.{observation}" for player in range(self.players))

    def reset(self, episode: Episode, **options: Any) -> None:
        if options:
            raise TypeError(f"reset() takes only `seed`, got {', '.join(options)}.")
        self.world = self._build(episode)
        if self._layout is None:
            self._describe(self.world)
        self._episode, self.frame = episode, 0
        self._painter = Painter(self.world, self._redactor)
        self._painted = -1
        if self._counter:
            self._counter.restart(self.world.lab.events())
        self.frame_rewards = self._read_rewards()

    def _read_rewards(self) -> np.ndarray:
        return np.array(list(map(self.world.read, self._reward_names)), np.float64)

    def step(self, actions: Arrays, rewards: Arrays) -> Ending:
        chosen = actions[ACTION].take(self._control_player)
        self.frame += 1
        try:
            running = self.world.advance(self._table[chosen, self._control_index])
        except LuaError as error:
            raise self._in_context(error) from None
        self.frame_rewards = self._read_rewards()
        if self._counter:
            self._counter.add(self.world.lab.events())
        total = rewards[REWARD]
        total += self.frame_rewards
        if self.frame == _PREFETCH_AT_FRAME and self._may_prefetch:
            upcoming = self._expected
            self._prefetch = Prefetch(self.blueprint.settings(upcoming.stream), upcoming.seed)
        if running:
            return Ending.NONE
        # Every ending looks the same to the engine; only the frame tells a time limit.
        limit = self.world.settings.frame_limit
        return Ending.TRUNCATED if limit and self.frame >= limit else Ending.TERMINATED

    def observe(self, out: Arrays) -> None:
        read = self.world.read
        if self._counter:
            self._counter.finish_step(out)
        try:
            out[COLLECTIVE_REWARD][...] = self.frame_rewards.sum()
            for key, names in self._plain.items():
                values = list(map(read, names))
                self.world.check()
                out[key][...] = values[0] if key[0] == WORLD else values
            for key, names in self._pictures.items():
                painter = self.painter()
                (painter.list_tiles if self._redactor else painter.draw)(names, out[key])
            self.world.check()
        except LuaError as error:
            raise self._in_context(error) from None

    def painter(self) -> Painter:
        """Returns the painter, brought up to the current frame."""
        if self._painted != self.frame:
            self._painter.refresh()
            self._painted = self.frame
        return self._painter

    def picture(self, player: int | None = None) -> np.ndarray:
        """Returns the engine's picture of the world, or of one player's view."""
        return self.world.read("WORLD.RGB" if player is None else f"{player + 1}.RGB")

    def events(self) -> list[Event]:
        """Returns the events of the last step if they are counted, else of the last frame."""
        return list(self._counter.latest) if self._counter else self.world.lab.events()

    def _in_context(self, error: LuaError) -> LuaError:
        episode = self._episode
        return LuaError(
            f"Lua error in {self.blueprint.label} at step {self.frame} (seed {episode.stream}, "
            f"episode seed {episode.seed}). Call reset() to go on.\n{error}"
        )

    def close(self) -> None:
        self._spare = self._prefetch = None
        for name in ("world", "_painter"):
            vars(self).pop(name, None)


def explain_build_error(blueprint: Blueprint, error: LuaError) -> ValueError:
    """Says in the user's terms why the level could not be built."""
    text, players = str(error), len(blueprint.roles)
    if "_avatarStart" in text or "Insufficient spawn points" in text:
        return ValueError(
            f"The map of {blueprint.label} has too few spawn points for {players} players with "
            "these roles. Pass fewer `roles`, or add spawn points to the map."
        )
    if "avatar objects instead" in text:
        return ValueError(f"{blueprint.label} cannot have {players} players: check `roles`.")
    return ValueError(
        f"{blueprint.label} could not be built. Check its config, `roles` and "
        f"`prefab_overrides`. The level said:\n{text}"
    )


def _control_table(blueprint: Blueprint, lab: Any, controls: list[str]) -> np.ndarray:
    """Returns the value of each of the engine's controls, for each action."""
    specs = [lab.action_discrete_spec(name) for name in lab.action_discrete_names()]
    if not blueprint.action_set:
        raise ValueError("The config's action_set is empty.")
    for index, action in enumerate(blueprint.action_set):
        if set(action) != set(controls) or not all(
            spec["min"] <= action[name] <= spec["max"]
            for name, spec in zip(controls, specs, strict=True)
        ):
            valid = {n: (s["min"], s["max"]) for n, s in zip(controls, specs, strict=True)}
            raise ValueError(
                f"Action {index} of the config's action_set, {action}, does not fit the "
                f"avatars' controls and their ranges: {valid}."
            )
    return np.array([[a[name] for name in controls] for a in blueprint.action_set], np.int32)


def _common_spec(
    lab: Any, label: str, names: tuple[str, ...], available: set[str]
) -> tuple[tuple[int, ...], Any]:
    specs = [lab.observation_spec(name) if name in available else None for name in names]
    if specs[0] is None or any(spec != specs[0] for spec in specs):
        raise ValueError(
            f"The players differ in the observation {label!r}, so it cannot be stacked. Give it "
            "to all with one shape, or drop it from the config's individual_observation_names."
        )
    return tuple(specs[0]["shape"]), specs[0]["dtype"]
