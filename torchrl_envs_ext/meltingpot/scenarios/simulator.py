"""A batch of games in which bots fill some of the places, and which shows only the others."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from torchrl_envs_ext.meltingpot.bots.observations import BotObservations
from torchrl_envs_ext.meltingpot.engine import make_substrate
from torchrl_envs_ext.meltingpot.keys import ACTION, REWARD, ObservationOptions
from torchrl_envs_ext.meltingpot.observing.events import Event, EventCounter, declared_events
from torchrl_envs_ext.meltingpot.scenarios.population import Population, Teams
from torchrl_envs_ext.meltingpot.stock.blueprint import Blueprint
from torchrl_envs_ext.pool.loop import SimulatorLoop, each_row
from torchrl_envs_ext.pool.shard import without
from torchrl_envs_ext.protocol import (
    BatchSimulator,
    Episodes,
    Failures,
    Field,
    Key,
    Layout,
    RowConfig,
    StepArrays,
)
from torchrl_envs_ext.tiles.atlas import Atlas


class ScenarioSimulator(BatchSimulator):
    """Has the keys of `Substrate`, for `options.players`. The populations play the others.

    Bots act in every frame, skipped ones too. So the games are stepped a frame at a time, and
    a step's rewards and events are gathered here.

    Attributes:
        observations: What the bots read.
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
        options = dataclasses.replace(options, events=False)
        make = functools.partial(make_substrate, engine, blueprint, options, prefetch, threads)
        made = make()
        self._games = made if isinstance(made, BatchSimulator) else SimulatorLoop(made, make)
        self.redraws = self._games.redraws

    def start(self, first: Episodes, config: RowConfig) -> None:
        size, blueprint, self._frame_skip = len(first), self._blueprint, config.frame_skip
        self._games.start(first, RowConfig(1, config.max_frames))
        self.cell_size, self.celled = self._games.cell_size, self._games.celled
        seen = BotObservations(self._games, size, blueprint, self._engine, self._threads)
        self.observations = seen
        self._teams = {each.side: Teams(each, seen) for each in self._populations}
        self._actions = np.zeros(seen.rewards.shape, np.int64)
        self._returns = np.zeros_like(seen.rewards)
        self._frame = StepArrays(
            {ACTION: self._actions}, {REWARD: seen.rewards}, seen.frames, np.zeros(size, np.uint8)
        )
        self._counters: list[EventCounter] = []
        self._counts: dict[Key, np.ndarray] = {}
        if self._counts_events:
            counted = declared_events(blueprint.settings(first[0].stream))
            self._counters = [EventCounter(counted, len(blueprint.roles)) for _ in range(size)]
            self._counts = {
                key: np.zeros_like(self._actions) for key in sorted({*counted.values()})
            }

    def layout(self) -> Layout:
        whole, shape = self._games.layout(), (len(self._shown),)
        return Layout(
            {**whole.observations, **dict.fromkeys(self._counts, Field(shape, np.int64))},
            {ACTION: dataclasses.replace(whole.actions[ACTION], shape=shape)},
            {REWARD: dataclasses.replace(whole.rewards[REWARD], shape=shape)},
            whole.info,
        )

    def reset(self, rows: np.ndarray, episodes: Episodes, /, **options: Any) -> Failures:
        def start_row(row: int) -> None:
            self._actions[row] = self._returns[row] = 0
            self.observations.begin(row)
            if self._counters:
                self._counters[row].restart(self._games.call(row, "events"))
                self._count_events(row)
            for teams in self._teams.values():
                teams.start(row, episodes[row])

        failures = self._games.reset(rows, episodes, **options)
        return failures | each_row(without(rows, failures), start_row)

    def step(self, rows: np.ndarray, arrays: StepArrays) -> Failures:
        frame, rewards, playing = self._frame, arrays.rewards[REWARD], rows
        self._actions[:, self._shown] = arrays.actions[ACTION]
        rewards[rows] = 0
        failures: Failures = {}
        for _ in range(self._frame_skip):
            for teams in self._teams.values():
                failures |= teams.act(playing.nonzero()[0].tolist(), self._actions)
                playing = without(playing, failures)
            failures |= self._games.step(playing, frame)
            if self._counters:
                failures |= each_row(without(playing, failures), self._gather_events)
            playing, paid = without(playing, failures), frame.rewards[REWARD]
            np.add(self._returns, paid, out=self._returns, where=playing[:, None])
            np.add(rewards, paid[:, self._shown], out=rewards, where=playing[:, None])
            playing = playing & (frame.endings == 0)
            if not playing.any():
                break
        stepped = without(rows, failures)
        np.copyto(arrays.frames, frame.frames, where=stepped)
        np.copyto(arrays.endings, frame.endings, where=stepped)
        return failures | each_row(stepped, self._count_events) if self._counters else failures

    def _gather_events(self, row: int) -> None:
        self._counters[row].add(self._games.call(row, "events"))

    def _count_events(self, row: int) -> None:
        self._counters[row].finish_step({key: counts[row] for key, counts in self._counts.items()})

    def observe(self, rows: np.ndarray, out: Mapping[Key, Any]) -> Failures:
        return self._games.observe(rows, self._write_counts(rows, out))

    def draw(self, rows: np.ndarray, outs: Sequence[Mapping[Key, Any]]) -> Failures:
        return self._games.draw(rows, [self._write_counts(rows, out) for out in outs])

    def _write_counts(self, rows: np.ndarray, out: Mapping[Key, Any]) -> dict[Key, Any]:
        """Returns the rest of `out`, which is the games' to fill."""
        for key in self._counts.keys() & out.keys():
            by_player = out[key] if isinstance(out[key], list) else out[key].T
            for player, target in zip(self._shown, by_player, strict=True):
                np.copyto(target, self._counts[key][:, player], where=rows)
        return {key: arrays for key, arrays in out.items() if key not in self._counts}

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

    def bot_names(self, row: int, side: str) -> list[str]:
        return list(self._teams[side].names[row])

    def bot_returns(self, row: int, side: str) -> list[float]:
        return self._returns[row, self._teams[side].population.players].tolist()

    def close(self) -> None:
        self._teams = {}
        self._games.close()
