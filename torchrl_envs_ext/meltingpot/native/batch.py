"""Many games of one substrate on the native engine's threads."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from torchrl_envs_ext.meltingpot.errors import LuaError, in_episode
from torchrl_envs_ext.meltingpot.keys import (
    ACTION,
    COLLECTIVE_REWARD,
    REWARD,
    VARIANT,
    ObservationOptions,
)
from torchrl_envs_ext.meltingpot.native import _engine
from torchrl_envs_ext.meltingpot.native.games import compile_game
from torchrl_envs_ext.meltingpot.observing.events import Event
from torchrl_envs_ext.meltingpot.stock.blueprint import Blueprint
from torchrl_envs_ext.meltingpot.variants import check_alike
from torchrl_envs_ext.meltingpot.wiring import Control, Wiring
from torchrl_envs_ext.pool.shard import without
from torchrl_envs_ext.protocol import (
    RESEEDS,
    BatchSimulator,
    Episodes,
    Failures,
    Key,
    Layout,
    RowConfig,
    StepArrays,
)
from torchrl_envs_ext.tiles.atlas import Atlas

_NO_COUNTER = -1
_MOST_FRAMES = 2**62


class NativeBatch(BatchSimulator):
    """Has the keys of `Substrate`.

    Attributes:
        worlds: The engine's own batch.
        specs: The engine's observations.
    """

    redraws = True

    def __init__(self, blueprint: Blueprint, options: ObservationOptions, threads: int = 1) -> None:
        self._blueprint, self._options, self._threads = blueprint, options, threads
        self._reseeds: dict[int, dict[int, int]] = {}
        """The seeds that a replayed row has yet to take, by frame."""
        self._named: _engine.Atlas | None = None

    def start(self, first: Episodes, config: RowConfig) -> None:
        blueprint, atlas, size = self._blueprint, self._options.atlas, len(first)
        self._games, wirings = [], []
        for variant in blueprint.games:
            settings = variant.settings(first[0].stream)
            self._games.append(game := compile_game(settings))
            controls = [Control(*control) for control in game.controls()]
            side = functools.partial(getattr, game, "sprite_size")
            specs = game.observations()
            wirings.append(Wiring(variant, settings, self._options, specs, controls, side))
        # Python takes long to build a game, so a row keeps its own and a snapshot's.
        self._game_of_stream = functools.lru_cache(2 * size * len(self._games))(
            lambda variant, stream: compile_game(blueprint.games[variant].settings(stream))
        )
        check_alike([each.layout for each in wirings])
        self.specs, self.cell_size = self._games[0].observations(), self._games[0].sprite_size
        self.wiring = wiring = wirings[0]
        counters = sorted({*wiring.counted.values()})
        ids = _engine.Atlas(atlas.sprites, atlas.depth, False) if atlas else None
        self._codebook = _engine.Codebook(self.cell_size)
        self.celled = [key for key in wiring.sources if key[1] == "RGB"]
        outputs = {key: self._output(key, names, None) for key, names in wiring.sources.items()}
        outputs |= {key: self._output(key, names, ids) for key, names in wiring.tiled.items()}
        for key, names in wiring.shrunk.items():
            smaller = _engine.Thumbnail(self.cell_size, self._options.downsample)
            outputs[key] = self._output(key, names, smaller)
        for key, shown in wiring.extras.items():
            outputs[key] = self._output(key, [f"{p + 1}.EXT.{key[1]}" for p in shown], None)
        outputs |= {key: ((), None, counter, 0) for counter, key in enumerate(counters)}
        for key in self.celled:
            names, _, _, pixel_bytes = outputs[key]
            cells = pixel_bytes // (3 * self.cell_size**2)
            outputs[*key, "codes"] = names, self._codebook, _NO_COUNTER, 4 * cells
        outputs[COLLECTIVE_REWARD] = wiring.names("REWARD"), None, _NO_COUNTER, 8
        self._places = {key: place for place, key in enumerate(outputs)}
        self.worlds = _engine.Batch(
            rows=size,
            players=wiring.players,
            threads=min(self._threads, size),
            frame_skip=min(config.frame_skip, _MOST_FRAMES),
            max_frames=min(config.max_frames or 0, _MOST_FRAMES),
            actions=[{k: int(v) for k, v in action.items()} for action in blueprint.action_set],
            outputs=list(outputs.values()),
            gathers_events=self._options.events,
            counted=[(*pair, counters.index(key)) for pair, key in wiring.counted.items()],
        )
        self._frame_rewards = np.zeros((size, wiring.players))
        self._frames = np.zeros(size, np.int64)
        self._assigned, self._variants = np.full(size, None), np.zeros(size, np.int64)
        self._playing = Episodes.of([None] * size)
        # What keeps a map from being played shows now, as it does on the Lua engine.
        for index in reversed(range(len(self._games))):
            for error in self.reset(np.arange(size) == 0, first, variant=index).values():
                raise error

    def _output(self, key: Key, names: Sequence[str], form: Any) -> tuple[Any, Any, int, int]:
        field = self.wiring.layout.observations[key]
        size = math.prod(field.shape) * np.dtype(field.dtype).itemsize
        return names, form, _NO_COUNTER, size // len(names)

    def layout(self) -> Layout:
        layout, world = self.wiring.layout, max(game.world_bytes for game in self._games)
        return dataclasses.replace(layout, info={**layout.info, "row_bytes": world})

    def _assign(self, rows: np.ndarray, episodes: Episodes, variants: Any) -> Failures:
        """Gives rows the games of their next episodes. Most substrates have one game for all."""
        failures: Failures = {}
        streams, variants = episodes.streams, np.broadcast_to(variants, rows.shape)
        self._playing.copy_from(episodes, rows)
        if self._reseeds:
            self._reseeds = {row: seeds for row, seeds in self._reseeds.items() if not rows[row]}
        changed = rows & ((streams != self._assigned) | (self._variants != variants))
        for variant in set(variants[changed].tolist()):
            blueprint, game = self._blueprint.games[variant], self._games[variant]
            numbers = np.flatnonzero(changed & (variants == variant)).tolist()
            for alike in [[n] for n in numbers] if blueprint.depends_on_seed else [numbers]:
                try:
                    if blueprint.depends_on_seed:
                        game = self._game_of_stream(variant, streams[alike[0]])
                    self.worlds.assign(game, alike, list(map(str, streams[alike])))
                    self._assigned[alike], self._variants[alike] = streams[alike], variant
                except Exception as error:
                    failures |= dict.fromkeys(alike, error)
        return failures

    def reset(self, rows: np.ndarray, episodes: Episodes, /, **options: Any) -> Failures:
        variant = options.get("variant", 0)
        failures = self._assign(rows, episodes, variant)
        rows = without(rows, failures)
        for row, by_rules, message in self.worlds.reset(rows, episodes.indices, ()):
            explain = self._blueprint.games[variant].explain
            failures[row] = explain(LuaError(message)) if by_rules else RuntimeError(message)
        for row in np.flatnonzero(without(rows, failures)).tolist() if RESEEDS in options else ():
            self._reseeds[row] = dict(options[RESEEDS])
            self._reseed(row, 0)
        return failures

    def _reseed(self, row: int, frame: int) -> None:
        if (seed := self._reseeds[row].pop(frame, None)) is not None:
            self.worlds.reseed(row, seed)
        if not self._reseeds[row]:
            del self._reseeds[row]

    def step(self, rows: np.ndarray, arrays: StepArrays, continues: bool = False) -> Failures:
        """If it `continues` the last step, its events are added to that one's."""
        actions, rewards = arrays.actions[ACTION], arrays.rewards[REWARD]
        self._frames = frames = arrays.frames
        failures = self._errors(
            self.worlds.step(rows, actions, rewards, frames, arrays.endings, (), continues)
        )
        for row in [*self._reseeds]:
            if rows[row] and row not in failures:
                self._reseed(row, int(frames[row]))
        return failures

    def copy_out(self, rows: np.ndarray) -> list[bytes]:
        return self.worlds.copy_out(np.flatnonzero(rows).tolist())

    def copy_in(
        self,
        rows: np.ndarray,
        episodes: Episodes,
        options: np.ndarray,
        copies: np.ndarray,
        frames: np.ndarray,
    ) -> Failures:
        variants = [each.get("variant", 0) for each in options] if self._blueprint.variants else 0
        failures = self._assign(rows, episodes, variants)
        failures |= self._errors(self.worlds.copy_in(without(rows, failures), copies.tolist()))
        for row in np.flatnonzero(without(rows, failures)).tolist():
            reseeds = options[row].get(RESEEDS)
            if reseeds and reseeds[-1][0] == frames[row]:  # The earlier ones are in the copy.
                self.worlds.reseed(row, reseeds[-1][1])
        return failures

    def _errors(self, failed: Sequence[tuple[int, bool, str]]) -> Failures:
        failures: Failures = {}
        for row, by_rules, message in failed:
            label = self._blueprint.games[self._variants[row]].label
            where = label, self._playing[row], int(self._frames[row])
            failures[row] = in_episode(message, *where) if by_rules else RuntimeError(message)
        return failures

    def observe(self, rows: np.ndarray, out: Mapping[Key, Any]) -> Failures:
        return self.draw(rows, [out])

    def draw(self, rows: np.ndarray, outs: Sequence[Mapping[Key, Any]]) -> Failures:
        sets = []
        collective: list[np.ndarray] = []
        for out in outs:
            wanted: list[Sequence[np.ndarray]] = [()] * len(self._places)
            for key, arrays in out.items():
                if key == VARIANT:
                    np.copyto(arrays, self._variants, where=rows)
                else:
                    wanted[self._places[key]] = arrays if type(arrays) is list else (arrays,)
            collective += wanted[-1]
            wanted[-1] = ()
            sets.append(wanted)
        if collective:
            sets[0][-1] = (self._frame_rewards,)
        failed = self.worlds.observe(rows, sets)
        # NumPy adds them up in stock too, and the order of a sum shows in its last bits.
        totals = np.add.reduce(self._frame_rewards, axis=1)
        for array in collective:
            np.copyto(array.T, totals, where=rows)
        return self._errors(failed)

    def cell_pictures(self, first: int) -> np.ndarray:
        pixels = np.frombuffer(self._codebook.pictures(first), np.uint8)
        return pixels.reshape(-1, self.cell_size, self.cell_size, 3)

    def picture(self, row: int, player: int | None = None) -> np.ndarray:
        return self.worlds.read([row], ["WORLD.RGB" if player is None else f"{player + 1}.RGB"])[0]

    def events(self, row: int) -> list[Event]:
        return self.worlds.events(row)

    def view_tiles(self, row: int, player: int, atlas: Atlas) -> tuple[np.ndarray, tuple[int, int]]:
        """Returns a player's view in the atlas's ids, and the player's own row and column."""
        self._named = self._named or _engine.Atlas(atlas.sprites, atlas.depth, False)
        name = f"{player + 1}.RGB"
        tiles = self.worlds.read([row], [name], self._named)[0].view(atlas.dtype)
        return tiles, self._games[self._variants[row]].eye(name)

    def close(self) -> None:
        for name in ("worlds", "_frames", "_game_of_stream"):
            vars(self).pop(name, None)
