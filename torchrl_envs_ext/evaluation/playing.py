"""How episodes are played: what `evaluate`, `cross_play` and `schelling` share."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import math
import numbers
import os
import warnings
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm.auto import tqdm

from torchrl_envs_ext import __version__, _checks, _pieces
from torchrl_envs_ext.core.base import check_float_dtype
from torchrl_envs_ext.core.streams import seed_chain
from torchrl_envs_ext.evaluation import schedule
from torchrl_envs_ext.evaluation.episodes import PopulatedGame, Results
from torchrl_envs_ext.meltingpot.bots.base import Bot
from torchrl_envs_ext.meltingpot.engine import choose_engine
from torchrl_envs_ext.meltingpot.scenarios.population import make_bots
from torchrl_envs_ext.meltingpot.stock import source
from torchrl_envs_ext.meltingpot.stock.blueprint import Blueprint
from torchrl_envs_ext.meltingpot.user_transform import check_maker
from torchrl_envs_ext.policies.permitted import PERMITTED_OBSERVATIONS
from torchrl_envs_ext.pool.cores import usable_cores
from torchrl_envs_ext.video import write_video

Row = dict[str, Any]
"""One episode's results."""

_TIMEOUT_SECONDS = 300.0
_MOST_EPISODES = 10**6


def without_arrays(given: Any) -> Any:
    """Turns NumPy's arrays of names or policies into lists, in dicts too."""
    if type(given) is dict:
        return {name: without_arrays(value) for name, value in given.items()}
    return given.tolist() if isinstance(given, np.ndarray) else given


