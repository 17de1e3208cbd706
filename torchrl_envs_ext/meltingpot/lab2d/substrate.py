"""A substrate on the Lua engine. It reads only what was asked for."""

from __future__ import annotations

import functools
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from torchrl_envs_ext.meltingpot import edits
from torchrl_envs_ext.meltingpot.errors import LuaError, in_episode
from torchrl_envs_ext.meltingpot.keys import COLLECTIVE_REWARD, OBJECTS, WORLD, ObservationOptions
from torchrl_envs_ext.meltingpot.lab2d.stacks import StackCanonicalizer, StackTranslator
from torchrl_envs_ext.meltingpot.lab2d.tiler import Tiler
from torchrl_envs_ext.meltingpot.lab2d.world import Prefetch, World
from torchrl_envs_ext.meltingpot.observing import extras, objects
from torchrl_envs_ext.meltingpot.observing.events import Counted, Event
from torchrl_envs_ext.meltingpot.stock.blueprint import Blueprint
from torchrl_envs_ext.meltingpot.stock.kinds import ObjectKind
from torchrl_envs_ext.meltingpot.substrate import Substrate
from torchrl_envs_ext.meltingpot.wiring import Wiring, check_alike
from torchrl_envs_ext.protocol import Arrays, Ending, Episode, Key, Layout
from torchrl_envs_ext.tiles.atlas import Atlas

# An episode that is dropped sooner should not pay for preparing another.
_PREFETCH_AT_FRAME = 20

_canonicalizer = functools.lru_cache(maxsize=8)(StackCanonicalizer)
_translator = functools.lru_cache(maxsize=32)(StackTranslator)


class _LuaWiring(Wiring):
    """Adds what takes fewer calls into the Lua.

    Attributes:
        whole: The engine's name behind each array that one read fills.
    """

    def __init__(self, world: World, blueprint: Blueprint, options: ObservationOptions) -> None:
        self.specs, controls = world.specs(blueprint.observation_names()), world.controls()
        super().__init__(
            blueprint, world.settings, options, self.specs, controls, world.sprite_size
        )
        self.whole: dict[Key, str] = {}
        for key, names in self.sources.items():
            column = f"EXT.ALL.{key[1]}"
            if key[0] == WORLD:
                self.whole[key] = names[0]
            elif (
                names == self.names(key[1])
                and column in self.specs
                and not self.layout.observations[key].shape[1:]
            ):
                self.whole[key] = column
        values = [[action[each.name] for each in controls] for action in blueprint.action_set]
        self._table = np.array(values, np.int32)
        self._players = np.array([control.player for control in controls])
        self._places = np.arange(len(controls))

    def controls(self, actions: np.ndarray) -> np.ndarray:
        """Returns the engine's controls for one action per player."""
        return self._table[actions.take(self._players), self._places]


