"""Plays whole episodes with bots on both sides, wherever the pool puts it."""

from __future__ import annotations

import contextlib
import dataclasses
import time
from collections.abc import Generator, Mapping, Sequence
from typing import Any

import numpy as np

from torchrl_envs_ext.meltingpot.keys import ACTION, REWARD, ObservationOptions
from torchrl_envs_ext.meltingpot.scenarios.population import Population
from torchrl_envs_ext.meltingpot.scenarios.simulator import ScenarioSimulator
from torchrl_envs_ext.meltingpot.stock.blueprint import Blueprint
from torchrl_envs_ext.protocol import (
    Arrays,
    Ending,
    Episode,
    Episodes,
    Failures,
    Layout,
    RowConfig,
    Simulator,
    StepArrays,
)

Results = dict[int, dict[str, Any]]
"""The rows of some finished episodes, by their place in the batch."""

IN_EPISODE = "Raised in the episode of"
"""How the note begins that names an error's episode."""

# A batch is played in turns this long, so that Ctrl-C is soon obeyed.
_TURN_SECONDS = 0.05
# Each game on the Lua engine holds a whole interpreter.
_MOST_ROWS = {"native": 100, "lua": 4}
_MOST_POLICY_BYTES = 2**28
_UNOBSERVED = ObservationOptions(only=(), players=())


@dataclasses.dataclass(frozen=True)
class Lineup:
    """A game, and the populations that fill all its places."""

    blueprint: Blueprint
    populations: Sequence[Population]
    engine: str

    @property
    def needs_workers(self) -> bool:
        return self.engine == "lua" or any(each.needs_workers for each in self.populations)

    @property
    def most_rows(self) -> int:
        """The episodes that one process should play at once."""
        copies = sum(bot.episode_bytes for each in self.populations for bot in each.bots.values())
        return max(1, min(_MOST_ROWS[self.engine], _MOST_POLICY_BYTES // max(copies, 1)))


class EpisodeRunner(Simulator):
    """Has no arrays: `reset` names a batch of episodes, and `play` returns their results."""

    def __init__(self, lineups: Mapping[str, Lineup], max_steps: int | None, threads: int) -> None:
        self._lineups, self._max_steps, self._threads = lineups, max_steps, threads
        self._playing: Generator[Results] | None = None
        self._ended: Results = {}

    def layout(self) -> Layout:
        return Layout({}, {}, {})

    def reset(self, episode: Episode, **options: Any) -> None:
        self.close()
        self._playing = self._play(options["name"], options["seeds"])

    def step(self, actions: Arrays, rewards: Arrays) -> Ending:
        """Resets one more of the batch's episodes, or else plays a frame of all."""
        assert self._playing is not None
        if (ended := next(self._playing, None)) is None:
            return Ending.TERMINATED
        self._ended |= ended
        return Ending.NONE

    def observe(self, out: Arrays) -> None:
        """The bots read the games themselves."""

    def play(self) -> Results:
        """Plays one turn, and returns the episodes that ended in it."""
        self._ended, deadline = {}, time.monotonic() + _TURN_SECONDS
        while not self.step({}, {}) and time.monotonic() < deadline:
            pass
        return self._ended

    def _play(self, name: str, seeds: Sequence[int]) -> Generator[Results]:
        """Yields after each reset and each frame."""

        def check(failures: Failures) -> None:
            for row, error in sorted(failures.items()):
                error.add_note(f"{IN_EPISODE} {name} with seed {seeds[row]}.")
                raise error

        lineup, size = self._lineups[name], len(seeds)
        episodes = Episodes.of(Episode(seed, 0) for seed in seeds)
        games = ScenarioSimulator(
            lineup.engine, lineup.blueprint, _UNOBSERVED, lineup.populations, threads=self._threads
        )
        with contextlib.closing(games):
            games.start(episodes, RowConfig(max_frames=self._max_steps))
            for row in range(size):
                check(games.reset(np.arange(size) == row, episodes))
                yield {}
            nobody, frames = np.zeros((size, 0)), np.zeros(size, np.int64)
            arrays = StepArrays(
                {ACTION: nobody}, {REWARD: nobody}, frames, np.zeros(size, np.uint8)
            )
            playing = np.ones(size, np.bool_)
            while playing.any():
                check(games.step(playing, arrays))
                ended = np.flatnonzero(playing & (arrays.endings != 0)).tolist()
                playing[ended] = False
                yield {row: _results(games, lineup, row, int(frames[row])) for row in ended}

    def close(self) -> None:
        if self._playing:
            self._playing.close()


def _results(games: ScenarioSimulator, lineup: Lineup, row: int, steps: int) -> dict[str, Any]:
    results: dict[str, Any] = {"steps": steps}
    for side in (population.side for population in lineup.populations):
        returns = games.bot_returns(row, side)
        results[f"{side}_per_capita_return"] = float(np.mean(returns)) if returns else np.nan
        results[f"{side}_player_names"] = games.bot_names(row, side)
        results[f"{side}_player_returns"] = returns
    return results
