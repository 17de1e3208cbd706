"""`evaluate`: Melting Pot's protocol."""

from __future__ import annotations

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
from torchrl_envs_ext.evaluation.baselines import read_ranges
from torchrl_envs_ext.evaluation.referee import Lineup, Referee
from torchrl_envs_ext.evaluation.results import Evaluation
from torchrl_envs_ext.evaluation.schedule import play_all, split
from torchrl_envs_ext.meltingpot import catalogue as substrates
from torchrl_envs_ext.meltingpot.engine import choose_engine
from torchrl_envs_ext.meltingpot.env import PERMITTED_OBSERVATIONS
from torchrl_envs_ext.meltingpot.scenarios import catalogue
from torchrl_envs_ext.meltingpot.scenarios.population import (
    Cast,
    NamesByRole,
    Population,
    check_roles_used,
    make_bots,
)
from torchrl_envs_ext.meltingpot.stock import source
from torchrl_envs_ext.meltingpot.stock.blueprint import Blueprint
from torchrl_envs_ext.pool.cores import usable_cores

__all__ = ["evaluate"]

_TIMEOUT = 300.0
# Starting a process takes seconds, in which the quick bots play about this many episodes.
_EPISODES_WORTH_A_WORKER = 100


def evaluate(
    policy: Any,
    scenarios: str | Iterable[str],
    *,
    episodes: int = 100,
    seed: int = 0,
    names_by_role: NamesByRole | None = None,
    background: Any = None,
    baselines: str | os.PathLike[str] | None = None,
    deterministic: bool = False,
    observations: str = "rgb",
    float_dtype: torch.dtype | None = None,
    max_steps: int | None = None,
    engine: str = "auto",
    num_workers: int | None = None,
    worker_timeout: float = _TIMEOUT,
    progress: bool = True,
) -> Evaluation:
    """Plays whole episodes, with each focal player drawn from a population.

    The results depend on `seed`, and not on `num_workers` or on the other scenarios.

    Args:
        policy: A TensorDict policy, or a list or a dict of them: the population.
            "random" or a stock bot's name may stand for one.
        scenarios: Names of scenarios. A substrate's name makes all its players focal.
        episodes: Episodes for each scenario.
        seed: Fixes the worlds, the draws of both populations and their sampling.
        names_by_role: Which of the population may fill each role; by default all. A role
            that no focal player has warns.
        background: A population in place of the scenarios' own bots, for cross-play.
        baselines: DeepMind's results file, to add normalised scores.
        deterministic: Whether focal policies take their most likely action, or sample.
        observations: "rgb" or "tiles", for a policy with no `in_keys` to say which.
        float_dtype: The dtype of floating observations, if not the engine's float64.
        max_steps: Cuts episodes short, for a trial. The protocol plays them whole.
        engine: "auto", "native" or "lua", as for `MeltingpotEnv`. The results are the same.
        num_workers: Processes, each of which plays a batch of episodes; 0 plays in this
            one, on one thread. By default the usable cores are used, as threads if the
            run is too short to repay starting processes.
        worker_timeout: Seconds that a worker may take over a reset, or a frame of its batch.
        progress: Whether to show a progress bar.
    """
    for module in ("pandas", "scipy"):  # Now, and not after hours of play.
        _checks.require(module, "evaluate")
    episodes = _checks.integer("episodes", episodes, minimum=1)
    seed = _checks.integer("seed", seed, minimum=0)
    if max_steps is not None:
        max_steps = _checks.integer("max_steps", max_steps, minimum=1)
    if not (isinstance(worker_timeout, int | float) and worker_timeout > 0):
        raise ValueError(f"worker_timeout must be positive seconds, got {worker_timeout!r}.")
    check_float_dtype(float_dtype)
    if baselines is not None and (max_steps is not None or background is not None):
        raise ValueError(
            "The baselines played whole episodes with the stock bots. Drop `baselines`, or "
            "drop max_steps and `background`."
        )
    casts = _casts(scenarios)
    deterministic, progress = (
        _checks.flag("deterministic", deterministic),
        _checks.flag("progress", progress),
    )
    if background is not None and all(all(cast.is_focal) for cast in casts.values()):
        raise ValueError(
            "Every player of a substrate is focal, so `background` would play no part. Name one "
            "of its scenarios instead."
        )
    ranges = None if baselines is None else read_ranges(baselines, casts)
    options = {
        "observations": _checks.one_of("observations", observations, ("rgb", "tiles")),
        "float_dtype": float_dtype,
    }
    focal = make_bots(policy, only=PERMITTED_OBSERVATIONS, deterministic=deterministic, **options)
    others = None if background is None else make_bots(background, **options)
    engines = _engines(engine, casts.values())
    lineups = {
        name: Lineup(
            cast,
            [Population("focal", cast.side(True), focal, names_by_role), cast.background(others)],
            engines[cast.substrate, cast.roles],
        )
        for name, cast in casts.items()
    }
    check_roles_used(names_by_role, "focal", focal_roles(casts))
    seeds = seed_chain(seed, episodes)
    workers = _workers(num_workers, lineups.values(), episodes, worker_timeout != _TIMEOUT)
    # Large batches are quicker, but a few for each worker let them all finish together.
    sharing = max(1, min(workers, math.ceil(4 * workers / len(lineups))))
    jobs = [job for name in casts for job in split(name, seeds, lineups[name].most_rows, sharing)]
    threads = usable_cores() if num_workers is None and not workers else 1
    referee = functools.partial(Referee, lineups, max_steps, threads)
    listed = list(itertools.product(casts, enumerate(seeds)))
    with tqdm(total=len(listed), desc="Evaluating", unit="episode", disable=not progress) as bar:
        results = play_all(referee, jobs, workers, worker_timeout, bar.update)
    rows = [
        {"scenario": name, "substrate": casts[name].substrate, "episode": i, "seed": s} | result
        for (name, (i, s)), result in zip(listed, results, strict=True)
    ]
    settings = {
        "seed": seed,
        "episodes": episodes,
        "max_steps": max_steps,
        "deterministic": deterministic,
        "focal": {name: bot.identity for name, bot in focal.items()},
        "background": {name: bot.identity for name, bot in others.items()} if others else None,
        "torchrl_envs_ext": __version__,
        "dm-meltingpot": source.version(),
    }
    return Evaluation(rows, settings, ranges)


