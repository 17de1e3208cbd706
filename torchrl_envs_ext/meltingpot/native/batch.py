"""Many games of one substrate on the native engine's threads."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from torchrl_envs_ext.meltingpot.errors import LuaError, in_episode
from torchrl_envs_ext.meltingpot.events import Event
from torchrl_envs_ext.meltingpot.keys import (
    ACTION,
    COLLECTIVE_REWARD,
    REWARD,
    VARIANT,
    ObservationOptions,
)
from torchrl_envs_ext.meltingpot.native import _engine
from torchrl_envs_ext.meltingpot.native.games import compile_game
from torchrl_envs_ext.meltingpot.stock.blueprint import Blueprint
from torchrl_envs_ext.meltingpot.variants import check_alike
from torchrl_envs_ext.meltingpot.wiring import Control, Wiring
from torchrl_envs_ext.pool.share import without
from torchrl_envs_ext.protocol import (
    BatchSimulator,
    Episodes,
    Failures,
    Key,
    Layout,
    RowConfig,
    StepArrays,
)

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
        self._games_by_row: dict[tuple[int, int], tuple[int, _engine.Game]] = {}

    def start(self, first: Episodes, config: RowConfig) -> None:
        blueprint, atlas, size = self._blueprint, self._options.atlas, len(first)
        self._games, wirings = [], []
        for variant in blueprint.games:
            settings = variant.settings(first[0].stream)
            self._games.append(game := compile_game(settings))
            controls = [Control(*control) for control in game.controls()]
            wirings.append(Wiring(variant, settings, self._options, game.observations(), controls))
        check_alike([each.layout for each in wirings])
        self.specs, self.cell_size = self._games[0].observations(), self._games[0].sprite_size
        self.wiring = wiring = wirings[0]
        counters = sorted({*wiring.counted.values()})
        ids = _engine.Atlas(atlas.sprites, atlas.depth, False) if atlas else None
        self._codebook = _engine.Codebook(self.cell_size)
        self.celled = [key for key in wiring.sources if key[1] == "RGB"]
        outputs = {key: self._output(key, names, None) for key, names in wiring.sources.items()}
        outputs |= {key: self._output(key, names, ids) for key, names in wiring.tiled.items()}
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
        field = self.layout().observations[key]
        size = math.prod(field.shape) * np.dtype(field.dtype).itemsize
        return names, form, _NO_COUNTER, size // len(names)

    def layout(self) -> Layout:
        return self.wiring.layout

    def _assign(self, rows: np.ndarray, streams: np.ndarray, variant: int) -> Failures:
        """Gives rows the games of their new streams. Most substrates have one game for all."""
        failures: Failures = {}
        blueprint, game = self._blueprint.games[variant], self._games[variant]
        numbers = np.flatnonzero(rows).tolist()
        for alike in [[n] for n in numbers] if blueprint.depends_on_seed else [numbers]:
            try:
                if blueprint.depends_on_seed:
                    game = self._game_of_stream(alike[0], variant, streams[alike[0]])
                self.worlds.assign(game, alike, list(map(str, streams[alike])))
                self._assigned[alike], self._variants[alike] = streams[alike], variant
            except Exception as error:
                failures |= dict.fromkeys(alike, error)
        return failures

    def _game_of_stream(self, row: int, variant: int, stream: int) -> _engine.Game:
        """A row keeps the games that it has played, since Python takes long to build one."""
        kept = self._games_by_row.get((row, variant))
        if kept is None or kept[0] != stream:
            game = compile_game(self._blueprint.games[variant].settings(stream))
            kept = self._games_by_row[row, variant] = stream, game
        return kept[1]

    def reset(self, rows: np.ndarray, episodes: Episodes, /, **options: Any) -> Failures:
        failures: Failures = {}
        variant = options.get("variant", 0)
        changed = (episodes.streams != self._assigned) | (self._variants != variant)
        if np.count_nonzero(changed := rows & changed):
            failures = self._assign(changed, episodes.streams, variant)
            rows = without(rows, failures)
        self._playing.copy_from(episodes, rows)
        for row, by_rules, message in self.worlds.reset(rows, episodes.indices, ()):
            explain = self._blueprint.games[variant].explain
            failures[row] = explain(LuaError(message)) if by_rules else RuntimeError(message)
        return failures

    def step(self, rows: np.ndarray, arrays: StepArrays) -> Failures:
        actions, rewards, self._frames = (
            arrays.actions[ACTION],
            arrays.rewards[REWARD],
            arrays.frames,
        )
        return self._errors(
            self.worlds.step(rows, actions, rewards, self._frames, arrays.endings, ())
        )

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

    def close(self) -> None:
        for name in ("worlds", "_frames", "_games_by_row"):
            vars(self).pop(name, None)
