"""A batch of games in which bots fill some of the places, and which shows only the others."""

from __future__ import annotations

import dataclasses
import functools
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from torchrl_envs_ext.meltingpot.bots.observations import BotObservations
from torchrl_envs_ext.meltingpot.engine import make_substrate
from torchrl_envs_ext.meltingpot.keys import ACTION, BACKGROUND_REWARD, REWARD, ObservationOptions
from torchrl_envs_ext.meltingpot.observing.events import Event, EventCounter, declared_events
from torchrl_envs_ext.meltingpot.scenarios import row_copy
from torchrl_envs_ext.meltingpot.scenarios.population import Population, Teams
from torchrl_envs_ext.meltingpot.stock.blueprint import Blueprint
from torchrl_envs_ext.meltingpot.stock.kinds import ObjectKind
from torchrl_envs_ext.pool.loop import SimulatorLoop, each_row
from torchrl_envs_ext.pool.shard import without
from torchrl_envs_ext.protocol import (
    BatchSimulator,
    Episodes,
    Failures,
    Field,
    Key,
    Layout,
    Outs,
    RowConfig,
    StepArrays,
)
from torchrl_envs_ext.tiles.atlas import Atlas

_CHECKSUM_BASE = np.uint64(1_000_003)


class ScenarioSimulator(BatchSimulator):
    """Has the keys of `Substrate`, for `options.players`. The populations play the others.

    Bots act in every frame, skipped ones too. So the games are stepped a frame at a time, and
    a step's rewards are added up here.

    Attributes:
        observations: What the bots read.
        frame_rewards: Every player's reward in each row's last frame.
        returns: Every player's, so far in each row's episode.
        event_counts: By name, every player's count in each row's last step, if events are counted.
    """

    def __init__(
        self,
        engine: str,
        blueprint: Blueprint,
        options: ObservationOptions,
        populations: Sequence[Population],
        prefetch: bool = False,
        threads: int = 1,
    ) -> None:
        self._engine, self._blueprint, self._populations = engine, blueprint, populations
        self._threads = threads
        self._shown, self._counts_events = list(options.players or ()), options.events
        unshown = [player for player in range(len(blueprint.roles)) if player not in self._shown]
        self._paid_bots = unshown if options.background_rewards else []
        # The native engine counts a step's events itself, over all its frames.
        options = dataclasses.replace(options, events=options.events and engine == "native")
        make = functools.partial(make_substrate, engine, blueprint, options, prefetch, threads)
        made = make()
        self._games: Any = made if isinstance(made, BatchSimulator) else SimulatorLoop(made, make)
        self.redraws = self._games.redraws

    def start(self, first: Episodes, config: RowConfig) -> None:
        size, blueprint, self._frame_skip = len(first), self._blueprint, config.frame_skip
        self._games.start(first, RowConfig(1, config.max_frames))
        self.cell_size, self.celled = self._games.cell_size, self._games.celled
        seen = BotObservations(self._games, size, blueprint, self._engine, self._threads)
        self.observations, self.frame_rewards = seen, seen.rewards
        self._teams = {each.side: Teams(each, seen) for each in self._populations}
        self._actions = np.zeros(seen.rewards.shape, np.int64)
        self.returns = np.zeros_like(seen.rewards)
        self._bot_rewards = np.zeros((size, len(self._paid_bots)))
        self._checksums = np.zeros_like(self._actions, np.uint64)
        self._frame = StepArrays(
            {ACTION: self._actions}, {REWARD: seen.rewards}, seen.frames, np.zeros(size, np.uint8)
        )
        self._counters: list[EventCounter] = []
        self._counts: dict[Key, np.ndarray] = {}
        if self._counts_events:
            counted = declared_events(blueprint.settings(first[0].stream), blueprint.added_events)
            self._counts = {
                key: np.zeros_like(self._actions) for key in sorted({*counted.values()})
            }
            if self._engine == "lua":
                self._counters = [EventCounter(counted, len(blueprint.roles)) for _ in range(size)]
        self.event_counts = {key[-1]: counts for key, counts in self._counts.items()}

    def layout(self) -> Layout:
        whole, shape = self._games.layout(), (len(self._shown),)
        added = dict.fromkeys(self._counts, Field(shape, np.int64))
        if self._paid_bots:
            added[BACKGROUND_REWARD] = Field((len(self._paid_bots),), np.float64)
        return Layout(
            {**whole.observations, **added},
            {ACTION: dataclasses.replace(whole.actions[ACTION], shape=shape)},
            {REWARD: dataclasses.replace(whole.rewards[REWARD], shape=shape)},
            whole.info,
        )

    def reset(self, rows: np.ndarray, episodes: Episodes, /, **options: Any) -> Failures:
        failures = self._games.reset(rows, episodes, **options)
        if not (rows := without(rows, failures)).any():
            return failures
        self._actions[rows] = self.returns[rows] = self._checksums[rows] = self._bot_rewards[
            rows
        ] = 0
        self.observations.begin(rows)

        def start_row(row: int) -> None:
            if self._counters:
                self._counters[row].restart(self._games.call(row, "events"))
            for teams in self._teams.values():
                teams.start(row, episodes[row])

        return failures | each_row(rows, start_row) | self._count_events(rows)

    def step(self, rows: np.ndarray, arrays: StepArrays) -> Failures:
        frame, rewards, playing = self._frame, arrays.rewards[REWARD], rows
        if self._shown:
            self._actions[:, self._shown], rewards[rows] = arrays.actions[ACTION], 0
        if self._paid_bots:
            self._bot_rewards[rows] = 0
        failures: Failures = {}
        for earlier in range(self._frame_skip):
            if earlier and not (playing := playing & (frame.endings == 0)).any():
                break
            for teams in self._teams.values():
                failures |= teams.act(playing, self._actions)
                playing = without(playing, failures)
            if self._engine == "native":
                failures |= self._games.step(playing, frame, continues=earlier > 0)
            else:
                failures |= self._games.step(playing, frame)
            if self._counters:
                failures |= each_row(without(playing, failures), self._gather_events)
            playing, paid = without(playing, failures), self.frame_rewards
            np.add(self.returns, paid, out=self.returns, where=playing[:, None])
            if self._paid_bots:
                self._bot_rewards += paid[:, self._paid_bots] * playing[:, None]
            if self._shown:
                np.add(rewards, paid[:, self._shown], out=rewards, where=playing[:, None])
                longer = self._checksums * _CHECKSUM_BASE + self._actions.view(np.uint64)
                np.copyto(self._checksums, longer, where=playing[:, None])
        stepped = without(rows, failures)
        np.copyto(arrays.frames, frame.frames, where=stepped)
        np.copyto(arrays.endings, frame.endings, where=stepped)
        return failures | self._count_events(stepped)

    def _gather_events(self, row: int) -> None:
        self._counters[row].add(self._games.call(row, "events"))

    def _count_events(self, rows: np.ndarray) -> Failures:
        def finish_step(row: int) -> None:
            self._counters[row].finish_step({key: each[row] for key, each in self._counts.items()})

        if self._counters:
            return each_row(rows, finish_step)
        return self._games.observe(rows, self._counts) if self._counts else {}

    def copy_out(self, rows: np.ndarray) -> list[bytes]:
        """It needs the native engine, and bots that have a `memory_format`."""
        copies = []
        for row, world in zip(rows.nonzero()[0].tolist(), self._games.copy_out(rows), strict=True):
            own = {name: array[row] for name, array in self._kept().items()}
            memories = [each for teams in self._teams.values() for each in teams.save(row)]
            copies.append(row_copy.pack([own | {"world": np.frombuffer(world, "u1")}, *memories]))
        return copies

    def copy_in(
        self,
        rows: np.ndarray,
        episodes: Episodes,
        options: np.ndarray,
        copies: np.ndarray,
        frames: np.ndarray,
    ) -> Failures:
        worlds, memories = np.full(len(rows), b"", object), {}

        def unpack_row(row: int) -> None:
            own, *memories[row] = row_copy.unpack(copies[row])
            worlds[row] = own["world"].tobytes()
            for name, array in self._kept().items():
                array[row] = own[name]

        def load_bots(row: int) -> None:
            remaining = iter(memories[row])
            for teams in self._teams.values():
                teams.start(row, episodes[row])
                teams.load(row, remaining)

        np.copyto(self._frame.frames, frames, where=rows)
        failures = each_row(rows, unpack_row)
        failures |= self._games.copy_in(without(rows, failures), episodes, options, worlds, frames)
        failures |= each_row(without(rows, failures), load_bots)  # A bot looks at its world.
        return failures | self._count_events(without(rows, failures))

    def _kept(self) -> dict[str, np.ndarray]:
        return {
            "actions": self._actions,
            "checksums": self._checksums,
            "returns": self.returns,
            "rewards": self.frame_rewards,
            **({"bot_rewards": self._bot_rewards} if self._paid_bots else {}),
        }

    def actions_checksum(self, row: int) -> int:
        """Stands for all players' actions so far in an episode that has focal players."""
        return zlib.crc32(self._checksums[row].astype("<u8").tobytes())

    def observe(self, rows: np.ndarray, out: Mapping[Key, Any]) -> Failures:
        return self._games.observe(rows, self._write_own(rows, out))

    def draw(self, rows: np.ndarray, outs: Outs) -> Failures:
        return self._games.draw(rows, [self._write_own(rows, out) for out in outs])

    def _write_own(self, rows: np.ndarray, out: Mapping[Key, Any]) -> dict[Key, Any]:
        """Returns the rest of `out`, which is the games' to fill."""
        for key in self._counts.keys() & out.keys():
            by_player = out[key] if isinstance(out[key], list) else out[key].T
            for player, target in zip(self._shown, by_player, strict=True):
                np.copyto(target, self._counts[key][:, player], where=rows)
        if BACKGROUND_REWARD in out:
            np.copyto(out[BACKGROUND_REWARD], self._bot_rewards, where=rows[:, None])
        return {k: v for k, v in out.items() if k not in self._counts and k != BACKGROUND_REWARD}

    def cell_pictures(self, first: int) -> np.ndarray:
        return self._games.cell_pictures(first)

    def picture(self, row: int, player: int | None = None) -> np.ndarray:
        return self._games.call(row, "picture", None if player is None else self._shown[player])

    def view_tiles(self, row: int, player: int, atlas: Atlas) -> Any:
        return self._games.call(row, "view_tiles", self._shown[player], atlas)

    def events(self, row: int) -> list[Event]:
        if self._counters:
            return list(self._counters[row].latest)
        return self._games.call(row, "events")

    def objects(self, row: int, kind: ObjectKind) -> list[np.ndarray]:
        return self._games.call(row, "objects", kind)

    def edit(self, row: int, edit: Mapping[str, Any]) -> None:
        self._games.call(row, "edit", edit)

    def bot_names(self, row: int, side: str) -> list[str]:
        return list(self._teams[side].names[row])

    def bot_returns(self, row: int, side: str) -> list[float]:
        return self.returns[row, self._teams[side].population.players].tolist()

    def close(self) -> None:
        self._teams = {}
        self._games.close()
