"""Plays a batch of whole episodes of one game, with a bot in every place."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Generator, Sequence
from typing import Any

import numpy as np

from torchrl_envs_ext.evaluation.matches import Match
from torchrl_envs_ext.evaluation.tallies import Tallies
from torchrl_envs_ext.meltingpot.scenarios.population import Population
from torchrl_envs_ext.meltingpot.stock.blueprint import Blueprint

Results = dict[int, dict[str, Any]]
"""Those of some finished episodes, by their place in the batch."""

# Each game on the Lua engine holds a whole interpreter.
_MOST_ROWS = {"native": 256, "lua": 4}
_MOST_POLICY_BYTES = 2**28


@dataclasses.dataclass(frozen=True)
class PopulatedGame:
    """A game, and the populations that fill all its places."""

    name: str
    blueprint: Blueprint
    populations: Sequence[Population]
    engine: str
    max_steps: int | None
    transform: Any = None

    def __post_init__(self) -> None:
        for population in self.populations:
            population.check_game(self.blueprint, self.engine)

    @property
    def needs_workers(self) -> bool:
        return self.engine == "lua" or any(each.needs_workers for each in self.populations)

    @property
    def depends_on_batch(self) -> bool:
        """Whether a policy or a transform gets a whole batch, and so may draw and round by it."""
        bots = (bot for each in self.populations for bot in each.bots.values())
        return self.transform is not None or any(bot.runs_on == "torch batch" for bot in bots)

    @property
    def most_rows(self) -> int:
        """The episodes that one process should play at once."""
        copies = sum(bot.episode_bytes for each in self.populations for bot in each.bots.values())
        return max(1, min(_MOST_ROWS[self.engine], _MOST_POLICY_BYTES // max(copies, 1)))

    def play(self, seeds: Sequence[int], threads: int) -> Generator[Results]:
        """Plays each seed's first episode. After each frame, it yields those that ended."""
        with contextlib.closing(self._match(seeds, threads)) as match:
            match.start()
            games, counts = match.simulator.observations, match.simulator.event_counts
            tallies = Tallies(games.rewards.shape, list(counts))
            yield {}
            while match.playing.any():
                rows, ended = match.playing.nonzero()[0], match.step()
                tallies.add(rows, games.frames[rows], match.rewards, counts, games.on_map(rows))
                yield {row: self._result(match, tallies, row) for row in ended}

    def pictures(self, seeds: Sequence[int]) -> Generator[np.ndarray]:
        """Plays like `play`, and yields the first row's world at each step until that ends."""
        with contextlib.closing(self._match(seeds, 1)) as match:
            match.start()
            yield match.simulator.picture(0)
            while match.playing[0]:
                match.step()
                yield match.simulator.picture(0)

    def _match(self, seeds: Sequence[int], threads: int) -> Match:
        if self.transform is None:
            return Match(self, seeds, threads)
        from torchrl_envs_ext.evaluation.transformed import TransformedMatch  # It imports torch.

        return TransformedMatch(self, seeds, threads)

    def _result(self, match: Match, tallies: Tallies, row: int) -> dict[str, Any]:
        result = {"steps": int(tallies.frames[row]), **match.further_results(row)}
        groups = {each.side: list(each.players) for each in self.populations}
        returns = np.zeros(len(self.blueprint.roles))
        for side, players in groups.items():
            returns[players] = own = match.returns(row, side)
            result[f"{side}_per_capita_return"] = float(np.mean(own)) if own else None
            result[f"{side}_player_names"] = match.names(row, side)
            result[f"{side}_player_returns"] = own
            result[f"{side}_events"] = tallies.events(row, players)
        for group, players in {**groups, "all": list(range(len(returns)))}.items():
            measures = tallies.measures(row, players, returns[players])
            result |= {f"{group}_{name}": value for name, value in measures.items()}
        return result
