"""Plays a batch of whole episodes of one game, with a bot in every place."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Generator, Sequence
from typing import Any

import numpy as np

from torchrl_envs_ext.evaluation.tallies import Tallies
from torchrl_envs_ext.meltingpot.keys import ACTION, REWARD, ObservationOptions
from torchrl_envs_ext.meltingpot.scenarios.population import Population
from torchrl_envs_ext.meltingpot.scenarios.simulator import ScenarioSimulator
from torchrl_envs_ext.meltingpot.stock.blueprint import Blueprint
from torchrl_envs_ext.protocol import Episode, Episodes, Failures, RowConfig, StepArrays

Results = dict[int, dict[str, Any]]
"""Those of some finished episodes, by their place in the batch."""

IN_EPISODE = "Raised in the episode of"
"""How the note begins that names an error's episode."""

# Each game on the Lua engine holds a whole interpreter.
_MOST_ROWS = {"native": 256, "lua": 4}
_MOST_POLICY_BYTES = 2**28
_ONLY_EVENTS = ObservationOptions(only=(), players=(), events=True)


@dataclasses.dataclass(frozen=True)
class PopulatedGame:
    """A game, and the populations that fill all its places."""

    name: str
    blueprint: Blueprint
    populations: Sequence[Population]
    engine: str
    max_steps: int | None

    def __post_init__(self) -> None:
        for population in self.populations:
            population.check_game(self.blueprint, self.engine)

    @property
    def needs_workers(self) -> bool:
        return self.engine == "lua" or any(each.needs_workers for each in self.populations)

    @property
    def depends_on_batch(self) -> bool:
        """Whether a policy is called for a whole batch, and so may draw and round by it."""
        bots = (bot for each in self.populations for bot in each.bots.values())
        return any(bot.runs_on == "torch batch" for bot in bots)

    @property
    def most_rows(self) -> int:
        """The episodes that one process should play at once."""
        copies = sum(bot.episode_bytes for each in self.populations for bot in each.bots.values())
        return max(1, min(_MOST_ROWS[self.engine], _MOST_POLICY_BYTES // max(copies, 1)))

    def play(self, seeds: Sequence[int], threads: int) -> Generator[Results]:
        """Plays each seed's first episode. After each frame, it yields those that ended."""
        with contextlib.closing(self._simulator(threads)) as simulator:
            frames = self._frames(simulator, seeds)
            next(frames)
            tallies = Tallies(simulator.frame_rewards.shape, list(simulator.event_counts))
            yield {}
            for steps, ended in enumerate(frames, 1):
                tallies.add(simulator.frame_rewards, simulator.event_counts)
                yield {row: self._result(simulator, tallies, row, steps) for row in ended}

    def pictures(self, seeds: Sequence[int]) -> Generator[np.ndarray]:
        """Plays like `play`, and yields the first row's world at each frame until that ends."""
        with contextlib.closing(self._simulator(1)) as simulator:
            for ended in self._frames(simulator, seeds):
                yield simulator.picture(0)
                if 0 in ended:
                    return

    def _simulator(self, threads: int) -> ScenarioSimulator:
        return ScenarioSimulator(
            self.engine, self.blueprint, _ONLY_EVENTS, self.populations, threads=threads
        )

    def _frames(self, simulator: ScenarioSimulator, seeds: Sequence[int]) -> Generator[list[int]]:
        """Yields the rows that have just ended, after the reset and after each frame."""

        def check(failures: Failures) -> None:
            for row, error in sorted(failures.items()):
                error.add_note(f"{IN_EPISODE} {self.name} with seed {seeds[row]}.")
                raise error

        size, episodes = len(seeds), Episodes.of(Episode(seed, 0) for seed in seeds)
        playing, nobody = np.ones(size, np.bool_), np.zeros((size, 0))
        arrays = StepArrays(
            {ACTION: nobody}, {REWARD: nobody}, np.zeros(size, np.int64), np.zeros(size, np.uint8)
        )
        simulator.start(episodes, RowConfig(max_frames=self.max_steps))
        check(simulator.reset(playing, episodes))
        yield []
        while playing.any():
            check(simulator.step(playing, arrays))
            going_on = playing & (arrays.endings == 0)
            yield (playing ^ going_on).nonzero()[0].tolist()
            playing = going_on

    def _result(
        self, simulator: ScenarioSimulator, tallies: Tallies, row: int, steps: int
    ) -> dict[str, Any]:
        result: dict[str, Any] = {"steps": steps}
        groups = {each.side: list(each.players) for each in self.populations}
        returns = np.zeros(len(self.blueprint.roles))
        for side, players in groups.items():
            returns[players] = own = simulator.bot_returns(row, side)
            result[f"{side}_per_capita_return"] = float(np.mean(own)) if own else None
            result[f"{side}_player_names"] = simulator.bot_names(row, side)
            result[f"{side}_player_returns"] = own
            result[f"{side}_events"] = tallies.events(row, players)
        for group, players in {**groups, "all": list(range(len(returns)))}.items():
            measures = tallies.measures(row, players, returns[players])
            result |= {f"{group}_{name}": value for name, value in measures.items()}
        return result