class LuaSubstrate(Substrate):
    """Builds a new world for each episode.

    Attributes:
        world: The current episode's world.
    """

    # The events of an edit count for the next frame, and come before its own.
    _edits_events: list[Event]
    _early_events: list[Event]
    _kept_events: list[Event] | None

    def __init__(
        self, blueprint: Blueprint, options: ObservationOptions, prefetch: bool = False
    ) -> None:
        super().__init__(blueprint, options)
        self._may_prefetch = prefetch
        self._named: Atlas | None = None
        self._spare: World | None = None
        self._prefetch: Prefetch | None = None
        self._tilers: dict[StackCanonicalizer, Tiler] = {}

    @functools.cached_property
    def _wiring(self) -> _LuaWiring:
        world = vars(self).get("world")
        if world is None:
            world = self._spare = self._build(self._expected)
        return _LuaWiring(world, self.game, self._options)

    def layout(self) -> Layout:
        return self._wiring.layout

    def check_variants(self) -> None:
        """Builds each variant once, so that what is wrong with one shows now."""
        layouts = []
        for index, game in enumerate(self.blueprint.variants):
            self._variant = index
            layouts.append(_LuaWiring(self._build(self._expected), game, self._options).layout)
        check_alike(layouts)

    def observation_names(self) -> Collection[str]:
        return self._wiring.specs

    def _counted(self) -> Counted:
        return self._wiring.counted

    def _build(self, episode: Episode) -> World:
        settings, seed = self.game.settings(episode.stream), episode.seed
        spare, prefetch, self._spare, self._prefetch = self._spare, self._prefetch, None, None
        if spare and (spare.settings, spare.seed) == (settings, seed):
            return spare
        try:
            return (prefetch and prefetch.take(settings, seed)) or World(settings, seed)
        except LuaError as error:
            raise self.game.explain(error) from None

    def _start(self, episode: Episode) -> np.ndarray:
        self.world, self._tilers = self._build(episode), {}
        self._kept_events, self._early_events, self._edits_events = None, [], []
        return self.world.read("EXT.ALL.REWARD")

    def _advance(self, actions: np.ndarray) -> tuple[np.ndarray, Ending]:
        self._kept_events, self._early_events, self._edits_events = None, self._edits_events, []
        try:
            running = self.world.advance(self._wiring.controls(actions))
        except LuaError as error:
            raise in_episode(error, self.game.label, self._episode, self.frame) from None
        if self.frame == _PREFETCH_AT_FRAME and self._may_prefetch:
            upcoming = self._expected
            self._prefetch = Prefetch(self.game.settings(upcoming.stream), upcoming.seed)
        # Every ending looks the same to the engine; only the frame tells a time limit.
        limit = self.world.settings.frame_limit
        ending = Ending.TRUNCATED if limit and self.frame >= limit else Ending.TERMINATED
        return self.world.read("EXT.ALL.REWARD"), Ending.NONE if running else ending

    def _write(self, out: Arrays) -> None:
        read, wiring = self.world.read, self._wiring
        try:
            out[COLLECTIVE_REWARD][...] = np.add.reduce(self.frame_rewards)
            for key, names in wiring.sources.items():
                if key in wiring.whole:
                    out[key][...] = read(wiring.whole[key])
                else:
                    for index, name in enumerate(names):
                        out[key][index] = read(name)
            for key, names in wiring.shrunk.items():
                out[key][...] = [extras.shrunk(read(n), self._options.downsample) for n in names]
            if wiring.extras:
                values = self.world.extra_observations(self.players)
                for key, shown in wiring.extras.items():
                    out[key][...] = values[key[-1].upper()][shown]
            for kind in self._options.watched:
                for name, array in zip(objects.FIELDS, self.objects(kind), strict=True):
                    out[*OBJECTS, kind.name, name][...] = array
            if self._options.atlas:
                tiler = self._fresh_tiler(_canonicalizer(self._options.atlas))
                for key, names in wiring.tiled.items():
                    tiler.list_tiles(names, out[key])
            self.world.check()
        except LuaError as error:
            raise in_episode(error, self.game.label, self._episode, self.frame) from None

    def _fresh_tiler(self, canonicalizer: StackCanonicalizer) -> Tiler:
        if canonicalizer not in self._tilers:
            self._tilers[canonicalizer] = Tiler(self.world, canonicalizer)
        self._tilers[canonicalizer].refresh()
        return self._tilers[canonicalizer]

    def edit(self, edit: edits.Edit) -> None:
        lab = self.world.lab
        if "seed" in edit:
            lab.write_property("seed", str(edit["seed"]))
        if "kind" not in edit:
            return
        self._kept_events = self._frame_events()
        earlier = len(lab.events())
        verb, values = (
            ("state", edit["states"])
            if "states" in edit
            else ("move", [f"{x} {y}" for x, y in edit["positions"]])
        )
        lines = (
            f"{index + 1} {value}\n" for index, value in zip(edit["objects"], values, strict=True)
        )
        place = self.world.ask(f"edit {verb} {edit['kind']}\n{''.join(lines)}")
        if place:
            raise edits.blocked(edit, int(place) - 1)
        self._edits_events += lab.events()[earlier:]

    def objects(self, kind: ObjectKind) -> list[np.ndarray]:
        return objects.from_lines(self.world.ask(f"objects {kind.name}"), kind)

    def view_tiles(self, player: int, atlas: Atlas) -> tuple[np.ndarray, tuple[int, int]]:
        """Returns a player's view in the atlas's ids, and the player's own row and column."""
        self._named = self._named or atlas  # A worker is sent a new copy in each call.
        view = self.world.player_view(player)
        reach = max(view.left, view.right, view.forward, view.backward)
        eye = (reach, reach) if view.centered else (view.forward, view.left)
        return self.tiles((f"{player + 1}.RGB",), self._named)[0], eye

    def _frame_events(self) -> list[Event]:
        if self._kept_events is not None:
            return list(self._kept_events)
        return self._early_events + self.world.lab.events()

    def read(self, names: Sequence[str]) -> np.ndarray:
        values = np.array([self.world.read(name) for name in names])
        self.world.check()
        return values

    def tiles(self, names: tuple[str, ...], atlas: Atlas) -> np.ndarray:
        spec: Any = self._wiring.specs[names[0]]
        tiles = np.empty((len(names), *atlas.tiles_shape(spec[0])), atlas.dtype)
        self._fresh_tiler(_translator(atlas)).list_tiles(names, tiles)
        self.world.check()
        return tiles

    def thumbnails(self, names: Sequence[str], factor: int) -> np.ndarray:
        extras.check_factor(factor, self.world.sprite_size())
        return np.array([extras.shrunk(picture, factor) for picture in self.read(names)], np.uint8)

    def places(self) -> np.ndarray:
        values = self.world.extra_observations(self.players)
        return np.column_stack([values[name] for name in extras.PLACE])

    def close(self) -> None:
        self._spare = self._prefetch = None
        self._tilers = {}
        vars(self).pop("world", None)