@dataclasses.dataclass
class PlayOptions:
    """The arguments of `evaluate` that say how episodes are played."""

    episodes: int = 100
    seed: int = 0
    deterministic: bool = False
    observations: str = "rgb"
    downsample: int | None = None
    float_dtype: torch.dtype | None = None
    max_steps: int | None = None
    engine: str = "auto"
    num_workers: int | None = None
    worker_timeout: float | None = None
    progress: bool = True
    transform: Any = None

    def __post_init__(self) -> None:
        for module in ("pandas", "scipy"):  # Now, and not after hours of play.
            _checks.require(module, "evaluate")
        self.episodes = _checks.integer(
            "episodes", self.episodes, minimum=1, maximum=_MOST_EPISODES
        )
        self.seed = _checks.integer("seed", self.seed, minimum=0)
        for name, minimum in (("max_steps", 1), ("downsample", 1), ("num_workers", 0)):
            if getattr(self, name) is not None:
                setattr(self, name, _checks.integer(name, getattr(self, name), minimum=minimum))
        if (timeout := self.worker_timeout) is not None:
            if not (isinstance(timeout, numbers.Real) and float(timeout) > 0):
                raise ValueError(f"worker_timeout must be positive seconds, got {timeout!r}.")
            if self.num_workers == 0:
                warnings.warn("worker_timeout has no effect with num_workers=0.", stacklevel=4)
        if self.transform is not None:
            check_maker(self.transform)
        check_float_dtype(self.float_dtype)
        self.deterministic = _checks.flag("deterministic", self.deterministic)
        self.progress = _checks.flag("progress", self.progress)
        _checks.one_of("observations", self.observations, ("rgb", "tiles"))

    def bots(self, policies: Any, *, focal: bool) -> dict[str, Bot]:
        options = {"observations": self.observations, "float_dtype": self.float_dtype}
        rules = {
            "only": PERMITTED_OBSERVATIONS,
            "deterministic": self.deterministic,
            "downsample": self.downsample,
        }
        return make_bots(policies, **options, **(rules if focal else {}))

    def engines(self, blueprints: Iterable[Blueprint]) -> dict[Blueprint, str]:
        choices = {game: choose_engine(self.engine, game) for game in dict.fromkeys(blueprints)}
        for choice in dict.fromkeys(choices.values()):
            choice.warn()
        return {game: choice.name for game, choice in choices.items()}

    def settings(self, **populations: Mapping[str, Bot] | None) -> dict[str, Any]:
        """Returns what the results depend on."""
        names = ("seed", "episodes", "max_steps", "deterministic", "observations", "downsample")
        return {
            **{name: getattr(self, name) for name in names},
            "float_dtype": self.float_dtype and str(self.float_dtype),
            **{
                side: bots and {name: bot.identity for name, bot in bots.items()}
                for side, bots in populations.items()
            },
            **({} if self.transform is None else {"transform": _pieces.name_of(self.transform)}),
            "runs_on": {side: runs_on(bots or {}) for side, bots in populations.items()},
            "torchrl_envs_ext": __version__,
            "dm-meltingpot": source.version(),
        }

    def play(
        self,
        games: Sequence[PopulatedGame],
        earlier: Iterable[Row] = (),
        keep: Callable[[list[Row]], None] | None = None,
    ) -> list[Row]:
        """Returns a row for each episode of each game. All games get the same seeds.

        Args:
            games: What to play.
            earlier: The rows that need not be played.
            keep: Is given the new rows as they come.
        """
        by_name, seeds = {game.name: game for game in games}, self._seeds
        episode_of = {seed: index for index, seed in enumerate(seeds)}
        rows: dict[str, dict[int, Row]] = {name: {} for name in by_name}
        for row in earlier:
            rows[row["scenario"]][row["seed"]] = row
        workers = self._workers(games)
        # Large batches are quicker, but a few for each worker let them all finish together.
        sharing = max(1, min(workers, math.ceil(4 * workers / len(games))))
        jobs = [job for g in games for job in schedule.plan(g, seeds, rows[g.name].keys(), sharing)]

        def on_results(job: schedule.Job, ended: Results) -> None:
            game = {"scenario": job.name, "substrate": by_name[job.name].blueprint.name or job.name}
            new = {
                seed: {**game, "episode": episode_of[seed], "seed": seed, **result}
                for place, result in ended.items()
                if (seed := job.seeds[place]) not in rows[job.name]
            }
            if keep and new:
                keep(list(new.values()))
            rows[job.name] |= new
            bar.update(len(new))

        with tqdm(
            desc="Evaluating",
            total=len(games) * self.episodes,
            initial=sum(map(len, rows.values())),
            unit="episode",
            disable=None if self.progress else True,  # None hides it from all but a terminal.
        ) as bar:
            if workers := min(workers, len(jobs)):
                timeout = float(self.worker_timeout or _TIMEOUT_SECONDS)
                schedule.play_in_workers(by_name, jobs, workers, timeout, on_results)
            else:
                threads = 1 if self.num_workers == 0 else usable_cores()
                schedule.play_here(by_name, jobs, threads, on_results)
        return [rows[name][seed] for name in by_name for seed in seeds]

    def film(self, game: PopulatedGame, path: Path, options: Mapping[str, Any]) -> None:
        """Writes a video of the first episode that `play` gives. `options` are `write_video`'s."""
        first = schedule.plan(game, self._seeds, set(), 1)[0].seeds
        with contextlib.closing(
            game.pictures(first if game.depends_on_batch else first[:1])
        ) as frames:
            write_video(path, frames, **options)

    @functools.cached_property
    def _seeds(self) -> list[int]:
        return seed_chain(self.seed, self.episodes)

    def _workers(self, games: Collection[PopulatedGame]) -> int:
        """Threads share the cores out, unless Python runs for each row or a hang must be ended."""
        if self.num_workers is not None:
            return self.num_workers
        slow = usable_cores() > 1 and any(game.needs_workers for game in games)
        return usable_cores() if os.name == "posix" and (slow or self.worker_timeout) else 0


def runs_on(bots: Mapping[str, Bot]) -> dict[str, str]:
    return {name: bot.runs_on for name, bot in bots.items()}