def focal_roles(scenarios: Iterable[str]) -> list[str]:
    """Returns the roles that focal players have in any of the scenarios or substrates."""
    return sorted(
        {role for cast in _casts(scenarios).values() for role in cast.side(True).values()}
    )


def _engines(asked: str, casts: Iterable[Cast]) -> dict[Any, str]:
    """Returns the engine of each substrate and its roles."""
    games = dict.fromkeys((cast.substrate, cast.roles) for cast in casts)
    choices = {game: choose_engine(asked, Blueprint(*game)) for game in games}
    for choice in dict.fromkeys(choices.values()):
        choice.warn()
    return {game: choice.name for game, choice in choices.items()}


def _workers(asked: int | None, lineups: Collection[Lineup], episodes: int, guarded: bool) -> int:
    total = len(lineups) * episodes
    if asked is not None:
        return min(_checks.integer("num_workers", asked, minimum=0), total)
    if not (guarded or any(lineup.needs_workers for lineup in lineups)):
        total //= _EPISODES_WORTH_A_WORKER
    workers = min(usable_cores(), total) if os.name == "posix" else 0
    return workers if workers > 1 else 0


def _casts(scenarios: str | Iterable[str]) -> Mapping[str, Cast]:
    if isinstance(scenarios, set | frozenset):
        scenarios = sorted(scenarios)
    many = isinstance(scenarios, Iterable) and not isinstance(scenarios, str)
    configs, casts = catalogue.scenario_configs(), {}
    for given in scenarios if many else [scenarios]:
        name = _checks.one_of("scenario or substrate", given, [*configs, *substrates.substrates()])
        if name in configs:
            casts[name] = Cast.of(configs[name])
        else:
            roles = tuple(substrates.get_config(name).default_player_roles)
            casts[name] = Cast(name, roles, (True,) * len(roles), {})
    if not casts:
        raise ValueError("`scenarios` is empty. MeltingpotScenarioEnv.available_envs lists them.")
    return casts
