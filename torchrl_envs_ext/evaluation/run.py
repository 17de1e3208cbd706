"""`evaluate`: Melting Pot's protocol."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

import torch

from torchrl_envs_ext.evaluation.baselines import read_ranges
from torchrl_envs_ext.evaluation.episode_runner import Lineup
from torchrl_envs_ext.evaluation.games import EvaluatedGame, read_games
from torchrl_envs_ext.evaluation.playing import TIMEOUT, PlayOptions
from torchrl_envs_ext.evaluation.results import Evaluation
from torchrl_envs_ext.meltingpot.scenarios.population import (
    NamesByRole,
    Population,
    check_roles_used,
)

__all__ = ["evaluate"]


def evaluate(
    policy: Any,
    scenarios: Any,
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
    worker_timeout: float = TIMEOUT,
    progress: bool = True,
    **game: Any,
) -> Evaluation:
    """Plays whole episodes, with each focal player drawn from a population.

    The results depend on `seed`, and not on `num_workers` or on the other scenarios.

    Args:
        policy: A TensorDict policy, or a list or a dict of them: the population.
            "random", or the name of a scripted or a stock bot, may stand for one.
        scenarios: Names or configs of scenarios or substrates; a substrate's players are all
            focal. A dict is a game with arguments of its own, a "substrate" and perhaps a "name".
        episodes: Episodes for each scenario.
        seed: Fixes the worlds, the draws of both populations and their sampling.
        names_by_role: Which of the population may fill each role; by default all that were
            trained for it. A role that no focal player has warns.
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
        **game: Changes all the games: `ascii_map`, `component_overrides`, `prefab_overrides`,
            `roles`, `num_players` and `is_focal`, as for `MeltingpotScenarioEnv`.
    """
    options = PlayOptions(
        episodes,
        seed,
        deterministic,
        observations,
        float_dtype,
        max_steps,
        engine,
        num_workers,
        worker_timeout,
        progress,
    )
    if baselines is not None and (max_steps is not None or background is not None):
        raise ValueError(
            "The baselines played whole episodes with the stock bots. Drop `baselines`, or "
            "drop max_steps and `background`."
        )
    games = read_games(scenarios, game)
    changed = {name: each.changes for name, each in games.items() if each.changes is not None}
    if baselines is not None and changed:
        raise ValueError(
            f"The baselines played stock games, unlike {', '.join(changed)}. Drop `baselines`."
        )
    _check_background(games, background)
    ranges = None if baselines is None else read_ranges(baselines, games)
    focal = options.bots(policy, focal=True)
    others = None if background is None else options.bots(background, focal=False)
    engines = options.engines(each.blueprint for each in games.values())
    lineups = {
        name: Lineup(
            each.blueprint,
            [
                Population("focal", each.cast.side(True), focal, names_by_role),
                each.cast.background(others),
            ],
            engines[each.blueprint],
        )
        for name, each in games.items()
    }
    check_roles_used(
        names_by_role,
        "focal",
        (r for each in games.values() for r in each.cast.side(True).values()),
    )
    settings = options.settings(focal=focal, background=others)
    return Evaluation(
        options.play(lineups), settings | ({"games": changed} if changed else {}), ranges
    )


def _check_background(games: Mapping[str, EvaluatedGame], background: Any) -> None:
    with_bots = {name: game.cast for name, game in games.items() if not all(game.cast.is_focal)}
    if background is not None and not with_bots:
        raise ValueError(
            "Every player of a substrate is focal, so `background` would play no part. Name one "
            "of its scenarios instead, or pass is_focal."
        )
    for name, cast in with_bots.items():
        if background is None and not cast.bots_by_role:
            raise ValueError(
                f"{name} has places that are not focal. Pass `background` to fill them."
            )
