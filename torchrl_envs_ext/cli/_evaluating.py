"""What `evaluate`, `cross-play` and `schelling` share."""

from __future__ import annotations

import argparse
import contextlib
import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from torchrl_envs_ext import _checks
from torchrl_envs_ext._tables import frame_as_markdown
from torchrl_envs_ext.cli import _arguments, _own_code
from torchrl_envs_ext.meltingpot.bots import scripted
from torchrl_envs_ext.meltingpot.scenarios import catalogue

PLAYERS = (
    "a checkpoint, pretrained:SUBSTRATE, `random`, or a scripted player such as scripted:greedy"
)
_WRITERS = {"csv": "to_csv", "json": "to_json", "plot": "plot"}
# `train` takes these after -o, since they are the env's.
_ENV_ARGUMENTS = ("max_steps", "downsample")


def add_arguments(parser: argparse.ArgumentParser, each: str) -> None:
    add, at_least = parser.add_argument, _arguments.at_least
    add("--episodes", type=at_least(1), default=100, help=f"for each {each} (default: 100)")
    add("--seed", type=at_least(0), default=0, help="(default: 0)")
    _arguments.add_game_arguments(parser)
    _own_code.add_arguments(parser, "transform", "network")
    add("--stock", action="store_true", help="leave out the checkpoints' own map and overrides")
    add("--downsample", type=at_least(1), metavar="N", help="shrink pixels; the contest's is 8")
    add("--deterministic", action="store_true", help="take the most likely action")
    add("--max-steps", type=at_least(1), metavar="N", help="cut episodes short, for a trial")
    _arguments.add_engine_argument(parser)
    add("--num-workers", type=at_least(0), metavar="N", help="processes; 0 for one thread")
    add("--csv", type=Path, metavar="FILE", help="write one row for each episode")
    add("--plot", type=Path, metavar="FILE", help="draw the results: .png, .svg or .pdf")


def options(args: argparse.Namespace) -> tuple[dict[str, Any], dict[str, Any]]:
    """Returns the changes to the game, and the options for playing it."""
    from torchrl_envs_ext.evaluation.games import ARGUMENTS  # It imports torch.

    names = ("episodes", "seed", "deterministic", "num_workers", *_ENV_ARGUMENTS)
    playing = {name: getattr(args, name) for name in names} | {"engine": args.engine or "auto"}
    playing["transform"] = _own_code.load("transform", args.transform)
    game = _arguments.game_options(args) | ({"stock": True} if args.stock else {})
    for name in game.keys() & _ENV_ARGUMENTS:
        if playing[name] not in (None, game[name]):
            raise ValueError(f"{name} is given twice. Leave one out.")
        playing[name] = game.pop(name)
    for name in game:
        if name in playing:
            flag = f"--{name.replace('_', '-')}"
            raise ValueError(f"Unknown -o argument {name!r}: -o changes the game. Use {flag}.")
        _checks.one_of("-o argument", name, (*ARGUMENTS, *_ENV_ARGUMENTS))
    return game, playing


def say_inherited(substrate: str, played: Iterable[str], given: Mapping[str, Any]) -> None:
    """Tells of the changes to a game that came from the checkpoints, and not from the user."""
    from torchrl_envs_ext.evaluation.games import ARGUMENTS

    inherited = {*ARGUMENTS} - {*given, "rules"}  # Those are given, or a folder's own.
    if names := [name for name in played if name in inherited]:
        print(
            f"{substrate} was played as in training, with its {' and '.join(names)}. --stock "
            "plays it without.",
            file=sys.stderr,
        )


def _is_file(name: str) -> bool:
    return name not in ("random", catalogue.NOOP_BOT) and not name.startswith(scripted.PREFIX)


def populations(args: argparse.Namespace, *sides: Sequence[str] | None) -> list[Any]:
    """Returns each side's players by name; None for a side that was not given."""
    files = [*dict.fromkeys(name for side in sides for name in side or () if _is_file(name))]
    loaded = dict(zip(files, _own_code.policies(files, args.network), strict=True))
    _own_code.check_network_used(args.network, [*loaded.values()])
    return [side and {name: loaded.get(name, name) for name in side} for side in sides]


def check_outputs(
    args: argparse.Namespace, players: Sequence[str], others: Iterable[Path | None] = ()
) -> None:
    """Fails before the episodes are played, and not after. `others` are written too."""
    if args.plot:
        _checks.one_of("--plot file type", args.plot.suffix.lower(), (".png", ".svg", ".pdf"))
        _checks.require("matplotlib", "evaluate")
    inputs = (*filter(_is_file, players), *map(vars(args).get, ("map", "baselines")))
    taken = {Path(name).resolve() for name in filter(None, inputs)}
    for path in filter(None, (*map(vars(args).get, _WRITERS), *others)):
        if path.resolve() in taken and not path.is_char_device() and not path.is_fifo():
            raise ValueError(f"{path} is named twice, and would be overwritten. Choose another.")
        taken.add(path.resolve())
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.is_dir() or not os.access(path if path.exists() else path.parent, os.W_OK):
            raise OSError(f"Cannot write the file {path}. Choose another.")


@contextlib.contextmanager
def writing(args: argparse.Namespace, result: Any) -> Iterator[None]:
    """Writes the files. Any that failed raise afterwards, so that the tables are still printed."""
    failures = []
    for flag, method in _WRITERS.items():
        try:
            if path := vars(args).get(flag):
                getattr(result, method)(path)
        except Exception as error:
            failures.append(f"Could not write {path}: {getattr(error, 'strerror', None) or error}.")
    yield
    if failures:
        raise OSError(" ".join(failures))


def show(table: Any) -> None:
    print(frame_as_markdown(table, 3))
