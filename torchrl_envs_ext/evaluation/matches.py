"""A batch of episodes in play, with a bot in every place."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from torchrl_envs_ext.meltingpot.keys import ACTION, REWARD, ObservationOptions
from torchrl_envs_ext.meltingpot.scenarios.simulator import ScenarioSimulator
from torchrl_envs_ext.protocol import Episode, Episodes, Failures, RowConfig, StepArrays

IN_EPISODE = "Raised in the episode of"
"""How the note begins that names an error's episode."""

_ONLY_EVENTS = ObservationOptions(only=(), players=(), events=True)


class Match:
    """Plays each seed's first episode of a `PopulatedGame`. Read a row as soon as it ends.

    Attributes:
        playing: The rows that have not ended.
    """

    simulator: ScenarioSimulator

    def __init__(self, game: Any, seeds: Sequence[int], threads: int) -> None:
        self._game, self._seeds, self._threads = game, seeds, threads
        self._episodes = Episodes.of(Episode(seed, 0) for seed in seeds)
        self.playing = np.ones(len(seeds), np.bool_)

    def start(self) -> None:
        game, size = self._game, len(self._seeds)
        self.simulator = ScenarioSimulator(
            game.engine, game.blueprint, _ONLY_EVENTS, game.populations, threads=self._threads
        )
        nobody, counters = np.zeros((size, 0)), (np.zeros(size, t) for t in (np.int64, np.uint8))
        self._arrays = StepArrays({ACTION: nobody}, {REWARD: nobody}, *counters)
        self.simulator.start(self._episodes, RowConfig(max_frames=game.max_steps))
        self._check(self.simulator.reset(self.playing, self._episodes))

    def step(self) -> list[int]:
        """Returns the rows that have ended."""
        ended = self.playing & self._play()
        self.playing = self.playing ^ ended
        return ended.nonzero()[0].tolist()

    def _play(self) -> np.ndarray:
        self._check(self.simulator.step(self.playing, self._arrays))
        return self._arrays.endings != 0

    @property
    def rewards(self) -> np.ndarray:
        """Every player's, in the last step."""
        return self.simulator.frame_rewards

    def names(self, row: int, side: str) -> list[str]:
        return self.simulator.bot_names(row, side)

    def returns(self, row: int, side: str) -> list[float]:
        return self.simulator.bot_returns(row, side)

    def further_results(self, row: int) -> dict[str, Any]:
        return {}

    def _check(self, failures: Failures) -> None:
        for row, error in sorted(failures.items()):
            error.add_note(f"{IN_EPISODE} {self._game.name} with seed {self._seeds[row]}.")
            raise error

    def close(self) -> None:
        if simulator := vars(self).get("simulator"):
            simulator.close()
