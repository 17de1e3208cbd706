"""`evaluate`: Melting Pot's protocol."""

from __future__ import annotations

import contextlib
import os
import warnings
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

import torch

from torchrl_envs_ext.evaluation import fingerprints
from torchrl_envs_ext.evaluation.baselines import read_agents, read_ranges
from torchrl_envs_ext.evaluation.episodes import PopulatedGame
from torchrl_envs_ext.evaluation.games import EvaluatedGame, check_arguments, read_games
from torchrl_envs_ext.evaluation.playing import PlayOptions, runs_on, without_arrays
from torchrl_envs_ext.evaluation.progress import ProgressFile
from torchrl_envs_ext.evaluation.results import Evaluation
from torchrl_envs_ext.evaluation.selection import select
from torchrl_envs_ext.evaluation.trained import trained_games
from torchrl_envs_ext.meltingpot.scenarios.population import (
    NamesByRole,
    Population,
    check_roles_used,
)
from torchrl_envs_ext.video import check_video_path

__all__ = ["evaluate"]


def evaluate(
    policy: Any,
    scenarios: Any = None,
    *,
    episodes: int = 100,
    seed: int = 0,
    names_by_role: NamesByRole | None = None,
    background: Any = None,
    transform: Callable[[], Any] | None = None,
    baselines: str | os.PathLike[str] | None = None,
    deterministic: bool = False,
    observations: str = "rgb",
    downsample: int | None = None,
    float_dtype: torch.dtype | None = None,
    max_steps: int | None = None,
    video: str | os.PathLike[str] | None = None,
    video_options: Mapping[str, Any] | None = None,
    progress_file: str | os.PathLike[str] | ProgressFile | None = None,
    engine: str = "auto",
    num_workers: int | None = None,
    worker_timeout: float | None = None,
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
            "all" is every scenario whose bots are present. By default, the game that the policies
            were trained on and, if that is a stock one, those of its scenarios.
        episodes: Episodes for each scenario.
        seed: Fixes the worlds, the draws of both populations and their sampling.
        names_by_role: Which of the population may fill each role; by default all that were
            trained for it. A role that no focal player has warns.
        background: A population in place of the scenarios' own bots, for cross-play.
        transform: A function of no arguments that makes a TorchRL transform, through which the
            focal players see the game. Scores stay the game's own; "focal_shaped_return" is added.
        baselines: DeepMind's results file, to add normalised scores and its agents' own.
        deterministic: Whether focal policies take their most likely action, or sample.
        observations: "rgb" or "tiles", for a policy with no `in_keys` to say which.
        downsample: Shows focal policies pixels this many times smaller; the contest's is 8.
        float_dtype: The dtype of floating observations, if not the engine's float64.
        max_steps: Cuts episodes short, for a trial. The protocol plays them whole.
        video: A .gif or .mp4 file for the first episode. With several scenarios, each gets a
            file with its name added.
        video_options: `write_video`'s `fps` and `scale`.
        progress_file: Keeps the finished episodes until the run ends. If the run is stopped,
            the same call goes on from them.
        engine: "auto", "native" or "lua", as for `MeltingpotEnv`. The results are the same.
        num_workers: Processes, each of which plays a batch of episodes; 0 plays in this one, on
            one thread. By default the usable cores are used: as threads, or as processes if
            Python runs for each episode in each frame.
        worker_timeout: Seconds that a worker may take over a reset or a frame of its batch; 300
            by default. Giving it asks for workers.
        progress: Whether to show a progress bar on a terminal.
        **game: Changes all the games: `ascii_map`, `component_overrides`, `prefab_overrides`,
            `add_components`, `rules`, `roles`, `num_players` and `is_focal`, as for
            `MeltingpotScenarioEnv`. A substrate that the policies were trained on has their
            changes too, unless `stock=True`, and `variant` picks one of their variants.
    """
    options = PlayOptions(
        episodes,
        seed,
        deterministic,
        observations,
        downsample,
        float_dtype,
        max_steps,
        engine,
        num_workers,
        worker_timeout,
        progress,
        transform,
    )
    if baselines is not None and (max_steps is not None or background is not None):
        raise ValueError(
            "The baselines played whole episodes with the stock bots. Drop `baselines`, or "
            "drop max_steps and `background`."
        )
    if video_options and video is None:
        raise ValueError("video_options needs `video`, the file to write.")
    policy, background, names_by_role = map(without_arrays, (policy, background, names_by_role))
    sides = {"focal": policy} | ({} if background is None else {"background": background})
    chosen, left_out = select(
        scenarios, trained_games(policy), check_arguments(game), background is None
    )
    if left_out:
        warnings.warn(left_out, stacklevel=2)
    games = read_games(chosen, game, trained_games(sides))
    changed = {name: each.changes for name, each in games.items() if each.changes is not None}
    if baselines is not None and changed:
        raise ValueError(
            f"The baselines played stock games, unlike {', '.join(changed)}. Drop `baselines`, or "
            "name only stock scenarios."
        )
    _check_background(games, background)
    ranges = published = None
    if baselines is not None:
        ranges = read_ranges(baselines, games)
        published = read_agents(baselines, ranges)
    populated, settings = _populate(games, policy, background, names_by_role, options)
    settings |= {"games": changed} if changed else {}
    videos = {} if video is None else _video_paths(check_video_path(video), games)

    with contextlib.ExitStack() as stack:
        earlier, keep = [], None
        if progress_file is not None:
            if not isinstance(progress_file, ProgressFile):
                progress_file = stack.enter_context(ProgressFile(progress_file))
            run = {
                **settings,
                "torchrl_envs_ext": None,  # A seed plays the same episodes in every release.
                "scenarios": {each.name: fingerprints.of_game(each) for each in populated},
                "policies": fingerprints.of_policies(
                    sides | ({} if transform is None else {"transform": transform})
                ),
            }
            earlier, keep = progress_file.resume(run), progress_file.add
        for each in populated if videos else ():  # First, so that a failure costs no episodes.
            options.film(each, videos[each.name], video_options or {})
        return Evaluation(options.play(populated, earlier, keep), settings, ranges, published)


def _video_paths(path: Path, names: Collection[str]) -> dict[str, Path]:
    """Returns each scenario's file."""
    if len(names) == 1:
        return dict.fromkeys(names, path)
    return {name: path.with_stem(f"{path.stem}-{quote(name, safe=' ')}") for name in names}


def _populate(
    games: Mapping[str, EvaluatedGame],
    policy: Any,
    background: Any,
    names_by_role: NamesByRole | None,
    options: PlayOptions,
) -> tuple[list[PopulatedGame], dict[str, Any]]:
    """Returns the games with their populations, and the settings that record those."""
    focal = options.bots(policy, focal=True)
    others = None if background is None else options.bots(background, focal=False)
    engines = options.engines(game.blueprint for game in games.values())
    settings, populated = options.settings(focal=focal, background=others), []
    for name, game in games.items():
        ours = Population("focal", game.scenario.side(True), focal, names_by_role)
        theirs = game.scenario.background(others)
        settings["runs_on"]["background"] |= runs_on(theirs.bots)
        engine = engines[game.blueprint]
        populated.append(
            PopulatedGame(
                name, game.blueprint, [ours, theirs], engine, options.max_steps, options.transform
            )
        )
    roles = (role for game in games.values() for role in game.scenario.side(True).values())
    check_roles_used(names_by_role, "focal", roles)
    return populated, settings


def _check_background(games: Mapping[str, EvaluatedGame], background: Any) -> None:
    with_bots = {n: game.scenario for n, game in games.items() if not all(game.scenario.is_focal)}
    if background is not None and not with_bots:
        raise ValueError(
            "Every player of a substrate is focal, so `background` would play no part. Name one "
            "of its scenarios instead, or pass is_focal."
        )
    for name, scenario in with_bots.items():
        if background is None and not scenario.bots_by_role:
            raise ValueError(
                f"{name} has places that are not focal. Pass `background` to fill them."
            )
