"""`torchrl-envs train`."""

from __future__ import annotations

import argparse
import shlex
import sys
from pathlib import Path

import torchrl_envs_ext
from torchrl_envs_ext.cli import _arguments, _own_code, _training
from torchrl_envs_ext.meltingpot.folders.reading import is_path
from torchrl_envs_ext.training.logger import LOGGERS, FolderLogger


def configure(parser: argparse.ArgumentParser) -> None:
    add, count = parser.add_argument, _arguments.at_least(1)
    add(
        "substrate",
        nargs="?",
        metavar="SUBSTRATE",
        help="from `torchrl-envs list meltingpot`, or ./FOLDER",
    )
    add("--out", type=Path, required=True, metavar="DIR", help="the run's folder")
    goal = parser.add_mutually_exclusive_group().add_argument
    goal("--minutes", type=float, metavar="N", help="stop after this long in all (default: 10)")
    goal("--frames", type=count, metavar="N", help="stop after this many, summed over the worlds")
    add("--resume", action="store_true", help="go on from the folder's checkpoint")
    _training.add_machine_arguments(parser)
    add("--logger", choices=LOGGERS, help="also log to this TorchRL logger")
    kept = parser.add_argument_group("settings that a resumed run keeps")
    _arguments.add_game_arguments(kept)
    _training.add_settings(kept, {})


def run(args: argparse.Namespace) -> int:
    options = _arguments.game_options(args)
    for name in options.keys() & {*vars(args), "progress"} - (
        set() if args.is_focal else {"is_focal"}
    ):
        raise ValueError(f"-o is for the game, and {name} is not. See `torchrl-envs train --help`.")
    options |= _training.options(args) | {"resume": args.resume}
    logger = args.logger and FolderLogger(args.logger, args.out)
    try:
        result = torchrl_envs_ext.train(args.substrate, args.out, logger=logger, **options)
    except KeyboardInterrupt as stop:
        if not stop.args:  # Before the first batch, or a second Ctrl-C.
            raise
        print(f"{stop} To go on: {_resume_command(args)}", file=sys.stderr)
        return 130
    finally:
        if logger:
            logger.close()
    last, out = result.curve.iloc[-1], shlex.quote(str(args.out))
    print(f"{last['frames']:,.0f} frames in {last['cpu_seconds']:,.0f} CPU-seconds, in {out}.")
    if len(result.measures):
        recent = result.measures.drop(columns="frames").tail(32)
        print(
            f"The last {len(recent)} episodes:",
            ", ".join(f"{k} {v:.4g}" for k, v in recent.mean().items()),
        )
    words = ["torchrl-envs", "evaluate", _as_argument(result.checkpoint)]
    words += ["--scenarios", args.substrate] if is_path(args.substrate) else []
    words += ["-o", f"rules={options['rules']!r}"] if "rules" in options else []
    words += ["--network", _as_argument(args.network)] if args.network else []
    words += ["--transform", _as_argument(args.transform)] if result.policy.game.transform else []
    print(f"Next: {shlex.join(words)}")
    return 0


def _as_argument(path: Path | str) -> str:
    """Returns a path that no command takes for a flag, or for a scripted player."""
    text = str(path)
    is_player = ":" in text.partition("/")[0] and not _own_code.is_named_by(text)
    return f"./{text}" if text.startswith("-") or is_player else text


def _resume_command(args: argparse.Namespace) -> str:
    """Returns the command that goes on as this one would have."""
    from torchrl_envs_ext.training.arguments import MACHINE  # It imports torch.

    words = ["torchrl-envs", "train", "--out", _as_argument(args.out), "--resume"]
    words += [args.substrate] if is_path(args.substrate) else []
    for name in (*_training.NOT_STORED, "logger"):
        flag, value = f"--{name.replace('_', '-')}", getattr(args, name)
        if value is not None and value is not False:
            words += [flag] if value is True else [flag, str(value)]
    for kind in "transform", "network", "algorithm":
        if _own_code.is_named_by(text := getattr(args, kind) or ""):
            words += [f"--{kind}", _as_argument(text)]
    words += ["--background", *args.background] if args.background else []
    for name, value in args.option:
        words += ["-o", f"{name}={value!r}"] if name in (*MACHINE, "rules") else []
    return shlex.join(words)
