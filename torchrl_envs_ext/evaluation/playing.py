"""Plays the episodes of some lineups: what `evaluate`, `cross_play` and `schelling` share."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import math
import os
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import torch
from tqdm.auto import tqdm

from torchrl_envs_ext import __version__, _checks
from torchrl_envs_ext.core.base import check_float_dtype
from torchrl_envs_ext.core.streams import seed_chain
from torchrl_envs_ext.evaluation.episode_runner import EpisodeRunner, Lineup
from torchrl_envs_ext.evaluation.schedule import play_all, split
from torchrl_envs_ext.meltingpot.bots.base import Bot
from torchrl_envs_ext.meltingpot.engine import choose_engine
from torchrl_envs_ext.meltingpot.scenarios.population import make_bots
from torchrl_envs_ext.meltingpot.stock import source
from torchrl_envs_ext.meltingpot.stock.blueprint import Blueprint
from torchrl_envs_ext.policies.permitted import PERMITTED_OBSERVATIONS
from torchrl_envs_ext.pool.cores import usable_cores

TIMEOUT = 300.0
# Starting a process takes seconds, in which the quick bots play about this many episodes.
_EPISODES_WORTH_A_WORKER = 100


@dataclasses.dataclass
class PlayOptions:
    """The arguments of `evaluate` that say how episodes are played."""

    episodes: int = 100
    seed: int = 0
    deterministic: bool = False
    observations: str = "rgb"
    float_dtype: torch.dtype | None = None
    max_steps: int | None = None
    engine: str = "auto"
    num_workers: int | None = None
    worker_timeout: float = TIMEOUT
    progress: bool = True

    def __post_init__(self) -> None:
        for module in ("pandas", "scipy"):  # Now, and not after hours of play.
            _checks.require(module, "evaluate")
        self.episodes = _checks.integer("episodes", self.episodes, minimum=1)
        self.seed = _checks.integer("seed", self.seed, minimum=0)
        if self.max_steps is not None:
            self.max_steps = _checks.integer("max_steps", self.max_steps, minimum=1)
        if not (isinstance(timeout := self.worker_timeout, int | float) and timeout > 0):
            raise ValueError(f"worker_timeout must be positive seconds, got {timeout!r}.")
        check_float_dtype(self.float_dtype)
        self.deterministic = _checks.flag("deterministic", self.deterministic)
        self.progress = _checks.flag("progress", self.progress)
        _checks.one_of("observations", self.observations, ("rgb", "tiles"))

    def bots(self, policies: Any, *, focal: bool) -> dict[str, Bot]:
        rules = (
            {"only": PERMITTED_OBSERVATIONS, "deterministic": self.deterministic} if focal else {}
        )
        return make_bots(
            policies, observations=self.observations, float_dtype=self.float_dtype, **rules
        )

    def engines(self, blueprints: Iterable[Blueprint]) -> dict[Blueprint, str]:
        choices = {game: choose_engine(self.engine, game) for game in dict.fromkeys(blueprints)}
        for choice in dict.fromkeys(choices.values()):
            choice.warn()
        return {game: choice.name for game, choice in choices.items()}

    def settings(self, **populations: Mapping[str, Bot] | None) -> dict[str, Any]:
        """Returns what the results depend on."""
        return {
            **{n: getattr(self, n) for n in ("seed", "episodes", "max_steps", "deterministic")},
            **{
                side: bots and {name: bot.identity for name, bot in bots.items()}
                for side, bots in populations.items()
            },
            "torchrl_envs_ext": __version__,
            "dm-meltingpot": source.version(),
        }

    def play(self, lineups: Mapping[str, Lineup]) -> list[dict[str, Any]]:
        """Returns a row for each episode of each lineup. All lineups get the same seeds."""
        seeds, workers = seed_chain(self.seed, self.episodes), self._workers(lineups.values())
        # Large batches are quicker, but a few for each worker let them all finish together.
        sharing = max(1, min(workers, math.ceil(4 * workers / len(lineups))))
        jobs = [
            job
            for name, each in lineups.items()
            for job in split(name, seeds, each.most_rows, sharing)
        ]
        threads = usable_cores() if self.num_workers is None and not workers else 1
        referee = functools.partial(EpisodeRunner, lineups, self.max_steps, threads)
        listed = list(itertools.product(lineups, enumerate(seeds)))
        with tqdm(
            total=len(listed), desc="Evaluating", unit="episode", disable=not self.progress
        ) as bar:
            results = play_all(referee, jobs, workers, self.worker_timeout, bar.update)
        return [
            {
                "scenario": name,
                "substrate": lineups[name].blueprint.name or name,
                "episode": i,
                "seed": s,
            }
            | result
            for (name, (i, s)), result in zip(listed, results, strict=True)
        ]

    def _workers(self, lineups: Collection[Lineup]) -> int:
        total = len(lineups) * self.episodes
        if self.num_workers is not None:
            return min(_checks.integer("num_workers", self.num_workers, minimum=0), total)
        if self.worker_timeout == TIMEOUT and not any(each.needs_workers for each in lineups):
            total //= _EPISODES_WORTH_A_WORKER
        workers = min(usable_cores(), total) if os.name == "posix" else 0
        return workers if workers > 1 else 0
