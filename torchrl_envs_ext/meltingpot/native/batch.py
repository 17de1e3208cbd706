"""Many games of one substrate on the native engine's threads."""

from __future__ import annotations

import dataclasses
import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from torchrl_envs_ext import _engine
from torchrl_envs_ext.meltingpot import edits
from torchrl_envs_ext.meltingpot.errors import LuaError, in_episode
from torchrl_envs_ext.meltingpot.keys import (
    ACTION,
    COLLECTIVE_REWARD,
    OBJECTS,
    REWARD,
    VARIANT,
    ObservationOptions,
)
from torchrl_envs_ext.meltingpot.native.games import compile_game
from torchrl_envs_ext.meltingpot.observing import objects
from torchrl_envs_ext.meltingpot.observing.events import Event
from torchrl_envs_ext.meltingpot.stock.blueprint import Blueprint
from torchrl_envs_ext.meltingpot.stock.kinds import ObjectKind
from torchrl_envs_ext.meltingpot.wiring import Control, Wiring, check_alike
from torchrl_envs_ext.pool.loop import each_row
from torchrl_envs_ext.pool.shard import without
from torchrl_envs_ext.protocol import (
    RESEEDS,
    BatchSimulator,
    Episodes,
    Failures,
    Key,
    Layout,
    Outs,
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
        self._due: dict[int, dict[int, list[edits.Edit]]] = {}
        """The edits that a replayed row has yet to make, by frame."""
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
        outputs: dict[Key, Any] = {
            key: self._output(key, names, None) for key, names in wiring.sources.items()
        }
        outputs |= {key: self._output(key, names, ids) for key, names in wiring.tiled.items()}
        for key, names in wiring.shrunk.items():
            smaller = _engine.Thumbnail(self.cell_size, self._options.downsample)
            outputs[key] = self._output(key, names, smaller)
        for key, shown in wiring.extras.items():
            outputs[key] = self._output(
                key, [f"{p + 1}.EXT.{key[-1].upper()}" for p in shown], None
            )
        outputs |= {key: ((), None, counter, 0) for counter, key in enumerate(counters)}
        for key in self.celled:
            names, _, _, pixel_bytes = outputs[key]
            cells = pixel_bytes // (3 * self.cell_size**2)
            outputs[*key, "codes"] = names, self._codebook, _NO_COUNTER, 4 * cells
        (rewarded,) = wiring.layout.observations[COLLECTIVE_REWARD].shape
        outputs[COLLECTIVE_REWARD] = ["EXT.COLLECTIVE_REWARD"] * rewarded, None, _NO_COUNTER, 8
        for kind in self._options.watched:
            for number, name in enumerate(objects.FIELDS):
                outputs[*OBJECTS, kind.name, name] = kind, number
        self.worlds = _engine.Batch(
            rows=size,
            players=wiring.players,
            threads=min(self._threads, size),
            frame_skip=min(config.frame_skip, _MOST_FRAMES),
            max_frames=min(config.max_frames or 0, _MOST_FRAMES),
            actions=[{k: int(v) for k, v in action.items()} for action in blueprint.action_set],
            outputs=outputs,
            gathers_events=self._options.events,
            counted=[(*pair, counters.index(key)) for pair, key in wiring.counted.items()],
        )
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
        if self._due:
            self._due = {row: due for row, due in self._due.items() if not rows[row]}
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
        for row, by_rules, message in self.worlds.reset(rows, episodes.indices):
            explain = self._blueprint.games[variant].explain
            failures[row] = explain(LuaError(message)) if by_rules else RuntimeError(message)
        if due := edits.by_frame(options):
            rows = without(rows, failures)
            self._due |= {row: dict(due) for row in np.flatnonzero(rows).tolist()}
            failures |= self._make_due_edits(rows, np.zeros(len(rows), np.int64))
        return failures

    def _make_due_edits(self, rows: np.ndarray, frames: np.ndarray) -> Failures:
        def make(row: int) -> None:
            for edit in self._due.get(row, {}).pop(int(frames[row]), ()):
                self.edit(row, edit)

        failures = each_row(rows, make)
        self._due = {row: due for row, due in self._due.items() if due}
        return failures

    def edit(self, row: int, edit: edits.Edit) -> None:
        if "seed" in edit:
            self.worlds.reseed(row, edit["seed"])
        if "kind" in edit:
            values = edit.get("states", ()), edit.get("positions", ())
            try:
                place = self.worlds.edit(row, edit["kind"], edit["objects"], *values)
            except IndexError:
                raise ValueError(f"An edit names a {edit['kind']} that the game lacks.") from None
            if place >= 0:
                raise edits.blocked(edit, place)

    def objects(self, row: int, kind: ObjectKind) -> list[np.ndarray]:
        return [array[0] for array in self.worlds.objects([row], kind)]

    def step(self, rows: np.ndarray, arrays: StepArrays, continues: bool = False) -> Failures:
        """If it `continues` the last step, its events are added to that one's."""
        return self.step_and_draw(rows, arrays, (), continues)

    def step_and_draw(
        self, rows: np.ndarray, arrays: StepArrays, outs: Outs, continues: bool = False
    ) -> Failures:
        actions, rewards = arrays.actions[ACTION], arrays.rewards[REWARD]
        self._frames = frames = arrays.frames
        if self._due:  # They show in the observations.
            failed = self.worlds.step(rows, actions, rewards, frames, arrays.endings, (), continues)
            failures = self._errors(failed)
            failures |= self._make_due_edits(without(rows, failures), frames)
            return failures or self.draw(rows, outs)
        if self._blueprint.variants:
            outs = self._write_variants(rows, outs)
        failed = self.worlds.step(rows, actions, rewards, frames, arrays.endings, outs, continues)
        return self._errors(failed) if failed else {}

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

    def draw(self, rows: np.ndarray, outs: Outs) -> Failures:
        return self._errors(self.worlds.observe(rows, self._write_variants(rows, outs)))

    def _write_variants(self, rows: np.ndarray, outs: Outs) -> Outs:
        """Returns the rest of `outs`, which is the engine's to fill."""
        for out in outs:
            if VARIANT in out:
                np.copyto(out[VARIANT], self._variants, where=rows)
        return [{key: arrays for key, arrays in out.items() if key != VARIANT} for out in outs]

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
