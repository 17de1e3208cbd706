"""`torchrl-envs evaluate`."""

from __future__ import annotations

import argparse
import contextlib
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torchrl_envs_ext
from torchrl_envs_ext.cli import _arguments, _evaluating
from torchrl_envs_ext.meltingpot import catalogue as substrates
from torchrl_envs_ext.meltingpot.scenarios import catalogue


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "checkpoints",
        nargs="+",
        metavar="CHECKPOINT",
        help=f"{_evaluating.PLAYERS}; each focal player is drawn from these",
    )
    add(
        "--scenarios",
        nargs="+",
        metavar="NAME",
        help="scenarios, substrates, patterns such as 'coins_*', or `all` for every scenario whose "
        "bots are present (default: the checkpoint's game and, if that is stock, its scenarios)",
    )
    add(
        "--role",
        nargs="+",
        action="append",
        metavar=("ROLE", "CHECKPOINT"),
        help="a role, and the checkpoints that may play it (default: all); may be repeated",
    )
    add("--background", nargs="+", metavar="CHECKPOINT", help="fill the places that are not focal")
    _evaluating.add_arguments(parser, "scenario")
    add("--baselines", type=Path, metavar="FILE", help="DeepMind's results, to normalise by")
    add("--json", type=Path, metavar="FILE", help="write the settings, summary and episodes")
    add(
        "--measures",
        nargs="?",
        const="focal",
        choices=("focal", "background", "all"),
        help="print the events, and these players' social measures (default: focal)",
    )
    _arguments.add_video_arguments(parser, "film each scenario's first episode")
    add(
        "--progress-file",
        type=Path,
        metavar="FILE",
        help="keeps the finished episodes, so that a stopped run goes on (default: beside "
        "--json or --csv)",
    )


def run(args: argparse.Namespace) -> None:
    # These import torch.
    from torchrl_envs_ext.evaluation.progress import ProgressFile
    from torchrl_envs_ext.evaluation.selection import select
    from torchrl_envs_ext.evaluation.trained import trained_games

    video, progress_path = _arguments.video_path(args), _progress_path(args)
    players = [*args.checkpoints, *(args.background or ())]
    _evaluating.check_outputs(args, players, [video, progress_path])
    game, playing = _evaluating.options(args)
    population, background = _evaluating.populations(args, args.checkpoints, args.background)
    known = [*substrates.substrates(), *catalogue.scenarios()] if args.scenarios else []
    names, left_out = select(
        args.scenarios and _arguments.matching(args.scenarios, known),
        trained_games(population),
        game,
        not background,
    )
    if left_out:
        print(left_out, file=sys.stderr)
    progress = progress_path and ProgressFile(progress_path)
    try:
        with progress or contextlib.nullcontext():  # The file stays until the others are written.
            result = torchrl_envs_ext.evaluate(
                population,
                names,
                names_by_role=args.role and _names_by_role(args.role, population, names, game),
                background=background,
                baselines=args.baselines,
                video=video,
                video_options={"fps": args.fps, "scale": args.scale} if video else None,
                progress_file=progress,
                **playing,
                **game,
            )
            for name, changes in result.settings.get("games", {}).items():
                _evaluating.say_inherited(name, changes, game)
            with _evaluating.writing(args, result):
                _show(args, result)
    except BaseException:
        if progress and progress.episodes:
            print(
                f"{progress.episodes} episodes are kept in {progress.path}. The same command goes "
                "on from them.",
                file=sys.stderr,
            )
        raise


def _progress_path(args: argparse.Namespace) -> Path | None:
    files = [
        path for path in (args.json, args.csv) if path and (path.is_file() or not path.exists())
    ]
    beside = (Path(f"{path.resolve() if path.is_symlink() else path}.progress") for path in files)
    return args.progress_file or next(beside, None)


def _show(args: argparse.Namespace, result: Any) -> None:
    tables = [result.summary()]
    if args.measures:
        tables += [result.measures(args.measures), result.events()]
    if args.baselines:
        tables += [result.comparison(), result.scores()]
    for index, table in enumerate(tables):
        if index:
            print()
        _evaluating.show(table)


def _names_by_role(
    given: Sequence[Sequence[str]],
    population: Mapping[str, Any],
    scenarios: Sequence[str],
    game: Mapping[str, Any],
) -> dict[str, list[str]]:
    from torchrl_envs_ext.evaluation.games import read_games
    from torchrl_envs_ext.evaluation.trained import trained_games

    # For each checkpoint, its policies, by the names that `evaluate` gives them.
    members = {
        name: {f"{name}/{n}": p for n, p in each.items()}
        if isinstance(each, Mapping)
        else {name: each}
        for name, each in population.items()
    }
    listed = {role: names for role, *names in given}
    games = read_games(scenarios, game, trained_games(population))
    focal = {role for each in games.values() for role in each.scenario.side(True).values()}

    def playing(role: str, name: str) -> list[str]:
        """A checkpoint stands for its members that know the role, or if the user insists, all."""
        own = members.get(name, {name: None})
        fitting = [
            n for n, policy in own.items() if role in (getattr(policy, "roles", None) or [role])
        ]
        return fitting or list(own) * (role in listed)

    roles = {role: list(members) for role in sorted(focal)} | listed
    return {
        role: [n for name in names for n in playing(role, name)] for role, names in roles.items()
    }
